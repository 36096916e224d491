"""Options that several commands share."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from typing import Annotated, Any

from typer import Option

from tierwise.errors import TierwiseError
from tierwise.formats.config import Config, Layer
from tierwise.formats.schema import Reader, from_text, merge
from tierwise.textfiles import MOST_LEVELS, parse_toml

Settings = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="A config setting, such as budget_ms=100."),
]
AsJson = Annotated[bool, Option("--json", help="Print JSON on standard output, and nothing else.")]


def parse_settings(assignments: list[str] | None, where: str = "--set") -> Layer:
    kinds = {setting.name: setting.type for setting in fields(Config)}
    layer: Layer = {}
    for assignment in assignments or ():
        key, equals, text = assignment.partition("=")
        if not equals:
            problem = f'--set needs KEY=VALUE, as in budget_ms=100, and got "{assignment}".'
            raise TierwiseError("bad_config", problem)
        path = key.strip().split(".", MOST_LEVELS)
        is_simple = len(path) == 1 and not text.startswith(("[", "{"))
        value = from_text(kinds.get(path[0]), text) if is_simple else _toml_value(text)
        for name in reversed(path):
            value = {name: value}
        layer = merge(layer, value)
    return dict(Reader(where).check(Config, layer))


def _toml_value(text: str) -> Any:
    try:
        return parse_toml(f"value = {text}", "--set")["value"]
    except TierwiseError:
        return text


@contextmanager
def needing_extra(name: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise TierwiseError(
            "missing_extra",
            f"This needs the `{name}` extra ({error.name} is missing). Install Tierwise again "
            f'with it: pip install ".[{name}]" in the clone, or "tierwise[{name}] @ git+URL".',
        ) from None
