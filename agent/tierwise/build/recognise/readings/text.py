"""Recognises the models that find, turn and read lines of text, by showing them drawn text."""

import re
from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from tierwise.build.labels.characters import METADATA_KEY, as_classes
from tierwise.build.lettering import LINES, line_of, signs
from tierwise.build.recognise.readings.reading import (
    SIGNED_RANGE,
    Evidence,
    Reading,
    Verdict,
    are_probabilities,
    sum_to_one,
)
from tierwise.formats.model import OutputSpec
from tierwise.formats.stages import MOST_OBJECTS
from tierwise.vision.tasks.objects.blobs import blobs_in
from tierwise.vision.tasks.objects.layouts import map_of
from tierwise.vision.tasks.text import steps_of

DRAWN = "its answers to drawn text"
# Any alphabet has digits, and which of them repeat shows even without its list of characters.
DIGITS = "20480842"
LINE_SIZE, SHORT_LINE_SIZE = (320, 48), (192, 48)
# A detector gets the shapes of most cameras' pictures, and sizes that are quick to judge.
PAGE_SIZES = ((960, 736), (640, 480))
OTHER_WIDTHS = (160, 480, 720, 1080)
# How Paddle's exporters name an output.
PADDLES_OUTPUT = re.compile(r".*\.tmp_\d+|fetch_name_\d+")
PADDLES_PIXELS = {"color": "BGR", "interpolation": "linear", **SIGNED_RANGE}
AS_A_LINE = {"resize": "line", "padding": 128}
CONFIG = {"budget_ms": 500, "threshold": 0.5, "max_detections": MOST_OBJECTS}


def detector_readings(evidence: Evidence) -> Iterator[Reading]:
    name, shape = next(iter(evidence.shapes.items()))
    if len(evidence.shapes) > 1 or sum(side > 1 for side in shape) != 2:
        return
    activation = "none" if are_probabilities(evidence.values(name)) else "sigmoid"
    output = {"name": name, "layout": "regions", "activation": activation, "grow": 1.6}
    sign = ImageOps.pad(signs(min(evidence.size))[0], evidence.size, centering=(0, 0))
    if not (outputs := evidence.shown(sign, _pixels(name))):
        return
    plane = map_of(outputs, OutputSpec(**output))  # type: ignore[arg-type]
    found, _ = blobs_in(plane, OutputSpec().pixel_threshold, 0)
    # Each line is in the middle of its own strip of the sign.
    strips = np.sort(found.cxcywh[:, 1]) * len(LINES[0]) / min(plane.shape) - 0.5
    if len(strips) == len(LINES[0]) and abs(strips - range(len(strips))).max() < 0.25:
        keys: dict[str, Any] = _family(name, {"resize": "letterbox", "padding": 128})
        about = f"{name} marks the pixels of each line of text"
        yield Reading(
            "text-regions", about, output, config=CONFIG, labels=("text",), sizes=PAGE_SIZES, **keys
        )


def direction_readings(evidence: Evidence) -> Iterator[Reading]:
    name, shape = next(iter(evidence.shapes.items()))
    if len(evidence.shapes) > 1 or shape != (1, 2):
        return
    pixels = _pixels(name)
    is_open = bool(evidence.shown(Image.new("RGB", SHORT_LINE_SIZE), pixels))
    size = SHORT_LINE_SIZE if is_open else evidence.size
    for text in (*LINES[0], *LINES[1]):
        for expected, degrees in enumerate((0, 180)):
            outputs = evidence.shown(line_of(text, size).rotate(degrees), pixels)
            if not outputs or outputs[name].argmax() != expected:
                return
    output = {"name": name, "activation": _activation(evidence, name)}
    # Paddle's later classifiers have another size, and other pixels.
    keys = _family(name if is_open else "", AS_A_LINE)
    about = f"{name} says whether a line of text is upright or upside down"
    yield Reading(
        "text-direction", about, output, labels=("0", "180"), sizes=(size,), turns=(0, 180), **keys
    )


def recogniser_readings(evidence: Evidence) -> Iterator[Reading]:
    name, shape = next(iter(evidence.shapes.items()))
    if len(shape) != 3 or 1 not in shape[:2] or shape[2] <= len("0123456789"):
        return
    pixels, height = _pixels(name), evidence.size[1]
    if not (outputs := evidence.shown(line_of(DIGITS, evidence.size), pixels)):
        return
    best = outputs[name].reshape(-1, shape[2]).argmax(1).tolist()
    blank = max(set(best), key=best.count)
    read = [one for one, _ in groupby(best) if one != blank]
    if blank not in (0, shape[2] - 1):
        return
    place = "last" if blank else "first"
    # A dictionary beside the model may be another model's, so it must spell the digits.
    fitting = [
        characters
        for characters in evidence.alphabets
        if (labels := as_classes(characters, shape[2], place))
        and (METADATA_KEY in evidence.metadata or "".join(labels[one] for one in read) == DIGITS)
    ]
    widths = [w for w in OTHER_WIDTHS if evidence.shown(Image.new("RGB", (w, height)), pixels)]
    keys = _family(name, AS_A_LINE | ({"widths": widths} if widths else {}))
    if [*map(read.index, read)] != [*map(DIGITS.index, DIGITS)]:
        keys["declared_by"] = "the characters in its metadata" if fitting else ""
        keys["unproven"] = "" if fitting else "it misreads a line of digits"
        if not (fitting or sum_to_one(outputs[name])):
            return
    yield Reading(
        "text",
        f"{name} has a score for each of {shape[2] - 1} characters, at each step along a line",
        {"name": name, "activation": _activation(evidence, name), "blank": place},
        config={"threshold": CONFIG["threshold"]},
        labels=fitting[0] if fitting else (),
        sizes=(evidence.size,),
        **keys,
    )


def weigh(output: OutputSpec, evidence: Evidence) -> Verdict:
    steps_of(evidence.runs[0], output)
    if (output.activation == "none") != sum_to_one(evidence.values(output.name)):
        return Verdict(f'its activation must be "{_activation(evidence, output.name)}"')
    return Verdict()


def weigh_regions(output: OutputSpec, evidence: Evidence) -> Verdict:
    """The trial pictures have no text, so their boxes would tell nothing."""
    map_of(evidence.runs[0], output)
    if (output.activation == "sigmoid") == are_probabilities(evidence.values(output.name)):
        right = "none" if output.activation == "sigmoid" else "sigmoid"
        return Verdict(f'its activation must be "{right}"')
    return Verdict()


def _activation(evidence: Evidence, name: str) -> str:
    return "none" if sum_to_one(evidence.values(name)) else "softmax"


def _pixels(output: str) -> Mapping[str, Any]:
    return PADDLES_PIXELS if PADDLES_OUTPUT.fullmatch(output) else {}


def _family(output: str, fitting: Mapping[str, Any]) -> dict[str, Any]:
    """The keys of a reading that say how pictures are prepared. Those of other makers are tried."""
    pixels = _pixels(output)
    trained_as = "PaddleOCR" if pixels else ""
    return {
        "declared_by": DRAWN,
        "input": {**pixels, **fitting},
        "trained_as": trained_as,
        "is_input_proven": bool(pixels),
    }
