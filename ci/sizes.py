"""`make sizes`: real exports, made smaller, against their makers' own exports at that size."""

import shutil
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import timm
import torch
import torchvision
import ultralytics

from tierwise.build.graphs.graph import image_input
from tierwise.build.graphs.resize.sizes import resized
from tierwise.native.runtime.cpu import CpuModel

FOLDER = Path(__file__).parents[1] / "build" / "sizes"
LARGEST_DIFFERENCE = 1e-5
Export = Callable[[int, Path], None]


def with_live_features(network: Any) -> Any:
    """Random weights let the signal die out, unless the batch norms have seen some data."""
    network.eval()
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.train().momentum = 1.0
            layer.weight.data.uniform_(0.3, 0.6)
    with torch.no_grad():
        network(torch.rand(2, 3, 224, 224))
    return network.eval()


def by_ultralytics(model: Any, side: int, path: Path) -> None:
    shutil.move(model.export(format="onnx", imgsz=side, verbose=False), path)


def by_torch(network: Any, side: int, path: Path) -> None:
    if hasattr(network, "pos_embed"):
        network.set_input_size(img_size=(side, side))
    torch.onnx.export(network, (torch.rand(1, 3, side, side),), path, dynamo=False)


def families() -> Iterator[tuple[str, str, tuple[int, int], Export]]:
    heads = ("yolo11n", "yolov8n-seg", "yolov8n-pose", "yolov8n-obb", "yolo12n", "yolo26n")
    for name in (*heads, "yolov8n-rtdetr"):
        model = (ultralytics.YOLO if name in heads else ultralytics.RTDETR)(f"{name}.yaml")
        with_live_features(model.model)
        yield name, "detect", (320, 224), partial(by_ultralytics, model)
    networks = {
        name: timm.create_model(name)
        for name in ("tf_efficientnet_lite0", "convnext_atto", "vit_tiny_patch16_224")
    }
    networks["mobilenet_v3_small"] = torchvision.models.mobilenet_v3_small()
    for name, network in networks.items():
        yield name, "classify", (224, 160), partial(by_torch, with_live_features(network))


def difference(paths: list[Path], task: str, sides: tuple[int, int]) -> float:
    """Returns the largest difference between two models, as a share of the output's largest
    value."""
    source, true = (onnx.load(path) for path in paths)
    image, random = image_input(source), np.random.default_rng(0)
    own, small = ({image.name: random.random((1, 3, n, n), np.float32)} for n in sides)
    made = resized(source, image, [(n, n) for n in sides], task, own).files[sides[1], sides[1]]
    found, expected = (CpuModel(m.SerializeToString())(small).values() for m in (made, true))
    pairs = zip(found, expected, strict=True)
    return max(float(np.abs(ours - theirs).max() / np.abs(theirs).max()) for ours, theirs in pairs)


FOLDER.mkdir(parents=True, exist_ok=True)
torch.manual_seed(0)
differences = []
for family, task, sides, export in families():
    paths = [FOLDER / f"{family}-{side}.onnx" for side in sides]
    for side, path in zip(sides, paths, strict=True):
        export(side, path)
    differences.append(difference(paths, task, sides))
    print(f"{family}, {sides[0]} to {sides[1]}: {differences[-1]:.0e}")
sys.exit(0 if max(differences) <= LARGEST_DIFFERENCE else "A resized graph differs from its export")
