"""Gives a text model the character of each of its classes."""

from dataclasses import replace

import onnx

from tierwise.build.labels.characters import as_classes, stated_characters
from tierwise.errors import TierwiseError
from tierwise.formats.model import ModelSpec, Tensors


def with_characters(spec: ModelSpec, model: onnx.ModelProto, outputs: Tensors) -> ModelSpec:
    """They are the project's `labels`, or else those in the model's metadata."""
    scores = outputs.get(spec.output.name or next(iter(outputs)))
    if (
        spec.task != "text" or scores is None or scores.ndim != 3
    ):  # another check names such a fault
        return spec
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    characters, count = spec.labels or stated_characters(metadata), scores.shape[-1]
    if characters and (labels := as_classes(characters, count, spec.output.blank)):
        return replace(spec, labels=labels)
    given = f"`labels` has {len(characters)}" if spec.labels else "its file does not list them"
    problem = f"The model tells {count - 1} characters apart, and {given}."
    cure = (
        "Set `labels` in [model] to the dictionary that it was trained with, one character a line."
    )
    raise TierwiseError("bad_config", f"{problem} {cure}")
