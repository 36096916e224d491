"""Recognises a model that gives a mask of classes, or a matte."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tierwise.build.recognise.readings.reading import (
    FINDS_NOTHING,
    UNIT_RANGE,
    Evidence,
    Reading,
    Verdict,
    are_probabilities,
    is_vector,
    sum_to_one,
)
from tierwise.formats.model import OutputSpec
from tierwise.vision.input.preprocess import resize_exactly
from tierwise.vision.tasks.segment import plane_of

# An output that is this many times smaller than the input is a feature map, and not a mask.
COARSEST_STRIDE = 17


def readings(evidence: Evidence) -> Iterator[Reading]:
    if {"fgr", "pha"} <= evidence.shapes.keys():  # as Robust Video Matting names them
        output = {"name": "pha", "layout": "matte", "activation": "none"}
        about = "pha has each pixel's share of the foreground"
        yield Reading(
            "matte",
            about,
            output,
            "its outputs' names",
            input=UNIT_RANGE,
            spare={"fgr": "the foreground's colours"},
        )
        return
    name = evidence.main_output("logits")
    shape, values = evidence.shapes[name], evidence.values(name)
    if len(shape) not in (3, 4) or is_vector(shape):
        return
    twins = (other for other, own in evidence.shapes.items() if own == shape and other != name)
    spare = dict.fromkeys(twins, f"another mask like {name}")
    is_declared = evidence.architecture.endswith("SemanticSegmentation")

    def reading(layout: str, about: str, classes: int = 0, **keys: str) -> Reading:
        by_labels = "its labels" if classes and classes == evidence.label_count else ""
        return Reading(
            f"mask-{layout}" if classes else layout,
            f"{name} has {about}",
            {"name": name, "layout": layout, **keys},
            declared_by="config.json" if is_declared else by_labels,
            spare=spare,
        )

    is_one_plane = len(shape) == 3 or 1 in (shape[1], shape[3])
    if is_one_plane and values.dtype.kind in "iub":
        yield reading("indices", "a class for each pixel")
    elif is_one_plane:
        activation = "none" if are_probabilities(values) else "sigmoid"
        yield reading("matte", "each pixel's share of the foreground", activation=activation)
    else:
        yield reading("NCHW", f"a plane for each of {shape[1]} classes", shape[1])
        yield reading("NHWC", f"{shape[3]} scores for each pixel", shape[3])


def weigh(output: OutputSpec, evidence: Evidence) -> Verdict:
    values, layout = evidence.values(output.name), output.layout
    if layout in ("NCHW", "NHWC"):
        if values.ndim != 4:
            return Verdict(f"its values have {values.ndim} axes, not 4")
        planes = values.transpose(0, 3, 1, 2) if layout == "NHWC" else values
        return _weigh_planes(planes, evidence)
    plane = plane_of(evidence.trials[0].outputs[output.name])
    if layout == "indices" and (np.any(values % 1) or values.min() < 0):
        return Verdict("its values are not the numbers of classes")
    if layout == "matte" and output.activation == "softmax":
        return Verdict('a matte needs an activation of "none" or "sigmoid"')
    if layout == "matte" and output.activation == "none" and not are_probabilities(values):
        return Verdict(f"its values run from {values.min():.3g} to {values.max():.3g}, not 0 to 1")
    if layout == "matte" and output.activation == "sigmoid" and values.min() >= 0:
        return Verdict(
            "its values are never negative, so they are no logits; a depth map is task raw"
        )
    if "depth" in f"{output.name} {evidence.architecture}".lower():
        return Verdict(doubt="it is named as a depth map, which is task raw")
    if misfit := _misfit(plane.shape, evidence.size):
        return Verdict(doubt=misfit)
    middle = 0 if output.activation == "sigmoid" else 0.5
    return _whether_it_finds(values if layout == "indices" else values > middle)


def _whether_it_finds(classes: NDArray[Any]) -> Verdict:
    is_blank = classes.min() == classes.max()
    return Verdict(doubt=FINDS_NOTHING, is_open=True) if is_blank else Verdict()


def _weigh_planes(planes: NDArray[Any], evidence: Evidence) -> Verdict:
    """`planes` is (runs, classes, height, width)."""
    _, classes, height, width = planes.shape
    if misfit := _misfit((height, width), evidence.size):
        return Verdict(doubt=misfit)
    if classes == evidence.label_count or sum_to_one(planes, axis=1):
        return _whether_it_finds(planes.argmax(1))
    if classes == 3:
        picture = resize_exactly(evidence.trials[0].picture, width, height).mean(2)
        if (
            planes[0].mean(0).std()
            and np.corrcoef(picture.ravel(), planes[0].mean(0).ravel())[0, 1] > 0.8
        ):
            return Verdict(doubt="its three planes are a picture again, which is task raw")
    if np.median(np.abs(planes).max(1)) < 0.1:
        return Verdict(doubt="no plane claims most of its pixels, as with heatmaps")
    return _whether_it_finds(planes.argmax(1))


def _misfit(shape: tuple[int, ...], size: tuple[int, int]) -> str:
    """Explains why a plane of this (height, width) cannot be a mask of the input. Returns "" if it
    is the input's size, or a plausible scaling of it."""
    across, down = size[0] / shape[1], size[1] / shape[0]
    fits = 0.8 < across / down < 1.25 and 0.2 < across < COARSEST_STRIDE
    return "" if fits else f"a mask of {shape[1]} by {shape[0]} would not suit its input's size"
