"""Fetches the pinned runtimes with npm and pip, and runs tools under Node."""

import json
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from tierwise.assets import WEB
from tierwise.build.cache.entries import EVERY_FILE, cached
from tierwise.errors import TierwiseError

TIMEOUT_S = 900
NPM_PINS = (WEB / "tools" / "package.json", WEB / "tools" / "package-lock.json")


def npm_packages(reads: str = EVERY_FILE) -> Path:
    def install(folder: Path) -> None:
        for pin in NPM_PINS:
            shutil.copy(pin, folder)
        run("npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund", cwd=folder)

    return cached("npm", [*NPM_PINS, sys.platform, platform.machine()], install, reads)


def npm_path(name: str) -> Path:
    """A file under node_modules, or a folder there. Its subfolders are not checked for damage."""
    return npm_packages(f"node_modules/{re.escape(name)}(/[^/]*)?") / "node_modules" / name


def npm_version(package: str) -> str:
    return str(json.loads(NPM_PINS[0].read_bytes())["dependencies"][package])


def pyodide_lock() -> dict[str, Any]:
    return dict(json.loads(npm_path("pyodide/pyodide-lock.json").read_bytes()))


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
