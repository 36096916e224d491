"""Labels in JSON, YAML, Python literals and TensorFlow's label maps."""

import json
import re
from ast import literal_eval
from contextlib import suppress
from typing import Any
from warnings import catch_warnings

from tierwise.build.labels.numbered import numbered
from tierwise.errors import TierwiseError

# Where configs, data sets and exporters keep the names of classes.
KEYS = (
    "id2label",
    "names",
    "class_names",
    "label_names",
    "labels",
    "classes",
    "categories",
    "label_list",
    "label_map",
    "idx_to_class",
    "class_to_idx",
    "label2id",
)
NAME_KEYS = ("display_name", "name", "label")
QUOTED = r""""(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'"""
LABEL_MAP_TOKEN = re.compile(rf"#.*|([{{}}])|\b(\w+)\s*:\s*({QUOTED}|-?\w+)")


def parse_literal(text: str) -> Any:
    """The list or table that `text` spells in JSON or Python, or None."""
    text = text.strip()
    if text[:1] + text[-1:] in ("[]", "{}", "()"):
        for parse in (json.loads, literal_eval):
            with (
                suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError),
                catch_warnings(action="ignore"),
            ):
                repr(value := parse(text))  # Python reads 0xFF… at any length, but cannot print it
                return list(value) if isinstance(value, tuple) else value
    return None


def from_data(data: Any, where: str) -> tuple[str, ...]:
    """Nothing, where the data is no list or table of labels."""
    if not isinstance(data, dict):
        return from_value(data, where)
    for key in KEYS:
        if labels := from_value(data.get(key), where, key):
            return labels
    return from_value(data, where)


def from_value(value: Any, where: str, key: str = "") -> tuple[str, ...]:
    # These two are by definition the model's own numbers.
    may_start_at_one = key not in ("id2label", "label2id")
    if isinstance(value, list):
        if not value or not all(isinstance(item, dict) and "id" in item for item in value):
            names = [_name(item) for item in value]
            return () if None in names else tuple(n or str(i) for i, n in enumerate(names))
        pairs = [(item["id"], item) for item in value]
    elif isinstance(value, dict):
        pairs = list(value.items())
        if not all(map(_is_number, value)):
            pairs = [(number, name) for name, number in pairs]
            if not _counts_classes([number for number, _ in pairs]):
                return ()
    else:
        return ()
    if not all(_is_number(number) and _name(name) is not None for number, name in pairs):
        return ()
    named = ((str(number).strip(), _name(name) or "") for number, name in pairs)
    return numbered(named, where, may_start_at_one=may_start_at_one)


def is_label_map(text: str) -> bool:
    return bool(re.search(r"^[ \t]*item[ \t:]*\s?\{", text, re.MULTILINE))


def from_label_map(text: str, where: str) -> tuple[str, ...]:
    items: list[dict[str, Any]] = []
    depth = 0
    for brace, key, value in LABEL_MAP_TOKEN.findall(text):
        if brace == "{" and depth == 0:
            items.append({})
        depth += {"{": 1, "}": -1}.get(brace, 0)
        if key and depth == 1:  # an item's keypoints have ids of their own
            items[-1][key] = re.sub(r"""\\(["'\\])""", r"\1", re.sub(r"""^["']|["']$""", "", value))
    if depth or not items or not all(_is_number(item.get("id")) and _name(item) for item in items):
        problem = f"{where} is not a whole label map. Each item needs an id, a name and its braces."
        raise TierwiseError("bad_file", problem)
    return from_value(items, where)


def _counts_classes(values: list[Any]) -> bool:
    """Tells a table from names to classes from one of settings that happen to be numbers."""
    if len(values) < 2 or not all(_is_number(value) and len(str(value)) < 9 for value in values):
        return False
    numbers = set(map(int, values))
    return min(numbers) <= 1 and len(values) / 2 < len(numbers) > max(numbers) / 2


def _is_number(value: Any) -> bool:
    return isinstance(value, int | str) and str(value).strip().isdecimal()


def _name(value: Any) -> str | None:
    """On one line. Keras lists a WordNet id before each name."""
    if isinstance(value, dict):
        value = next((value[key] for key in NAME_KEYS if key in value), {})
    elif isinstance(value, list) and len(value) == 2 and isinstance(value[0], str):
        value = value[1] if re.fullmatch(r"n\d{8}", value[0]) else {}
    if value is None:
        return ""
    return " ".join(str(value).split()) if isinstance(value, str | int | float) else None
