"""Recognises MediaPipe's detectors and landmark models by the shapes of their outputs."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from tierwise.assets import WEB
from tierwise.build.recognise.readings.detectors.points import vectors_as_points
from tierwise.build.recognise.readings.reading import (
    SIGNED_RANGE,
    UNIT_RANGE,
    Evidence,
    Reading,
    are_probabilities,
)
from tierwise.textfiles import read_toml
from tierwise.vision.tasks.objects.anchors import anchor_grid

# Strides, and the anchors in each cell.
GRIDS = (((8, 16), (2, 6)), ((8, 16, 32), (2, 2, 6)), ((16, 32), (2, 6)), ((4,), (1,)))
LETTERBOX = {"resize": "letterbox", "padding": 0, "interpolation": "warp"}
BY_SHAPES = "the shapes of its outputs, which are those of a MediaPipe model"
# The values of the iris model: for an eye's outlines and its brow, and for its iris.
IRIS_SIZES = [213, 15]


def _sided(*parts: str) -> tuple[str, ...]:
    return tuple(f"{side}_{part}" for part in parts for side in ("left", "right"))


class Detector(NamedTuple):
    label: str
    pixels: dict[str, Any]
    keypoint_names: tuple[str, ...]


# By the number of keypoints.
DETECTORS = {
    6: Detector(
        "face", SIGNED_RANGE, ("right_eye", "left_eye", "nose", "mouth", "right_ear", "left_ear")
    ),
    7: Detector(
        "palm",
        UNIT_RANGE,
        ("wrist", "index_mcp", "middle_mcp", "ring_mcp", "pinky_mcp", "thumb_cmc", "thumb_mcp"),
    ),
    4: Detector("person", SIGNED_RANGE, ("hips", "body_radius", "shoulders", "upper_body_radius")),
}


class Landmarks(NamedTuple):
    labels: tuple[str, ...]
    points: int
    values: tuple[str, ...] = ("x", "y", "z")
    names: tuple[str, ...] = ()
    z_scale: float = 1
    # The size of the output that has the points in metres.
    world_values: int = 0


HAND = (
    *("wrist", "thumb_cmc", "thumb_mcp", "thumb_ip", "thumb_tip"),
    *(
        f"{finger}_{joint}"
        for finger in ("index", "middle", "ring", "pinky")
        for joint in ("mcp", "pip", "dip", "tip")
    ),
)
BODY = (
    "nose",
    *(f"{side}_eye{part}" for side in ("left", "right") for part in ("_inner", "", "_outer")),
    *(*_sided("ear"), "mouth_left", "mouth_right"),
    *_sided(
        "shoulder",
        "elbow",
        "wrist",
        "pinky",
        "index",
        "thumb",
        "hip",
        "knee",
        "ankle",
        "heel",
        "foot_index",
    ),
)
# By the number of values in the first output.
LANDMARKS = {
    1404: Landmarks(("face",), 468),
    1434: Landmarks(("face",), 478),
    # The model's own labels are Left, then Right, which is correct only for a mirrored picture.
    63: Landmarks(("right", "left"), 21, names=HAND, z_scale=2.5, world_values=63),
    195: Landmarks(("person",), 33, ("x", "y", "z", "logit", "skip"), BODY, world_values=117),
}


def readings(evidence: Evidence) -> Iterator[Reading]:
    yield from _detectors(evidence)
    yield from _landmarks(evidence)
    yield from _iris(evidence)


def _detectors(evidence: Evidence) -> Iterator[Reading]:
    by_width = sorted(evidence.shapes.items(), key=lambda item: item[1][-1:])
    if len(by_width) != 2 or any(len(shape) != 3 for _, shape in by_width):
        return
    (scores, (_, count, _)), (boxes, (_, _, width)) = by_width
    points, rest = divmod(width - 4, 2)
    if rest or points < 0:
        return
    known = DETECTORS.get(points)
    for strides, per_cell in GRIDS:
        if len(anchor_grid(evidence.size, strides, per_cell)) != count:
            continue
        activation = "none" if are_probabilities(evidence.values(scores)) else "sigmoid"
        output: dict[str, Any] = {"layout": "anchors", "boxes": boxes, "scores": scores}
        output |= {
            "activation": activation,
            "nms": "weighted",
            "strides": strides,
            "anchors_per_cell": per_cell,
        }
        output |= {"keypoints": points, "keypoint_values": ("x", "y")} if points else {}
        output |= {"keypoint_names": known.keypoint_names} if known else {}
        yield Reading(
            "anchors",
            f"{boxes} has boxes and {points} keypoints as offsets from anchors, as in BlazeFace",
            output,
            input={**LETTERBOX, **(known.pixels if known else SIGNED_RANGE)},
            config={"threshold": 0.5, "nms_iou": 0.3},
            labels=(known.label,) if known else (),
            declared_by=BY_SHAPES * bool(known),
            trained_as="MediaPipe's model" * bool(known),
        )


def _landmarks(evidence: Evidence) -> Iterator[Reading]:
    sizes = {name: math.prod(shape) for name, shape in evidence.shapes.items()}
    singles = sorted(name for name, size in sizes.items() if size == 1)
    # The hand model gives its points twice, in pixels and in metres. The larger values are pixels.
    fitting = [name for name, size in sizes.items() if size in LANDMARKS]
    if not fitting or not singles:
        return
    name = max(fitting, key=lambda name: float(abs(evidence.values(name)).mean()))
    known, presence = LANDMARKS[sizes[name]], singles[0]
    if len(singles) < len(known.labels):
        return
    output: dict[str, Any] = {"name": name, "layout": "landmarks", "scores": presence}
    output["activation"] = "none" if are_probabilities(evidence.values(presence)) else "sigmoid"
    output |= {"classes": singles[1]} if len(known.labels) > 1 else {}
    output |= {"keypoints": known.points, "keypoint_values": known.values}
    output |= {"keypoint_names": known.names} if known.names else {}
    output |= {"z_scale": known.z_scale} if known.z_scale != 1 else {}
    in_metres = [other for other in sizes if other != name and sizes[other] == known.world_values]
    output |= {"world": in_metres[0]} if in_metres else {}
    spare = {}
    for other, shape in evidence.shapes.items():
        if len(shape) == 4 and shape[3] * len(known.values) == sizes[name]:
            output["heatmaps"] = other
        elif shape == (1, *evidence.size[::-1], 1):
            spare[other] = f'a matte of the subject, which mask = "{other}" adds'
    output |= _finer_parts(evidence)
    yield Reading(
        "landmarks",
        f"{name} has {output['keypoints']} points of one subject that fills the picture, and "
        f"{presence} says whether it is there",
        output,
        input={**LETTERBOX, **UNIT_RANGE},
        config={"threshold": 0.5},
        labels=known.labels,
        declared_by=BY_SHAPES,
        trained_as="MediaPipe's model",
        spare=spare,
    )


def _finer_parts(evidence: Evidence) -> dict[str, Any]:
    """The face mesh with attention has outputs for its lips, eyes and irises. The recipe says
    which points they are."""
    output = read_toml(WEB / "recipes" / "iris.toml")["stages"]["mesh"]["output"]
    has_them = all(part["name"] in evidence.shapes for part in output["parts"])
    return {key: output[key] for key in ("keypoints", "parts")} if has_them else {}


def _iris(evidence: Evidence) -> Iterator[Reading]:
    sizes = sorted(map(math.prod, evidence.shapes.values()), reverse=True)
    if sizes == IRIS_SIZES and (output := vectors_as_points(evidence, ("x", "y", "z"))):
        yield Reading(
            "iris",
            f"{output['name']} has 71 points around one eye that fills the picture, and "
            f"{output['parts'][0]['name']} 5 on its iris",
            output,
            declared_by=BY_SHAPES,
            input={**LETTERBOX, **UNIT_RANGE},
            labels=("eye",),
            trained_as="MediaPipe's model",
        )
