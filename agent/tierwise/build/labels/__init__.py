"""The names of a model's classes, from the files that people keep them in."""

from pathlib import Path

from tierwise.build.labels.lines import from_lines
from tierwise.build.labels.numbered import NumberedLabels, fit_to_classes
from tierwise.build.labels.spreadsheet import from_spreadsheet
from tierwise.build.labels.tables import from_data, from_label_map, is_label_map, parse_literal
from tierwise.errors import TierwiseError
from tierwise.textfiles import read_json, read_text, read_yaml

__all__ = ["fit_to_classes", "labels_text", "read_labels"]


def read_labels(path: Path) -> tuple[str, ...]:
    """Labels in class order. Once the classes are known, pass them through `fit_to_classes`."""
    text, suffix = read_text(path), path.suffix.lower()
    if not text.strip():
        problem = f"{path} is empty. Give one label a line, or remove `labels`."
        raise TierwiseError("bad_file", problem)
    if is_label_map(text):
        return from_label_map(text, str(path))
    if suffix in (".yaml", ".yml"):
        data = read_yaml(path)
    else:
        data = read_json(path) if suffix == ".json" else parse_literal(text)
    if not isinstance(data, list | dict):
        return from_spreadsheet(text, str(path)) or from_lines(text, str(path))
    if labels := from_data(data, str(path)):
        return labels
    raise TierwiseError(
        "bad_file",
        f"{path} holds no labels. Give a list of names or a table by class number, "
        "alone or under `names`.",
    )


def labels_text(labels: tuple[str, ...]) -> str:
    """A text file that `read_labels` reads as `labels`: a plain list, where that is enough."""
    plain = "\n".join(labels) + "\n"
    if isinstance(labels, NumberedLabels) and (labels.first or labels.has_gaps):
        return _numbered(labels, labels.first)
    try:
        is_enough = not parse_literal(plain) and from_lines(plain, "") == labels
    except TierwiseError:
        is_enough = False
    return plain if is_enough else _numbered(labels, 0)


def _numbered(labels: tuple[str, ...], first: int) -> str:
    return "".join(f"{number}: {name}\n" for number, name in enumerate(labels, first))
