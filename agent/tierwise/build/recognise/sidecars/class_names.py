"""Finds a model's labels: in its config, in its metadata, or in a file beside it."""

import re
from collections.abc import Iterator
from typing import Any

import onnx

from tierwise.build.labels import labels_text, read_labels
from tierwise.build.labels.lines import from_lines
from tierwise.build.labels.numbered import doubt_about
from tierwise.build.labels.tables import KEYS, from_value
from tierwise.build.recognise.sidecars.contents import Sidecars, Values
from tierwise.build.recognise.sidecars.files import label_files
from tierwise.build.recognise.sidecars.timm_config import timm_settings
from tierwise.build.sources.fetch import Source
from tierwise.build.sources.hub import HubFile
from tierwise.errors import TierwiseError
from tierwise.textfiles import read_json

# timm's configs name no classes; this one lists ImageNet's.
IMAGENET_LABELS = HubFile(
    "microsoft/resnet-50", "34c2154c194f829b11125337b98c8f5f9965ff19", "config.json"
)
# What transformers calls classes that were given no names.
PLACEHOLDER = re.compile(r"LABEL_\d+")
BLANK, SPACE = "<blank>", "<space>"
Found = tuple[tuple[str, ...], str]


def add_labels(
    sidecars: Sidecars,
    source: Source,
    model: onnx.ModelProto,
    config: Values,
    metadata: list[Values],
) -> None:
    best: Found = ((), "")
    for names, where in _candidates(sidecars, source, model, config, metadata):
        if names and not all(map(PLACEHOLDER.fullmatch, names)):
            best = names, where
            break
        best = best if best[0] else (names, where)
    if best[0]:
        sidecars.labels, sidecars.labels_origin = list(best[0]), best[1]
        sidecars.labels_text = labels_text(best[0])
    if doubt := doubt_about(best[0]):
        sidecars.doubts["labels"] = doubt


def _candidates(
    sidecars: Sidecars,
    source: Source,
    model: onnx.ModelProto,
    config: Values,
    metadata: list[Values],
) -> Iterator[Found]:
    """Yields the possible lists of labels, best first. Later sources are read only if needed."""
    described = config.get("label_descriptions")
    for key in KEYS:
        value = config.get(key)
        if isinstance(value, list) and isinstance(described, dict):  # timm's WordNet ids
            value = [described.get(str(name), name) for name in value]
        yield from_value(value, config.origin, key), config.origin
    for table in metadata:
        for key in KEYS:
            yield _from_metadata(table, key), table.origin
        if isinstance(characters := table.get("character"), str | list):
            yield _alphabet(characters, model), table.origin
    yield _from_files(sidecars, source)
    if timm_settings(dict(config.table)) and config.get("num_classes") == 1000:
        names = from_value(read_json(IMAGENET_LABELS.download())["id2label"], "")
        origin = f"{IMAGENET_LABELS.repo}, assuming that the classes are ImageNet's"
        yield tuple(name.partition(",")[0] for name in names), origin


def _from_metadata(table: Values, key: str) -> tuple[str, ...]:
    value = table.get(key)
    if not isinstance(value, str):
        return from_value(value, table.origin, key)
    value = value.strip()
    if value.isdecimal() or value.startswith(("[", "{")):  # a count, or a list that was cut off
        return ()
    names = value.split("\n") if "\n" in value else re.split("[,;]", value)
    if len(names) < 2:
        return ()
    lines = (name.strip() or str(index) for index, name in enumerate(names))
    return from_lines("\n".join(lines), table.origin)


def _alphabet(characters: Any, model: onnx.ModelProto) -> tuple[str, ...]:
    """The classes of a PaddleOCR recogniser. Its list of characters may leave out the blank before
    them and the space after them, so the size of the output decides what to add."""
    listed = (
        re.split(r"\r?\n", characters.strip("\r\n")) if isinstance(characters, str) else characters
    )
    names = [str(character).strip() or SPACE for character in listed]
    counts = [
        d.dim_value for out in model.graph.output for d in out.type.tensor_type.shape.dim[-1:]
    ]
    if len(names) in counts:
        return tuple(names)
    return (BLANK, *names) if len(names) + 1 in counts else (BLANK, *names, SPACE)


def _from_files(sidecars: Sidecars, source: Source) -> Found:
    found: dict[tuple[str, ...], str] = {}
    for path in label_files(source):
        try:
            found.setdefault(read_labels(path), path.name)
        except TierwiseError as error:
            sidecars.doubts["labels"] = str(error)
    if len(found) > 1:
        names = " and ".join(found.values())
        sidecars.doubts["labels"] = f"{names} lie beside the model, and differ. Name the right one."
    return next(iter(found.items())) if len(found) == 1 else ((), "")
