"""Reads plain data into frozen dataclasses, and writes it back.

Pydantic would do this, but it costs a compiled wheel and its import on every page load.
"""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import MISSING, Field, dataclass, fields, is_dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, cast, get_args, get_origin

from tierwise.errors import TierwiseError

T = TypeVar("T")
Spelling = Callable[[str], str]
# The tables under these keys are never respelled, because a user or a browser chose their keys.
VERBATIM = {
    *("limits", "data", "tensors", "settings", "thresholds", "backendOptions"),
    *("measures", "below", "above", "until"),
}
# The names directly under these keys are never respelled, but the keys one level deeper are.
BY_NAME = {"rules", "tierOverrides", "stages", "every"}
LARGEST = 2**63
SCALARS = (str, int, float, bool, NoneType)


@dataclass(frozen=True)
class Between:
    """Marks the range of a number, ends included."""

    low: float
    high: float = math.inf


@dataclass(frozen=True)
class PartOf:
    """Marks a dict that holds some of a dataclass's fields."""

    whole: Callable[[], type]


@dataclass(frozen=True)
class Migrated:
    """Marks a value that an earlier Tierwise stored in another form."""

    current: Callable[[Any], Any]


Share = Annotated[float, Between(0, 1)]
NonNegative = Annotated[float, Between(0)]
Count = Annotated[int, Between(1)]


@cache
def camel_case(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(word.capitalize() for word in rest)


def nearest(name: str, valid: Iterable[str]) -> str:
    from difflib import get_close_matches  # only errors pay for this import

    by_folded = {choice.lower(): choice for choice in valid}
    return by_folded[get_close_matches(name.lower(), by_folded, n=1, cutoff=0)[0]]


@dataclass(frozen=True)
class Reader:
    """Validates data from one source. Its errors name that source (`where`), and spell keys the way
    that source does, such as in camelCase."""

    where: str
    spell: Spelling = str
    code: str = "bad_config"
    # Set this for data that a newer Tierwise may have written, with keys that are unknown here.
    skips_unknown_keys: bool = False

    def read(self, kind: type[T], data: object) -> T:
        return self.build(kind, self.check(kind, data))

    def check(self, kind: Any, value: Any, path: str = "") -> Any:
        """Returns `value` with snake_case keys. Fields may be missing, as in a config layer."""
        # A fast path. A release is mostly text and numbers, and a page must read it before its
        # first result.
        if type(value) is kind and (kind is str or (kind is float and abs(value) < LARGEST)):
            return value
        origin, arguments = get_origin(kind), get_args(kind)
        if origin is Annotated:
            return self._check_marked(arguments[0], arguments[1], value, path)
        if origin in (Union, UnionType):
            for option in arguments:
                if _has_shape(option, value):
                    return self.check(option, value, path)
        if not _has_shape(kind, value):
            raise self._wrong_type(kind, value, path)
        if is_dataclass(kind):
            return self._check_fields(kind, value, path)
        if origin is dict:
            return {k: self.check(arguments[1], v, f"{path}.{k}") for k, v in value.items()}
        if origin is tuple:
            return [self.check(arguments[0], v, f"{path}[{i}]") for i, v in enumerate(value)]
        return int(value) if kind is int else value

    def build(self, kind: type[T], data: Any, path: str = "") -> T:
        """Turns checked data into `kind`."""
        return cast(T, self._build(kind, data, path))

    def error(self, problem: str) -> TierwiseError:
        return TierwiseError(self.code, f"{self.where}: {problem}")

    def _build(self, kind: Any, data: Any, path: str) -> Any:
        if isinstance(data, SCALARS):
            return data
        origin, arguments = get_origin(kind), get_args(kind)
        if origin is Annotated:
            return self._build(arguments[0], data, path)
        if origin in (Union, UnionType):
            return self._build(next(a for a in arguments if _has_shape(a, data)), data, path)
        if origin is dict:
            return {k: self._build(arguments[1], v, f"{path}.{k}") for k, v in data.items()}
        if origin is tuple:
            return tuple(self._build(arguments[0], v, f"{path}[{i}]") for i, v in enumerate(data))
        if not (isinstance(kind, type) and is_dataclass(kind)):
            return data
        values = {}
        for key, field in _fields_by_key(kind, self.spell).items():
            if field.name in data:
                values[field.name] = self._build(field.type, data[field.name], _join(path, key))
            elif field.default is MISSING and field.default_factory is MISSING:
                raise self.error(
                    f"{_join(path, key)} is missing. Set it to {_describe(field.type)}."
                )
        try:
            return kind(**values)
        except ValueError as problem:
            raise self.error(f"{path}: {problem}" if path else str(problem)) from None

    def _check_marked(
        self, kind: Any, mark: Between | PartOf | Migrated, value: Any, path: str
    ) -> Any:
        if isinstance(mark, Migrated):
            return self.check(kind, mark.current(value), path)
        if isinstance(mark, PartOf):
            return self.check(mark.whole(), value, path)
        value = self.check(kind, value, path)
        if not mark.low <= value <= mark.high:
            upper = "or more" if mark.high == math.inf else f"to {mark.high:g}"
            raise self.error(f"{path} must be {mark.low:g} {upper}, not {value:g}.")
        return value

    def _check_fields(self, kind: Any, table: Mapping[str, Any], path: str) -> dict[str, Any]:
        known = _fields_by_key(kind, self.spell)
        checked = {}
        for key, value in table.items():
            if key in known:
                checked[known[key].name] = self.check(known[key].type, value, _join(path, key))
            elif not self.skips_unknown_keys:
                suggestion = _join(path, nearest(key, known))
                raise self.error(f'unknown key "{_join(path, key)}". Did you mean "{suggestion}"?')
        return checked

    def _wrong_type(self, kind: Any, value: Any, path: str) -> TierwiseError:
        shown = f'the text "{value:.60}"' if isinstance(value, str) else f"{value!r:.60}"
        problem = f"{path or 'the top level'} must be {_describe(kind)}, not {shown}."
        words = [o for o in get_args(kind) if get_origin(kind) is Literal and isinstance(o, str)]
        if words and isinstance(value, str):
            problem += f' Did you mean "{nearest(value, words)}"?'
        return self.error(problem)


def trusting(kind: Any) -> Callable[[Any], Any]:
    """Returns the inverse of `to_data` for `kind`. It checks nothing, and reads no types."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is Annotated:
        return trusting(arguments[0])
    if origin in (Union, UnionType):
        makers = [(one, make) for one in arguments if (make := trusting(one)) is not _same]
        return lambda data: next((m for one, m in makers if _has_shape(one, data)), _same)(data)
    if origin is tuple:
        make = trusting(arguments[0])
        return tuple if make is _same else lambda data: tuple(map(make, data))
    if origin is dict:
        make = trusting(arguments[1])
        return lambda data: {key: make(value) for key, value in data.items()}
    if not (isinstance(kind, type) and is_dataclass(kind)):
        return _same
    by_name = {field.name: trusting(field.type) for field in fields(kind)}
    return lambda data: kind(
        **{key: make(data[key]) for key, make in by_name.items() if key in data}
    )


def _same(value: T) -> T:
    return value


def from_text(kind: Any, text: str) -> Any:
    """Converts the text of an attribute or a flag to `kind`. Text that cannot be converted is
    returned as it is, so that validation reports it."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Annotated, Union, UnionType):
        return from_text(arguments[0], text)
    if origin is tuple:
        return [from_text(arguments[0], item) for item in text.replace(",", " ").split()]
    if kind is bool:
        return {"": True, "true": True, "false": False}.get(text.strip().lower(), text)
    if kind in (int, float):
        try:
            return float(text)
        except ValueError:
            return text
    return text


def to_data(value: Any, spell: Spelling = str) -> Any:
    """The plain form of a value. Only field names are respelled, never a dict's keys."""
    if type(value) in SCALARS:
        return value
    if is_dataclass(value):
        return {spell(f.name): to_data(getattr(value, f.name), spell) for f in fields(value)}
    if isinstance(value, dict):
        return {key: to_data(item, spell) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [to_data(item, spell) for item in value]
    return value


def respell(kind: Any, data: Any, spell: Spelling) -> Any:
    """Checked data with its field names in another spelling."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is Annotated and isinstance(arguments[1], PartOf):
        return respell(arguments[1].whole(), data, spell)
    if origin in (Union, UnionType):
        return respell(next(a for a in arguments if _has_shape(a, data)), data, spell)
    if is_dataclass(kind):
        given = (field for field in fields(kind) if field.name in data)
        return {spell(f.name): respell(f.type, data[f.name], spell) for f in given}
    if origin is dict:
        return {key: respell(arguments[1], item, spell) for key, item in data.items()}
    return [respell(arguments[0], item, spell) for item in data] if origin is tuple else data


def merge(base: Mapping[str, Any], change: Mapping[str, Any]) -> dict[str, Any]:
    """Tables merge key by key; anything else, lists included, is replaced."""
    merged = dict(base)
    for key, value in change.items():
        both_tables = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = merge(merged[key], value) if both_tables else value
    return merged


@cache
def _fields_by_key(kind: Any, spell: Spelling) -> dict[str, Field[Any]]:
    return {spell(field.name): field for field in fields(kind)}


def _join(path: str, key: str) -> str:
    return f"{path}.{key}" if path else key


def _has_shape(kind: Any, value: Any) -> bool:
    if type(value) is kind and kind not in (int, float):
        return True
    origin, arguments = get_origin(kind), get_args(kind)
    if kind is Any:
        return True
    if origin is Annotated:
        return _has_shape(arguments[0], value)
    if origin in (Union, UnionType):
        return any(_has_shape(option, value) for option in arguments)
    if origin is Literal:
        return not isinstance(value, bool) and value in arguments
    if origin is tuple:
        return isinstance(value, list | tuple)
    if origin is dict or is_dataclass(kind):
        return isinstance(value, dict)
    if kind in (int, float):
        is_number = type(value) in (int, float) and abs(value) < LARGEST
        return is_number and (kind is float or value == int(value))
    return isinstance(value, kind)


def _describe(kind: Any) -> str:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is Annotated:
        return _describe(arguments[0])
    if origin in (Union, UnionType):
        return " or ".join(_describe(option) for option in arguments if option is not NoneType)
    if origin is Literal:
        return " or ".join(f'"{o}"' if isinstance(o, str) else str(o) for o in arguments)
    names = {tuple: "a list", int: "a whole number", float: "a number", str: "text"}
    return "true or false" if kind is bool else names.get(origin or kind, "a table")


def snake_keys(value: Any) -> Any:
    """Respells the camelCase keys of a value from the page in snake_case, for the command line."""
    if isinstance(value, list):
        return [snake_keys(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        re.sub("[A-Z]", r"_\g<0>", key).lower(): _under(key, item) for key, item in value.items()
    }


def _under(key: str, item: Any) -> Any:
    if key in BY_NAME:
        return {name: snake_keys(table) for name, table in item.items()}
    return item if key in VERBATIM else snake_keys(item)
