"""The time to a first result beside transformers.js, and the bytes that it takes."""

from typing import Any

from playwright.sync_api import sync_playwright

from ci.bench.rig import DEMO, NO_GPU, VARIANT, at_most, site
from ci.bench.visits import SLOW_NETWORK, Visitor, compared, new_visitor, sent_mb
from tierwise.build.publish.compression import COMPRESSORS
from tierwise.published import load_release

ROUNDS, SLOW_ROUNDS = 7, 3
THREADS = 1
NAMES = ("tierwise", "transformers")
CAT_CLASS = 285
Times = dict[str, list[float]]


def measure() -> dict[str, Any]:
    first: Times = {name: [] for name in NAMES}
    second: Times = {name: [] for name in NAMES}
    slow: Times = {name: [] for name in NAMES}
    fetched_again = 0
    with sync_playwright() as playwright:
        for name in NAMES * ROUNDS:
            with new_visitor(playwright, site(), None, NO_GPU) as visitor:
                first[name].append(_visit(visitor, name))
                second[name].append(_visit(visitor, name))
                fetched_again += sum(path.startswith("/dist/files/") for path in visitor.link.paths)
        for name in NAMES * SLOW_ROUNDS:
            with new_visitor(playwright, site(encodings=["gzip"]), SLOW_NETWORK, NO_GPU) as visitor:
                slow[name].append(_visit(visitor, name))
                if name == "tierwise":
                    fetched = visitor.link.paths
    return {
        "first result / transformers.js, loopback": compared(0.8, first),
        "first result / transformers.js, 20 Mbit/s": compared(1.35, slow),
        "first result / transformers.js, second visit": compared(0.7, second),
        "pinned files fetched on second visits": at_most(0, fetched_again),
        **_sizes(fetched),
    }


def _visit(visitor: Visitor, name: str) -> float:
    outcome = visitor.visit("/start.js", name=name, variant=VARIANT, threads=THREADS)
    if outcome["answer"] != CAT_CLASS:
        raise RuntimeError(f"{name} took the cat for class {outcome['answer']}")
    return float(outcome["ms"])


def _sizes(paths: list[str]) -> dict[str, Any]:
    """Returns the bytes that the WASM visit fetched, and what they would be with each WebGPU
    runtime in place of the WASM runtime."""
    runtimes = {r.name: {file.uri for file in r.files} for r in load_release(DEMO).runtimes}
    own = (path.removeprefix("/dist/") for path in paths if path.startswith("/dist/"))
    common = {uri for uri in own if not uri.endswith(".onnx")} - runtimes["ort-wasm"]

    def megabytes(runtime: str, suffix: str) -> float:
        return sent_mb((DEMO / uri for uri in common | runtimes[runtime]), suffix)

    script = COMPRESSORS[".gz"]((DEMO / "tierwise.js").read_bytes())
    return {
        "tierwise.js, gzipped kB": at_most(11, len(script) / 1000),
        "MB before a first result, model aside: ort-wasm.gz": at_most(
            12, megabytes("ort-wasm", ".gz")
        ),
        **{
            f"MB before a first result, model aside: {runtime}{suffix}": {
                "value": megabytes(runtime, suffix)
            }
            for runtime in ("ort-wasm", "ort-jspi", "ort-webgpu")
            for suffix in COMPRESSORS
            if (runtime, suffix) != ("ort-wasm", ".gz")
        },
    }
