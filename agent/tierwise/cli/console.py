"""Terminal output: results on standard output, and everything else on standard error."""

import json
from collections.abc import Iterable
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

# Labels and file names are users' text, so nothing in them counts as markup.
_PLAIN: dict[str, Any] = {"markup": False, "highlight": False, "emoji": False}
PIPED_WIDTH = 160


def on_stderr() -> Console:
    return Console(stderr=True, soft_wrap=True, **_PLAIN)


def say(text: str) -> None:
    on_stderr().print(text)


def show(text: str | Table) -> None:
    console = Console(**_PLAIN)
    console.width = console.width if console.is_terminal else PIPED_WIDTH
    console.print(text)


def show_table(columns: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False)
    for row in rows:
        table.add_row(*map(str, row))
    show(table)


def show_json(value: object) -> None:
    print(json.dumps(value), flush=True)
