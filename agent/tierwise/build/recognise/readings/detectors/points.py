"""Proposes readings of one subject's keypoints, as coordinates or as heatmaps."""

import math
from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from tierwise.build.recognise.readings.reading import (
    STRETCHED,
    UNIT_RANGE,
    Evidence,
    Reading,
    are_probabilities,
    are_shares,
    is_vector,
)

FORMS = (("x", "y"), ("x", "y", "z"), ("x", "y", "score"), ("y", "x", "score"))
FEWEST_POINTS = 4


def readings(evidence: Evidence) -> Iterator[Reading]:
    name = evidence.main_output()
    shape = evidence.shapes[name]
    if evidence.last_operators.get(name) == "Softmax":
        return
    if (
        len(evidence.shapes) == 1
        and len(shape) == 4
        and 1 < shape[1] <= 200
        and min(shape[2:]) >= 8
    ):
        about = f"{name} has a heatmap for each of {shape[1]} keypoints"
        yield Reading(
            "heatmaps", about, {"name": name, "layout": "heatmaps", "keypoints": shape[1]}
        )
    for form in FORMS:
        if output := vectors_as_points(evidence, form):
            names = [output["name"], *(part["name"] for part in output.get("parts", ()))]
            yield Reading(
                f"landmarks-{'-'.join(form)}",
                f"{', then '.join(names)} has {', '.join(form)} for {output['keypoints']} points "
                "of one subject",
                output,
                input={**STRETCHED, **UNIT_RANGE},
            )


def vectors_as_points(evidence: Evidence, form: tuple[str, ...]) -> dict[str, Any]:
    """The keys of [model.output] if every output is a list of points in this form, but for one
    that may say whether the subject is there. The longest list comes first."""
    sizes = {name: math.prod(shape) for name, shape in evidence.shapes.items()}
    singles = [name for name in sizes if sizes[name] == 1]
    lists = sorted(sizes.keys() - singles, key=lambda name: (-sizes[name], name))
    if not lists or len(singles) > 1 or sizes[lists[0]] < FEWEST_POINTS * len(form):
        return {}
    for name in lists:
        shape = evidence.shapes[name]
        is_a_list = is_vector(shape) or (is_vector(shape[:-1]) and shape[-1] == len(form))
        if not is_a_list or sizes[name] % len(form):
            return {}
    values = [evidence.values(name).reshape(-1, len(form)) for name in lists]
    units = {are_shares(own) for own in values}
    if len(units) > 1 or ("z" in form and are_probabilities(np.vstack(values)[:, 2])):
        return {}
    if lists[1:] and form[0] != "x":
        return {}
    ends = list(accumulate(sizes[name] // len(form) for name in lists))
    output: dict[str, Any] = {"name": lists[0], "layout": "landmarks", "keypoints": ends[-1]}
    output |= {"keypoint_values": form, "normalized": units.pop()}
    for presence in singles:
        is_a_score = are_probabilities(evidence.values(presence))
        output |= {"scores": presence, "activation": "none" if is_a_score else "sigmoid"}
    spans = zip(lists[1:], pairwise(ends), strict=True)
    parts = [{"name": name, "points": list(range(*span))} for name, span in spans]
    return output | ({"parts": parts} if parts else {})
