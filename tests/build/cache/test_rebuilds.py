"""After any edit, a build finds what a fresh one finds, and repeats only the steps that it must."""

import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
import tomlkit

from tests.support import models
from tests.support.projects import edit_project, painted
from tierwise.build.builder import build
from tierwise.build.cache.keys import Key, hash_file
from tierwise.build.judge.samples.samples import gather_samples
from tierwise.build.messages import Progress
from tierwise.build.project import load_project
from tierwise.build.recipes import init_recipe
from tierwise.build.stage_variants import make_variants

HOOKS = """
import numpy as np, tierwise

@tierwise.decode
def bright(outputs, settings):
    level = float(outputs["y"].mean()) * settings["gain"] * 1.0
    return tierwise.Detections(np.array([[8.0, 8, 24, 24]]), np.array([level]), np.zeros(1, int), ("lamp",))

@tierwise.on_result
def tell(emit):
    emit("lamp")
"""
MODEL = {"source": "model.onnx", "task": "raw", "sizes": [16], "precisions": ["fp32", "int8"]}
MODEL["input"] = {"resize": "stretch", "mean": [0], "std": [1]}
NOTHING, JUDGING = set(), {"judgement"}
RUNNING = JUDGING | {"survey", "trial", "outputs", "modules"}
EVERYTHING = RUNNING | {"graph"}


def save_model(folder, weight=1 / 3):
    """Its weights are in a file of their own."""
    kernel = {"kernel": np.full((1, 3, 5, 5), weight / 25, np.float32)}
    nodes = [models.node("Conv", "x kernel", "y", pads=[2] * 4)]
    model = models.make_model(nodes, {"x": [1, 3, "h", "w"]}, {"y": [1, 1, "h", "w"]}, kernel)
    (folder / "weights.bin").unlink(missing_ok=True)
    apart = {"save_as_external_data": True, "location": "weights.bin", "size_threshold": 0}
    onnx.save(model, folder / "model.onnx", **apart)


@pytest.fixture
def project(tmp_path):
    (folder := tmp_path / "project").mkdir()
    for index in range(10):
        painted(folder / f"samples/{index}.png", size=(32, 32), background=(100 + 15 * index,) * 3)
        (folder / f"samples/{index}.txt").write_text("0 0.5 0.5 0.5 0.5\n")
    save_model(folder)
    (folder / "hooks.py").write_text(HOOKS)
    keys = {"script": "hooks.py", "samples": "samples", "config": {"settings": {"gain": 1}}}
    (folder / "tierwise.toml").write_text(tomlkit.dumps({**keys, "model": MODEL}))
    return folder


def found(folder):
    """All that a build takes from a stage, in a form that can be compared."""
    project, said = load_project(folder), []
    samples, script = gather_samples(project, folder), (folder / "hooks.py").read_text()
    findings = make_variants(project, folder, samples, script, said.append)
    variants = [
        replace(v, file=hash_file(Path(v.file.uri)), compiled=None) for v in findings.variants
    ]
    shown = [(v.reason, Key.of(v.shown).digest) for v in findings.verdicts]
    pictures = [path.name for path in findings.previews.frames]
    lines = [line for line in said if not isinstance(line, Progress)]
    return variants, shown, pictures, lines, findings.evidence, findings.stages["main"].model


def afresh(folder, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TIERWISE_NO_CACHE", "1")
        return found(folder)


def in_hooks(old, new):
    def edit(folder):
        (folder / "hooks.py").write_text((folder / "hooks.py").read_text().replace(old, new))

    return edit


def in_file(name, text):
    return lambda folder: (folder / name).write_text(text)


def keys(**changes):
    return lambda folder: edit_project(folder, **changes)


def repaint(name, colour):
    return lambda folder: painted(folder / "samples" / name, size=(32, 32), background=colour)


def with_labels(folder):
    (folder / "labels.txt").write_text("lamp\n")
    edit_project(folder, model={"labels": "labels.txt"})


# Each edit adds to those before it.
EDITS = {
    "nothing": (lambda _: None, NOTHING),
    "the budget": (keys(config={"budget_ms": 70, "camera": {"mirror": True}}), NOTHING),
    "a comment": (in_hooks("    level", "    # How bright.\n\n    level"), NOTHING),
    "on_result": (in_hooks('emit("lamp")', 'import os; emit("light")'), NOTHING),
    "the licence": (keys(model={"licence": "MIT"}), NOTHING),
    "the threshold": (keys(config={"threshold": 0.5}), JUDGING),
    "min_agreement": (keys(min_agreement=0), JUDGING),
    "the decode hook": (in_hooks("* 1.0", "* 0.9"), RUNNING),
    "the hook's settings": (keys(config={"settings": {"gain": 1.2}}), RUNNING),
    "an annotation": (in_file("samples/1.txt", "0 0.1 0.1 0.1 0.1\n"), RUNNING),
    "the labels": (with_labels, RUNNING),
    "a label": (in_file("labels.txt", "light\n"), RUNNING),
    "a judging sample": (repaint("3.png", "black"), RUNNING),
    "a calibrating one": (repaint("8.png", "white"), EVERYTHING),
    "the weights' file": (lambda folder: save_model(folder, 0.3), EVERYTHING),
    "the input": (keys(model={"input": {"std": [0.9]}}), EVERYTHING),
}


def test_each_edit_repeats_only_its_steps_and_finds_what_a_fresh_build_finds(
    project, cache, stored, monkeypatch
):
    last = found(project)
    for name, (edit, steps) in EDITS.items():
        edit(project)
        stored.clear()
        now = found(project)
        assert EVERYTHING.intersection(stored) == steps, name
        assert now == afresh(project, monkeypatch), name
        assert (now != last) == bool(steps), name
        last = now
    stored.clear()
    assert (found(project.rename(project.with_name("moved"))), stored) == (last, [])


@pytest.mark.parametrize(
    "gain",
    [
        'float(open("gain.txt").read())',
        'float(np.loadtxt("gain.txt"))',
        'float(__import__("os").environ["GAIN"])',
        "gain.VALUE",
    ],
)
def test_a_hook_that_reads_what_no_key_covers_is_run_every_time(project, cache, monkeypatch, gain):
    in_hooks("* 1.0", f"* {gain}")(project)
    in_hooks("import numpy", "import gain\nimport numpy" if "VALUE" in gain else "import numpy")(
        project
    )
    edit_project(project, model={"precisions": ["fp32"]})
    monkeypatch.chdir(project)
    monkeypatch.syspath_prepend(project)
    counts = []
    for value in ("1.00", "0.1"):
        (project / "gain.txt").write_text(value)
        (project / "gain.py").write_text(f"VALUE = {value}")
        monkeypatch.setenv("GAIN", value)
        counts.append(found(project)[4].basis.found)
        sys.modules.pop("gain", None)
    assert counts == [5, 0]


def test_what_a_hook_remembers_does_not_depend_on_which_steps_were_cached(
    project, cache, monkeypatch
):
    in_hooks("* 1.0", "* (1 - next(calls) / 1000)")(project)
    in_hooks("tierwise\n", "tierwise, itertools\ncalls = itertools.count()\n")(project)
    found(project)
    edit_project(project, config={"threshold": 0.4})
    assert found(project) == afresh(project, monkeypatch)


@pytest.mark.slow
def test_a_cached_pipeline_has_the_same_bytes_and_loads_no_model(tmp_path):
    def hashes(dist):
        return {p.relative_to(dist): hash_file(p) for p in dist.rglob("*") if p.is_file()}

    init_recipe(tmp_path, "pose")
    build(tmp_path)
    first = hashes(dist := tmp_path / "dist")
    shutil.rmtree(dist)
    program = (
        "import sys, pathlib, onnxruntime\n"
        "onnxruntime.InferenceSession.__init__ = lambda *_, **__: sys.exit('a model was loaded')\n"
        "from tierwise.build.builder import build; build(pathlib.Path())\n"
        "assert 'onnx' not in sys.modules, 'it takes a second to import'"
    )
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    assert hashes(dist) == first

    largest = max((dist / "files").iterdir(), key=lambda path: path.stat().st_size)
    largest.write_bytes(bytes(largest.stat().st_size))
    build(tmp_path)
    assert hashes(dist) == first
