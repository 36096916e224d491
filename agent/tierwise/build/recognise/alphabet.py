"""Gives a text model the character of each of its classes."""

import re
from contextlib import suppress
from dataclasses import replace

import onnx

from tierwise.build.labels.characters import as_classes, read_characters, stated_characters
from tierwise.build.recognise.sidecars.files import find_beside
from tierwise.build.sources.fetch import Source, is_remote
from tierwise.errors import TierwiseError
from tierwise.formats.model import ModelSpec, Tensors

DICTIONARY = re.compile(r"(?i).*(dict|keys|char|alphabet|vocab|labels).*\.txt")
# Where PaddleOCR 3 keeps a model's dictionary.
SETTINGS_FILE = "inference.yml"


def alphabets_of(source: Source, model: onnx.ModelProto) -> list[tuple[str, ...]]:
    """The characters that the model's file lists, and then those of any dictionaries beside it."""
    beside = (
        [] if is_remote(source.address) else sorted(source.path.absolute().parent.glob("*.txt"))
    )
    paths = [path for path in beside if DICTIONARY.fullmatch(path.name)]
    if any(len(value.type.tensor_type.shape.dim) == 3 for value in model.graph.output):
        paths[:0] = filter(None, [find_beside(source, SETTINGS_FILE)])
    found = [stated_characters(model)]
    for path in paths:
        with suppress(TierwiseError):  # it was only a guess that this is a dictionary
            found.append(read_characters(path))
    return [*filter(None, found)]


def with_characters(spec: ModelSpec, model: onnx.ModelProto, outputs: Tensors) -> ModelSpec:
    """They are the project's `labels`, or else those in the model's metadata."""
    scores = outputs.get(spec.output.name or next(iter(outputs)))
    if (
        spec.task != "text" or scores is None or scores.ndim != 3
    ):  # another check names such a fault
        return spec
    characters, count = spec.labels or stated_characters(model), scores.shape[-1]
    if characters and (labels := as_classes(characters, count, spec.output.blank)):
        return replace(spec, labels=labels)
    given = f"`labels` has {len(characters)}" if spec.labels else "its file does not list them"
    problem = f"The model tells {count - 1} characters apart, and {given}."
    cure = (
        "Set `labels` in [model] to the dictionary that it was trained with, one character a line."
    )
    raise TierwiseError("bad_config", f"{problem} {cure}")
