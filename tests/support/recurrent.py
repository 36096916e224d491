"""Tiny generated models that carry state from frame to frame."""

import numpy as np
from onnx import TensorProto

from tests.support.models import make_model, node, random

MOST_FRAMES = 1000


def frame_counter():
    """A classifier whose top class is the number of frames that it has seen, this one included.
    It takes any size. Use it with the task `classify`."""
    nodes = [
        node("Add", "count_in one", "count_out"),
        node("Cast", "count_out", "count", to=TensorProto.FLOAT),
        node("Sub", "numbers count", "offsets"),
        node("Abs", "offsets", "distances"),
        node("Less", "distances half", "is_count"),
        node("Cast", "is_count", "marks", to=TensorProto.FLOAT),
        node("Mul", "marks height", "peak"),
        # The other scores follow the picture, so that verification can tell pictures apart.
        node("GlobalAveragePool", "pixels", "pooled"),
        node("Flatten", "pooled", "colour"),
        node("MatMul", "colour dense", "mixed"),
        node("Tanh", "mixed", "ripple"),
        node("Add", "peak ripple", "scores"),
    ]
    constants = {
        "one": np.int32(1),
        "half": np.float32(0.5),
        "height": np.float32(12),
        "numbers": np.arange(MOST_FRAMES, dtype=np.float32)[None],
        "dense": 2 * random(3, MOST_FRAMES),
    }
    count = (TensorProto.INT32, [1, 1])
    inputs = {"pixels": [1, 3, "h", "w"], "count_in": count}
    return make_model(nodes, inputs, {"count_out": count, "scores": [1, MOST_FRAMES]}, constants)


def _averaging(previous, new):
    """`new` is half of `previous`, and half of what is bright in `features`."""
    return [
        node("Concat", f"features {previous}", "joined", axis=1),
        node("Conv", "joined blend", new, kernel_shape=[1, 1]),
        node("Conv", f"{new} read bias", "logits", kernel_shape=[1, 1]),
    ]


def _weights():
    blend = np.hstack([np.full((8, 3), 1 / 6), np.eye(8) / 2])
    weights = {"blend": blend[..., None, None], "read": np.full((1, 8, 1, 1), 2), "bias": [-4]}
    return {name: np.float32(value) for name, value in weights.items()}


def video_matte():
    """Has the outside of Robust Video Matting: its names, its `downsample_ratio`, a state that
    starts as a single zero, and the same names for the axes of its picture and its state."""
    nodes = [
        node("Concat", "ones downsample_ratio downsample_ratio", "scales", axis=0),
        node("Resize", "src roi scales", "small", mode="linear"),
        node("AveragePool", "small", "features", kernel_shape=[2, 2], strides=[2, 2]),
        node("Shape", "features", "shape"),
        node("Gather", "shape last_two", "sides"),
        node("Concat", "channels sides", "state_shape", axis=0),
        node("Expand", "r1i state_shape", "previous"),
        *_averaging("previous", "r1o"),
        node("Sigmoid", "logits", "pha"),
        node("Identity", "src", "fgr"),
    ]
    constants = {"ones": np.ones(2, np.float32), "roi": np.zeros(0, np.float32)}
    constants |= {"last_two": [2, 3], "channels": [1, 8], **_weights()}
    picture, state = ["batch", 3, "height", "width"], ["batch", "channels", "height", "width"]
    inputs = {"r1i": state, "src": picture, "downsample_ratio": [1]}
    outputs = {"fgr": picture, "pha": ["batch", 1, "h", "w"], "r1o": state}
    return make_model(nodes, inputs, outputs, constants)


def averaging_matte(names=("state_in", "state_out"), side=None):
    """Its state must come in its full shape, a quarter of the picture's sides. The state is its
    first output."""
    nodes = [
        node("AveragePool", "image", "features", kernel_shape=[4, 4], strides=[4, 4]),
        *_averaging(*names),
        node("Sigmoid", "logits", "alpha"),
    ]
    picture, maps = ([side] * 2, [side // 4] * 2) if side else (["h", "w"], ["y", "x"])
    inputs = {"image": [1, 3, *picture], names[0]: [1, 8, *maps]}
    outputs = {names[1]: [1, 8, *maps], "alpha": [1, 1, *maps]}
    return make_model(nodes, inputs, outputs, _weights())
