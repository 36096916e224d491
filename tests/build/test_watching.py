"""Every file that a build reads is watched, and no other."""

import shutil
from threading import Timer

import pytest

from tierwise.build.watching import Inputs

PROJECT = """
script = "hooks.py"
samples = "data/images"
verify_images = ["a.jpg", "b.jpg"]
[model]
source = "models/hand.task#hand.tflite"
labels = "later/names/labels.txt"
[stages.second]
source = "linked.onnx"
[config.settings]
script = "notes.txt"
"""
FILES = ("hooks.py", "a.jpg", "models/hand.task", "store/real.onnx", "notes.txt", "index.html")
SAMPLES = ("data/images/train/1.jpg", "data/labels/train/classes.txt")


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("TIERWISE_CACHE", str(tmp_path / ".cache"))
    for name in (*FILES, *SAMPLES):
        write(name)(tmp_path)
    (tmp_path / "linked.onnx").symlink_to(tmp_path / "store/real.onnx")
    (tmp_path / "tierwise.toml").write_text(PROJECT)
    return tmp_path


def write(name):
    def save_as_an_editor(folder):
        (file := folder / name).parent.mkdir(parents=True, exist_ok=True)
        (draft := file.with_name(".swap")).write_text("[")
        draft.replace(file)

    return save_as_an_editor


@pytest.mark.parametrize(
    "change",
    [
        *map(write, ("tierwise.toml", *FILES[:4], "later/names/labels.txt", SAMPLES[0])),
        *map(write, ("data/images/new/2.jpg", "data/labels/train/1.txt", "tierwise.timings.json")),
        lambda folder: shutil.rmtree(folder / "data"),
    ],
)
def test_a_change_to_what_the_build_reads_ends_the_wait(project, change):
    inputs = Inputs.of(project)
    (editor := Timer(0.25, change, [project])).start()
    inputs.wait_for_change()
    editor.join()
    assert Inputs.of(project) != inputs


def test_a_change_during_a_build_is_not_missed(project):
    inputs = Inputs.of(project)
    write("hooks.py")(project)
    inputs.with_new_timings().wait_for_change()
    assert Inputs.of(project) != inputs


def test_other_files_and_what_a_build_writes_are_no_change(project):
    (project / "tierwise.toml").write_text(PROJECT.replace("data/images", "."))
    inputs = Inputs.of(project)
    for name in (
        "index.html",
        "dist/NOTICES.txt",
        ".tierwise/report.html",
        "tierwise.timings.json",
    ):
        write(name)(project)
    now, then = Inputs.of(project), inputs.with_new_timings()
    assert (now.stamps, now.timings) == (then.stamps, then.timings)
