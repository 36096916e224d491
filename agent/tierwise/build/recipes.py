"""Ready projects. A recipe is an ordinary `tierwise.toml`, and the agent knows none by name."""

import shutil
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

import tomlkit

from tierwise.assets import WEB
from tierwise.build import scaffold
from tierwise.build.project import PROJECT_FILE, for_stage
from tierwise.errors import TierwiseError
from tierwise.formats.schema import Reader, nearest
from tierwise.formats.stages import FIRST_STAGE
from tierwise.textfiles import read_toml

FOLDER = WEB / "recipes"
PAGE = "index.html"
# Each recipe ends with this line and its [config].
CONFIG_COMMENT = "# Defaults of the settings that can change without a build.\n"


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


def init_recipe(folder: Path, names: str) -> None:
    """`names` is one recipe, or several with commas between them."""
    known, chosen = recipes(), [name.strip() for name in names.split(",")]
    for name in chosen:
        if name not in known:
            problem = f'There is no recipe "{name}". Did you mean "{nearest(name, known)}"?'
            raise TierwiseError("bad_config", f"{problem}\n{listing()}")
        if known[name].model and len(chosen) > 1:
            cure = "Make it a project of its own, and copy its [model] into a stage of the other."
            raise TierwiseError("bad_config", f'The recipe "{name}" does not combine. {cure}')
    for one, other in combinations(chosen, 2):
        if (known[one].changes or one) == (known[other].changes or other):
            problem = f'The recipes "{one}" and "{other}" do the same job.'
            raise TierwiseError("bad_config", f"{problem} Leave out one of them.")
    scaffold.require_room(folder)
    has_a_page = (folder / PAGE).exists()
    if model := known[chosen[0]].model:
        scaffold.init(folder, model, None, None)
    else:
        folder.mkdir(parents=True, exist_ok=True)
        text = _combined(chosen) if len(chosen) > 1 else _text_of(chosen[0])
        (folder / PROJECT_FILE).write_text(text, "utf-8")
    if not has_a_page:
        shutil.copyfile(FOLDER / PAGE, folder / PAGE)


def _combined(names: list[str]) -> str:
    """The first recipe's file, with each other's [model] as a stage that has that recipe's name."""
    texts = [_text_of(name) for name in names]
    first, *others = (text.partition(CONFIG_COMMENT)[0] for text in texts)
    for name, text in zip(names[1:], others, strict=True):
        tables = for_stage(name, text[text.index("[model]") :])
        tables = tables.replace(f'of = "{FIRST_STAGE}"', f'of = "{name}"')
        gives = text.splitlines()[0]
        first += f'# The recipe {name}, whose result is result.stages["{name}"].\n{gives}\n{tables}'
    configs = [tomlkit.parse(text)["config"] for text in texts]
    return first + CONFIG_COMMENT + tomlkit.dumps({"config": _shared_config(configs)})


def _shared_config(configs: list[Any]) -> dict[str, Any]:
    shared = {key: value for own in reversed(configs) for key, value in own.items()}
    shared["budget_ms"] = max(own["budget_ms"] for own in configs)
    may_skip_frames = all("frames" in own.get("give_up", ["frames"]) for own in configs)
    shared["give_up"] = ["objects", "frames"] if may_skip_frames else ["objects"]
    return shared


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
