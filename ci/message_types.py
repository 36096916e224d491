"""Writes the TypeScript form of `formats/messages.py`: `python -m ci.message_types`."""

import json
from types import NoneType, UnionType
from typing import (
    Annotated,
    Any,
    Literal,
    NotRequired,
    Union,
    get_args,
    get_origin,
    get_type_hints,
    is_typeddict,
)

from tierwise.assets import WEB
from tierwise.formats import messages

TARGET = WEB / "src/shared/messages.d.ts"
HEADER = """\
// Made from agent/tierwise/formats/messages.py by `python -m ci.message_types`. Do not edit.
import type * as Api from "../index.js";
"""
SCALARS = {
    None: "null",
    NoneType: "null",
    bool: "boolean",
    int: "number",
    float: "number",
    str: "string",
}


def declarations() -> str:
    shapes = [_shape(kind) for kind in vars(messages).values() if is_typeddict(kind)]
    tables = [_table(name, table) for name, table in messages.TABLES.items()]
    return "\n".join([HEADER, *shapes, *tables])


def _shape(kind: type) -> str:
    members = [
        f"{key}?: {_type(get_args(hint)[0])}"
        if get_origin(hint) is NotRequired
        else f"{key}: {_type(hint)}"
        for key, hint in get_type_hints(kind, include_extras=True).items()
    ]
    comment = f"/** {kind.__doc__} */\n" if kind.__doc__ else ""
    return comment + _interface(kind.__name__, members)


def _table(name: str, table: messages.Table) -> str:
    def reply(message: messages.Call | messages.Notice) -> str:
        if isinstance(message, messages.Notice):
            return ""
        return f"; reply: {'void' if message.reply is None else _type(message.reply)}"

    members = [
        f"{method}: {{ request: {_type(message.request)}{reply(message)} }}"
        for method, message in table.items()
    ]
    return _interface(name, members)


def _interface(name: str, members: list[str]) -> str:
    body = "".join(f"  {member};\n" for member in members)
    return f"export interface {name} {{\n{body}}}\n"


def _type(hint: Any) -> str:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Annotated:
        return str(arguments[1])
    if origin is Literal:
        return " | ".join(map(json.dumps, arguments))
    if origin in (Union, UnionType):
        return " | ".join(map(_type, arguments))
    if origin is list:
        return f"Array<{_type(arguments[0])}>"
    if origin is dict:
        return f"Record<string, {_type(arguments[1])}>"
    return str(hint.__name__) if is_typeddict(hint) else SCALARS[hint]


if __name__ == "__main__":
    TARGET.write_text(declarations())
