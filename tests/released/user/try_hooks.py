"""Drives `decide.py` and each kind of rule as a user's tests would, and prints what came of it."""

import json
from pathlib import Path

import numpy as np

from tierwise import Classification, Detections, Embedding, RawOutputs, TierwiseError
from tierwise.testing import Harness, classification, detections

SCRIPT = Path(__file__).with_name("decide.py")
RULES = {
    "gate": {"when": "cross", "line": [[0.5, 0], [0.5, 1]]},
    "door": {"when": "enter", "zone": [[0.55, 0], [1, 0], [1, 1], [0.55, 1]]},
    "crowd": {"when": "count", "label": "person", "at_least": 1},
}

walk, events = Harness(SCRIPT, rules=RULES), []
for step in range(8):
    left = 180 + 25 * step
    people = detections(("person", 0.75, (left, 100, left + 120, 300)), ("dog", 0.5, (0, 0, 9, 9)))
    events += walk.feed(people, at_ms=50 * step)
pets = Harness(SCRIPT, settings={"gain": 2})
pets.configure(rules={"cat": {"when": "label", "label": "cat"}})
events += pets.feed(classification({"dog": 0.25, "cat": 0.75}))
try:
    pets.configure(top_kk=1)
except TierwiseError as error:
    refusal = error.code

grey = np.full((20, 40, 3), 100, np.uint8)
one = np.ones(1, np.float32)
answers = {
    "events": [{key: value for key, value in event.items() if key != "id"} for event in events],
    "state": walk.state,
    "refusal": refusal,
    "tensor": pets.preprocess(grey, size=(2, 2), resize="stretch", layout="NHWC").tolist(),
    "decoded": pets.decode(
        {"y": np.arange(4.0)}, grey, size=(8, 8), resize="letterbox", layout="NHWC"
    ),
    "made": [
        Classification(one, np.array([0]), ("cat",)).label,
        list(Detections(np.zeros((1, 4), np.float32), one, np.array([1]), ("a", "b")).names),
        Embedding(one).vector.tolist(),
        list(RawOutputs({"y": one}, np.eye(2, 3)).tensors),
    ],
}
print(json.dumps(answers, default=vars))
