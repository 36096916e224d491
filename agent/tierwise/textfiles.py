"""The text files that users write and keep."""

import json
import tomllib
from pathlib import Path
from typing import Any

from tierwise.errors import TierwiseError

MAX_BYTES = 16_000_000


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise TierwiseError("bad_file", f"{path} is over {MAX_BYTES // 10**6} MB. Is it text?")
        return path.read_text(json.detect_encoding(path.read_bytes()))
    except OSError as error:
        problem = f"Cannot read {path}: {error.strerror}. Check the path."
        raise TierwiseError("missing_file", problem) from None
    except UnicodeError:
        raise TierwiseError("bad_file", f"{path} is not UTF-8. Save it as UTF-8.") from None


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise TierwiseError(
            "bad_config",
            f"{path} is not valid TOML: {error}. Correct that line. Text needs straight quotes, "
            "and a Windows path needs 'single' ones.",
        ) from None


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except (json.JSONDecodeError, RecursionError) as error:
        problem = f"{path} is not valid JSON: {error}. Correct that line."
        raise TierwiseError("bad_file", problem) from None


def read_yaml(path: Path) -> Any:
    """Every value stays text, so that a class called no or 010 keeps its name."""
    import yaml  # only a build pays for this import

    try:
        return yaml.load(read_text(path), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        cause = " ".join(str(error).replace('in "<unicode string>", ', "at ").split())[:300]
        problem = f"{path} is not valid YAML: {cause}. Correct that line."
        raise TierwiseError("bad_file", problem) from None


def write_text(path: Path, text: str) -> None:
    """Replaces the file in one step, so that an interruption loses nothing."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    partial.write_text(text, encoding="utf-8")
    partial.replace(path)
