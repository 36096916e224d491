"""The text files that users write and keep."""

import json
import re
import shutil
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tierwise.errors import TierwiseError

# A page has the same limits, in `web/src/shared/json.js`.
MAX_BYTES = 16_000_000
MOST_LEVELS = 64
# Python's TOML reader needs time and memory for a dotted key that grow with its square.
LONG_KEY = re.compile(
    rf"""^[ \t\[]*+(?:(?:[\w-]++|"[^"\n]*+"|'[^'\n]*+')[ \t]*+\.[ \t]*+){{{MOST_LEVELS}}}""",
    re.MULTILINE,
)
TOML_CURE = "Correct that line. Text needs straight quotes, and a Windows path needs 'single' ones."


def read_text(path: Path) -> str:
    return re.sub("\r\n?", "\n", _decoded(_read_bytes(path), path))


def read_toml(path: Path) -> dict[str, Any]:
    return parse_toml(read_text(path), path)


def parse_toml(text: str, where: object) -> dict[str, Any]:
    if LONG_KEY.search(text):
        raise _too_deep(where, "bad_config")
    return dict(_parsed(tomllib.loads, text, where, "TOML", "bad_config", TOML_CURE))


def read_json(path: Path) -> Any:
    return _parsed(json.loads, read_text(path), path, "JSON")


def parse_json(content: bytes, where: object) -> Any:
    return _parsed(json.loads, _decoded(content, where), where, "JSON")


def read_yaml(path: Path) -> Any:
    """Every value stays text, so that a class called no or 010 keeps its name."""
    import yaml  # only a build pays for this import

    def load(text: str) -> Any:
        try:
            return yaml.load(text, yaml.BaseLoader)
        except (yaml.YAMLError, OverflowError) as error:
            cause = " ".join(str(error).replace('in "<unicode string>", ', "at ").split())
            raise ValueError(cause) from None

    return _parsed(load, read_text(path), path, "YAML")


def write_text(path: Path, text: str) -> None:
    """Replaces the file in one step, so that an interruption loses nothing."""
    path.parent.mkdir(parents=True, exist_ok=True)
    _partial(path).write_text(text, encoding="utf-8")
    _partial(path).replace(path)


def set_in_toml(path: Path, key: str, value: str) -> None:
    """Sets a key at the top level. The file keeps its comments, encoding and line endings."""
    import tomlkit

    path, content = path.resolve(), _read_bytes(path)
    text = read_text(path)
    if key in (document := tomlkit.parse(text)):
        document[key] = value
        text = document.as_string()
    else:  # tomlkit would put it between the first table and the comment about that table
        head = re.match(r"(?:(?:[ \t]*(?:#.*)?\n)*format[ \t]*=.*\n)?", text)
        at = head.end() if head else 0
        text = text[:at] + tomlkit.dumps({key: value}) + text[at:]
    ending = re.search("\r\n?|\n|$", _decoded(content, path))
    text = text.replace("\n", (ending and ending[0]) or "\n")
    _partial(path).write_bytes(text.encode(json.detect_encoding(content)))
    shutil.copymode(path, _partial(path))
    _partial(path).replace(path)


def _partial(path: Path) -> Path:
    return path.with_name(f".{path.name}.partial")


def _read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(MAX_BYTES + 1)
    except (OSError, ValueError) as error:
        problem = f"Cannot read {path}: {getattr(error, 'strerror', error)}. Check the path."
        raise TierwiseError("missing_file", problem) from None


def _decoded(content: bytes, where: object) -> str:
    if len(content) > MAX_BYTES:
        raise TierwiseError("bad_file", f"{where} is over {MAX_BYTES // 10**6} MB. Is it text?")
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeError:
        raise TierwiseError("bad_file", f"{where} is not UTF-8. Save it as UTF-8.") from None


def _parsed(
    parse: Callable[[str], Any],
    text: str,
    where: object,
    language: str,
    code: str = "bad_file",
    cure: str = "Correct that line.",
) -> Any:
    try:
        data = parse(text)
    except RecursionError:
        raise _too_deep(where, code) from None
    except ValueError as error:
        if "integer string conversion" in str(error):
            raise _too_large(where, code) from None
        problem = f"{where} is not valid {language}: {error!s:.300}. {cure}"
        raise TierwiseError(code, problem) from None
    _require_bounds(data, where, code)
    return data


def _require_bounds(data: Any, where: object, code: str) -> None:
    """Whatever reads the data may recurse through it, and may print its numbers."""
    level = [data]
    for _ in range(MOST_LEVELS + 1):
        if any(isinstance(item, int) and item.bit_length() > 1024 for item in level):
            raise _too_large(where, code)
        # By identity, since YAML's aliases can name one list a billion times.
        nested = {id(item): item for item in level if isinstance(item, dict | list)}.values()
        if not nested:
            return
        level = [v for item in nested for v in (item.values() if isinstance(item, dict) else item)]
    raise _too_deep(where, code)


def _too_deep(where: object, code: str) -> TierwiseError:
    return TierwiseError(code, f"{where} is nested over {MOST_LEVELS} levels deep. Flatten it.")


def _too_large(where: object, code: str) -> TierwiseError:
    return TierwiseError(code, f"{where} has a number with hundreds of digits. Correct it.")
