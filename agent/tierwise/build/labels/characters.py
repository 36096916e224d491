"""The characters of a text model. Unlike other labels, they are taken exactly as they are written:
a comma, a digit or a wide space is a character too."""

from pathlib import Path
from typing import TYPE_CHECKING

from tierwise.errors import TierwiseError
from tierwise.textfiles import read_text, read_yaml

if TYPE_CHECKING:  # it is slow to import, and a build that is cached does without it
    import onnx

METADATA_KEY = "character"
BLANK, SPACE = "", " "


def read_characters(path: Path) -> tuple[str, ...]:
    """One a line, or the list `character_dict` in a YAML file."""
    if path.suffix.lower() not in (".yaml", ".yml"):
        return characters_in(read_text(path))
    data = read_yaml(path)
    tables = [data, *data.values()] if isinstance(data, dict) else []
    for table in tables:
        if isinstance(table, dict) and isinstance(found := table.get("character_dict"), list):
            return tuple(map(str, found))
    raise TierwiseError("bad_file", f"{path} has no character_dict. Name the model's dictionary.")


def characters_in(text: str) -> tuple[str, ...]:
    # `splitlines` would also split at characters that a dictionary may hold.
    lines = text.replace("\r\n", "\n").strip("\n")
    return tuple(lines.split("\n")) if lines else ()


def stated_characters(model: "onnx.ModelProto") -> tuple[str, ...]:
    stated = (entry.value for entry in model.metadata_props if entry.key == METADATA_KEY)
    return characters_in(next(stated, ""))


def as_classes(characters: tuple[str, ...], count: int, blank: str = "first") -> tuple[str, ...]:
    """A label for each of `count` classes, or none if the characters are too many or too few. A
    dictionary leaves out the blank, and often a space that comes after its last character."""
    if count == len(characters) + 2:
        characters = (*characters, SPACE)
    if count != len(characters) + 1:
        return ()
    return (BLANK, *characters) if blank == "first" else (*characters, BLANK)
