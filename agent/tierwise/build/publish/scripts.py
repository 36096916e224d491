"""The user's Python file, and the packages that it needs in the browser."""

import ast
import shutil
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from tierwise.build.cache.entries import cached
from tierwise.build.sources.fetch import download
from tierwise.build.toolchain.node import NPM_PINS, pip_download
from tierwise.build.toolchain.wheels import LockedWheel, browser_wheel
from tierwise.errors import TierwiseError
from tierwise.textfiles import read_text


def read_script(path: Path) -> str:
    source = read_text(path)
    try:
        ast.parse(source)
    except SyntaxError as error:
        problem = f"{path.name}, line {error.lineno}: {error.msg}. Correct that line."
        raise TierwiseError("hook_error", problem) from None
    return source


def resolve_packages(packages: tuple[str, ...], folder: Path) -> list[Path]:
    """Gets the browser's wheels for the packages and their dependencies. numpy is left out, because
    every release has it already."""
    if not packages:
        return []
    wheels = [(folder / name).resolve() for name in packages if name.endswith(".whl")]
    named = sorted(name for name in packages if not name.endswith(".whl"))
    for wheel in wheels:
        if not wheel.is_file():
            raise TierwiseError("missing_file", f"{wheel} does not exist. Correct `packages`.")

    numpy = browser_wheel("numpy")

    def fetch(target: Path) -> None:
        if "pillow" in map(_project_name, named):
            _fetch_pillow(target)
        try:
            pip_download(target, f"--find-links={target}", numpy, *wheels, *named)
        except TierwiseError as error:
            raise TierwiseError(
                "missing_package",
                f"Not all of {', '.join(packages)} can be had for the browser. A package needs a "
                "pure-Python or pyemscripten wheel; `packages` also takes the path of one. "
                f"{error}",
            ) from None
        (target / numpy.name).unlink()

    return sorted(cached("packages", [*NPM_PINS, numpy, *wheels, named], fetch).glob("*.whl"))


def _project_name(requirement: str) -> str:
    try:
        return canonicalize_name(Requirement(requirement).name)
    except InvalidRequirement:
        problem = f'"{requirement}" in `packages` is no requirement. Write "name" or "name==1.2".'
        raise TierwiseError("bad_config", problem) from None


def _fetch_pillow(folder: Path) -> None:
    """Pillow publishes no wheel for the browser, but Pyodide builds one."""
    wheel = LockedWheel.of("pillow")
    try:
        shutil.copy(download(wheel.url, wheel.sha256), folder / wheel.file_name)
    except TierwiseError as error:
        cure = f'Or get {wheel.file_name} and put its path in `packages` instead of "pillow".'
        raise TierwiseError("missing_package", f"{error} {cure}") from None
