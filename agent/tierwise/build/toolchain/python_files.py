"""Python as a release ships it: Pyodide, its libraries, the agent, and a snapshot of them all."""

import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from tierwise import __version__
from tierwise.assets import PACKAGE, WEB
from tierwise.build.cache.entries import cached
from tierwise.build.toolchain.node import NPM_PINS, node_tool, npm_path
from tierwise.build.toolchain.wheels import browser_wheel

COMPILER = Path(__file__).with_name("bytecode.py")
OWN_INPUTS = (*NPM_PINS, Path(__file__))
COMPILER_INPUTS = (*OWN_INPUTS, COMPILER, WEB / "tools/compile.mjs")
SNAPSHOT_SCRIPT = Path(__file__).with_name("snapshot.py")
# The scripts that make and restore a snapshot. They reach into Pyodide.
SNAPSHOT_TOOLS = (
    WEB / "tools/snapshot.mjs",
    WEB / "src/agent-worker/snapshot.js",
    *sorted(WEB.glob("src/agent-worker/*.mjs")),
)
# What `import numpy` links. Its other compiled modules are linked when a script imports them.
LINKED = re.compile(r"numpy/(_core/_multiarray_umath|linalg/_umath_linalg)\..*\.so")
AGENT_WHEEL = f"tierwise-{__version__}-py3-none-any.whl"
AGENT_SOURCES = (
    "__init__.py",
    "errors.py",
    *(f"{folder}/**/*.py" for folder in ("backends", "formats", "vision", "core", "browser")),
)


@dataclass(frozen=True)
class PythonFiles:
    """`pyodide` is the folder of its binary and its script."""

    pyodide: Path
    stdlib: Path
    wheels: list[Path]

    @classmethod
    def of(cls, is_lean: bool, has_packages: bool) -> "PythonFiles":
        """A lean Python has only what the agent uses."""
        agent = cached("agent", [*COMPILER_INPUTS, _agent_sources()], _compile_agent) / AGENT_WHEEL
        numpy = browser_wheel("numpy")
        extras = [browser_wheel("micropip")] if has_packages else []
        python = _lean(numpy, agent) if is_lean else _whole(_stdlib(), numpy)
        wheels = [python / numpy.name, agent, *(_whole(wheel) / wheel.name for wheel in extras)]
        return cls(slim_pyodide() if is_lean else _pyodide(), python / _stdlib().name, wheels)

    def libraries(self) -> dict[str, bytes]:
        """The compiled modules that the snapshot has imported, by their paths in numpy's wheel."""
        with zipfile.ZipFile(self.wheels[0]) as wheel:
            return {name: wheel.read(name) for name in filter(LINKED.fullmatch, wheel.namelist())}

    def snapshot(self) -> Path:
        sources = [self.pyodide / "pyodide.asm.mjs", self.stdlib, *self.wheels]
        inputs = [*OWN_INPUTS, SNAPSHOT_SCRIPT, *SNAPSHOT_TOOLS, *sources]
        return cached("snapshot", inputs, self.make_snapshot) / "python.snapshot"

    def make_snapshot(self, folder: Path) -> None:
        with _unpacked(self.wheels) as packages:
            places = (self.pyodide, self.stdlib, packages, folder / "python.snapshot")
            node_tool("snapshot.mjs", SNAPSHOT_SCRIPT, *places, *self.libraries())


def slim_pyodide() -> Path:
    """Pyodide with only the symbols that numpy and the agent's worker need."""
    numpy = browser_wheel("numpy")

    def make(folder: Path) -> None:
        with _unpacked([numpy]) as packages:
            node_tool("slim.mjs", packages, folder, *SNAPSHOT_TOOLS)

    tools = (WEB / "tools/slim.mjs", WEB / "tools/prune.mjs", *SNAPSHOT_TOOLS)
    return cached("slim", [*OWN_INPUTS, *tools, numpy], make)


def _whole(*archives: Path) -> Path:
    def make(folder: Path) -> None:
        node_tool("compile.mjs", COMPILER, "compile_whole", folder, *archives)

    return cached("python", [*COMPILER_INPUTS, *archives], make)


def _lean(numpy: Path, agent: Path) -> Path:
    def make(folder: Path) -> None:
        node_tool("compile.mjs", COMPILER, "compile_lean", folder, _stdlib(), numpy, agent)

    return cached("lean", [*COMPILER_INPUTS, numpy, agent], make)


@contextmanager
def _unpacked(wheels: list[Path]) -> Iterator[str]:
    with TemporaryDirectory() as packages:
        for path in wheels:
            with zipfile.ZipFile(path) as wheel:
                wheel.extractall(packages)
        yield packages


def _pyodide() -> Path:
    return npm_path("pyodide")


def _stdlib() -> Path:
    return _pyodide() / "python_stdlib.zip"


def _agent_sources() -> dict[str, Path]:
    """By their names in the wheel."""
    paths = sorted(path for pattern in AGENT_SOURCES for path in PACKAGE.glob(pattern))
    return {path.relative_to(PACKAGE.parent).as_posix(): path for path in paths}


def _compile_agent(folder: Path) -> None:
    source, info = folder / "source" / AGENT_WHEEL, f"tierwise-{__version__}.dist-info"
    source.parent.mkdir()
    with zipfile.ZipFile(source, "w") as wheel:
        for name, path in _agent_sources().items():
            wheel.write(path, name)
        metadata = f"Metadata-Version: 2.1\nName: tierwise\nVersion: {__version__}\n"
        wheel.writestr(f"{info}/METADATA", metadata)
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{info}/RECORD", "")
    node_tool("compile.mjs", COMPILER, "compile_whole", folder, source)
