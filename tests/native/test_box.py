import asyncio
import time
from types import SimpleNamespace

import numpy as np
import onnxruntime
import psutil
import pytest

from tests.support import models
from tests.support.projects import in_a_thread, republish
from tests.support.simulation import World, simulate
from tests.support.typical import RELEASE
from tierwise import TierwiseError
from tierwise.backends.backend import BackendFacts
from tierwise.formats.descriptor import Descriptor
from tierwise.native import limits
from tierwise.native.locate import Locator
from tierwise.native.probe import thermal
from tierwise.native.runtime.providers import for_this_box
from tierwise.native.runtime.session import Load, ProcessSession
from tierwise.native.store import Store
from tierwise.native.telemetry import outbox
from tierwise.native.video.decoding import without_password
from tierwise.published import current_id


@pytest.mark.parametrize(
    ("provider", "cause"),
    [("AzureExecutionProvider", "less than half"), ("CUDAExecutionProvider", "did not start")],
)
def test_a_provider_that_leaves_the_model_to_the_cpu_is_caught(tmp_path, provider, cause):
    """The first is installed and takes no node of this model. The second is not installed."""
    if (provider in onnxruntime.get_available_providers()) != (cause == "less than half"):
        pytest.skip("this onnxruntime has other providers")
    model = models.make_model([models.node("Relu", "x", "y")], {"x": [1, 3]}, {"y": [1, 3]})
    load = Load(str(models.save(model, tmp_path / "m.onnx")), provider, str(tmp_path / "profile"))

    async def run():
        session = await ProcessSession.spawn()
        try:
            await session.call("load", load, 60_000, "load_timeout")
            await session.run("model", {"x": np.ones((1, 3), np.float32)}, 60_000)
        finally:
            session.close()

    with pytest.raises(TierwiseError, match=cause) as refusal:
        in_a_thread(asyncio.run, run())
    assert refusal.value.code == "provider_fell_back"


def test_a_provider_that_crashes_is_left_whole_and_its_options_reach_its_plans():
    installed = dict.fromkeys(("tensorrt", "cpu"), BackendFacts(True))
    box = Descriptor(installed, cores=4, cpu_score=1.0, memory_mb=16_000)
    options = {"trt_fp16_enable": True}
    world = World(
        box,
        {"tensorrt": 5, "cpu": 100},
        release=for_this_box(RELEASE, box, "1"),
        backend_options={"tensorrt": options},
    )

    async def scenario():
        await world.agent.start()
        [session] = world.sessions
        world.run_faults["tensorrt"] = TierwiseError("runtime_crashed", "it ended")
        return session.plan, await world.infer()

    first, result = simulate(scenario())
    assert (first.backend, first.options) == ("tensorrt", options)
    assert (result["plan"]["backend"], len(world.emitted("plan_failed"))) == ("cpu", 1)


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (
            "0::/pod/app",
            {
                "pod/cpu.max": "50000 100000",
                "pod/app/memory.max": "max",
                "pod/memory.max": "500000000",
                "pod/memory.current": "400000000",
                "pod/memory.stat": "anon 1\ninactive_file 150000000\n",
            },
        ),
        (
            "4:memory:/not/mounted\n1:cpu,cpuacct:/",
            {
                "cpu,cpuacct/cpu.cfs_quota_us": "100000",
                "cpu,cpuacct/cpu.cfs_period_us": "100000",
                "memory/memory.limit_in_bytes": "500000000",
                "memory/memory.usage_in_bytes": "250000000",
            },
        ),
    ],
    ids=["v2", "v1"],
)
def test_a_containers_limits_count(tmp_path, membership, files):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {"proc/self/cgroup": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert (limits.cores(tmp_path), limits.memory_mb(tmp_path)) == (1, (500, 250))


@pytest.mark.parametrize(
    ("chip", "readings", "state"),
    [
        ("zone", [], "unknown"),
        ("zone", [(40, 80, 100), (72, 80, 100)], "fair"),
        ("zone", [(86, None, None)], "serious"),
        ("zone", [(95, 80, 100)], "critical"),
        ("zone", [(70, 70, 70)], "critical"),
        ("coretemp", [(82, 100, 100)], "fair"),
        ("cpu_thermal", [(55, 110, 110)], "nominal"),
        ("cpu_thermal", [(82, 110, 110)], "serious"),
    ],
)
def test_the_hottest_zone_gives_the_thermal_state(monkeypatch, chip, readings, state):
    zones = [SimpleNamespace(current=now, high=high, critical=end) for now, high, end in readings]
    monkeypatch.setattr(psutil, "sensors_temperatures", lambda: {chip: zones}, raising=False)
    assert thermal() == state


def test_the_queue_on_disk_is_bounded_and_what_it_drops_is_counted(tmp_path, monkeypatch):
    monkeypatch.setattr(outbox, "MOST_BATCHES", 3)
    store = Store(tmp_path)
    queue = outbox.Outbox(store, "http://127.0.0.1:9")
    for sequence in range(10):
        queue.add({"visit": "a", "sequence": sequence})
        time.sleep(0.001)
    kept = [store.read(path)["batch"] for path in sorted(tmp_path.glob("telemetry/*/*.json"))]
    [lost] = map(store.read, tmp_path.glob("telemetry/*.json"))
    assert [batch["sequence"] for batch in kept] == [7, 8, 9]
    assert lost["count"] + sum(batch["lost_batches"] for batch in kept) == 7


@pytest.mark.parametrize("is_pinned", [False, True])
def test_a_config_file_may_change_one_key_of_the_releases_rule(tiny, tmp_path, is_pinned):
    rules = {"door": {"when": "label", "label": "cat"}}
    dist = republish(tiny, tmp_path / "dist", lambda release: release["config"].update(rules=rules))
    (tmp_path / "box.json").write_text('{"rules": {"door": {"threshold": 0.9}}}')
    flags = {
        "config": str(tmp_path / "box.json"),
        "release": current_id(dist) if is_pinned else None,
    }
    deployment = Locator(Store(tmp_path / "state"), str(dist), {"--set": flags}).latest()
    rule = deployment.layers.resolve().rules["door"]
    assert (rule.label, rule.threshold) == ("cat", 0.9)


def test_a_cameras_password_is_not_published():
    assert without_password("rtsp://admin:p@ss@cam/1?token=x") == "rtsp://cam/1"
