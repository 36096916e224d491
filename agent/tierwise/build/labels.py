"""The names of a model's classes, from the files that people keep them in."""

from pathlib import Path

from tierwise.errors import TierwiseError
from tierwise.textfiles import read_text


def read_labels(path: Path) -> tuple[str, ...]:
    labels = tuple(line.strip() for line in read_text(path).rstrip().split("\n"))
    if not any(labels):
        raise TierwiseError(
            "bad_file", f"{path} is empty. Give one label a line, or remove `labels`."
        )
    if "" in labels:
        problem = f"Line {labels.index('') + 1} of {path} is blank."
        cure = "If it stands for a class, give it a name, such as N/A. Otherwise remove it."
        raise TierwiseError("bad_file", f"{problem} {cure}")
    return labels
