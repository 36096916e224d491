"""Runs the demo on OpenVINO, and checks that an envelope blames the runtime for the difference."""

import json
import subprocess
import sys
from pathlib import Path

from tierwise.assets import PHOTOS

BUILD = Path(__file__).parents[1] / "build"
ENVELOPE = BUILD / "cpu-envelope.json"


def tierwise(python: str, *arguments: str | Path) -> str:
    command = [python, "-m", "tierwise", *map(str, arguments)]
    outcome = subprocess.run(
        command, cwd=BUILD / "demo", stdout=subprocess.PIPE, text=True, timeout=900
    )
    return outcome.stdout


def require(holds: bool, problem: str) -> None:
    if not holds:
        sys.exit(problem)


usual, with_openvino = sys.executable, str(Path(sys.argv[1]).absolute())
on_openvino = ("--native", "--json", "--set", "backends=openvino")
lines = tierwise(with_openvino, "run", PHOTOS / "cat.jpg", PHOTOS / "coffee.jpg", *on_openvino)
answers = [
    (r["plan"]["backend"], r["predictions"][0]["index"])
    for r in map(json.loads, lines.splitlines())
]
print(answers)
require(answers == [("openvino", 285), ("openvino", 967)], "OpenVINO did not know the photos.")

variants = ("--variant", "fp32-224", "--variant", "int8-224")
tierwise(usual, "envelope", "record", ENVELOPE, "--native", *variants)
verdicts = json.loads(tierwise(with_openvino, "envelope", "check", ENVELOPE, *on_openvino))
for verdict in verdicts:
    print(verdict["plan"], verdict["outcome"], verdict["ratio"], verdict["attribution"])
compared = [verdict["changed"] for verdict in verdicts if verdict["outcome"] != "gone"]
require(bool(compared) and all(c == ["runtime"] for c in compared), "The runtime was not blamed.")
