"""The usual kinds of preprocessing, by the words that `init --preprocess` takes."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from tierwise.build.recognise.readings.reading import (
    BYTE_RANGE,
    IMAGENET,
    SIGNED_RANGE,
    UNIT_RANGE,
)
from tierwise.errors import TierwiseError
from tierwise.formats.model_input import InputSpec

Keys = Mapping[str, Any]
# For each part of the preprocessing, its choices and their keys of [model.input].
PARTS: dict[str, dict[str, Keys]] = {
    "color": {"rgb": {"color": "RGB"}, "bgr": {"color": "BGR"}},
    "scale": {
        "imagenet": IMAGENET,
        "0..1": UNIT_RANGE,
        "-1..1": SIGNED_RANGE,
        "0..255": BYTE_RANGE,
        "caffe": {"scale": 1.0, "mean": [123.68, 116.78, 103.94], "std": [1.0]},
    },
    "resize": {name: {"resize": name} for name in ("stretch", "letterbox", "crop")},
}
MEANINGS = (
    "The words are rgb or bgr for the order of the channels; 0..1, -1..1 or 0..255 for the range "
    "of the pixels, imagenet for its mean and deviation, or caffe for 0..255 less that mean; and "
    "stretch, letterbox or crop. The word usual takes the usual guess for the rest, untried."
)
USUAL = "usual"


def parsed(text: str) -> tuple[dict[str, str], bool]:
    """The word that `text` has for each part, and whether the other parts are to be tried."""
    words: dict[str, str] = {}
    given = [word.strip().lower() for word in text.split(",")]
    for word in (word for word in given if word not in ("", USUAL)):
        part = next((part for part, choices in PARTS.items() if word in choices), None)
        if not part or words.setdefault(part, word) != word:
            problem = f"has both {words[part]} and {word}" if part else f'has no word "{word}"'
            raise TierwiseError("bad_config", f"--preprocess {problem}. {MEANINGS}")
    return words, USUAL not in given


def keys_for(words: Mapping[str, str], spec: InputSpec) -> dict[str, Any]:
    """The keys of [model.input] that these words change in `spec`."""
    keys = {k: v for part, word in words.items() for k, v in PARTS[part][word].items()}
    color = keys.get("color", spec.color)
    for key in ("mean", "std"):  # each channel keeps its own numbers
        if key in keys:
            keys[key] = {"BGR": keys[key][::-1], "gray": keys[key][:1]}.get(color, keys[key])
        elif color != spec.color and len(getattr(spec, key)) > 1:
            keys[key] = list(getattr(spec, key)[::-1])
    return keys


def words_for(spec: InputSpec, parts: Iterable[str]) -> dict[str, str]:
    """The words that come nearest to `spec`."""

    def distance(word: str) -> float:
        ends = _black_and_white(PARTS["scale"][word]) - _black_and_white(vars(spec))
        return float(np.abs(ends).sum())

    words = {"color": spec.color.lower(), "scale": min(PARTS["scale"], key=distance)}
    return {part: words.get(part, spec.resize) for part in parts}


def _black_and_white(keys: Keys) -> Any:
    return (np.array([0, 255]) * keys["scale"] - np.mean(keys["mean"])) / np.mean(keys["std"])
