"""Fetches the pinned runtimes with npm and pip, and keeps what is made from them."""

import hashlib
import json
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from filelock import FileLock

from tierwise.assets import WEB, cache_dir
from tierwise.errors import TierwiseError

TIMEOUT_S = 900
NPM_PINS = (WEB / "tools" / "package.json", WEB / "tools" / "package-lock.json")


def fingerprint(paths: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for path in paths:
        digest.update(path.name.encode() + hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()[:16]


def cached(name: str, inputs: Iterable[Path], make: Callable[[Path], object]) -> Path:
    """Returns a cache folder. `make` is called to fill it only the first time for these inputs."""
    folder = cache_dir("toolchain") / f"{name}-{fingerprint(inputs)}"
    with FileLock(folder.with_suffix(".lock")):
        if not folder.is_dir():
            partial = folder.with_suffix(".partial")
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            make(partial)
            partial.rename(folder)
    return folder


def npm_packages() -> Path:
    def install(folder: Path) -> None:
        for pin in NPM_PINS:
            shutil.copy(pin, folder)
        run("npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund", cwd=folder)

    return cached("npm", NPM_PINS, install)


def npm_version(package: str) -> str:
    return str(json.loads(NPM_PINS[0].read_bytes())["dependencies"][package])


def pyodide_lock() -> dict[str, Any]:
    lock = npm_packages() / "node_modules/pyodide/pyodide-lock.json"
    return dict(json.loads(lock.read_bytes()))


def pip_download(folder: Path, *arguments: str | Path) -> None:
    """Downloads wheels for the browser's Python, not for this one."""
    info = pyodide_lock()["info"]
    run(
        sys.executable, "-m", "pip", "download", "--quiet", "--only-binary=:all:",
        f"--python-version={info['python']}",
        f"--platform=pyemscripten_{info['abi_version']}_wasm32",
        f"--dest={folder}", *arguments,
    )  # fmt: skip


def node_tool(script: str, *arguments: str | Path) -> None:
    run("node", WEB / "tools" / script, npm_packages(), *arguments)


def run(program: str, *arguments: str | Path, cwd: Path | None = None) -> None:
    executable = shutil.which(program)
    if not executable:
        problem = f"`{program}` was not found. Install Node.js 20 or later, which brings npm."
        raise TierwiseError("missing_tool", problem)
    command = [executable, *map(str, arguments)]
    try:
        subprocess.run(command, cwd=cwd, check=True, capture_output=True, timeout=TIMEOUT_S)
    except (subprocess.CalledProcessError, subprocess.TimeoutExpired) as error:
        output = (error.stderr or b"it timed out").decode(errors="replace").strip()[-800:]
        shown = " ".join([Path(program).name, *command[1:4]])
        problem = f"`{shown}` failed. Check the network, and what it said:\n{output}"
        raise TierwiseError("tool_failed", problem) from None
