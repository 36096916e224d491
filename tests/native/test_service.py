"""`tierwise run --native` as a service, on the real CPU provider."""

import hashlib
import json
import os
import shutil
import signal
import socket
import stat
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
from werkzeug import Response

from tests.support.boxes import NetworkCamera, RunningBox, is_gone
from tests.support.fleet import Collector, wait_until
from tests.support.hosting import ScriptedServer, drop_connection
from tests.support.projects import republish, variant_of
from tierwise.errors import TierwiseError
from tierwise.lab.devices.server import Site
from tierwise.native.locate import Locator
from tierwise.native.store import Store
from tierwise.published import current_id
from tierwise.textfiles import write_text


@pytest.fixture
def site(tiny, tmp_path):
    """Serves a copy of `dist/` and a camera. `site.box()` starts an agent on both."""
    with ExitStack() as stack:
        dist = shutil.copytree(tiny, tmp_path / "dist", copy_function=os.link)
        server = ScriptedServer(Site({"/dist/": dist}))
        server.camera = server.answers["/cam"] = NetworkCamera()
        stack.enter_context(server.running())
        stack.callback(setattr, server.camera, "is_filming", False)

        def box(*options, source=f"{server.url}/cam", **variables):
            places = ("--release", f"{server.url}/dist/", "--state", tmp_path / "state")
            variables["TIERWISE_THREADS"] = "1"  # or tuning would start runtimes of its own
            started = RunningBox(source, *places, *options, environment={**os.environ, **variables})
            stack.callback(started.end, signal.SIGKILL)
            return started

        server.box, server.dist = box, dist
        yield server


def test_sighup_takes_up_settings_and_a_rollback_but_keeps_what_works(site, tiny, tmp_path):
    def only_fp32(release):
        release["variants"] = [v for v in release["variants"] if v["id"] == "fp32-32"]

    other = republish(tiny, tmp_path / "other", only_fp32)
    shutil.copy(other / f"releases/{current_id(other)}.json", site.dist / "releases")
    site.answers["fp32."] = b"not the model"
    config = tmp_path / "config.json"
    config.write_text('{"top_k": 2, "cohort": "file"}')
    options = ("--config", config, "--set", "budget_ms=60000")
    box = site.box(*options, TIERWISE_BUDGET_MS="1")

    def reload(kind, test, **settings):
        config.write_text(json.dumps(settings))
        since = len(box.lines)
        box.process.send_signal(signal.SIGHUP)
        return box.next(kind, test, since)

    first = box.next()
    assert (len(first["predictions"]), first["plan"]["over_budget"]) == (2, False)
    reload("result", lambda result: len(result["predictions"]) == 3, top_k=3)
    for bad, cause in (
        ({"top_kk": 1}, "Did you mean"),
        ({"backends": ["tensorrt"]}, "onnxruntime-gpu"),
        ({"release": "0" * 64}, "404"),
        ({"variant": "fp32-64"}, "not the file that the release pins"),
    ):
        assert cause in reload("error", lambda e: e["code"] == "update_failed", **bad)["message"]
    assert len(box.next()["predictions"]) == 3

    box.end(signal.SIGKILL)
    box = site.box(*options)  # the config is still the bad one
    assert len(box.next()["predictions"]) == 3
    assert [error["code"] for error in box.of_type("error")] == ["update_failed"]
    del site.answers["fp32."]
    moved = reload("result", lambda r: r["release"] == current_id(other), release=current_id(other))
    assert (moved["plan"]["variant"], box.of_type("plan")[-1]["reason"]) == ("fp32-32", "release")
    wait_until(lambda: len(box.runtimes()) == 1)
    [runtime] = box.runtimes()
    assert (box.end(), box.lines[-1]["state"]) == (0, "stopped")
    wait_until(lambda: is_gone(runtime))


def test_a_half_uploaded_release_waits_until_it_is_repaired_and_can_be_rolled_back(
    site, tiny, tmp_path
):
    def prefer_fp32(release):
        for variant in release["variants"]:
            variant["quality"] = 1 if variant["id"] == "fp32-64" else 0.1

    other = republish(tiny, tmp_path / "other", prefer_fp32)
    old, new = current_id(tiny), current_id(other)
    shutil.copy(other / f"releases/{new}.json", site.dist / "releases")
    (site.dist / f"ids/{new[:12]}.json").write_text(json.dumps({"releases": [new]}))
    config, methods = tmp_path / "config.json", []
    site.answers["fp32."] = lambda request: methods.append(request.method) or Response(status=404)
    options = ("--config", config, "--set", "budget_ms=60000", "--set", "optional_download_mb=0")

    def publish(**settings):
        write_text(config, json.dumps(settings))

    publish(release=old[:12], variant="int8-32", config_poll_s=0.5)
    box = site.box(*options)
    box.next()
    box.end()
    publish(release=new[:12], config_poll_s=0.5)
    box = site.box(*options)
    assert box.next()["release"] == old
    downloads = methods.count("GET")
    wait_until(lambda: methods.count("HEAD") >= 2)
    assert methods.count("GET") == downloads

    del site.answers["fp32."]
    box.next(test=lambda result: result["release"] == new)
    publish(release=new[:12], top_k=1)  # without config_poll_s
    box.next(test=lambda result: len(result["predictions"]) == 1)
    publish(release=old[:12])
    box.next(test=lambda result: result["release"] == old)
    assert [error["code"] for error in box.of_type("error")] == ["update_failed"]


def test_the_release_flag_takes_a_short_id(tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tiny.parent)
    assert Locator(Store(tmp_path), current_id(tiny)[:12], {}).latest().id == current_id(tiny)
    with pytest.raises(TierwiseError, match='starts with "0123456789ab"'):
        Locator(Store(tmp_path), "0123456789ab", {}).latest()


def test_it_outlasts_a_crashed_runtime_a_hung_one_and_a_dropped_stream(site):
    box = site.box("--set", "run_timeout_ms=2000", "--set", "budget_ms=60000")
    for fault, code in ((signal.SIGKILL, "runtime_crashed"), (signal.SIGSTOP, "run_timeout")):
        box.next()
        wait_until(lambda: len(box.runtimes()) == 1)
        [runtime], since = box.runtimes(), len(box.lines)
        runtime.send_signal(fault)
        box.next("plan_failed", lambda failure, code=code: failure["code"] == code, since)
        assert box.next("plan", since=since)["reason"] == "failure"
        wait_until(lambda runtime=runtime: is_gone(runtime))
    box.next()
    since, site.camera.is_filming = len(box.lines), False
    assert box.next("error", since=since)["code"] == "camera_lost"
    site.camera.is_filming = True
    box.next()


def test_after_sigkill_at_any_moment_it_starts_again_offline_from_its_checked_cache(
    site, tiny, tmp_path
):
    model = variant_of(tiny, "int8-64").file
    pinned = ("--set", "variant=int8-64")

    def cut_short():
        yield b"half"
        time.sleep(1)

    site.answers[".onnx"] = lambda _: Response(cut_short(), headers={"Content-Length": model.size})
    mid_download = site.box(*pinned)
    wait_until(lambda: any(".onnx" in path for path in site.requests))
    mid_download.end(signal.SIGKILL)
    del site.answers[".onnx"]
    for seconds in (0.8, 1.3, 1.8):
        box = site.box(*pinned)
        time.sleep(seconds)
        box.end(signal.SIGKILL)
    (tmp_path / "state/files" / model.sha256).write_bytes(b"damaged")
    box = site.box(*pinned)
    online, runtimes = box.next(), box.runtimes()
    box.end(signal.SIGKILL)
    wait_until(lambda: all(map(is_gone, runtimes)))

    site.answers["/dist/"] = drop_connection
    assert site.box(*pinned).next()["predictions"] == online["predictions"]


def test_a_subscriber_that_does_not_read_holds_nobody_up(site, tmp_path_factory):
    path = tmp_path_factory.mktemp("s") / "results"

    # Its results carry 100 kB of padding, so that the buffers fill in a second.
    def pad(release):
        release["models"]["main"]["labels"] = ["x" * 20_000] * 10

    site.site.mounts = {"/dist/": republish(site.dist, path.with_name("dist"), pad)}
    umask = os.umask(0)
    box = site.box("--socket", path)
    os.umask(umask)
    box.next()
    assert stat.filemode(path.stat().st_mode) == "srwxrwx---"
    with socket.socket(socket.AF_UNIX) as slow, socket.socket(socket.AF_UNIX) as quick:
        for subscriber in (slow, quick):
            subscriber.settimeout(60)
            subscriber.connect(str(path))
        lines = map(json.loads, quick.makefile("rb"))
        results = (line for line in lines if line["type"] == "result")
        ids = [next(results)["frame"]["id"] for _ in range(60)]
        assert ids == sorted(set(ids))
        notice = next(x for x in map(json.loads, slow.makefile("rb")) if x["type"] == "dropped")
        assert notice["count"] > 0
    assert site.box("--socket", path).process.wait(60) == 1
    assert (box.end(), path.exists()) == (0, False)


def with_script(site, tmp_path, source):
    script = {"uri": "d.py", "sha256": hashlib.sha256(source).hexdigest(), "size": len(source)}
    dist = republish(
        site.dist, tmp_path / "scripted", lambda release: release.update(script=script)
    )
    (dist / "d.py").write_bytes(source)
    site.site.mounts = {"/dist/": dist}


def last_good(state):
    return [json.loads(path.read_text()) for path in state.glob("last-*.json")]


def test_a_release_whose_hook_raises_gives_way_to_the_last_good_one(site, tiny, tmp_path):
    with_script(site, tmp_path, b"import tierwise\n@tierwise.on_result\ndef divide(): 1 / 0\n")
    good, broken = current_id(tiny), current_id(tmp_path / "scripted")
    (config := tmp_path / "config.json").write_text(json.dumps({"release": good}))
    box = site.box("--config", config)
    box.next()
    config.write_text(json.dumps({"release": broken}))
    for restarts in (False, True):
        if restarts:
            box.end(signal.SIGKILL)
            box = site.box("--config", config)
        else:
            box.process.send_signal(signal.SIGHUP)
        failure = box.next("error", lambda error: error["code"] == "update_failed", since=0)
        assert "ZeroDivisionError" in failure["message"]
        assert box.next()["release"] == good
        assert [note["config"] for note in last_good(tmp_path / "state")] == [{"release": good}]


# Here, a camera's device is the URL of a stream.
STREAMS_AS_CAMERAS = """import av
real = av.open
av.open = lambda file, *_, **options: real(file, timeout=options["timeout"])
"""


def test_a_wrong_camera_is_never_good_and_its_repair_is_taken_up(site, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(STREAMS_AS_CAMERAS)
    config, state = tmp_path / "config.json", tmp_path / "state"
    wrong, right = ({"camera": {"device": f"{site.url}/{name}"}} for name in ("none", "cam"))
    config.write_text(json.dumps(wrong))
    box = site.box("--config", config, source="camera", PYTHONPATH=str(tmp_path))
    assert (box.next("error", since=0)["code"], last_good(state)) == ("camera_lost", [])

    config.write_text(json.dumps(right))
    box.process.send_signal(signal.SIGHUP)
    box.next()
    config.write_text(json.dumps(wrong))
    box.process.send_signal(signal.SIGHUP)
    box.next("error", lambda error: error["code"] == "update_failed", since=0)
    box.next()
    assert [note["config"] for note in last_good(state)] == [right]


def test_a_subscriber_gets_every_event_behind_results_of_over_a_megabyte(site, tmp_path_factory):
    folder = tmp_path_factory.mktemp("s")
    script = b"""import tierwise
@tierwise.on_result
def count(emit, state):
    state["count"] = state.get("count", 0) + 1
    emit("counted", count=state["count"])
"""

    def pad(release):
        release["models"]["main"]["labels"] = ["x" * 300_000] * 10

    site.dist = republish(site.dist, folder / "dist", pad)
    with_script(site, folder, script)
    box = site.box("--socket", folder / "results", "--set", "variant=int8-32")
    box.next()
    with socket.socket(socket.AF_UNIX) as subscriber:
        subscriber.settimeout(60)
        subscriber.connect(str(folder / "results"))
        for _ in range(4):  # the subscriber falls behind
            box.next("event")
        lines = map(json.loads, subscriber.makefile("rb"))
        assert next(line for line in lines if line["type"] == "dropped")["events"] == 0
        events = (line["data"]["count"] for line in lines if line["type"] == "event")
        first = next(events)
        assert [next(events) for _ in range(5)] == list(range(first + 1, first + 6))


def test_a_wiped_state_folder_is_made_again(site, tmp_path):
    state, config = tmp_path / "state", tmp_path / "config.json"
    config.write_text(json.dumps({"collector": f"{site.url}/away", "telemetry_interval_s": 0.2}))
    options = ("--config", config, "--set", "variant=int8-64")
    box = site.box(*options)
    box.next()
    files = set(state.glob("files/*"))
    state.rename(tmp_path / "wiped")
    wait_until(lambda: any(state.glob("telemetry/*/*.json")) and any(state.glob("last-*.json")))
    wait_until(lambda: set(state.glob("files/*")) == files)

    state.rename(tmp_path / "wiped again")
    write_text(config, '{"top_k": 1}')
    box.process.send_signal(signal.SIGHUP)
    box.next(test=lambda result: len(result["predictions"]) == 1)
    wait_until(lambda: set(state.glob("files/*")) == files)
    assert (box.of_type("error"), box.end()) == ([], 0)
    site.answers["/dist/"] = drop_connection
    assert len(site.box(*options).next()["predictions"]) == 1


def test_it_needs_nothing_that_windows_lacks(site, tmp_path):
    shutil.copy(
        Path(__file__).parents[1] / "support/like_windows.py", tmp_path / "sitecustomize.py"
    )
    path = os.pathsep.join([str(tmp_path), *filter(None, [os.environ.get("PYTHONPATH")])])
    hang = b"import tierwise\n@tierwise.on_result\ndef hang(result):\n    while True: pass\n"
    with_script(site, tmp_path, hang)
    box = site.box("--set", "hook_timeout_ms=500", PYTHONPATH=path)
    assert "did not return" in box.next("error", since=0)["message"]
    box.next()
    runtimes = box.runtimes()
    assert (box.end(signal.SIGINT), box.lines[-1]["state"]) == (0, "stopped")
    wait_until(lambda: all(map(is_gone, runtimes)))
    assert site.box("--socket", tmp_path / "results", PYTHONPATH=path).process.wait(60) == 1


def test_telemetry_waits_on_disk_for_the_collector_and_is_counted_once(site, tmp_path):
    collector = Collector(tmp_path / "fleet.db")
    options = ("--set", f"collector={collector.url}", "--set", "telemetry_interval_s=0.2")
    results = 0
    with ExitStack() as stack:
        for is_online in (False, True):
            if is_online:
                assert list((tmp_path / "state/telemetry").glob("*/*.json"))
                stack.enter_context(collector)
            box = site.box(*options, TIERWISE_DEVICE_ID="gate-3")
            box.next(test=lambda result: result["frame"]["id"] > 30)
            if is_online:
                wait_until(lambda: [r for r in collector.report("") if r["visits"] == 2])
            assert box.end() == 0
            results += len(box.of_type("result"))
        # What did not leave before the end goes with the next start.
        if any((tmp_path / "state/telemetry").glob("*/*.json")):
            site.camera.is_filming = False
            site.box(*options)
        [row] = wait_until(
            lambda: [r for r in collector.report("backend,device_id") if r["count"] >= results]
        )
    assert (row["backend"], row["device_id"], row["count"]) == ("cpu", "gate-3", results)
