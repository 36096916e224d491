"""The last operator of TensorFlow's SSD and EfficientDet: anchors, decoding and NMS."""

from typing import Any

import numpy as np
from flatbuffers import flexbuffers

from tierwise.build.convert.tflite.flatbuffer import Operator, UnsupportedError
from tierwise.build.convert.tflite.graph import Graph, Value

POSTPROCESS = "TFLite_Detection_PostProcess"
USUAL_DETECTIONS_PER_CLASS = 100


def postprocess(graph: Graph, operator: Operator) -> list[Value]:
    """Gives boxes (top, left, bottom, right), classes, scores and a count. Spare rows are zero."""
    options = flexbuffers.Loads(operator.custom_options)
    if options.get("max_classes_per_detection", 1) != 1:
        raise UnsupportedError("with several classes for each box")
    limit = options["max_detections"]
    boxes, scores = _decoded(graph, operator, options), graph.plain(operator.inputs[1])
    columns = graph.sides(scores)[2]
    if background := columns - options["num_classes"]:
        scores = graph.add("Slice", scores, [background], [columns], [2])
    choose = _best_of_each_class if options.get("use_regular_nms") else _best_of_any_class
    rows, classes, found = choose(graph, boxes, scores, options)
    count = graph.cast(graph.add("Shape", found), "float32")

    def filled(name: str, *width: int) -> Value:
        spare = np.zeros((limit, *width), np.float32)
        longer = graph.add("Concat", graph.cast(name, "float32"), spare, axis=0)
        first = graph.add("Slice", longer, [0], [limit], [0])
        return Value(graph.add("Reshape", first, [1, limit, *width]))

    kept = graph.add("Gather", graph.add("Squeeze", boxes, [0]), rows)
    return [filled(kept, 4), filled(classes), filled(found), Value(count)]


def _decoded(graph: Graph, operator: Operator, options: dict[str, Any]) -> str:
    encoded, anchors = graph.plain(operator.inputs[0]), graph.known(operator.inputs[2])
    scales = np.array([options[f"{name}_scale"] for name in "yxhw"], np.float32)
    offsets = graph.add("Div", graph.add("Slice", encoded, [0], [2], [2]), scales[:2])
    growth = graph.add("Div", graph.add("Slice", encoded, [2], [4], [2]), scales[2:])
    centres = graph.add("Add", graph.add("Mul", offsets, anchors[:, 2:]), anchors[:, :2])
    halves = graph.add("Mul", graph.add("Exp", growth), anchors[:, 2:] / 2)
    corners = [graph.add(kind, centres, halves) for kind in ("Sub", "Add")]
    return graph.add("Concat", *corners, axis=2)


def _suppressed(graph: Graph, boxes: str, scores: str, limit: int, options: dict[str, Any]) -> str:
    """Runs NMS, giving rows of (batch, class, box). TFLite keeps a score that equals the threshold
    and ONNX does not, so the threshold is lowered by the smallest step."""
    least = np.nextafter(np.array([options["nms_score_threshold"]], "f4"), np.float32(-np.inf))
    overlap = np.array([options["nms_iou_threshold"]], np.float32)
    by_class = graph.add("Transpose", scores, perm=[0, 2, 1])
    return graph.add("NonMaxSuppression", boxes, by_class, [limit], overlap, np.asarray(least))


def _column(graph: Graph, rows: str, column: int) -> str:
    return graph.add("Gather", rows, np.array(column, np.int64), axis=1)


def _best_of_any_class(graph: Graph, boxes: str, scores: str, options: dict[str, Any]) -> list[str]:
    best = graph.add("ReduceMax", scores, axes=[2])
    rows = _column(graph, _suppressed(graph, boxes, best, options["max_detections"], options), 2)
    classes = graph.add("ArgMax", scores, axis=2)
    return [
        rows,
        *(graph.add("Gather", graph.add("Reshape", x, [-1]), rows) for x in (classes, best)),
    ]


def _best_of_each_class(
    graph: Graph, boxes: str, scores: str, options: dict[str, Any]
) -> list[str]:
    each = options.get("detections_per_class", USUAL_DETECTIONS_PER_CLASS)
    kept = _suppressed(graph, boxes, scores, each, options)
    found = graph.add("GatherND", scores, graph.add("Gather", kept, [0, 2, 1], axis=1))
    count = graph.add("Min", graph.add("Shape", found), [options["max_detections"]])
    best, order = graph.add_many("TopK", 2, found, count)
    kept = graph.add("Gather", kept, order)
    return [_column(graph, kept, 2), _column(graph, kept, 1), best]


CONVERSIONS: dict[str, Any] = {POSTPROCESS: postprocess}
