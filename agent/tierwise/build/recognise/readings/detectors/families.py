"""Proposes the families of detector that could have outputs of these shapes. The `weighing` module
then tests each proposal against the outputs' values."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise, product
from typing import Any

import numpy as np

from tierwise.build.recognise.readings.detectors.weighing import MOST_READY_ROWS
from tierwise.build.recognise.readings.reading import (
    BYTE_RANGE,
    IMAGENET,
    SIGNED_RANGE,
    STRETCHED,
    UNIT_RANGE,
    Evidence,
    Reading,
    are_probabilities,
    are_shares,
    is_vector,
    sum_to_one,
)
from tierwise.vision.tasks.objects.anchors import anchor_grid

Keys = dict[str, Any]
YOLO = {**UNIT_RANGE, "resize": "letterbox", "interpolation": "linear"}
YOLOX = {**YOLO, **BYTE_RANGE, "color": "BGR", "align": "top-left"}
BOX_FORMATS = {
    "xyxy": "corners with x first",
    "yxyx": "corners with y first",
    "cxcywh": "a centre and a size",
}
ROW_ORDERS = {
    "": ("box", "score", "class"),
    "class-first": ("class", "score", "box"),
    "image-class-score": ("skip", "class", "score", "box"),
    "image-box-class": ("skip", "box", "class", "score"),
}
SOFTMAX_DETRS = ("detr", "yolos", "table-transformer")
COCO_JOINTS = (
    "nose",
    *(
        f"{side}_{part}"
        for part in ("eye", "ear", "shoulder", "elbow", "wrist", "hip", "knee", "ankle")
        for side in ("left", "right")
    ),
)
ULTRALYTICS = "Ultralytics' metadata"


def readings(evidence: Evidence) -> Iterator[Reading]:
    shapes = evidence.shapes
    for family in (_one_table, _boxes_and_class_scores, _ready_lists, _ssd):
        for reading in family(evidence):
            if all(
                shapes[name] for key, name in reading.output.items() if key in ("name", "boxes")
            ):
                layers = (name for name, shape in shapes.items() if len(shape) == 5)
                yield replace(reading, spare=dict.fromkeys(layers, "an undecoded layer"))


def _one_table(evidence: Evidence) -> Iterator[Reading]:
    """Readings for YOLO models, which put each candidate's box, scores and extras in one tensor."""
    tables = [
        name
        for name, shape in evidence.shapes.items()
        if len(shape) >= 2 and math.prod(shape[:-2]) == 1
    ]
    for name in tables[:1] if len(evidence.shapes) > 2 else tables:
        *_, height, width = shape = evidence.shapes[name]
        if (
            len(shape) == 3
            and height > 4
            and (height < width or height == evidence.label_count + 4)
        ):
            yield from _dense(evidence, name, "yolov8", height - 4)
        if (
            len(shape) == 3
            and width > 4
            and (width < height or width - evidence.label_count in (4, 5))
        ):
            yield from _dense(evidence, name, "rows", width - 4)
            yield from _dense(evidence, name, "yolov5", width - 5)
            yield from _dense(evidence, name, "yolox", width - 5)
        if width >= 6:
            yield from _end_to_end(evidence, name, width)


def _dense(evidence: Evidence, name: str, layout: str, values: int) -> Iterator[Reading]:
    """Readings of a table with a row or column for every candidate. `values` is how many class
    scores and extras each candidate has."""
    tensor = evidence.values(name)
    rows = tensor.swapaxes(1, 2) if layout == "yolov8" else tensor
    is_normalized = are_shares(rows[..., :4])
    about = {
        "yolov8": "a column for each box, with its centre, size and class scores",
        "rows": "a row for each box, with its centre, size and class scores",
        "yolov5": "a row for each box, with its centre, size, objectness and class scores",
        "yolox": "rows like yolov5's, but as offsets on a grid",
    }[layout]
    base: Keys = {"name": name, "layout": layout, "normalized": is_normalized}
    trained_on: Keys = YOLO
    if layout == "yolox":
        fitting = ((8, 16, 32), (8, 16, 32, 64), (16, 32))
        strides = [s for s in fitting if len(anchor_grid(evidence.size, s)) == tensor.shape[1]]
        if not strides or evidence.ultralytics_task:
            return
        base, trained_on = {"name": name, "layout": layout, "strides": strides[0]}, YOLOX
    elif _is_rt_detr(evidence):
        base["nms"] = "none"
    counts = (
        [evidence.label_count]
        if evidence.label_count
        else dict.fromkeys(
            (values, values - 1, 1, 2, 3, *(values - n for n in _prototype_counts(evidence)))
        )
    )
    for classes in (count for count in counts if 0 < count <= values):
        for kind, extras in _extras(evidence, name, values - classes):
            by_classes = f"-{classes}" if kind == "pose" and not evidence.label_count else ""
            yield Reading(
                "-".join(filter(None, (layout, kind))) + by_classes,
                f"{name} has {about}, for {classes} class(es){_about_extras(extras)}",
                {**base, **extras, **_mixed_units(base | extras, rows)},
                declared_by=ULTRALYTICS
                if evidence.ultralytics_task and not _is_end_to_end(evidence)
                else "",
                input=trained_on,
                trained_as="YOLOX" * (layout == "yolox"),
            )


def _end_to_end(evidence: Evidence, name: str, width: int) -> Iterator[Reading]:
    rows = np.concatenate([outputs[name].reshape(-1, width) for outputs in evidence.runs])
    for order_name, order in ROW_ORDERS.items():
        box_at, extra_count = order.index("box"), width - len(order) - 3
        if extra_count < 0 or (order_name and (extra_count or evidence.ultralytics_task)):
            continue
        for (kind, extras), box_format in product(
            _extras(evidence, name, extra_count), BOX_FORMATS
        ):
            is_centred = kind == "obb" or _is_rt_detr(evidence)
            if (is_centred or evidence.ultralytics_task) and box_format != (
                "cxcywh" if is_centred else "xyxy"
            ):
                continue
            output: Keys = {"name": name, "layout": "yolov10", "box_format": box_format}
            output |= {"normalized": are_shares(rows[:, box_at : box_at + 4]), **extras}
            output |= _mixed_units(output, rows)
            yield Reading(
                "-".join(filter(None, ("chosen", order_name, kind, box_format))),
                f"{name} lists the chosen objects as {', '.join(order)}, with "
                f"{BOX_FORMATS[box_format]}{_about_extras(extras)}",
                output | ({"order": order} if order_name else {}),
                declared_by=ULTRALYTICS
                if _is_end_to_end(evidence) or _is_rt_detr(evidence)
                else "",
                input=YOLO,
            )


def _mixed_units(output: Keys, rows: Any) -> Keys:
    """Some of Ultralytics' TFLite exports give boxes in shares, but keypoints in pixels."""
    if not (output.get("normalized") and output.get("keypoints")):
        return {}
    width = len(output["keypoint_values"])
    xs = rows[..., -output["keypoints"] * width :: width]
    return {} if are_shares(xs) or not xs.any() else {"normalized": "boxes"}


def _extras(evidence: Evidence, table: str, count: int) -> Iterator[tuple[str, Keys]]:
    """Proposes what the `count` values after a candidate's scores could be: an angle, mask weights
    or keypoints."""
    found: list[tuple[str, Keys]] = [("", {})] * (count == 0) + [("obb", {"oriented": True})] * (
        count == 1
    )
    others = {name: shape for name, shape in evidence.shapes.items() if name != table}
    for name, shape in others.items():
        if len(shape) == 4 and count and count in (shape[1], shape[3]):
            last: Keys = {} if shape[1] == count else {"prototype_layout": "NHWC"}
            found.append(("segment", {"prototypes": name, **last}))
    declared = evidence.metadata_value("kpt_shape")
    for values in (("x", "y", "score"), ("x", "y")):
        points, rest = divmod(count, len(values))
        if points and not rest and (declared == [points, len(values)] if declared else points > 1):
            keys = {
                "keypoints": points,
                "keypoint_values": values,
                **_keypoint_names(evidence, points),
            }
            found.append(("pose" if len(values) == 3 or declared else "pose-xy", keys))
    task = {"detect": ""}.get(evidence.ultralytics_task, evidence.ultralytics_task)
    for kind, keys in found:
        if (
            kind == task
            if evidence.ultralytics_task
            else kind == "segment" or not _has_more_to_say(others)
        ):
            yield kind, keys


def _has_more_to_say(others: dict[str, tuple[int, ...]]) -> bool:
    """Whether the model's other outputs might matter. Outputs with five axes do not: they are the
    undecoded layers that an old YOLOv5 export also gives."""
    return any(len(shape) != 5 for shape in others.values())


def _prototype_counts(evidence: Evidence) -> list[int]:
    return [shape[axis] for shape in evidence.shapes.values() if len(shape) == 4 for axis in (1, 3)]


def _keypoint_names(evidence: Evidence, count: int) -> Keys:
    by_class = evidence.metadata_value("kpt_names")
    names = next(iter(by_class.values()), ()) if isinstance(by_class, dict) else ()
    if len(names) == count and not all(str(name).isdecimal() for name in names):
        return {"keypoint_names": tuple(map(str, names))}
    is_coco = count == len(COCO_JOINTS) and evidence.metadata_value("names") == {0: "person"}
    return {"keypoint_names": COCO_JOINTS} if is_coco else {}


def _about_extras(extras: Keys) -> str:
    if "keypoints" in extras:
        return f", then {', '.join(extras['keypoint_values'])} of {extras['keypoints']} keypoints"
    return (
        ", then an angle"
        if "oriented" in extras
        else ", then the weights of a mask"
        if extras
        else ""
    )


def _is_rt_detr(evidence: Evidence) -> bool:
    description = evidence.metadata.get("description", "").lower().replace("-", "")
    return bool(evidence.ultralytics_task) and "rtdetr" in description


def _is_end_to_end(evidence: Evidence) -> bool:
    arguments = evidence.metadata_value("args")
    has_nms = isinstance(arguments, dict) and arguments.get("nms")
    return bool(evidence.ultralytics_task and (has_nms or evidence.metadata_value("end2end")))


def _pairs(evidence: Evidence) -> Iterator[tuple[str, str]]:
    """Yields each pair of outputs that could be boxes and the class scores of those boxes."""
    shapes = evidence.shapes
    named = [name for name in shapes if "box" in name.lower() and shapes[name][-1:] == (4,)]
    for boxes in named or [name for name in shapes if shapes[name][-1:] == (4,)]:
        count = math.prod(shapes[boxes][:-1])
        fitting = [n for n, s in shapes.items() if n != boxes and len(s) == 3 and count in s[1:]]
        yield from ((boxes, scores) for scores in (["logits"] if "logits" in fitting else fitting))


def _boxes_and_class_scores(evidence: Evidence) -> Iterator[Reading]:
    model_type = str(evidence.config.get("model_type") or "")
    for boxes, scores in _pairs(evidence):
        values, count = evidence.values(scores), math.prod(evidence.shapes[boxes][:-1])
        names, is_normalized = (
            {"boxes": boxes, "scores": scores},
            are_shares(evidence.values(boxes)),
        )
        if not are_probabilities(values) and count <= MOST_READY_ROWS and is_normalized:
            is_softmax, by_type = model_type in SOFTMAX_DETRS, "config.json" if model_type else ""
            about = f"{scores} has logits for a softmax, whose last class is nothing"
            yield Reading("detr", about, {"layout": "detr", **names}, by_type * is_softmax)
            by_names = "RF-DETR's names for its outputs" * ((boxes, scores) == ("dets", "labels"))
            about = f"{scores} has a logit for each class, for a sigmoid of its own"
            yield Reading(
                "rt-detr",
                about,
                {"layout": "rt-detr", **names},
                by_type * (not is_softmax) or by_names,
                input={"resize": "stretch", **IMAGENET} if by_names else {},
                trained_as="RF-DETR" * bool(by_names),
            )
            continue
        values = values if values.shape[1] == count else values.transpose(0, 2, 1)
        for scoring, box_format in product(_scorings(values), BOX_FORMATS):
            output = {"layout": "scores-apart", **names, "box_format": box_format}
            is_ssd = scoring["background"] == "first"
            reading = Reading(
                f"scores-apart-{box_format}"
                + f"-{scoring['activation']}" * (scoring["activation"] != "none"),
                f"{boxes} has {BOX_FORMATS[box_format]}, and {scores} a score for each class",
                {**output, "normalized": is_normalized, **scoring},
                input={**STRETCHED, **SIGNED_RANGE} if is_ssd else YOLO,
            )
            if is_ssd and _is_ultraface(values, evidence):
                pixels = {**STRETCHED, "scale": 1.0, "mean": [127.0], "std": [128.0]}
                reading = replace(reading, input=pixels, trained_as="UltraFace")
            yield reading


def _is_ultraface(scores: Any, evidence: Evidence) -> bool:
    anchors = anchor_grid(evidence.size, (8, 16, 32, 64), (3, 2, 2, 3))
    return bool(scores.shape[1:] == (len(anchors), 2))


def _scorings(values: Any) -> Iterator[Keys]:
    """Proposes how to turn the values into scores. A first or last class that wins most rows is
    taken for the background."""
    wins = np.bincount(values.argmax(-1).ravel(), minlength=values.shape[-1]) / values[..., 0].size
    background = "first" if wins[0] > 0.5 else "last" if wins[-1] > 0.5 else "none"
    if are_probabilities(values):
        yield {"activation": "none", "background": background if sum_to_one(values) else "none"}
        return
    yield {"activation": "sigmoid", "background": "none"}
    if background != "none" and values.shape[-1] > 1:
        yield {"activation": "softmax", "background": background}


def _ready_lists(evidence: Evidence) -> Iterator[Reading]:
    """Readings for models that do their own NMS, and give lists of boxes, scores and classes."""
    shapes = evidence.shapes
    for boxes in (
        name for name, shape in shapes.items() if shape[-1:] in ((4,), (5,)) and len(shape) > 1
    ):
        count, has_scores = math.prod(shapes[boxes][:-1]), shapes[boxes][-1] == 5
        lists = [
            n for n, s in shapes.items() if n != boxes and is_vector(s) and math.prod(s) == count
        ]
        counters = [n for n, s in shapes.items() if math.prod(s) == 1 and n not in (boxes, *lists)]
        counters = [name for name in counters if not np.any(evidence.values(name) % 1)]
        corners = np.concatenate(
            [run[boxes].reshape(-1, 4 + has_scores)[:, :4] for run in evidence.runs]
        )
        roles = evidence.metadata_value("tflite:detection_outputs") or {}
        is_tensorflow = "detection_boxes" in boxes or roles.get("boxes") == boxes
        for scores, classes in product([boxes] if has_scores else lists, lists):
            is_misnamed = (
                "class" in scores.lower() or "label" in scores.lower() or "score" in classes.lower()
            )
            if scores == classes or is_misnamed or "anchor" in classes.lower():
                continue
            if roles and (scores, classes) != (roles.get("scores"), roles.get("classes")):
                continue
            output = {"layout": "boxes", "boxes": boxes, "scores": scores, "classes": classes}
            output |= {"count": counters[0]} if len(counters) == 1 else {}
            for box_format, about in BOX_FORMATS.items():
                yield Reading(
                    f"boxes-{box_format}",
                    f"{boxes} lists the chosen objects as {about}, and {classes} their classes",
                    {**output, "box_format": box_format, "normalized": are_shares(corners)},
                    declared_by="TensorFlow's names for its outputs"
                    * (is_tensorflow and box_format == "yxyx"),
                    input={**STRETCHED, "color": "RGB"},
                )


def _ssd(evidence: Evidence) -> Iterator[Reading]:
    """TensorFlow's SSD without its post-processing, with the anchors of its stock configs."""
    strides, per_cell = (16, 32, 64, 128, 256, 512), (3, 6, 6, 6, 6, 6)
    scales = [*np.linspace(0.2, 0.95, len(strides)), 1]
    shapes = [(0.1, 1), (scales[0], 2), (scales[0], 1 / 2)]
    for scale, following in pairwise(scales[1:]):
        shapes += [(scale, ratio) for ratio in (1, 2, 1 / 2, 3, 1 / 3)] + [
            (math.sqrt(scale * following), 1)
        ]
    width, height = evidence.size
    sizes = tuple(
        (round(width * float(s) * r**0.5, 2), round(height * float(s) / r**0.5, 2))
        for s, r in shapes
    )
    for boxes, scores in _pairs(evidence):
        values = evidence.values(boxes)
        if (
            values[0].size == 4 * len(anchor_grid(evidence.size, strides, per_cell))
            and (values < 0).mean() > 0.1
        ):
            activation = "none" if are_probabilities(evidence.values(scores)) else "sigmoid"
            output = {"layout": "anchors", "boxes": boxes, "scores": scores, "box_format": "cycxhw"}
            output |= {"activation": activation, "background": "first"}
            yield Reading(
                "ssd",
                f"{boxes} has offsets from the anchors of TensorFlow's stock SSD",
                {**output, "strides": strides, "anchors_per_cell": per_cell, "anchor_sizes": sizes},
                input={**STRETCHED, **SIGNED_RANGE},
                unproven="no value can show that it was trained with those anchors' sizes",
            )
