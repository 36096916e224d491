"""The wheels that releases load: those that Tierwise pins, and those that Pyodide builds."""

import re
from dataclasses import dataclass
from pathlib import Path

from tierwise.assets import WHEEL_PINS, wheels_dir
from tierwise.build.cache.entries import cached
from tierwise.build.cache.keys import hash_file
from tierwise.build.toolchain.node import npm_version, pip_download, pyodide_lock
from tierwise.errors import TierwiseError

PYODIDE_FILES = "https://cdn.jsdelivr.net/pyodide/v{version}/full/{name}"


@dataclass(frozen=True)
class LockedWheel:
    """A wheel that Pyodide's lock file lists."""

    file_name: str
    sha256: str

    @classmethod
    def of(cls, name: str) -> "LockedWheel":
        entry = pyodide_lock()["packages"][name]
        return cls(entry["file_name"], entry["sha256"])

    @property
    def url(self) -> str:
        return PYODIDE_FILES.format(version=npm_version("pyodide"), name=self.file_name)


def browser_wheel(name: str) -> Path:
    """Returns the pinned wheel from the folder of wheels, or else from the cache or the index."""
    (version, sha256), folder = _pin(name), wheels_dir()
    if found := _find(folder, name, sha256):
        return found

    def download(target: Path) -> None:
        pip_download(target, "--no-deps", f"{name}=={version}")
        if not _find(target, name, sha256):
            raise TierwiseError("bad_file", "The index has a file with another hash.")

    try:
        [wheel] = cached("wheel", [sha256], download).glob("*.whl")
    except TierwiseError as error:
        raise TierwiseError(
            "missing_package",
            f"{name} {version} cannot be had for the browser. On another machine, download its "
            f"wheel with the SHA-256 {sha256}, and put it in {folder} under the same name."
            f"\n{error}",
        ) from None
    return wheel


def _pin(name: str) -> tuple[str, str]:
    """Returns the pinned version of a package, and the SHA-256 of its wheel."""
    pins = re.findall(r"^(\w+)==(\S+) --hash=sha256:(\w+)", WHEEL_PINS.read_text(), re.MULTILINE)
    return {pinned: (version, sha256) for pinned, version, sha256 in pins}[name]


def _find(folder: Path, name: str, sha256: str) -> Path | None:
    wheels = sorted(folder.glob(f"{name}-*.whl"))
    return next((wheel for wheel in wheels if hash_file(wheel) == sha256), None)
