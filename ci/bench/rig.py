"""What the benchmarks share: the demo release, a server, a browser and summaries."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import median, quantiles
from typing import Any

from playwright.sync_api import Browser, sync_playwright

from tierwise.assets import PHOTOS, WEB
from tierwise.lab.chromium import launch
from tierwise.lab.driver import AgentPage
from tierwise.lab.server import Server, Site

BUILD = Path(__file__).parents[2] / "build"
DEMO = BUILD / "demo" / "dist"
NO_GPU = ("--disable-gpu", "--disable-software-rasterizer")


def site(dist: Path = DEMO) -> Site:
    pages = Path(__file__).with_name("pages")
    return Site({"/dist/": dist, "/photos/": PHOTOS, "/npm/": WEB / "node_modules", "/": pages})


@contextmanager
def chromium(flags: Sequence[str] = NO_GPU) -> Iterator[Browser]:
    with sync_playwright() as playwright, launch(playwright, flags) as browser:
        yield browser


@contextmanager
def bench_page(browser: Browser, dist: Path = DEMO) -> Iterator[AgentPage]:
    with Server(site(dist)).running() as server, browser.new_context() as context:
        page = context.new_page()
        page.goto(server.url)
        yield AgentPage(page)


def model_url(variant: str, dist: Path = DEMO) -> str:
    pointer = json.loads((dist / "release.json").read_bytes())
    variants = json.loads((dist / pointer["release"]).read_bytes())["variants"]
    return "/dist/" + str(next(v["file"]["uri"] for v in variants if v["id"] == variant))


def spread(values: Sequence[float]) -> dict[str, float]:
    low, _, high = quantiles(values, n=4, method="inclusive")
    return {"median": round(median(values), 2), "q1": round(low, 2), "q3": round(high, 2)}


def paired_ratio(ours: Sequence[float], theirs: Sequence[float]) -> float:
    """The median of round-by-round ratios, which a machine that changes speed disturbs least."""
    return median(a / b for a, b in zip(ours, theirs, strict=True))


def at_most(target: float, value: float, **details: Any) -> dict[str, Any]:
    return {"value": round(value, 3), "target": f"<= {target}", "met": value <= target, **details}


def at_least(target: float, value: float, **details: Any) -> dict[str, Any]:
    return {"value": round(value, 3), "target": f">= {target}", "met": value >= target, **details}
