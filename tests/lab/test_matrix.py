"""The built-in tiers have a file of their own. These are the ways for a tier to fail."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tomllib
from pathlib import Path
from xml.etree import ElementTree

import psutil
import pytest
import yaml

from tests.support.hosting import ScriptedServer
from tests.support.manual import blocks
from tests.support.projects import COFFEE, in_a_thread, republish, tierwise
from tierwise import TierwiseError
from tierwise.assets import WEB
from tierwise.lab.checks import matrix, reports
from tierwise.lab.devices import throttle
from tierwise.lab.devices.device import Device, emulated, patch_workers
from tierwise.lab.devices.server import Site
from tierwise.lab.devices.tiers import BUILT_IN, Emulation, load_tiers
from tierwise.published import current_id

WORKFLOW = Path(__file__).parents[2] / "ci/workflow.yml"
CARRY_TWO_IN_THREE = """
const { postMessage } = MessagePort.prototype;
let count = 0;
MessagePort.prototype.postMessage = function (parts, ...rest) {
  const mark = (key) => (count++ % 3 ? `"carried": ["model"], ${key}` : key);
  if (Array.isArray(parts)) parts.push(parts.pop().replace('"timings":', mark));
  postMessage.call(this, parts, ...rest);
};
"""
TIERS = """
matrix = ["fine", "webgl", "<b>unmet</b>", "no-effect"]
[tiers.fine]
seconds = 0.5
budget_factor = 1000
memory_mb = 1024
[tiers."<b>unmet</b>"]
seconds = 0
expect = { threads = 7, max_p95_ms = 0.001 }
[tiers.no-effect]
seconds = 0
memory_mb = 2048
config = { descriptor = { memory_mb = 4096 } }
"""


def test_the_exit_status_and_every_report_say_what_failed(tiny, tmp_path):
    republish(tiny, tmp_path / "dist", lambda release: release["variants"].pop())
    (tmp_path / "tiers.toml").write_text(TIERS, "utf-8-sig", newline="\r\n")
    outcome = tierwise("matrix", "--json", cwd=tmp_path)
    fine, skipped, unmet, no_effect = json.loads(outcome.stdout)["tiers"]
    assert (outcome.returncode, fine["status"], fine["descriptor"]["memory_mb"]) == (
        1,
        "passed",
        1024,
    )
    assert fine["p50_ms"] <= fine["p99_ms"] and fine["bytes"] > 5e6 and fine["peak_memory_mb"] > 100
    assert fine["budgets_ms"][0] == 200 != fine["budgets_ms"][-1] == round(fine["budget_ms"], 1)
    assert (skipped["status"], skipped["problems"]) == (
        "skipped",
        ["the release has no variant for webgl"],
    )
    assert "expected threads 7" in unmet["problems"][0] and "p95" in unmet["problems"][1]
    assert unmet["problems"][1].endswith(" ms, over max_p95_ms of 0.001 ms")
    assert no_effect["problems"] == ["the memory size did not take effect"]
    reports = tmp_path / "matrix-report"
    assert ElementTree.parse(reports / "junit.xml").getroot().get("failures") == "2"
    for name in ("matrix.html", "matrix.md"):
        text = (reports / name).read_text()
        assert "unmet" in text and "<b>" not in text
        assert "Failed: 1 passed, 2 failed, 1 skipped." in text


def test_a_slow_down_that_did_not_happen_and_wrong_answers_fail_the_tier(tiny, monkeypatch):
    monkeypatch.setattr(throttle.Throttle, "slow", lambda *_: None)
    monkeypatch.setattr(
        "tierwise.native.runtime.host.CpuModel",
        lambda _: lambda feeds: {"logits": -feeds["pixel_values"].ravel()[:10]},
    )
    result = in_a_thread(matrix.run_tier, tiny, "slow", Emulation(cpu_slowdown=20, seconds=0), {})
    assert result.status == "failed"
    assert "a slow-down of 20 did not take effect" in result.problems[0]
    assert "with the host's" in result.problems[1]


def test_carried_frames_are_reported_apart(tiny, tmp_path, monkeypatch):
    def start(device, config, start=Device.start):
        patch_workers(device.page.context, "agent", CARRY_TWO_IN_THREE)
        device.page.reload()
        return start(device, config)

    monkeypatch.setattr(Device, "start", start)
    tier = Emulation(seconds=0, budget_factor=1000, picture=str(COFFEE))
    result = in_a_thread(matrix.run_tier, tiny, "skipping", tier, {})
    assert result.status == "passed"
    assert result.carried_frames > len(result.latencies_ms) > 0
    reports.write_reports(tmp_path, "id", [result])
    [stored] = json.loads((tmp_path / "matrix.json").read_text())["tiers"]
    assert stored["stages"]["model"]["carried_frames"] == result.carried_frames
    assert "frames were carried" in (tmp_path / "matrix.md").read_text()


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_nothing_stays_stopped_however_the_lab_ends(ending):
    sleeper = subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE)
    # A job that a shell put in the background inherits an ignored SIGINT.
    script = f"""import signal
from tierwise.lab.devices.throttle import Throttle
signal.signal(signal.SIGINT, signal.default_int_handler)
with Throttle() as t: t.slow([{sleeper.pid}], 20); input()"""
    lab = subprocess.Popen(
        [sys.executable, "-c", script],
        stdin=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    with sleeper, lab:
        victim = psutil.Process(sleeper.pid)
        while victim.status() != psutil.STATUS_STOPPED:
            assert lab.poll() is None
        [pulser] = psutil.Process(lab.pid).children()
        os.killpg(lab.pid, ending)  # as Ctrl-C does, to the whole group
        lab.wait()
        while pulser.is_running() and not is_over(pulser):
            pass
        assert victim.status() != psutil.STATUS_STOPPED
        sleeper.kill()


def is_over(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_projects_tiers_change_and_join_the_built_in_ones(tmp_path):
    (tmp_path / "t.toml").write_text("[tiers.slow-phone]\ncpu_slowdown = 6\n[tiers.kiosk]")
    tiers = load_tiers(tmp_path / "t.toml").pick(None)
    assert (tiers["slow-phone"].cpu_slowdown, tiers["slow-phone"].memory_mb, list(tiers)[-1]) == (
        6,
        2048,
        "kiosk",
    )
    with pytest.raises(TierwiseError, match='Did you mean "webgpu"'):
        load_tiers().pick(["wepgpu"])


def test_the_plugin_runs_a_users_test_once_for_each_tier(tiny, tmp_path):
    (tmp_path / "test_app.py").write_text(
        blocks("docs/testing.md", "python")[0]
        + """
def test_its_tier(tier_page, tier_device):
    tier_page.set_default_timeout(60_000)
    test_it_starts(tier_page)
    assert tier_device.name.replace("offline", "compiled") in tier_page.inner_text("#status")
"""
    )
    options = [
        "--tierwise-project",
        tiny.parent,
        "--tierwise-tier=webgl",
        "--tierwise-tier=offline",
        "-k=its_tier",
    ]
    outcome = subprocess.run(
        [sys.executable, "-m", "pytest", *options], cwd=tmp_path, capture_output=True, text=True
    )
    assert "2 passed" in outcome.stdout, outcome.stdout


def test_a_tier_reaches_a_page_that_has_only_a_tag_and_keeps_it_to_its_own_files(tiny, tmp_path):
    def name_other_hosts(release):
        release["config"] |= dict.fromkeys(("models_url", "collector"), "http://127.0.0.1:9")

    dist = republish(tiny, tmp_path / "dist", name_other_hosts)
    (tmp_path / "index.html").write_text(
        """<video></video><script src="dist/tierwise.js" data-watch="video"></script>
        <script>addEventListener("tierwise:start", (e) => window.agent = e.detail.agent)</script>"""
    )

    def visit():
        with emulated(dist, Emulation(config={"variant": "fp32-32"}), tmp_path) as device:
            device.page.wait_for_function("!!window.agent", timeout=60_000)
            return device.agent.explain()

    found = in_a_thread(visit)
    assert (found["plan"]["variant"], found["config"]["collector"]) == ("fp32-32", None)


def test_a_tier_reaches_an_app_that_imports_the_module_and_its_telemetry_stays_in(tiny, tmp_path):
    (tmp_path / "index.html").write_text('<input id="file" type="file">')
    use_the_module = """async (collector) => {
      const { start } = await import("/src/index.js");
      window.agent = await start({ collector, telemetryIntervalS: 0.1 });
      const { config, plan } = await agent.explain();
      await agent.configure({ collector });
      await agent.infer(await (await fetch("/.photos/cat.jpg")).blob());
      await agent.stop();
      const isQueued = () => Object.keys(localStorage).some((key) => key.startsWith("tierwise:batch:"));
      for (let n = 0; n < 100 && isQueued(); n++) await new Promise((wake) => setTimeout(wake, 50));
      return [config.collector, plan.variant];
    }"""

    def visit(collector):
        tier = Emulation(config={"variant": "fp32-32"})
        with emulated(tiny, tier, tmp_path, mounts={"/src/": WEB / "src"}) as device:
            return device.agent.evaluate(use_the_module, collector)

    with ScriptedServer(Site({})).running() as collector:
        assert in_a_thread(visit, collector.url) == [None, "fp32-32"]
    assert collector.requests == []


def test_a_release_that_is_named_is_the_one_that_is_judged_and_reported(tiny, tmp_path):
    old = current_id(tiny)
    republish(tiny, tmp_path / "dist", lambda new: new.update(variants=new["variants"][:1]))
    (tmp_path / "tiers.toml").write_text("[tiers.quick]\nseconds = 0\noffline = true")
    settings = ("--set", f"release={old[:12]}", "--set", "variant=int8-32")
    outcome = tierwise("matrix", "--json", "--tier", "quick", *settings, cwd=tmp_path)
    report = json.loads(outcome.stdout)
    assert (report["release"], report["verdict"]) == (old, "passed")

    native = ("--native", "--variant", "int8-32", *settings)
    outcome = tierwise("envelope", "record", *native, cwd=tmp_path, TIERWISE_STATE="state")
    assert outcome.returncode == 0, outcome.stderr
    assert json.loads((tmp_path / "envelope.json").read_text())["release"] == old


def test_the_workflow_has_a_job_for_each_tier():
    jobs = yaml.safe_load(WORKFLOW.read_text())["jobs"]
    assert (
        jobs["tier"]["strategy"]["matrix"]["tier"] == tomllib.loads(BUILT_IN.read_text())["matrix"]
    )


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not installed")
def test_the_workflow_passes_actionlint():
    assert subprocess.run(["actionlint", WORKFLOW]).returncode == 0
