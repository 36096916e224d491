"""Recognises detectors that give a row for each cell of several grids: YuNet, SCRFD, PicoDet,
NanoDet and their like."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import permutations, product
from typing import Any

import numpy as np

from tierwise.build.recognise.readings.reading import (
    BYTE_RANGE,
    IMAGENET,
    IMAGENET_BGR,
    STRETCHED,
    Evidence,
    Reading,
    are_probabilities,
)
from tierwise.vision.tasks.objects.anchors import cell_counts

Keys = dict[str, Any]
STRIDES, ROWS_PER_CELL = (4, 8, 16, 32, 64, 128), (1, 2, 3)
JOINED_STRIDES = ((8, 16, 32), (8, 16, 32, 64))
USUAL_BINS = (8, 11, 16, 17)
# What a head's outputs may be, by their number.
ROLES: dict[int, list[tuple[str, ...]]] = {
    2: [("scores", "boxes")],
    3: [("scores", "boxes", "keypoints"), ("scores", "objectness", "boxes")],
    4: [("scores", "objectness", "boxes", "keypoints")],
}
CODINGS = {
    "offsets": "the offset of a box's centre and the logarithm of its size",
    "distances": "the distances to a box's sides",
    "distributions": "a distribution for the distance to each side of a box",
}
PLACES = {0.0: "corner", 0.5: "centre"}
FACE_POINTS = ("right_eye", "left_eye", "nose", "mouth_right", "mouth_left")
PADDED = {"resize": "letterbox", "align": "top-left", "padding": 0, "interpolation": "linear"}
SCRFD_PIXELS = {"scale": 1.0, "mean": [127.5], "std": [128.0]}


def readings(evidence: Evidence) -> Iterator[Reading]:
    for keys in (*_apart(evidence), *_joined(evidence)):
        codings = ["distributions"] if "bins" in keys else ["offsets", "distances"]
        for coding, (offset, place) in product(codings, PLACES.items()):
            output = {"layout": "heads", "box_coding": coding, "cell_offset": offset, **keys}
            strides = keys.get("strides") or [head["stride"] for head in keys["heads"]]
            about = (
                f"each cell of {', '.join(map(str, strides))} pixels has class scores, and "
                f"{CODINGS[coding]}, from its {place}"
            )
            about += f", and {keys['keypoints']} keypoints" if "keypoints" in keys else ""
            yield _of_its_family(Reading(f"heads-{coding}-{place}", about, output), evidence)


def _of_its_family(reading: Reading, evidence: Evidence) -> Reading:
    spec = reading.spec
    if spec.box_coding == "distributions":  # Paddle's exporter gives its outputs such names
        is_paddles = any(".tmp_" in name for name in evidence.shapes)
        return replace(reading, input={**STRETCHED, **(IMAGENET if is_paddles else IMAGENET_BGR)})
    if not spec.heads:
        return reading
    first = spec.heads[0]
    per_cell = evidence.shapes[first.boxes][-2] // _cells(evidence, first.stride)
    is_one_class = evidence.shapes[first.scores][-1] == 1
    form = spec.box_coding, spec.cell_offset, bool(first.objectness), per_cell
    if is_one_class and form == ("offsets", 0, True, 1) and spec.keypoints == len(FACE_POINTS):
        family, nms_iou, pixels = "YuNet", 0.3, {"color": "BGR", **BYTE_RANGE}
    elif is_one_class and form == ("distances", 0, False, 2):
        family, nms_iou, pixels = "SCRFD", 0.4, SCRFD_PIXELS
    else:
        unproven = "no value can show that a score is the geometric mean with its objectness"
        return replace(reading, input=STRETCHED, unproven=unproven * bool(first.objectness))
    is_face = spec.keypoints == len(FACE_POINTS)
    return replace(
        reading,
        output=reading.output | ({"keypoint_names": FACE_POINTS} if is_face else {}),
        input={**PADDED, **pixels},
        trained_as=family,
        config={"threshold": 0.5, "nms_iou": nms_iou},
        labels=("face",) if is_face else (),
    )


def _apart(evidence: Evidence) -> Iterator[Keys]:
    """Each way to give the outputs their roles, if they come in like groups of one a stride."""
    by_rows = defaultdict(list)
    for name, shape in evidence.shapes.items():
        if len(shape) < 2 or math.prod(shape[:-2]) != 1:
            return
        by_rows[shape[-2]].append(name)
    counts = sorted(by_rows, reverse=True)
    groups = [sorted(by_rows[n], key=lambda name: evidence.shapes[name][-1]) for n in counts]
    widths = {tuple(evidence.shapes[name][-1] for name in group) for group in groups}
    if len(groups) < 2 or len(widths) > 1 or not (strides := _strides_of(counts, evidence)):
        return
    groups = [sorted(group, key=lambda name: _kind(evidence, name)) for group in groups]
    columns = list(zip(*groups, strict=True))
    for roles, order in product(ROLES.get(len(columns), ()), permutations(columns)):
        named = dict(zip(roles, order, strict=True))
        if (keys := _keys_for(named, columns, evidence)) is not None:
            heads = [
                {"stride": stride} | {role: names[level] for role, names in named.items()}
                for level, stride in enumerate(strides)
            ]
            yield keys | {"heads": heads}


def _kind(evidence: Evidence, name: str) -> tuple[int, bool]:
    """Brings the outputs of every stride into one order, whatever order the file has."""
    return evidence.shapes[name][-1], bool(_activation(evidence.values(name)))


def _keys_for(
    named: dict[str, tuple[str, ...]], columns: list[tuple[str, ...]], evidence: Evidence
) -> Keys | None:
    """The keys of [model.output] if the outputs can have these roles."""
    width = {role: evidence.shapes[names[0]][-1] for role, names in named.items()}
    gate = named.get("objectness", named["scores"])
    activation = _activation(np.concatenate([evidence.values(name).ravel() for name in gate]))
    bins, rest = divmod(width["boxes"], 4)
    points, odd = divmod(width.get("keypoints", 0), 2)
    if not activation or rest or odd or bins not in (1, *USUAL_BINS):
        return None
    if "objectness" in named:
        # With one class the two are interchangeable, so only one order is proposed.
        is_swapped = width["scores"] == 1 and columns.index(named["scores"]) > columns.index(gate)
        if width["objectness"] != 1 or is_swapped:
            return None
    keys: Keys = {"activation": activation} | ({"bins": bins} if bins > 1 else {})
    return keys | ({"keypoints": points, "keypoint_values": ("x", "y")} if points else {})


def _joined(evidence: Evidence) -> Iterator[Keys]:
    """NanoDet-Plus joins its strides in one table. Its scores are probabilities, and the logits
    of its distributions are not."""
    name = evidence.main_output()
    if len(shape := evidence.shapes[name]) != 3 or shape[0] != 1:
        return
    values = evidence.values(name)
    for strides, bins in product(JOINED_STRIDES, USUAL_BINS):
        classes = shape[2] - 4 * bins
        if (
            classes > 0
            and shape[1] == sum(_cells(evidence, stride) for stride in strides)
            and are_probabilities(values[..., :classes])
            and not are_probabilities(values[..., classes])
        ):
            yield {"activation": "none", "name": name, "strides": strides, "bins": bins}


def _activation(values: Any) -> str:
    """Nothing if these cannot be scores. Most cells hold no object, so their logits are low."""
    return "none" if are_probabilities(values) else "sigmoid" if np.mean(values < 0) > 0.9 else ""


def _strides_of(counts: list[int], evidence: Evidence) -> list[int]:
    for per_cell in ROWS_PER_CELL:
        by_count = {per_cell * _cells(evidence, stride): stride for stride in reversed(STRIDES)}
        if all(count in by_count for count in counts):
            return [by_count[count] for count in counts]
    return []


def _cells(evidence: Evidence, stride: int) -> int:
    return math.prod(cell_counts(evidence.size, stride))
