"""Releases of generated models, for benchmarks that measure everything but the model."""

import shutil
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from ci.bench.rig import BUILD
from tierwise.build.builder import build
from tierwise.build.scaffold import init
from tierwise.spec import TaskName


def tiny_classifier(name: str = "tiny", side: int = 32, layers: int = 1) -> Path:
    tail = [helper.make_node("GlobalAveragePool", ["x"], ["y"])]
    return _release(name, "classify", side, [16] * layers, tail)


def _release(
    name: str, task: TaskName, side: int, widths: list[int], tail: list[onnx.NodeProto]
) -> Path:
    """3 by 3 convolutions of the given widths give "x", which `tail` turns into "y"."""
    random = np.random.default_rng(0)
    nodes, weights, source, channels = [], [], "image", 3
    for index, width in enumerate(widths):
        kernel = random.normal(0, (9 * channels) ** -0.5, (width, channels, 3, 3))
        weights.append(numpy_helper.from_array(kernel.astype(np.float32), f"w{index}"))
        target = "x" if index == len(widths) - 1 else f"x{index}"
        nodes.append(helper.make_node("Conv", [source, f"w{index}"], [target], pads=[1] * 4))
        source, channels = target, width
    graph = helper.make_graph(
        nodes + tail,
        name,
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, [1, 3, side, side])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, [1, channels, "h", "w"])],
        weights,
    )
    folder = BUILD / "bench" / name
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    onnx.save(model, folder / "model.onnx")
    init(folder, str(folder / "model.onnx"), task, None)
    build(folder)
    return folder / "dist"
