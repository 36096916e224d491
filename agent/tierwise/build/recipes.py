"""Ready projects. A recipe is an ordinary `tierwise.toml`, and the agent knows none by name."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomlkit

from tierwise.assets import WEB
from tierwise.build import scaffold
from tierwise.build.project import PROJECT_FILE
from tierwise.errors import TierwiseError
from tierwise.formats.schema import Reader, nearest
from tierwise.textfiles import read_toml

FOLDER = WEB / "recipes"
PAGE = "index.html"


@dataclass(frozen=True)
class Recipe:
    """An entry of the recipe list. If it has a `model`, `init` writes the project from that model.
    Otherwise, the project is a file that is named after the recipe. If the recipe `changes`
    another, that file has only the keys that differ."""

    gives: str
    megabytes: float
    licence: str
    maker: str
    model: str | None = None
    changes: str | None = None


def recipes() -> dict[str, Recipe]:
    listed = read_toml(FOLDER / "list.toml")
    return {name: Reader("the recipes").read(Recipe, keys) for name, keys in listed.items()}


def listing() -> str:
    rows = (
        f"  {name:<10} {one.gives:<42} {one.megabytes:>4.1f} MB  {one.licence}, {one.maker}"
        for name, one in recipes().items()
    )
    return "\n".join(["Recipes, with the size and licence of their models:", *rows])


def init_recipe(folder: Path, name: str) -> None:
    known = recipes()
    if name not in known:
        problem = f'There is no recipe "{name}". Did you mean "{nearest(name, known)}"?'
        raise TierwiseError("bad_config", f"{problem}\n{listing()}")
    scaffold.require_room(folder)
    has_a_page = (folder / PAGE).exists()
    if model := known[name].model:
        scaffold.init(folder, model, None, None)
    else:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / PROJECT_FILE).write_text(_text_of(name), "utf-8")
    if not has_a_page:
        shutil.copyfile(FOLDER / PAGE, folder / PAGE)


def _text_of(name: str) -> str:
    """A recipe's `tierwise.toml`, whose first line says what it gives."""
    text = (FOLDER / f"{name}.toml").read_text("utf-8")
    if not (other := recipes()[name].changes):
        return text
    project = tomlkit.parse(_text_of(other))
    _overwrite(project, tomlkit.parse(text))
    return "\n".join([text.splitlines()[0], *project.as_string().splitlines()[1:], ""])


def _overwrite(table: Any, changes: Any) -> None:
    for key, value in changes.items():
        if isinstance(value, dict) and key in table:
            _overwrite(table[key], value)
        elif key in table:
            table[key] = value
        else:  # above the comment on the next table, which is the end of this one
            lines = table.value.body
            end = 1 + max(place for place, (own, _) in enumerate(lines) if own)
            after, lines[end:] = lines[end:], []
            table[key] = value
            lines += after
