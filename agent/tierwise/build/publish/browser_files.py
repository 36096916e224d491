"""The scripts, runtimes and Python archives that a release pins."""

import json
import zipfile
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from tierwise import __version__
from tierwise.assets import PACKAGE, WEB
from tierwise.backends import COMPILED, IN_BROWSERS
from tierwise.build.publish.compression import COMPRESSORS
from tierwise.build.publish.dist import Staging
from tierwise.build.publish.pixel_kernels import pixel_kernels
from tierwise.build.publish.toolchain import (
    NPM_PINS,
    cached,
    node_tool,
    npm_packages,
    npm_version,
)
from tierwise.build.publish.wheels import browser_wheel
from tierwise.compiler import VERSION as COMPILER_VERSION
from tierwise.formats.release import AgentFiles, PageFiles, Runtime
from tierwise.published import LARGEST_HOSTED_BYTES

COMPILER = Path(__file__).with_name("bytecode.py")
COMPILER_INPUTS = (*NPM_PINS, COMPILER, WEB / "tools/compile.mjs")
SNAPSHOT_TOOLS = (
    Path(__file__).with_name("snapshot.py"),
    WEB / "tools/snapshot.mjs",
    *sorted(WEB.glob("src/agent-worker/*.mjs")),
)
KERNEL_SOURCES = tuple(
    PACKAGE / path
    for path in ("build/publish/pixel_kernels.py", "compiler/emitter.py", "formats/order.py")
)
AGENT_WHEEL = f"tierwise-{__version__}-py3-none-any.whl"
ON_DEMAND_SCRIPTS = ("overlay", "background")
AGENT_SOURCES = (
    "__init__.py",
    "errors.py",
    *(f"{folder}/**/*.py" for folder in ("backends", "formats", "vision", "core", "browser")),
)
# The version of `web/src/loader/contract.d.ts` that the page code keeps.
CONTRACT = 1
ONNXRUNTIME = "onnxruntime-web"


@dataclass(frozen=True)
class RuntimeBuild:
    """One build of onnxruntime-web. `wasm` is the path of its binary in the npm package."""

    name: str
    needs: tuple[str, ...]
    wasm: str | None

    @property
    def binary(self) -> Path:
        return npm_packages() / "node_modules" / ONNXRUNTIME / str(self.wasm)

    @property
    def backends(self) -> tuple[str, ...]:
        return tuple(name for name, host in IN_BROWSERS.items() if self.name in host.runtimes)


# For a backend, the first build that the browser can run is used.
RUNTIME_BUILDS = (
    RuntimeBuild("wasm", ("simd",), "dist/ort-wasm-simd-threaded.wasm"),
    RuntimeBuild("jspi", ("simd", "jspi"), "dist/ort-wasm-simd-threaded.jspi.wasm"),
    RuntimeBuild("webgpu", ("simd",), "dist/ort-wasm-simd-threaded.asyncify.wasm"),
    RuntimeBuild("webgl", (), None),
)
# These share their threads' script. They differ in which of a variant's two modules they load.
COMPILED_BUILDS = {"compiled-relaxed": ("simd", "relaxed-simd"), "compiled-simd": ("simd",)}


def stage_page(staging: Staging, agent: AgentFiles) -> PageFiles:
    return PageFiles(CONTRACT, staging.add_file(bundles() / "page.js"), ahead=(agent.worker,))


def stage_agent(staging: Staging, has_script: bool, has_packages: bool) -> AgentFiles:
    """Stages Python, numpy and the agent. The libraries are trimmed to what the agent imports,
    unless the project has code of its own, which may import anything."""
    agent = cached("agent", [*COMPILER_INPUTS, *_agent_sources()], _compile_agent) / AGENT_WHEEL
    numpy = browser_wheel("numpy")
    extras = [browser_wheel("micropip")] if has_packages else []
    python = _whole(_stdlib(), numpy) if has_script or has_packages else _lean(numpy, agent)
    stdlib = python / "python_stdlib.zip"
    wheels = [python / numpy.name, agent, *(_whole(wheel) / wheel.name for wheel in extras)]
    return AgentFiles(
        version=__version__,
        worker=staging.add_file(bundles() / "agent.js"),
        python=staging.add_file(npm_packages() / "node_modules/pyodide/pyodide.asm.wasm"),
        stdlib=staging.add_file(stdlib),
        wheels=tuple(map(staging.add_file, wheels)),
        parts={name: staging.add_file(bundles() / f"{name}.js") for name in ON_DEMAND_SCRIPTS},
        snapshot=staging.add_file(_snapshot(stdlib, wheels)),
    )


def stage_runtimes(staging: Staging, backends: set[str]) -> tuple[Runtime, ...]:
    onnxruntimes = (
        Runtime(
            f"ort-{build.name}",
            npm_version(ONNXRUNTIME),
            build.backends,
            build.needs,
            worker=staging.add_file(bundles() / f"ort-{build.name}.js"),
            wasm=staging.add_file(_hostable(build.binary)) if build.wasm else None,
        )
        for build in RUNTIME_BUILDS
        if backends.intersection(build.backends)
    )
    compiled = (
        Runtime(
            name, COMPILER_VERSION, (COMPILED,), needs, staging.add_file(bundles() / "compiled.js")
        )
        for name, needs in COMPILED_BUILDS.items()
        if COMPILED in backends
    )
    return (*onnxruntimes, *compiled)


def _hostable(binary: Path) -> Path:
    """Returns the file, or a gzipped copy if the file is too large for some hosts."""
    if binary.stat().st_size <= LARGEST_HOSTED_BYTES:
        return binary
    name = f"{binary.stem}.wasmz"  # some hosts would unzip a ".gz" on the way

    def make(folder: Path) -> None:
        (folder / name).write_bytes(COMPRESSORS[".gz"](binary.read_bytes()))

    return cached(name.replace(".", "-"), NPM_PINS, make) / name


def bundles() -> Path:
    sources = [*sorted((WEB / "src").rglob("*.*js")), *KERNEL_SOURCES]
    return cached(
        "scripts", [*NPM_PINS, Path(__file__), WEB / "tools/bundle.mjs", *sources], _bundle
    )


def _bundle(folder: Path) -> None:
    (kernels := folder / "pixels.wasm").write_bytes(pixel_kernels())

    def job(entry: str, out: str, form: str = "esm", ort: str = "wasm") -> dict[str, object]:
        # An alias is looked up in the toolchain, wherever the importing file lives.
        alias = {"pyodide": "pyodide", "onnxruntime-web": f"onnxruntime-web/{ort}"}
        alias["pixel-kernels"] = str(kernels)
        return {
            "entry": str(WEB / "src" / entry),
            "out": str(folder / out),
            "format": form,
            "alias": alias,
        }

    jobs = [job("loader/tag.js", "tierwise.js", "iife"), job("index.js", "module.js")]
    jobs += [job("page/main.js", "page.js"), job("page/format-1.js", "format-1.js")]
    jobs.append(job("agent-worker/main.js", "agent.js"))
    jobs += [job(f"page/{name}/{name}.js", f"{name}.js") for name in ON_DEMAND_SCRIPTS]
    jobs += [
        job("runtime-worker/onnxruntime.js", f"ort-{build.name}.js", ort=build.name)
        for build in RUNTIME_BUILDS
    ]
    jobs.append(job("runtime-worker/compiled-thread.js", "compiled.js"))
    node_tool("bundle.mjs", json.dumps(jobs))


def _whole(*archives: Path) -> Path:
    def make(folder: Path) -> None:
        node_tool("compile.mjs", COMPILER, "compile_whole", folder, *archives)

    return cached("python", [*COMPILER_INPUTS, *archives], make)


def _lean(numpy: Path, agent: Path) -> Path:
    def make(folder: Path) -> None:
        node_tool("compile.mjs", COMPILER, "compile_lean", folder, _stdlib(), numpy, agent)

    return cached("lean", [*COMPILER_INPUTS, numpy, agent], make)


def _snapshot(stdlib: Path, wheels: list[Path]) -> Path:
    def make(folder: Path) -> None:
        make_snapshot(stdlib, wheels, folder / "python.snapshot")

    inputs = [*NPM_PINS, *SNAPSHOT_TOOLS, stdlib, *wheels]
    return cached("snapshot", inputs, make) / "python.snapshot"


def make_snapshot(stdlib: Path, wheels: list[Path], target: Path) -> None:
    with TemporaryDirectory() as packages:
        for path in wheels:
            with zipfile.ZipFile(path) as wheel:
                wheel.extractall(packages)
        node_tool("snapshot.mjs", SNAPSHOT_TOOLS[0], stdlib, packages, target)


def _stdlib() -> Path:
    return npm_packages() / "node_modules/pyodide/python_stdlib.zip"


def _agent_sources() -> list[Path]:
    return sorted(path for pattern in AGENT_SOURCES for path in PACKAGE.glob(pattern))


def _compile_agent(folder: Path) -> None:
    source, info = folder / "source" / AGENT_WHEEL, f"tierwise-{__version__}.dist-info"
    source.parent.mkdir()
    with zipfile.ZipFile(source, "w") as wheel:
        for path in _agent_sources():
            wheel.write(path, path.relative_to(PACKAGE.parent).as_posix())
        metadata = f"Metadata-Version: 2.1\nName: tierwise\nVersion: {__version__}\n"
        wheel.writestr(f"{info}/METADATA", metadata)
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{info}/RECORD", "")
    node_tool("compile.mjs", COMPILER, "compile_whole", folder, source)
