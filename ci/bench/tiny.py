"""Releases of generated models, for benchmarks that measure everything but the model."""

import shutil
from pathlib import Path

import numpy as np
import onnx
import tomlkit
from onnx import TensorProto, helper, numpy_helper

from ci.bench.rig import BUILD
from tierwise.build.builder import build
from tierwise.build.scaffold import init
from tierwise.vision.tasks import TaskName

YOLO_OBJECTS, CANDIDATES_OF_AN_OBJECT = 20, 10


def tiny_classifier(name: str = "tiny", side: int = 32, layers: int = 1) -> Path:
    nodes, weights = _convolutions([16] * layers)
    nodes.append(helper.make_node("GlobalAveragePool", ["x"], ["y"]))
    return _release(name, "classify", side, nodes, weights, [1, 16, "h", "w"])


def tiny_segmenter() -> Path:
    """A matte of 256 by 256 from a model of about 5 ms."""
    nodes, weights = _convolutions([8, 4, 1])
    nodes.append(helper.make_node("Sigmoid", ["x"], ["y"]))
    return _release("matte", "segment", 256, nodes, weights, [1, 1, 256, 256])


def yolo_head() -> Path:
    """YOLOv8's output for a busy scene, scaled a little by the picture's brightness."""
    random = np.random.default_rng(0)
    table = random.uniform(0, 0.02, (1, 84, 8400)).astype(np.float32)
    table[0, :4] = random.uniform(20, 600, (4, 8400))
    for columns in random.choice(8400, (YOLO_OBJECTS, CANDIDATES_OF_AN_OBJECT), replace=False):
        box = [*random.uniform(200, 440, 2), *random.uniform(40, 150, 2)]
        table[0, :4, columns] = box + random.normal(0, 2, (len(columns), 4))
        table[0, 4 + random.integers(10), columns] = random.uniform(0.6, 0.9, len(columns))
    nodes = [
        helper.make_node("ReduceMean", ["image"], ["brightness"], keepdims=0),
        helper.make_node("Cos", ["brightness"], ["scale"]),
        helper.make_node("Mul", ["table", "scale"], ["y"]),
    ]
    weights = [numpy_helper.from_array(table, "table")]
    return _release("yolo", "detect", 640, nodes, weights, [1, 84, 8400])


def _convolutions(widths: list[int]) -> tuple[list[onnx.NodeProto], list[TensorProto]]:
    """3 by 3 convolutions of the given widths, from "image" to "x"."""
    random = np.random.default_rng(0)
    nodes, weights, source, channels = [], [], "image", 3
    for index, width in enumerate(widths):
        kernel = random.normal(0, (9 * channels) ** -0.5, (width, channels, 3, 3))
        weights.append(numpy_helper.from_array(kernel.astype(np.float32), f"w{index}"))
        target = "x" if index == len(widths) - 1 else f"x{index}"
        nodes.append(helper.make_node("Conv", [source, f"w{index}"], [target], pads=[1] * 4))
        source, channels = target, width
    return nodes, weights


# Generated boxes do not move with the picture, so `init` cannot tell.
READINGS = {"detect": "yolov8"}


def _release(
    name: str,
    task: TaskName,
    side: int,
    nodes: list[onnx.NodeProto],
    weights: list[TensorProto],
    output_shape: list[int | str],
) -> Path:
    graph = helper.make_graph(
        nodes,
        name,
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, [1, 3, side, side])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, output_shape)],
        weights,
    )
    folder = BUILD / "bench" / name
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    onnx.save(model, folder / "model.onnx")
    init(
        folder,
        str(folder / "model.onnx"),
        task,
        None,
        reading=READINGS.get(task),
        preprocess="usual",
    )
    project = tomlkit.parse((file := folder / "tierwise.toml").read_text())
    project["model"]["sizes"] = [side]
    file.write_text(project.as_string())
    build(folder)
    return folder / "dist"
