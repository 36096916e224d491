"""Resizing. ONNX has dozens of combinations of filter, rounding and coordinates, so the weights are
not derived here: they are read off what onnxruntime makes of single bright rows."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tierwise.compiler.read.movement import CHANNELS_LAST, with_last_axis_dense
from tierwise.compiler.read.node import Node, Value
from tierwise.compiler.tensors import Array, Tensor, inverse

MOST_TAPS = 16


def _resize(node: Node) -> Value:
    x, shape = node.tensor(), node.output_shape()
    if shape == x.shape:
        return x
    is_stretched = node.attributes.get("keep_aspect_ratio_policy", "stretch") == "stretch"
    is_cropped = node.attributes.get("coordinate_transformation_mode") == "tf_crop_and_resize"
    orders = (CHANNELS_LAST, (0, 1, 2, 3)) if len(shape) == 4 else ()
    order = next((o for o in orders if all(shape[a] == x.shape[a] for a in (o[0], o[3]))), None)
    if not order or is_cropped or not is_stretched:
        raise node.refusal("but of a whole picture's height and width")
    filters = (Tensor.of(_filter(node, axis, shape[axis])) for axis in order[1:3])
    picture = with_last_axis_dense(node.graph, x.permuted(order))
    result = Tensor.new(tuple(shape[axis] for axis in order))
    return node.graph.add("resample", (picture, *filters), result).permuted(inverse(order))


def _filter(node: Node, axis: int, length: int) -> Array:
    """For each output along the axis, its first input and then its weights."""
    matrix = _matrix(node, axis, length)
    inputs, is_used = matrix.shape[1], matrix != 0
    firsts, ends = is_used.argmax(1), inputs - is_used[:, ::-1].argmax(1)
    taps = (ends - firsts).max()
    if taps > MOST_TAPS:
        raise node.refusal(f"whose filter spans over {MOST_TAPS} pixels")
    firsts = np.minimum(firsts, inputs - taps)[:, None]
    weights = np.take_along_axis(matrix, firsts + np.arange(taps), axis=1)
    return np.hstack([firsts, weights]).astype(np.float32)


def _matrix(node: Node, axis: int, length: int) -> Array:
    """[outputs, inputs]. The probe is also widened, or a resize that kept its shape would
    only copy it."""
    inputs = node.tensor().shape[axis]
    probe = np.eye(inputs, dtype=np.float32).reshape(1, inputs, inputs, 1)
    has_roi = node.proto.op_type == "Resize" and node.opset > 10
    nothing = np.zeros(0, np.float32) if node.opset < 13 else None
    scales = node.setting("scales", 2 if has_roi else 1)
    if not scales:
        settings = [nothing, nothing, np.array([1, inputs, length, 2])]
    else:
        axes = [one % 4 for one in node.attributes.get("axes", range(4))]
        scale = dict(zip(axes, scales, strict=True)).get(axis, 1)
        settings = [nothing] * has_roi + [np.array([1, 1, scale, 2], np.float32)]
    node = replace(node, opset=max(node.opset, 9))  # before it, the scales were an attribute
    return node.evaluate([probe, *settings], without=("axes", "scales"))[0][0, :, :, 0].T


OPERATORS: dict[str, Callable[[Node], Value]] = {"Resize": _resize, "Upsample": _resize}
