"""A result in words, and in as few bytes as the overlay can draw it from."""

import base64
import json
import math
import zlib
from collections import Counter
from typing import Any

import numpy as np

from tierwise.errors import TierwiseError
from tierwise.formats.stages import FIRST_STAGE
from tierwise.vision.tasks.stage_results import StageResults

LONGEST_CAPTION, LONGEST_LABEL = 240, 60
MASK_SIDES = (256, 128, 64, 32)
MOST_PREDICTIONS = 100
UNDRAWN = {"tensors", "embedding", "data", "worldKeypoints", "measures", "name", "z"}


def drawable(result: Any, most_bytes: int) -> dict[str, Any] | None:
    """Masks get coarser, and then the faintest objects go, until it fits."""
    plain = result.to_plain() if hasattr(result, "to_plain") else None
    if plain and isinstance(result, StageResults):
        plain = {**plain.pop(FIRST_STAGE), "stages": plain}
    if not isinstance(plain, dict) or not plain.keys() & {"predictions", "mask", "stages"}:
        return None
    predictions = plain.get("predictions", [])[:MOST_PREDICTIONS]
    sides = iter(MASK_SIDES)
    side = next(sides)
    while True:
        packed: dict[str, Any] = _packed({**plain, "predictions": predictions}, side)
        if len(json.dumps(packed)) <= most_bytes:
            return packed
        if side != MASK_SIDES[-1]:
            side = next(sides)
        elif predictions:
            predictions = predictions[: len(predictions) // 2]
        else:
            return None


def caption_of(result: Any) -> str:
    text = _in_words(result)
    return text if len(text) <= LONGEST_CAPTION else f"{text[:LONGEST_CAPTION]}…"


def _in_words(result: Any) -> str:
    if isinstance(result, TierwiseError):
        return f"Failed: {str(result).strip().splitlines()[-1]}"
    if isinstance(result, StageResults):
        each = (f"{name}: {_in_words(one)}" for name, one in result.items())
        return "; ".join(each).removeprefix(f"{FIRST_STAGE}: ")
    if not hasattr(result, "to_plain"):
        return json.dumps(result, ensure_ascii=False)
    plain = result.to_plain()
    task, predictions = plain.get("task"), plain.get("predictions", [])
    if lines := [f'"{found["text"]}"' for found in predictions if "text" in found]:
        return ", ".join(lines)
    if task == "text":
        return "Nothing read"
    if task == "detect":
        counts = Counter(found["label"] for found in predictions).most_common()
        counted = (f"{count} \N{MULTIPLICATION SIGN} {label}" for label, count in counts)
        return ", ".join(counted) or "Nothing found"
    if predictions:
        return ", ".join(f"{found['label']} {found['score']:.0%}" for found in predictions[:3])
    if "mask" in plain:
        return f"Covers {plain['mask']['data'].mean() / 255:.0%}"
    arrays = {name: tensor["data"] for name, tensor in plain.get("tensors", {}).items()}
    arrays |= {name: value for name, value in plain.items() if isinstance(value, np.ndarray)}
    return "; ".join(
        f"{name} {list(values.shape)}" + _range_of(values) for name, values in arrays.items()
    )


def _range_of(values: Any) -> str:
    return f" from {float(values.min()):.3g} to {float(values.max()):.3g}" if values.size else ""


def _packed(value: Any, side: int) -> Any:
    if isinstance(value, dict):
        if {"data", "width", "height", "transform"} <= value.keys():
            return _packed_mask(value, side)
        packed = {key: _packed(item, side) for key, item in value.items() if key not in UNDRAWN}
        return packed | ({"text": value["text"]} if isinstance(value.get("text"), str) else {})
    if isinstance(value, np.ndarray | np.generic):
        return _packed(value.tolist(), side)
    if isinstance(value, list | tuple):
        return [_packed(item, side) for item in value]
    if isinstance(value, float):
        return float(f"{value:.5g}") if math.isfinite(value) else 0
    return value[:LONGEST_LABEL] if isinstance(value, str) else value


def _packed_mask(mask: dict[str, Any], side: int) -> dict[str, Any]:
    width, height = mask["width"], mask["height"]
    data = np.reshape(mask["data"], (height, width))
    rows, columns = (
        (2 * np.arange(min(side, length)) + 1) * length // (2 * min(side, length))
        for length in (height, width)
    )
    across, down = width / max(1, len(columns)), height / max(1, len(rows))
    deflated = zlib.compress(data[np.ix_(rows, columns)].astype("<u2").tobytes())
    return {
        "kind": mask.get("kind"),
        "deflated": base64.b64encode(deflated).decode(),
        "width": len(columns),
        "height": len(rows),
        "transform": np.multiply(mask["transform"], (across, across, down, down, 1, 1)).tolist(),
    }
