"""Works out what the results of the user's hooks can depend on, so that none is kept too long."""

import ast
import os
import site
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from tierwise.assets import PACKAGE
from tierwise.build.cache.keys import Witness

# These can look at the machine in ways that raise no audit event, as `os.environ` does.
PRYING_MODULES = {"ctypes", "glob", "importlib", "nt", "os", "pathlib", "posix", "shutil"}
REACHING_OUT = {"os.system", "socket.connect", "sqlite3.connect", "subprocess.Popen"}

_watching: ContextVar[Witness | None] = ContextVar("watching", default=None)


def code_of(source: str, witness: Witness) -> str:
    """The script without its comments and layout, and without what only a device runs."""
    tree = ast.parse(source)
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    for node in tree.body:
        if isinstance(node, ast.FunctionDef) and node.name not in used and _is_on_result(node):
            node.body = []
    for module in _imports(tree):
        if module in PRYING_MODULES or not _is_installed_or_absent(module):
            witness.objection = f"the script imports {module}"
    return ast.dump(tree)


@contextmanager
def watched(witness: Witness) -> Iterator[None]:
    """Tells the witness if the code inside reads a file of its own, reaches out, or fails. A
    failure may be a time-out, and its message has line numbers. A missing package is no matter."""
    _listen()
    token = _watching.set(witness)
    try:
        yield
    except BaseException as error:
        if not isinstance(error, ImportError):
            witness.objection = "a hook failed"
        raise
    finally:
        _watching.reset(token)


@cache
def _listen() -> None:
    _installed_folders()  # working them out may open files

    def hear(event: str, arguments: tuple[Any, ...]) -> None:
        if (event == "open" or event in REACHING_OUT) and (witness := _watching.get()):
            if event != "open":
                witness.objection = "the script uses the network or another program"
            elif not isinstance(file := arguments[0], int) and not _is_installed(os.fsdecode(file)):
                witness.objection = f"the script opens {os.fsdecode(file)}"

    sys.addaudithook(hear)


def _is_on_result(function: ast.FunctionDef) -> bool:
    return [*map(ast.unparse, function.decorator_list)] in (["on_result"], ["tierwise.on_result"])


def _imports(tree: ast.AST) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            yield node.module.partition(".")[0]
        elif isinstance(node, ast.Name) and node.id == "__import__":
            yield "importlib"


def _is_installed_or_absent(module: str) -> bool:
    """Keys have the versions of installed packages, but not the text of a loose module."""
    try:
        spec = find_spec(module)
    except ValueError:  # it was put in `sys.modules` by hand
        return False
    if not spec or spec.origin in ("built-in", "frozen"):
        return True
    return all(map(_is_installed, spec.submodule_search_locations or [spec.origin or ""]))


def _is_installed(name: str) -> bool:
    return any(map(Path(name).resolve().is_relative_to, _installed_folders()))


@cache
def _installed_folders() -> list[Path]:
    # On Windows, the list also has the environment's own folder, which may be the project's.
    folders = [path for path in site.getsitepackages() if path.endswith("-packages")]
    folders += [sysconfig.get_path("stdlib"), site.getusersitepackages()]
    folders += filter(None, [f"{sys.base_exec_prefix}/DLLs", sys.pycache_prefix])
    return [PACKAGE.resolve(), *(Path(folder).resolve() for folder in folders)]
