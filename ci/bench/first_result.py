"""The time to `selfie`'s first result beside MediaPipe, and the bytes and memory that it takes."""

import shutil
from dataclasses import replace
from typing import Any

from playwright.sync_api import sync_playwright

from ci.bench.beside_mediapipe import (
    PACKAGES,
    at_rest_mb,
    best_variant,
    difference,
    require_agreement,
    site,
)
from ci.bench.rig import BUILD, RECIPES, at_most
from ci.bench.scenes import HD, film
from ci.bench.visits import SLOW_NETWORK, compared, new_visitor, sent_mb
from tierwise.build.publish.compression import COMPRESSORS
from tierwise.lab.devices.server import Site

RECIPE, SCRIPT = "selfie", "/recipes/start.js"
ROUNDS, SLOW_ROUNDS = 5, 2
NAMES = ("tierwise", "mediapipe")
TARGETS = {"loopback": 1.4, "second visit": 1.1, "20 Mbit/s": 1.8}
MODEL_SUFFIXES = (".onnx", ".weights", "mediapipe.bin")
TASKS_FILES = (
    "vision_bundle.mjs",
    "wasm/vision_wasm_internal.js",
    "wasm/vision_wasm_internal.wasm",
)


def measure() -> dict[str, Any]:
    setup = {"recipe": RECIPE, "variant": best_variant(RECIPE), "film": film(RECIPE, HD)}
    visits: dict[str, dict[str, list[Any]]] = {case: {n: [] for n in NAMES} for case in TARGETS}
    gzipped = _gzipped_site()
    with sync_playwright() as playwright:
        for name in NAMES * ROUNDS:
            with new_visitor(playwright, site(RECIPE), None) as visitor:
                for case in ("loopback", "second visit"):
                    visits[case][name].append(visitor.visit(SCRIPT, name=name, **setup))
        for name in NAMES * SLOW_ROUNDS:
            with new_visitor(playwright, gzipped, SLOW_NETWORK) as visitor:
                # Optional downloads begin as the first result arrives. They are turned off, so that
                # their bytes are not counted.
                outcome = visitor.visit(
                    SCRIPT, name=name, **setup, config={"optionalDownloadMb": 0}
                )
                visits["20 Mbit/s"][name].append(outcome)
    ours, theirs = (_download_mb(gzipped, visits["20 Mbit/s"][name][0]) for name in NAMES)
    return {
        **{
            f"selfie: first result / MediaPipe, {case}": _checked(target, visits[case])
            for case, target in TARGETS.items()
        },
        "selfie: gzipped MB before a first result, model aside": at_most(
            9, ours, mediapipe_mb=theirs
        ),
        "selfie: renderer's memory / MediaPipe": _memory(setup),
    }


def _checked(target: float, visits: dict[str, list[Any]]) -> dict[str, Any]:
    pairs = zip(*visits.values(), strict=True)
    apart = max(difference(RECIPE, ours["answer"], theirs["answer"]) for ours, theirs in pairs)
    return compared(
        target,
        {name: [visit["ms"] for visit in visits[name]] for name in NAMES},
        difference=require_agreement(RECIPE, apart),
        backends=sorted({visit["backend"] for visit in visits["tierwise"]}),
    )


def _gzipped_site() -> Site:
    folder = BUILD / "bench" / "mediapipe"
    sources = {f"tasks/{name}": PACKAGES / "@mediapipe/tasks-vision" / name for name in TASKS_FILES}
    sources["recipe/mediapipe.bin"] = RECIPES / RECIPE / "mediapipe.bin"
    for name, source in sources.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, folder / name)
        (folder / f"{name}.gz").write_bytes(COMPRESSORS[".gz"](source.read_bytes()))
    plain = site(RECIPE)
    copies = {"/peers/@mediapipe/tasks-vision/": folder / "tasks", "/recipe/": folder / "recipe"}
    return replace(plain, mounts={**plain.mounts, **copies}, encodings=["gzip"])


def _download_mb(served: Site, visit: dict[str, Any]) -> float:
    paths = {path for path in visit["paths"] if path.startswith(("/dist/", "/peers/"))}
    files = [served.find(p) for p in paths if not p.endswith(MODEL_SUFFIXES)]
    return sent_mb(filter(None, files), ".gz")


def _memory(setup: dict[str, str]) -> dict[str, Any]:
    (ours, backend), (theirs, _) = (
        at_rest_mb(RECIPE, name, setup["film"], recipe=RECIPE) for name in NAMES
    )
    return at_most(1, ours / theirs, tierwise_mb=ours, mediapipe_mb=theirs, backend=backend)
