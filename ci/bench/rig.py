"""What the benchmarks share: the demo release, a server, a browser and summaries."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from statistics import median, quantiles
from typing import Any

import psutil
from playwright.sync_api import Browser, Page, sync_playwright

from tierwise.assets import PHOTOS, WEB
from tierwise.build.publish.compression import COMPRESSORS
from tierwise.lab.devices.camera import fake_camera
from tierwise.lab.devices.chromium import launch, renderer_pids
from tierwise.lab.devices.driver import AgentPage
from tierwise.lab.devices.server import Server, Site
from tierwise.published import load_release

BUILD = Path(__file__).parents[2] / "build"
DEMO = BUILD / "demo" / "dist"
RECIPES = BUILD / "recipes"
PAGES = Path(__file__).with_name("pages")
VARIANT = "int8-224"
PEER_FILES = (
    "@huggingface/transformers/dist/transformers.min.js",
    "onnxruntime-web/dist/ort-wasm-simd-threaded.asyncify.mjs",
    "onnxruntime-web/dist/ort-wasm-simd-threaded.asyncify.wasm",
)
SETTLING_ROUNDS = 5
EXPOSE_GC = "--js-flags=--expose-gc"
NO_GPU = ("--disable-gpu", "--disable-software-rasterizer")

# MediaPipe reports to its vendor, so the browser may resolve no host name. Proxies are turned off
# too, because a proxy would resolve names for the browser.
LOOPBACK_ONLY = ("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server")


def site(dist: Path = DEMO, encodings: Sequence[str] = ()) -> Site:
    mounts = {"/dist/": dist, "/photos/": PHOTOS, "/npm/": WEB / "tools/node_modules", "/": PAGES}
    return Site(
        {**mounts, "/peers/": peers() / "peers", "/models/": peers() / "models"},
        encodings=encodings,
    )


@cache
def peers() -> Path:
    """The files of transformers.js and the demo's int8 model, with gzipped copies."""
    folder = BUILD / "bench" / "peers"
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(PAGES / "models", folder / "models")
    sources = {f"peers/{name}": PAGES.parent / "peers/node_modules" / name for name in PEER_FILES}
    model = load_release(DEMO).variant(VARIANT).file
    sources["models/resnet/onnx/model_quantized.onnx"] = DEMO / model.uri
    for name, source in sources.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, folder / name)
        (folder / f"{name}.gz").write_bytes(COMPRESSORS[".gz"](source.read_bytes()))
    return folder


def with_camera() -> tuple[str, ...]:
    return (*NO_GPU, *fake_camera([(PHOTOS / "cat.jpg", 0)], BUILD / "camera.mjpeg"))


@contextmanager
def chromium(flags: Sequence[str] = NO_GPU) -> Iterator[Browser]:
    with sync_playwright() as playwright, launch(playwright, [*flags, *LOOPBACK_ONLY]) as browser:
        require_loopback_only(browser)
        yield browser


def require_loopback_only(browser: Browser) -> None:
    (pid,) = process_ids(browser, "browser")
    command = " ".join(psutil.Process(pid).cmdline())
    if not all(flag in command for flag in LOOPBACK_ONLY):
        raise RuntimeError(f"The browser could reach other hosts. It runs as: {command}")


def process_ids(browser: Browser, *kinds: str) -> list[int]:
    session = browser.new_browser_cdp_session()
    processes = session.send("SystemInfo.getProcessInfo")["processInfo"]
    session.detach()
    return [process["id"] for process in processes if process["type"] in kinds]


@contextmanager
def bench_page(browser: Browser, dist: Path = DEMO) -> Iterator[AgentPage]:
    with Server(site(dist)).running() as server, browser.new_context() as context:
        page = context.new_page()
        page.goto(server.url)
        yield AgentPage(page)


@contextmanager
def camera_page(config: dict[str, Any]) -> Iterator[tuple[Browser, AgentPage]]:
    """An agent that watches a 720p camera, and keeps its frames and plans in `log`."""
    with chromium(with_camera()) as browser, bench_page(browser) as agent:
        agent.start(config)
        agent.evaluate(
            """async () => {
              window.log = { frames: [], plans: [] };
              agent.addEventListener("result", ({ detail }) =>
                detail.carried || log.frames.push([detail.frame.timestamp, detail.latencyMs]));
              agent.addEventListener("plan", ({ detail }) =>
                log.plans.push([performance.now(), detail.variant]));
              await agent.watch();
            }"""
        )
        yield browser, agent


def renderer_mb(browser: Browser, page: Page, rounds: int = SETTLING_ROUNDS) -> float:
    """Returns the memory of the page's process at rest. It waits first, because allocators keep
    freed memory for some seconds. The browser needs the flag `EXPOSE_GC`."""
    devtools = page.context.new_cdp_session(page)
    for _ in range(rounds):
        page.evaluate("gc()")
        for worker in page.workers:
            worker.evaluate("gc()")
        devtools.send("Memory.simulatePressureNotification", {"level": "critical"})
        page.wait_for_timeout(4000)
    # Clean pages are Chromium's own code, which count as private unless another Chromium runs.
    maps = (psutil.Process(pid).memory_maps() for pid in renderer_pids(browser))
    used = max(sum(one.private_dirty for one in own) for own in maps)
    return round(used / 1e6, 1)


def model_url(variant: str, dist: Path = DEMO) -> str:
    return f"/dist/{load_release(dist).variant(variant).file.uri}"


def spread(values: Sequence[float]) -> dict[str, float]:
    low, _, high = quantiles(values, n=4, method="inclusive")
    return {"median": round(median(values), 2), "q1": round(low, 2), "q3": round(high, 2)}


def p95(values: Sequence[float]) -> float:
    return quantiles(values, n=20, method="inclusive")[-1]


def paired_ratio(ours: Sequence[float], theirs: Sequence[float]) -> float:
    """The median of round-by-round ratios, which a machine that changes speed disturbs least."""
    return median(a / b for a, b in zip(ours, theirs, strict=True))


def at_most(target: float, value: float, **details: Any) -> dict[str, Any]:
    return {"value": round(value, 3), "target": f"<= {target}", "met": value <= target, **details}


def at_least(target: float, value: float, **details: Any) -> dict[str, Any]:
    return {"value": round(value, 3), "target": f">= {target}", "met": value >= target, **details}
