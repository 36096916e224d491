"""MediaPipe's operators that cut a region out of a feature map, around some landmarks.

A region is a 4 by 4 matrix that takes (x, y, 0, 1) in the cut-out to the same in the whole.
"""

import math
from typing import Any

import numpy as np
from flatbuffers import flexbuffers

from tierwise.build.convert.tflite.flatbuffer import Array, Operator, UnsupportedError
from tierwise.build.convert.tflite.graph import Graph, Value

VERSION = 2  # the first has other arithmetic, under the same names


def _floats(values: Any) -> Array:
    return np.array(values, np.float32)


def _options(operator: Operator) -> dict[str, Any]:
    if operator.version != VERSION:
        raise UnsupportedError(f"in version {operator.version}")
    return dict(flexbuffers.Loads(operator.custom_options)) if operator.custom_options else {}


def region_around(graph: Graph, operator: Operator) -> Value:
    """The box around some landmarks, turned to follow two of them, and enlarged."""
    options = _options(operator)
    points = graph.add(
        "Slice", graph.add("Reshape", graph.plain(operator.inputs[0]), [-1, 3]), [0], [2], [1]
    )
    ends = [
        graph.add("Gather", points, [options[f"{end}_rotation_idx"]]) for end in ("right", "left")
    ]
    line = graph.add("Sub", *ends)
    direction = graph.add("Div", line, graph.add("Max", graph.add("ReduceL2", line), 1e-12))
    cos, sin = (f(options.get("target_rotation_radians", 0)) for f in (math.cos, math.sin))
    # The rotation's four entries are linear in the direction.
    entries = graph.add(
        "MatMul", direction, _floats([[cos, sin, -sin, cos], [sin, -cos, cos, sin]])
    )
    rotation = graph.add("Reshape", entries, [2, 2])
    upright = graph.add("MatMul", graph.add("Gather", points, options["subset_idxs"]), rotation)
    low, high = (graph.add(kind, upright, axes=[0]) for kind in ("ReduceMin", "ReduceMax"))
    enlargement = _floats([options["scale_x"], options["scale_y"]])
    size = graph.add("Mul", graph.add("Sub", high, low), enlargement)
    corner = graph.add("Mul", graph.add("Sub", graph.add("Add", low, high), size), 0.5)
    step = graph.add("Div", size, _floats([options["output_width"], options["output_height"]]))
    shift = graph.add("MatMul", rotation, graph.add("Reshape", corner, [2, 1]))
    linear = graph.add("Mul", rotation, step)
    rows = graph.add("Concat", linear, _floats([[0], [0]]), shift, axis=1)
    matrix = graph.add("Concat", rows, _floats(np.eye(4)[2:]), axis=0)
    return Value(graph.reshaped(matrix, [1, 4, 4]))


def _projected(graph: Graph, points: str | Array, operator: Operator) -> str:
    """Maps (x, y) points, in the last axis, from the cut-out to the whole feature map."""
    columns = graph.add("Transpose", graph.reshaped(graph.plain(operator.inputs[1]), [4, 4]))
    linear = graph.add("Slice", columns, [0, 0], [2, 2], [0, 1])
    shift = graph.add("Slice", columns, [3, 0], [4, 2], [0, 1])
    return graph.add("Add", graph.add("MatMul", points, linear), shift)


def cut_out(graph: Graph, operator: Operator) -> Value:
    """Bilinear samples, and zero for those beyond the outermost pixels' centres."""
    options, source = _options(operator), operator.inputs[0]
    _, height, width, _ = graph.shape(source)
    across, down = options["output_width"], options["output_height"]
    centres = np.stack(np.meshgrid(np.arange(across), np.arange(down)), axis=-1)[None] + 0.5
    places = graph.add("Sub", _projected(graph, _floats(centres), operator), 0.5)
    grid = graph.add("Sub", graph.add("Div", places, _floats([width - 1, height - 1]) / 2), 1.0)
    farthest = graph.add("ReduceMax", graph.add("Abs", grid), axes=[3], keepdims=0)
    is_inside = graph.cast(graph.add("LessOrEqual", farthest, 1.0), "float32")
    samples = graph.add("GridSample", graph.nchw(source), grid, align_corners=1)
    return Value(graph.add("Mul", samples, is_inside), True)


def project_back(graph: Graph, operator: Operator) -> Value:
    _options(operator)
    points = graph.plain(operator.inputs[0])
    flat = _projected(graph, graph.add("Slice", points, [0], [2], [2]), operator)
    if graph.sides(points)[2] == 2:
        return Value(flat)
    return Value(graph.add("Concat", flat, graph.add("Slice", points, [2], [3], [2]), axis=2))


CONVERSIONS: dict[str, Any] = {
    "Landmarks2TransformMatrix": region_around,
    "TransformLandmarks": project_back,
    "TransformTensorBilinear": cut_out,
}
