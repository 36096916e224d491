"""`make detr`: real DETR in Chromium, against transformers' own pipeline at the same input size."""

import sys
from pathlib import Path

import numpy as np
import transformers

from tierwise.assets import PHOTOS
from tierwise.build.builder import build
from tierwise.build.export import convert
from tierwise.build.scaffold import init
from tierwise.lab.devices.device import started_agent
from tierwise.lab.devices.tiers import find_tier
from tierwise.vision.tasks.boxes import iou

MODEL, SIDE, LEAST_IOU = "facebook/detr-resnet-50", 320, 0.9
FOLDER = Path(__file__).parents[1] / "build" / "detr"
COFFEE = PHOTOS / "coffee.jpg"

if not (FOLDER / "tierwise.toml").exists():
    convert(f"hf://{MODEL}", FOLDER / "model.onnx", (SIDE, SIDE), is_dynamic=False)
    init(FOLDER, str(FOLDER / "model.onnx"), None, None)
build(FOLDER, print)

size = {"height": SIDE, "width": SIDE}
processor = transformers.AutoImageProcessor.from_pretrained(MODEL, size=size)
pipeline = transformers.pipeline("object-detection", MODEL, image_processor=processor)
expected = sorted(pipeline(str(COFFEE), threshold=0.5), key=lambda found: -found["score"])

config = {"variant": f"fp32-{SIDE}", "budget_ms": 60_000}
with started_agent(FOLDER / "dist", find_tier("wasm"), config) as agent:
    result = agent.infer(COFFEE)

overlaps = []
for label in ("cup", "spoon"):
    theirs = next(found["box"] for found in expected if found["label"] == label)
    ours = next(found["box"] for found in result["predictions"] if found["label"] == label)
    corners = [ours["x"], ours["y"], ours["x"] + ours["width"], ours["y"] + ours["height"]]
    overlaps.append(iou(np.array([corners]), np.array([list(theirs.values())]))[0, 0])
    print(f"{label}: IoU {overlaps[-1]:.3f}")
print(f"The frame took {result['latencyMs']:.0f} ms")
sys.exit(0 if min(overlaps) >= LEAST_IOU else f"An IoU is below {LEAST_IOU}")
