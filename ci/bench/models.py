"""Bare runs of compiled models, beside LiteRT.js and onnxruntime-web, in Chromium and Firefox."""

import json
import queue
import shutil
from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean, median
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnx

from ci.bench.rig import BUILD, DEMO, PAGES, RECIPES, at_most, chromium, paired_ratio
from tests.support.other_browsers import FIREFOX, firefox_at
from tierwise.assets import WEB
from tierwise.build.convert.tflite.check import packed
from tierwise.build.convert.tflite.flatbuffer import unpacked
from tierwise.build.graphs.graph import fed_inputs, shape_of, with_fixed_inputs
from tierwise.build.graphs.precisions import to_int8
from tierwise.build.project import load_project
from tierwise.build.sources.fetch import fetch_source
from tierwise.compiler import compile_model
from tierwise.formats.release import ModelVariant, Release
from tierwise.lab.devices.link import Link
from tierwise.lab.devices.server import Site
from tierwise.published import load_release
from tierwise.vision.decide.hooks import Script
from tierwise.vision.stage import Stage

FOLDER, EXPORTS = BUILD / "bench" / "models", BUILD / "exports"
# The models that the kernels were tuned on have a target. The other exports are only reported.
AGAINST_ONNXRUNTIME = {
    "resnet18": 0.65,
    **dict.fromkeys(("mobilenetv3_large_100", "efficientnet_b0", "yolov8n"), 0.45),
}
SPARSE, THREADED = "pose_detection", "hand_landmark_full"
Job = dict[str, Any]


def measure() -> dict[str, Any]:
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir(parents=True)
    jobs = [*{job["name"]: job for job in _recipe_jobs()}.values(), _resnet_job(), *_export_jobs()]
    (FOLDER / "jobs.json").write_text(json.dumps(jobs))
    mounts = {"/jobs/": FOLDER, "/src/": WEB / "src", "/npm/": WEB / "tools/node_modules"}
    link = Link(Site({**mounts, "/peers/": PAGES.parent / "peers/node_modules", "/": PAGES}))
    posted = queue.Queue[bytes]()
    link.inboxes["/times"] = lambda body: posted.put(body) or "thanks"  # type: ignore[func-returns-value]
    with link.running(), TemporaryDirectory() as profile:
        with chromium() as browser:
            browser.new_page().goto(f"{link.url}/bare.html")
            figures = _figures(json.loads(posted.get(timeout=900)), "")
        if FIREFOX:
            with firefox_at(f"{link.url}/bare.html", Path(profile)):
                figures |= _figures(json.loads(posted.get(timeout=900)), "Firefox, ")
    return figures


def _figures(times: dict[str, Any], browser: str) -> dict[str, Any]:
    if "error" in times:
        raise RuntimeError(times["error"])
    figures, of_recipes, without_relaxed = {}, [], []
    for name, runs in times.items():
        medians = {f"{way}_ms": round(median(ms), 2) for way, ms in runs.items()}
        peers = [way for way in ("litert", "fp32", "int8") if way in runs]
        peer = min(peers, key=lambda way: median(runs[way]))
        ratio = paired_ratio(runs["relaxed"], runs[peer])
        without_relaxed.append(paired_ratio(runs["plain"], runs["relaxed"]))
        if peer == "litert":
            of_recipes += [ratio] * (name != SPARSE)
            target, peer = 1.0 if name == SPARSE else 0.55, "LiteRT.js"
        else:
            target, peer = AGAINST_ONNXRUNTIME.get(name, 0), f"onnxruntime-web's {peer}"
        plain = {"value": round(ratio, 3), **medians}
        figures[f"{name} / {peer}"] = at_most(target, ratio, **medians) if target else plain
    threads = paired_ratio(times[THREADED]["two_threads"], times[THREADED]["one_thread"])
    figures |= {
        "the recipes' geometric mean": at_most(0.42, geometric_mean(of_recipes)),
        "without relaxed SIMD / with it": at_most(
            1.3, geometric_mean(without_relaxed), worst=round(max(without_relaxed), 3)
        ),
        f"{THREADED}: two threads / one": at_most(0.65, threads),
    }
    return {browser + name: figure for name, figure in figures.items()}


def _recipe_jobs() -> Iterator[Job]:
    for recipe in ("selfie", "face", "face-mesh", "hands", "pose"):
        folder = RECIPES / recipe
        release, project = load_release(folder / "dist"), load_project(folder)
        for part in {part for variant in release.variants for part in variant.by_stage.values()}:
            entries = {entry.name: entry for entry in project.with_only(part.stage).entries}
            entry = entries[part.model.rpartition("/")[2]]
            source = fetch_source(entry.source, folder, entry.sha256)
            name = Path(entry.source.rpartition("#")[2]).stem
            read = Stage.of(release, part, Script()).wanted().outputs or ()
            litert = _saved(f"{name}.tflite", _pruned(source.tflite(), read))
            yield _released_job(name, folder / "dist", release, part) | {"litert": litert}


def _resnet_job() -> Job:
    release = load_release(DEMO)
    ours, theirs = release.variant("w8-224"), release.variant("int8-224")
    if ours.quality < theirs.quality:
        raise RuntimeError(f"w8 has the quality {ours.quality}, and int8 has {theirs.quality}.")
    int8 = _saved("resnet18.onnx", (DEMO / theirs.file.uri).read_bytes())
    return _released_job("resnet18", DEMO, release, ours) | {"int8": int8}


def _released_job(name: str, dist: Path, release: Release, part: ModelVariant) -> Job:
    assert part.compiled, f"{name} was not compiled"
    files = (part.compiled.weights, part.compiled.relaxed, part.compiled.plain)
    image = release.models[part.model].input
    contents = [(dist / file.uri).read_bytes() for file in files]
    return _job(name, image.name, image.shape(part.width, part.height), *contents)


def _export_jobs() -> Iterator[Job]:
    for path in sorted(EXPORTS.glob("*.onnx")):
        [image] = fed_inputs(model := onnx.load(path))
        shapes = {image.name: tuple(side or 1 for side in shape_of(image))}
        compiled = compile_model(with_fixed_inputs(model, shapes), shapes)
        noise = np.random.default_rng(0).random(shapes[image.name], np.float32)
        int8 = to_int8(model, [{image.name: noise}]).SerializeToString()
        modules = compiled.modules[True], compiled.modules[False]
        yield _job(path.stem, image.name, noise.shape, compiled.weights, *modules) | {
            "fp32": _saved(path.name, path.read_bytes()),
            "int8": _saved(f"{path.stem}-int8.onnx", int8),
        }


def _job(name: str, image: str, shape: tuple[int, ...], *contents: bytes) -> Job:
    files = zip(("weights", "relaxed", "plain"), contents, strict=True)
    urls = {kind: _saved(f"{name}.{kind}", content) for kind, content in files}
    return {"name": name, "input": image, "dims": shape, "hasThreads": name == THREADED, **urls}


def _saved(name: str, content: bytes) -> str:
    (FOLDER / name).write_bytes(content)
    return f"/jobs/{name}"


def _pruned(content: bytes, outputs: Any) -> bytes:
    """Without what no wanted output needs, so that LiteRT.js does the same work as the module."""
    model = unpacked(content)
    graph, model.signatureDefs = model.subgraphs[0], None
    graph.outputs = [
        index for index in graph.outputs if graph.tensors[index].name.decode() in outputs
    ]
    assert len(graph.outputs) == len(outputs)
    needed, kept = set(graph.outputs), []
    for operator in reversed(graph.operators):
        if needed.intersection(operator.outputs):
            needed.update(operator.inputs)
            kept.append(operator)
    graph.operators = kept[::-1]
    return packed(model)
