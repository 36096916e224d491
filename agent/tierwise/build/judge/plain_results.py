"""Compares what a decode hook returns as JSON, whose meaning only its author knows."""

import re
from collections.abc import Sequence
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tierwise.vision.tasks.boxes import match

# A whole number under such a key is an id, so it must match exactly.
NAMING_KEY = re.compile(r"class|index|idx|(^|_)ids?$|label|categor|best|digit", re.IGNORECASE)
# Differences are relative to the numbers' size, but never to less than this, so that rounding near
# zero does not count as disagreement.
LEAST_SCALE = 0.1
# An item may match another up to this many places away, since items with close scores swap places.
REACH = 8
LONGEST_ROW = 16


def plain_agreement(results: Sequence[Any], best: Sequence[Any]) -> float:
    """The agreement from 0 to 1. Pictures in which neither variant finds anything do not count."""
    pairs = list(zip(results, best, strict=True))
    telling = [pair for pair in pairs if any(map(has_content, pair))]
    return fmean(_likeness(*pair) for pair in telling or pairs)


def has_content(value: Any) -> bool:
    """Guesses whether a result found anything. A dict is judged by its lists if it has any, and
    otherwise by its numbers. So `{"boxes": [], "size": [4, 3]}` and `{"count": 0, "unit": "cars"}`
    both count as empty."""
    if not isinstance(value, dict):
        return bool(value)
    if lists := [item for item in value.values() if isinstance(item, list)]:
        return all(lists) or any(isinstance(item[0], dict | list) for item in lists if item)
    facts = [item for item in value.values() if not isinstance(item, str)]
    return any(map(has_content, facts or value.values()))


def _likeness(ours: Any, theirs: Any, key: str = "") -> float:
    if ours == theirs:
        return 1
    if isinstance(ours, dict) and isinstance(theirs, dict):
        # An object scores as its worst field. With a mean, constant fields would hide the errors.
        return min(_likeness(ours.get(k), theirs.get(k), k) for k in ours | theirs)
    a, b = _measures(ours, key), _measures(theirs, key)
    if a is not None and b is not None and a.shape == b.shape:
        scale = max(float(np.linalg.norm(a)), float(np.linalg.norm(b)), LEAST_SCALE)
        return max(0, 1 - float(np.linalg.norm(a - b)) / scale)
    if isinstance(ours, list) and isinstance(theirs, list) and ours and theirs:
        return 2 * _shared(ours, theirs, key) / (len(ours) + len(theirs))
    return 0


def _shared(ours: list[Any], theirs: list[Any], key: str) -> float:
    alike = np.zeros((len(ours), len(theirs)), np.float32)
    for row, item in enumerate(ours):
        for column in range(max(0, row - REACH), min(len(theirs), row + REACH + 1)):
            alike[row, column] = _likeness(item, theirs[column], key)
    return sum(float(alike[pair]) for pair in match(alike, 0.5))


def _measures(value: Any, key: str) -> NDArray[Any] | None:
    """The value as an array, if it is a single quantity: a number, a vector or a map. A list of
    short rows is taken for a list of objects instead, and gives None."""
    try:
        array = np.array(value)
    except ValueError:
        return None
    are_objects = array.ndim > 1 and array[0].size <= LONGEST_ROW
    kinds = "f" if NAMING_KEY.search(key) else "if"
    return array if array.dtype.kind in kinds and not are_objects else None
