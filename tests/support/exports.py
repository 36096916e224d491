"""Tiny networks of each family, exported at any fixed size with the same weights."""

import numpy as np
from onnx import helper

from tests.support.models import make_model, random

STRIDES = (8, 16)


class Export:
    """`g.Add(a, 1.0)` appends a node. Numbers and arrays become constants."""

    def __init__(self, size, opset=17):
        (self.width, self.height), self.opset = size, opset
        self.nodes, self.constants = [], {}

    def __getattr__(self, operator):
        def add(*inputs, outputs=1, **attributes):
            names = [i if isinstance(i, str) else self.constant(i) for i in inputs]
            made = [f"t{len(self.nodes)}_{index}" for index in range(outputs)]
            self.nodes.append(helper.make_node(operator, names, made, **attributes))
            return made if outputs > 1 else made[0]

        return add

    def constant(self, value):
        array, name = np.asarray(value), f"c{len(self.constants)}"
        self.constants[name] = array.astype(np.float32 if array.dtype.kind == "f" else np.int64)
        return name

    def features(self, channels, stride):
        kernel = random(channels, 3, stride, stride, seed=stride) / stride
        return self.Conv("image", kernel, kernel_shape=[stride] * 2, strides=[stride] * 2)

    def grid(self, stride):
        return self.height // stride, self.width // stride

    def cells(self, stride):
        """Each cell's column and row, as [rows, columns, 2]."""
        return np.stack(np.indices(self.grid(stride), float)[::-1], -1)

    def model(self, *outputs):
        names = [f"output{index}" for index in range(len(outputs))]
        self.nodes += map(helper.make_node, ["Identity"] * len(names), zip(outputs), zip(names))
        inputs = {"image": [1, 3, self.height, self.width]}
        return make_model(self.nodes, inputs, dict.fromkeys(names), self.constants, self.opset)


def yolo_rows(g, classes=8):
    """As many classes as the finest grid has columns at 64 pixels, so that lengths mislead."""
    levels = [
        g.Reshape(g.features(4 + classes, s), [1, 4 + classes, np.prod(g.grid(s))]) for s in STRIDES
    ]
    distances, logits = g.Split(g.Concat(*levels, axis=2), [4, classes], axis=1, outputs=2)
    before, after = g.Split(distances, axis=1, outputs=2)
    centres = np.vstack([g.cells(s).reshape(-1, 2) + 0.5 for s in STRIDES]).T[None]
    strides = np.hstack([np.full(np.prod(g.grid(s)), float(s)) for s in STRIDES])[None]
    return g.Concat(g.Sub(centres, before), g.Add(centres, after), axis=1), strides, logits


def yolov8(size):
    g = Export(size)
    corners, strides, logits = yolo_rows(g)
    return g.model(g.Concat(g.Mul(corners, strides), g.Sigmoid(logits), axis=1))


def yolo_in_shares(size):
    g = Export(size)
    corners, strides, logits = yolo_rows(g)
    shares = g.Div(g.Mul(corners, strides), np.array([*size, *size], float)[:, None])
    return g.model(g.Concat(g.Clip(shares, -2.0, 2.0), g.Sigmoid(logits), axis=1))


def yolo_with_folded_shares(size):
    g = Export(size)
    corners, strides, logits = yolo_rows(g)
    return g.model(g.Concat(g.Mul(corners, strides / size[0]), g.Sigmoid(logits), axis=1))


def end_to_end(size):
    """Keeps the best 60 anchors, or all where there are fewer, and clips them to the picture."""
    g = Export(size)
    corners, strides, logits = yolo_rows(g)
    count = min(60, strides.size)
    scores, best = g.TopK(g.ReduceMax(logits, axes=[1]), [count], axis=2, outputs=2)
    boxes = g.GatherElements(g.Mul(corners, strides), g.Expand(best, [1, 4, count]), axis=2)
    return g.model(g.Concat(g.Clip(boxes, 0.0, float(size[0])), scores, axis=1))


def yolov5(size):
    g, levels = Export(size, opset=12), []
    for stride in STRIDES:
        shape = [1, 3, 7, *g.grid(stride)]
        raw = g.Transpose(g.Reshape(g.features(21, stride), shape), perm=[0, 1, 3, 4, 2])
        xy, wh, rest = g.Split(g.Sigmoid(raw), split=[2, 2, 3], axis=4, outputs=3)
        grid = np.broadcast_to(g.cells(stride) - 0.5, (1, 3, *g.grid(stride), 2))
        anchors = np.arange(1.0, 7).reshape(1, 3, 1, 1, 2) * stride + 0 * grid
        xy = g.Mul(g.Add(g.Mul(xy, 2.0), grid), float(stride))
        rows = g.Concat(xy, g.Mul(g.Pow(g.Mul(wh, 2.0), 2.0), anchors), rest, axis=4)
        levels.append(g.Reshape(rows, [1, 3 * np.prod(g.grid(stride)), 7]))
    return g.model(g.Concat(*levels, axis=1))


def ultraface(size):
    """Priors in shares of the picture, two to a cell."""
    g, levels, centres, sides = Export(size), [], [], []
    for stride in STRIDES:
        raw = g.Transpose(g.features(8, stride), perm=[0, 2, 3, 1])
        levels.append(g.Reshape(raw, [1, np.prod(g.grid(stride)) * 8]))
        cells = (g.cells(stride).reshape(-1, 2) + 0.5) * stride / size
        centres.append(cells.repeat(2, axis=0))
        sides.append(np.tile(np.array([[1.0], [1.5]]) * stride / size, (len(cells), 1)))
    centres, sides = np.vstack(centres)[None], np.vstack(sides)[None]
    raw = g.Reshape(g.Concat(*levels, axis=1), [1, -1, 4])
    middle = g.Add(g.Mul(g.Mul(g.Slice(raw, [0], [2], [2]), 0.1), sides), centres)
    half = g.Div(g.Mul(g.Exp(g.Mul(g.Slice(raw, [2], [4], [2]), 0.2)), sides), 2.0)
    return g.model(g.Concat(g.Sub(middle, half), g.Add(middle, half), axis=2))


def blazeface(size):
    """Offsets in pixels, which are divided by the side and added to centres in shares."""
    g = Export(size)
    raw = g.Reshape(g.Transpose(g.features(4, 8), perm=[0, 2, 3, 1]), [1, -1, 4])
    centres = (g.cells(8).reshape(1, -1, 2) + 0.5) * 8 / size
    shares = g.Div(raw, np.array([*size, *size], float))
    return g.model(g.Add(shares, np.concatenate([centres, 0 * centres], 2)))


def centernet(size):
    g = Export(size)
    rows, columns = g.grid(8)
    best = g.ArgMax(g.Reshape(g.features(5, 8), [1, 5, rows * columns]), axis=2)
    places = g.Concat(g.Mod(best, columns), g.Div(best, columns), axis=2)
    return g.model(g.Div(g.Cast(places, to=1), np.array([columns, rows], float)))


def segmenter(size):
    """A pool as large as its map, a border that is trimmed, and lengths to scale to."""
    g = Export(size)
    features = g.features(4, 8)
    context = g.AveragePool(features, kernel_shape=g.grid(8))
    context = g.Resize(context, "", "", [1, 4, *g.grid(8)], mode="linear")
    padded = g.Pad(g.Concat(features, context, axis=1), [0, 0, 2, 2, 0, 0, 0, 0])
    trimmed = g.Slice(padded, [1, 1], np.add(g.grid(8), 1), [2, 3])
    return g.model(g.Resize(trimmed, "", "", [1, 8, g.height, g.width], mode="linear"))


def focus(size):
    """Every second pixel, and a mean that is written as a sum."""
    g = Export(size)
    pieces = [g.Slice("image", [y, x], size[::-1], [2, 3], [2, 2]) for y in (0, 1) for x in (0, 1)]
    features = g.Relu(g.Conv(g.Concat(*pieces, axis=1), random(3, 12, 3, 3), kernel_shape=[3, 3]))
    cells = (g.height // 2 - 2) * (g.width // 2 - 2)
    return g.model(g.Mul(g.ReduceSum(features, [2, 3], keepdims=0), 1 / cells))


def transformer(size, embedding):
    """`embedding` gives eight values for each cell. A class token attends to them."""
    g = Export(size)
    table = np.vstack([np.ones((1, 8)), embedding(g.cells(8)).reshape(-1, 8)])[None]
    tokens = g.Transpose(g.Reshape(g.features(8, 8), [1, 8, table.shape[1] - 1]), perm=[0, 2, 1])
    tokens = g.Add(g.Concat(random(1, 1, 8), tokens, axis=1), table)
    weights = g.Softmax(g.MatMul(tokens, g.Transpose(tokens, perm=[0, 2, 1])))
    return g.model(g.Gather(g.MatMul(weights, tokens), 0, axis=1))


def waves(angles):
    angles = angles[..., None] * [1, 0.1]
    return np.concatenate([np.sin(angles), np.cos(angles)], -1)


def rt_detr_encoder(size):
    return transformer(size, waves)


def rt_detr_queries(size):
    """Anchors as logits, which are masked at the edges, and looked up for the best cells."""
    g = Export(size)
    centres = (g.cells(8).reshape(1, -1, 2) + 0.5) * 8 / size
    is_inside = (np.abs(centres - 0.5) < 0.49).all(-1, keepdims=True)
    anchors = np.concatenate([centres, np.full_like(centres, 0.05)], -1)
    anchors = np.where(is_inside, np.log(anchors / (1 - anchors)), np.inf)
    scores = g.Mul(g.Reshape(g.features(1, 8), [1, -1, 1]), is_inside.astype(float))
    _, best = g.TopK(g.Reshape(g.MatMul(scores, [[2.0]]), [-1]), [20], outputs=2)
    return g.model(g.Sigmoid(g.Gather(anchors, best, axis=1)))


def detr_encoder(size):
    return transformer(size, lambda cells: waves((cells + 1) / (cells[-1, -1] + 1) * 2 * np.pi))


def dense_classifier(size):
    g = Export(size)
    return g.model(g.Gemm(g.Flatten(g.features(2, 8)), random(2 * np.prod(g.grid(8)), 5)))


def pooled_landmarks(size):
    g = Export(size)
    return g.model(g.Gemm(g.Flatten(g.GlobalAveragePool(g.features(2, 8))), random(2, 42)))
