"""The scripts, runtimes and Python archives that a release pins."""

import json
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from tierwise import __version__
from tierwise.assets import PACKAGE, WEB
from tierwise.backends import COMPILED, IN_BROWSERS
from tierwise.backends.compiled import COMPILER_VERSION
from tierwise.build.cache.entries import cached
from tierwise.build.publish.compression import COMPRESSING, COMPRESSORS
from tierwise.build.publish.dist import Staging
from tierwise.build.toolchain.node import NPM_PINS, node_tool, npm_path, npm_version
from tierwise.build.toolchain.python_files import PythonFiles, slim_pyodide
from tierwise.formats.release import AgentFiles, PageFiles, Runtime
from tierwise.published import LARGEST_HOSTED_BYTES

KERNEL_SOURCES = tuple(
    PACKAGE / path
    for path in ("build/toolchain/pixel_kernels.py", "compiler/emitter.py", "formats/order.py")
)
ON_DEMAND_SCRIPTS = ("overlay", "background")
# The version of `web/src/loader/contract.d.ts` that the page code keeps.
CONTRACT = 1
# The suffix of a file that is pinned gzipped. A host may tell browsers to unzip a ".gz", and
# Apache's mod_mime_magic does so for any suffix that it does not know.
OPAQUE = ".bin"
ONNXRUNTIME = "onnxruntime-web"


@dataclass(frozen=True)
class RuntimeBuild:
    """One build of onnxruntime-web. `wasm` is the path of its binary in the npm package."""

    name: str
    needs: tuple[str, ...]
    wasm: str | None

    @property
    def binary(self) -> Path:
        return npm_path(f"{ONNXRUNTIME}/{self.wasm}")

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
    assert agent.unpacker
    script = staging.add_file(bundles() / "page.js")
    return PageFiles(CONTRACT, script, ahead=(agent.worker, agent.unpacker))


def stage_agent(staging: Staging, has_script: bool, has_packages: bool) -> AgentFiles:
    """Stages Python, numpy and the agent. They are trimmed to what the agent uses, unless the
    project has code of its own, which may use anything."""
    is_lean = not (has_script or has_packages)
    python, scripts = PythonFiles.of(is_lean, has_packages), bundles()
    snapshot = python.snapshot()
    return AgentFiles(
        version=__version__,
        worker=staging.add_file(scripts / ("slim/agent.js" if is_lean else "agent.js")),
        python=staging.add_file(python.pyodide / "pyodide.asm.wasm"),
        stdlib=staging.add_file(python.stdlib),
        wheels=tuple(map(staging.add_file, python.wheels)),
        parts={name: staging.add_file(scripts / f"{name}.js") for name in ON_DEMAND_SCRIPTS},
        snapshot=staging.add(snapshot.name + OPAQUE, snapshot.read_bytes()),
        unpacker=staging.add_file(scripts / "unpacker.js"),
        # Hosts compress a file by its type, so these are named as the WebAssembly that they are.
        libraries={
            path: staging.add(f"{Path(path).name.partition('.')[0]}.wasm", code)
            for path, code in python.libraries().items()
        },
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
    name = f"{binary.stem}.wasmz{OPAQUE}"

    def make(folder: Path) -> None:
        (folder / name).write_bytes(COMPRESSORS[".gz"](binary.read_bytes()))

    return cached("zipped", [*NPM_PINS, name, *COMPRESSING], make) / name


def bundles() -> Path:
    scripts = {str(path).removeprefix(str(WEB)): path for path in sorted(WEB.glob("src/**/*.*js"))}
    sources = [scripts, *KERNEL_SOURCES, version("wasmtime"), slim_pyodide() / "pyodide.asm.mjs"]
    return cached(
        "scripts", [*NPM_PINS, Path(__file__), WEB / "tools/bundle.mjs", *sources], _bundle
    )


def _bundle(folder: Path) -> None:
    from tierwise.build.toolchain.pixel_kernels import pixel_kernels  # it is slow to import

    (kernels := folder / "pixels.wasm").write_bytes(pixel_kernels())

    def job(entry: str, out: str, form: str = "esm", ort: str = "wasm") -> dict[str, Any]:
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
    slim = job("agent-worker/main.js", "slim/agent.js")
    slim["alias"]["pyodide/pyodide.asm.mjs"] = str(slim_pyodide() / "pyodide.asm.mjs")
    jobs += [slim, job("agent-worker/main.js", "agent.js")]
    jobs.append(job("agent-worker/unpacker.js", "unpacker.js"))
    jobs += [job(f"page/{name}/{name}.js", f"{name}.js") for name in ON_DEMAND_SCRIPTS]
    jobs += [
        job("runtime-worker/onnxruntime.js", f"ort-{build.name}.js", ort=build.name)
        for build in RUNTIME_BUILDS
    ]
    jobs.append(job("runtime-worker/compiled-thread.js", "compiled.js"))
    node_tool("bundle.mjs", json.dumps(jobs))
