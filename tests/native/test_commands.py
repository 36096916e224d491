import asyncio
import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import models
from tests.support.fleet import Collector, wait_until
from tests.support.hosting import NO_GPU, OPTIMISING, Hosting
from tests.support.projects import (
    CAT,
    COFFEE,
    make_project,
    republish,
    run_on_host,
    tierwise,
    with_script,
)
from tests.support.videos import save_video
from tierwise import TierwiseError
from tierwise.assets import PHOTOS, WEB
from tierwise.lab.devices.server import Server, Site
from tierwise.native.video.decoding import VideoFile


@pytest.fixture
def native(tmp_path):
    """Runs a command with a state of its own, and gives its JSON lines."""

    def run(*arguments, cwd, status=0, **variables):
        outcome = tierwise(*arguments, cwd=cwd, TIERWISE_STATE=str(tmp_path / "state"), **variables)
        assert outcome.returncode == status, outcome.stderr
        run.stderr = outcome.stderr
        return [
            json.loads(line) for line in outcome.stdout.splitlines() if line[:1] in "[{" and line
        ]

    return run


def test_a_video_gives_the_same_labels_and_events_as_in_chromium(
    native, browsers, resnet, tmp_path
):
    dist = with_script(resnet, tmp_path, WEB / "examples/scene-change/decide.py")
    video = save_video(tmp_path / "film.mp4", [CAT] * 7 + [COFFEE] * 7, fps=10, size=(450, 300))

    def essence(results):
        events = [
            (e["name"], round(e["timestamp"]), e["data"]) for r in results for e in r["events"]
        ]
        return [
            (round(r["frame"]["timestamp"]), r["predictions"][0]["label"]) for r in results
        ], events

    lines = native("run", video, "--native", "--set", "budget_ms=60000", cwd=tmp_path)
    labels, events = essence([line for line in lines if line["type"] == "result"])
    with Hosting(browsers(NO_GPU + OPTIMISING), dist) as hosting:
        assert (labels, events) == essence(list(hosting.start(budget_ms=60_000).watch_file(video)))
    assert [label for _, label in labels] == ["Egyptian cat"] * 7 + ["espresso"] * 7
    assert events == [("scene-change", 1200, {"before": "Egyptian cat", "after": "espresso"})]
    assert [line["name"] for line in lines if line["type"] == "event"] == ["scene-change"]


def test_a_bad_file_does_not_stop_the_others(native, tiny, tmp_path):
    for name in ("notes.jpg", "notes.mp4"):
        (tmp_path / name).write_text("neither a picture nor a film")
    files = ("notes.jpg", "notes.mp4", CAT)
    [result] = native(
        *("run", *files, "--native", "--json", "--release", tiny / "release.json"),
        cwd=tmp_path,
        status=1,
        TIERWISE_VARIANT="fp32-64",
        TIERWISE_BUDGET="5",
    )
    assert result["predictions"][0]["score"] == pytest.approx(
        run_on_host(tiny, "fp32-64", CAT).score, abs=1e-4
    )
    for expected in ("bad_image", "bad_video", "Did you mean TIERWISE_BUDGET_MS?"):
        assert expected in native.stderr


def test_a_video_that_is_not_there_is_not_blamed_on_its_format(tmp_path):
    (tmp_path / "text.mp4").write_text("not a video")

    async def first_frame(name):
        return await VideoFile(name, print).take()

    with Server(Site({"/": tmp_path})).running() as server, ThreadPoolExecutor() as pool:
        for name, cure in [("none.mp4", "Check its address"), ("text.mp4", "Use H.264")]:
            with pytest.raises(TierwiseError, match=cure):
                pool.submit(asyncio.run, first_frame(f"{server.url}/{name}")).result()


def test_a_video_that_was_cut_short_gives_its_frames_and_then_an_error(native, tiny, tmp_path):
    video = save_video(tmp_path / "film.webm", sorted(PHOTOS.glob("*.jpg"))[:4] * 2, fps=1)
    assert len(native("run", video, "--native", "--json", cwd=tiny.parent)) == 8
    video.write_bytes(video.read_bytes()[: video.stat().st_size // 2])
    assert 0 < len(native("run", video, "--native", "--json", cwd=tiny.parent, status=1)) < 8
    assert "of its 8.0 s. It was cut short" in native.stderr


def test_a_box_that_cannot_even_read_its_release_is_heard_of_once(native, tmp_path):
    with Collector(tmp_path / "fleet.db") as collector:
        (tmp_path / "box.json").write_text(json.dumps({"collector": collector.url, "cohort": "a"}))
        for _ in range(2):
            native("run", CAT, "--native", "--config", "box.json", cwd=tmp_path, status=1)
        [row] = wait_until(collector.report)
    assert (row["cohort"], row["failed_visits"]) == ("a", 1)
    assert row["incidents"] == {"error:fetch_failed": 1}


def test_a_declared_runtime_that_the_box_lacks_is_an_error(native, tiny):
    native("run", CAT, "--native", "--set", "backends=cuda cpu", cwd=tiny.parent, status=1)
    assert "no CUDAExecutionProvider. Install onnxruntime-gpu" in native.stderr
    [found] = native("probe", "--native", "--json", "--set", "backends=webgpu", cwd=tiny.parent)
    assert [name for name, b in found["descriptor"]["backends"].items() if b["available"]] == [
        "cpu"
    ]
    assert found["plan"]["backend"] == "cpu"


@pytest.mark.slow
def test_a_hook_that_prints_or_hangs_spoils_no_result(native, tmp_path):
    (tmp_path / "decide.py").write_text(
        "import tierwise\n@tierwise.on_result\ndef hang():\n    print('{oops')\n    while True: pass\n"
    )
    model_keys = {"precisions": ["fp32"], "webgl_sizes": []}
    make_project(tmp_path, models.plain_classifier(), script="decide.py", model=model_keys)
    lines = native(
        "run", CAT, CAT, CAT, "--native", "--set", "hook_timeout_ms=200", cwd=tmp_path, status=1
    )
    assert [x["code"] for x in lines if x["type"] == "error"] == ["hook_error", "hook_timeout"]
    assert sum(line["type"] == "result" for line in lines) == 3
    [trials] = native("warm-up", "--json", "--set", "hook_timeout_ms=200", cwd=tmp_path, status=1)
    assert "hang raised an error" in trials[0]["problem"]
    assert not list(tmp_path.glob("state/last-*.json"))


def test_after_a_warm_up_every_plan_starts_without_the_release(native, tiny, tmp_path):
    def two_and_a_wrong_one(release):
        release["variants"] = [
            v for v in release["variants"] if v["id"] in ("fp32-64", "fp32-32", "int8-32")
        ]
        release["variants"][0]["references"]["signatures"].reverse()

    dist = republish(tiny, tmp_path / "dist", two_and_a_wrong_one)
    [trials] = native("warm-up", "--json", cwd=tmp_path)
    problems = {trial["plan"].partition("@")[0]: trial["problem"] for trial in trials}
    assert "failed verification" in problems.pop("fp32-64")
    assert problems == {"fp32-32": None, "int8-32": None}
    shutil.rmtree(dist)
    [found] = native("probe", "--native", "--json", "--set", "variant=int8-32", cwd=tmp_path)
    assert {row["variant"]: row["source"] for row in found["candidates"]}["fp32-32"] == "remembered"
    for command, is_recalled in (("warm-up", True), ("recalibrate", False)):
        assert (
            "on an earlier visit" in str(native(command, "--json", cwd=tmp_path))
        ) is is_recalled


def test_envelopes_and_baselines_are_measured_natively(native, tiny, tmp_path):
    republish(tiny, tmp_path / "dist", lambda release: release["config"].update(baseline="b.json"))
    one = ("--native", "--variant", "fp32-32")
    native("envelope", "record", *one, "--set", "threads=1", cwd=tmp_path)
    [[verdict]] = native(
        "envelope", "check", "--json", "--set", "threads=3", "--tolerance", "999", cwd=tmp_path
    )
    assert (verdict["plan"], verdict["changed"]) == ("fp32-32@native", ["runtime"])

    native("baseline", *one, "--seconds", "0.2", "--out", "dist/b.json", cwd=tmp_path)
    [entry] = json.loads((tmp_path / "dist/b.json").read_text())["entries"]
    score = f"descriptor.cpu_score={entry['device']['cpu_score']}"
    [found] = native("probe", "--native", "--json", "--set", score, cwd=tmp_path)
    assert "timings of 1 plans were used" in found["baseline"]
