"""Prints the public surface of whichever Tierwise is on the path, as JSON.

A set of names is a table with true for each, so that adding a name changes no value.
"""

import ast
import dataclasses
import inspect
import json
import re
import sys
import tomllib
import typing
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

from typer.main import get_command

import tierwise
import tierwise.testing

ROOT = Path(tierwise.__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def names(items):
    return {str(item): True for item in items}


def commands(command):
    found, arguments = {}, []
    for parameter in command.params:
        variables = parameter.envvar or ()
        facts = {
            "default": parameter.default,
            "variables": names([variables] if isinstance(variables, str) else variables),
            "repeats": parameter.multiple or parameter.nargs == -1,
            "is_switch": getattr(parameter, "is_flag", False),
            "choices": choices(typing.get_type_hints(command.callback)[parameter.name]),
        }
        if parameter.param_type_name == "argument":
            arguments.append(facts)
        else:
            found |= dict.fromkeys([*parameter.opts, *parameter.secondary_opts], facts)
    below = {name: commands(one) for name, one in getattr(command, "commands", {}).items()}
    required = [parameter.name for parameter in command.params if parameter.required]
    return {**found, **below, "arguments": dict(enumerate(arguments)), "required": required}


def choices(kind):
    """The keys and the choices that a type allows, with the default of each key."""
    if typing.get_origin(kind) is typing.Literal:
        return names(typing.get_args(kind))
    if not dataclasses.is_dataclass(kind):
        return {
            key: value for part in typing.get_args(kind) for key, value in choices(part).items()
        }
    kinds, found = typing.get_type_hints(kind), {}
    for field in dataclasses.fields(kind):
        has_factory = field.default_factory is not dataclasses.MISSING
        default = field.default_factory() if has_factory else field.default
        found[field.name] = {
            "default": "required" if default is dataclasses.MISSING else default,
            "takes": choices(kinds[field.name]),
        }
    return found


def shown(value):
    return value.__qualname__ if inspect.isfunction(value) else repr(value)


def signature(function):
    parameters = inspect.signature(function).parameters.values()
    found = {
        parameter.name if parameter.kind.name[:3] != "VAR" else parameter.kind.name: {
            "position": index if parameter.kind <= parameter.POSITIONAL_OR_KEYWORD else None,
            **(
                {}
                if parameter.default is parameter.empty
                else {"default": shown(parameter.default)}
            ),
        }
        for index, parameter in enumerate(parameters)
    }
    required = [p.name for p in parameters if p.default is p.empty and p.kind.name[:3] != "VAR"]
    return {"parameters": found, "required": required}


def members(kind):
    assigned = [
        node.attr
        for base in kind.__mro__
        if base.__module__.startswith("tierwise")
        for node in ast.walk(ast.parse(inspect.getsource(base)))
        if isinstance(node, ast.Attribute) and ast.unparse(node.value) == "self"
    ]
    every = {*dir(kind), *getattr(kind, "__dataclass_fields__", ()), *assigned}
    own = {name for name in every if name[0] != "_" or name in ("__len__", "__getitem__")}
    values = {name: getattr(kind, name, None) for name in own}
    return {
        name: signature(v) if inspect.isfunction(v) else "attribute" for name, v in values.items()
    }


def python_name(value):
    if inspect.isclass(value):
        return {"call": signature(value), "members": members(value)}
    return {"call": signature(value)} if callable(value) else type(value).__name__


def pytest_plugin():
    plugin, options = import_module(PROJECT["entry-points"]["pytest11"]["tierwise"]), {}
    group = SimpleNamespace(
        addoption=lambda name, default=None, action="store", **_: options.update(
            {name: {"default": default, "action": action}}
        )
    )
    plugin.pytest_addoption(SimpleNamespace(getgroup=lambda *_: group))
    fixtures = [name for name, value in vars(plugin).items() if "Fixture" in type(value).__name__]
    return {"options": options, "fixtures": names(fixtures)}


def typescript():
    """The module's exported types, with each one's members and literal choices."""
    declarations = (ROOT / "web/src/index.d.ts").read_text()
    text = re.sub(r"/\*.*?\*/", "", declarations, flags=re.DOTALL)
    pattern = r"^(export )?(?:type|interface|function) (\w+)(.*?)(?=^(?:export|type|interface) |\Z)"
    declared = re.findall(pattern, text, re.DOTALL | re.MULTILINE)
    private = {name: body for is_exported, name, body in declared if not is_exported}

    def members(body):
        """With those of the private types that it is made of. A member may be named in quotes."""
        found = re.findall(r'\w+(?=\??[:(<])|(?<=")\w+(?=")', re.sub(r"\([^)]*\)|Pick<", "(", body))
        parts = private.keys() & re.findall(r"\w+", body)
        return [*found, *(member for part in sorted(parts) for member in members(private[part]))]

    return {name: names(members(body)) for is_exported, name, body in declared if is_exported}


def plain(value):
    return dataclasses.asdict(value) if dataclasses.is_dataclass(value) else str(value)


if __name__ == "__main__":
    command_line = import_module(PROJECT["scripts"]["tierwise"].partition(":")[0])
    surface = {
        "commands": commands(get_command(command_line.app)),
        "settings": choices(import_module(sys.argv[1]).Config),
        "python": {
            f"{module.__name__}.{name}": python_name(getattr(module, name))
            for module in (tierwise, tierwise.testing)
            for name in module.__all__
        },
        "pytest": pytest_plugin(),
        "typescript": typescript(),
        "extras": names(PROJECT["optional-dependencies"]),
    }
    print(json.dumps(surface, default=plain))
