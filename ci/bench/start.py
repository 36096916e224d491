"""The time to a first result beside transformers.js, and the bytes that it takes."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from playwright.sync_api import Playwright, sync_playwright

from ci.bench.rig import DEMO, NO_GPU, VARIANT, at_most, paired_ratio, site, spread
from tierwise.build.publish.compression import COMPRESSORS
from tierwise.lab.devices.chromium import QUIET_FLAGS, find_chromium
from tierwise.lab.devices.driver import AgentPage
from tierwise.lab.devices.link import Link
from tierwise.lab.devices.tiers import Network
from tierwise.published import load_release

ROUNDS, SLOW_ROUNDS = 7, 3
THREADS = 1
NAMES = ("tierwise", "transformers")
CAT_CLASS = 285
BROWSER_SETTLES_MS = 1_500
Times = dict[str, list[float]]


def measure() -> dict[str, Any]:
    first: Times = {name: [] for name in NAMES}
    second: Times = {name: [] for name in NAMES}
    slow: Times = {name: [] for name in NAMES}
    fetched_again = 0
    with sync_playwright() as playwright:
        for name in NAMES * ROUNDS:
            with _visitor(None, ()) as (link, profile):
                first[name].append(_visit(playwright, link, profile, name))
                link.paths.clear()
                second[name].append(_visit(playwright, link, profile, name))
                fetched_again += sum(path.startswith("/dist/files/") for path in link.paths)
        for name in NAMES * SLOW_ROUNDS:
            with _visitor(Network(mbps=20, latency_ms=50), ["gzip"]) as (link, profile):
                slow[name].append(_visit(playwright, link, profile, name))
                if name == "tierwise":
                    fetched = link.paths
    return {
        "first result / transformers.js, loopback": _compared(1.25, first),
        "first result / transformers.js, 20 Mbit/s": _compared(1.35, slow),
        "first result / transformers.js, second visit": _compared(1.0, second),
        "pinned files fetched on second visits": at_most(0, fetched_again),
        **_sizes(fetched),
    }


@contextmanager
def _visitor(network: Network | None, encodings: Sequence[str]) -> Iterator[tuple[Link, str]]:
    link = Link(site(encodings=encodings), network)
    with link.running(), TemporaryDirectory() as profile:
        yield link, profile


def _visit(playwright: Playwright, link: Link, profile: str, name: str) -> float:
    """In a new browser each time, so that only what is on disk carries over."""
    with playwright.chromium.launch_persistent_context(
        profile, executable_path=find_chromium(playwright), args=[*QUIET_FLAGS, *NO_GPU]
    ) as context:
        page = context.pages[0]
        page.goto(f"{link.url}/blank.html")
        page.wait_for_timeout(BROWSER_SETTLES_MS)
        outcome = AgentPage(page).evaluate(
            "async (setup) => (await import('/start.js')).firstResult(setup)",
            {"name": name, "variant": VARIANT, "threads": THREADS},
        )
        page.wait_for_timeout(BROWSER_SETTLES_MS)  # caches are written in the background
    if outcome["answer"] != CAT_CLASS:
        raise RuntimeError(f"{name} took the cat for class {outcome['answer']}")
    return float(outcome["ms"])


def _compared(target: float, times: Times) -> dict[str, Any]:
    ratio = paired_ratio(times["tierwise"], times["transformers"])
    return at_most(target, ratio, **{f"{name}_ms": spread(ms) for name, ms in times.items()})


def _sizes(paths: list[str]) -> dict[str, Any]:
    """What the WASM visit fetched, and the same with each WebGPU runtime in place of its own."""
    runtimes = {r.name: {file.uri for file in r.files} for r in load_release(DEMO).runtimes}
    own = (path.removeprefix("/dist/") for path in paths if path.startswith("/dist/"))
    common = {uri for uri in own if not uri.endswith(".onnx")} - runtimes["ort-wasm"]

    def megabytes(runtime: str, suffix: str) -> float:
        files = (DEMO / uri for uri in common | runtimes[runtime])
        copies = (Path(f"{f}{suffix}") if Path(f"{f}{suffix}").exists() else f for f in files)
        return round(sum(copy.stat().st_size for copy in copies) / 1e6, 2)

    script = COMPRESSORS[".gz"]((DEMO / "tierwise.js").read_bytes())
    return {
        "tierwise.js, gzipped kB": at_most(10, len(script) / 1000),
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
