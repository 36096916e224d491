"""Builds the score calibration of a TFLite file's metadata into the converted graph, so that every
platform gives the scores that the file's makers meant."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from tierwise.build.convert.tflite.flatbuffer import Array, UnsupportedError

IDENTITY, LOG, INVERSE_LOGISTIC = range(3)
LEAST_LOGGED = 1e-16
HIGHEST = float(np.finfo(np.float32).max)


@dataclass(frozen=True)
class Calibration:
    """A class's score x becomes scale * sigmoid(slope * transform(x) + offset), or `default` if x
    is under the class's least score. `curves` has a row of those four numbers for each class."""

    transform: int
    default: float
    curves: Array

    @classmethod
    def read(cls, transform: int, default: float, table: str) -> "Calibration":
        if transform not in (IDENTITY, LOG, INVERSE_LOGISTIC):
            raise UnsupportedError(f"a score calibration of the unknown kind {transform}")
        return cls(transform, default, np.array(list(map(_curve, table.split("\n"))), np.float32))


def _curve(line: str) -> list[float]:
    if not line.strip():  # such a class always gets the default score
        return [0, 0, 0, HIGHEST]
    numbers = [float(number) for number in line.split(",")]
    if len(numbers) not in (3, 4) or numbers[0] < 0:
        raise ValueError(f'its score calibration has the line "{line.strip():.60}"')
    return [*numbers, -HIGHEST][:4]


def calibrate(
    model: onnx.ModelProto, name: str, calibration: Calibration, classes: str | None
) -> None:
    """Calibrates the output `name`. `classes` is the output that has each score's class. Without
    it, the scores' last axis counts the classes."""
    graph, raw = model.graph, f"{name}/uncalibrated"
    curves = calibration.curves if classes else _for_last_axis(graph, name, calibration.curves)
    for node in graph.node:
        for names in (node.input, node.output):
            names[:] = [raw if own == name else own for own in names]

    def add(operator: str, *inputs: str | float | Array, **attributes: Any) -> str:
        result = f"{name}/calibration/{len(graph.node)}"
        names = [own if isinstance(own, str) else f"{result}/{i}" for i, own in enumerate(inputs)]
        graph.initializer.extend(
            numpy_helper.from_array(np.array(value, np.float32), own)
            for own, value in zip(names, inputs, strict=True)
            if not isinstance(value, str)
        )
        graph.node.append(helper.make_node(operator, names, [result], result, **attributes))
        return result

    def log(value: str) -> str:
        return add("Log", add("Max", value, LEAST_LOGGED))

    rows = classes and add("Cast", classes, to=TensorProto.INT64)
    scale, slope, offset, least = (add("Gather", own, rows) if rows else own for own in curves.T)
    moved = raw if calibration.transform == IDENTITY else log(raw)
    if calibration.transform == INVERSE_LOGISTIC:
        moved = add("Sub", moved, log(add("Sub", 1.0, raw)))
    curved = add("Mul", add("Sigmoid", add("Add", add("Mul", moved, slope), offset)), scale)
    add("Where", add("Less", raw, least), calibration.default, curved)
    graph.node[-1].output[0] = name


def _for_last_axis(graph: onnx.GraphProto, name: str, curves: Array) -> Array:
    [output] = (value for value in graph.output if value.name == name)
    count = output.type.tensor_type.shape.dim[-1].dim_value
    # The file may end in a line break, which reads as one more class without a curve.
    if len(curves) < count or (curves[count:, 3] != HIGHEST).any():
        raise ValueError(f"its score calibration has {len(curves)} lines for {count} classes")
    return curves[:count]
