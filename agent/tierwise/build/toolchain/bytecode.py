"""Turns archives of sources into bytecode. This file runs in Pyodide, under Node."""

import importlib
import importlib.util
import marshal
import pkgutil
import site
import sys
import zipfile
from collections.abc import Callable
from pathlib import Path

# Files that Python never loads: type stubs, and the sources and libraries for compilers.
UNUSED_SUFFIXES = (".pyi", ".pxd", ".pyx", ".h", ".c", ".a", ".f90", ".f")
# This .pyc header says "unchecked hash", so Python does not look for a source to compare with.
HEADER = importlib.util.MAGIC_NUMBER + (1).to_bytes(4, "little") + bytes(8)
# Modules that are imported only inside functions, so that importing the agent does not reveal them.
# They are needed for `np.unique`, and to format errors and warnings.
LATE_IMPORTS = (
    *("numpy.ma", "numpy.rec", "numpy._core._exceptions", "difflib", "traceback", "ast"),
    *("linecache", "tokenize", "textwrap", "pprint", "pyodide.webloop", "encodings.ascii"),
    *("encodings.latin_1", "encodings.cp437"),
)
WITHOUT_DOCSTRINGS = 2
# These modules only attach docstrings, so they are emptied when docstrings are left out.
ONLY_DOCSTRINGS = ("numpy/_core/_add_newdocs.py", "numpy/_core/_add_newdocs_scalars.py")

# LAPACK is a megabyte that the agent does not use. numpy imports it, so an empty module stands in.
LAPACK = "numpy/linalg/_umath_linalg"


def compile_whole(*archives: str) -> list[str]:
    return [_compiled(archive, lambda _: True, optimize=0) for archive in archives]


def compile_lean(stdlib: str, numpy: str, agent: str) -> list[str]:
    """Compiles the standard library and numpy, keeping only the modules that the agent imports."""
    packages = site.getsitepackages()[0]
    for wheel in (numpy, agent):
        zipfile.ZipFile(wheel).extractall(packages)
    importlib.invalidate_caches()
    own = (module.name for module in pkgutil.walk_packages([f"{packages}/tierwise"], "tierwise."))
    for name in (*own, *LATE_IMPORTS):
        if name != "tierwise.vision.input.pillow":
            importlib.import_module(name)
    # Some modules go by two names, as `_pydecimal` does.
    specs = (getattr(module, "__spec__", None) for module in list(sys.modules.values()))
    imported = {*sys.modules, *(spec.name for spec in specs if spec)}

    def is_needed(path: str) -> bool:
        module = path.partition(".")[0].removesuffix("/__init__").replace("/", ".")
        return module in imported or ".dist-info/" in path

    return [_compiled(archive, is_needed, WITHOUT_DOCSTRINGS) for archive in (stdlib, numpy)]


def _compiled(archive: str, is_needed: Callable[[str], bool], optimize: int) -> str:
    made = f"/{Path(archive).name}"
    with zipfile.ZipFile(archive) as source, zipfile.ZipFile(made, "w") as target:
        for name in sorted(filter(is_needed, source.namelist())):
            if name.endswith(("/", *UNUSED_SUFFIXES)) or "/tests/" in name:
                continue
            if optimize == WITHOUT_DOCSTRINGS and name.startswith((*ONLY_DOCSTRINGS, LAPACK)):
                name, content = f"{name.partition('.')[0]}.py", b""
            else:
                content = source.read(name)
            if name.endswith(".py"):
                code = compile(content, name, "exec", dont_inherit=True, optimize=optimize)
                name, content = f"{name}c", HEADER + marshal.dumps(code)
            target.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, 9)
    return made
