"""A frame as the page sees it, beside a bare `session.run` and transformers.js."""

from pathlib import Path
from typing import Any

from ci.bench.rig import (
    DEMO,
    VARIANT,
    at_least,
    at_most,
    bench_page,
    chromium,
    model_url,
    paired_ratio,
    spread,
    with_camera,
)
from ci.bench.tiny import tiny_segmenter, yolo_head

CHOSEN = "w8-224"


def measure() -> dict[str, Any]:
    return {**_peers(1), **_peers(2), **_watch(), **_mask(), **_large_frames(), **_yolo()}


def _in_page(function: str, dist: Path = DEMO, **setup: object) -> Any:
    with chromium(with_camera()) as browser, bench_page(browser, dist) as page:
        call = f"async (setup) => (await import('/frame.js')).{function}(setup)"
        return page.evaluate(call, {"variant": VARIANT, "threads": 1, **setup})


def _peers(threads: int) -> dict[str, Any]:
    """Beside transformers.js, Tierwise runs the plan that it would choose. Beside the bare runtime,
    it runs the same file on the same runtime."""
    figures = {}
    for peer, variant, target in (("bare", VARIANT, 1.05), ("transformers", CHOSEN, 0.5)):
        times = _in_page("againstPeers", names=["tierwise", peer], threads=threads, variant=variant)
        details = {f"{name}_ms": spread(values) for name, values in times.items()}
        ratio = paired_ratio(times["tierwise"], times[peer])
        figures[f"frame / {peer}, {threads} thread(s)"] = at_most(target, ratio, **details)
    return figures


def _watch() -> dict[str, Any]:
    outcome = _in_page("rates")
    details = {f"{name}_fps": spread(values) for name, values in outcome["fps"].items()}
    ratio = paired_ratio(outcome["fps"]["tierwise"], outcome["fps"]["bare"])
    latency = spread(outcome["latencies"])
    return {"watch() frames a second / bare": at_least(0.95, ratio, **details, latency_ms=latency)}


def _mask() -> dict[str, Any]:
    dist, variant = tiny_segmenter(), "fp32-256"
    setup = {"variant": variant, "model": model_url(variant, dist), "side": 256}
    times = _in_page("againstPeers", dist, names=["tierwise", "bare"], **setup)
    overheads = [ours - bare for ours, bare in zip(times["tierwise"], times["bare"], strict=True)]
    details = {"overhead_ms": spread(overheads), "model_ms": spread(times["bare"])}
    ratio = paired_ratio(overheads, times["bare"])
    return {"overhead / a 5 ms model with a 256 px mask": at_most(1, ratio, **details)}


def _large_frames() -> dict[str, Any]:
    small, large = _in_page("overheadBySize")
    details = {"720p_ms": spread(small), "4K_ms": spread(large)}
    return {"overhead of 4K / 720p": at_most(9, paired_ratio(large, small), **details)}


def _yolo() -> dict[str, Any]:
    outcome = _in_page("decodeTimes", yolo_head(), variant="fp32-640")
    times = spread(outcome["ms"])
    return {
        "YOLO decoding and NMS, ms": at_most(5, times["median"], ms=times, found=outcome["found"])
    }
