"""Python starts from a memory snapshot, and without it when it must."""

import time

import pytest

from tests.support import models
from tests.support.projects import CAT, make_project, release_of, run_on_host
from tierwise.build.toolchain.python_files import PythonFiles

SCRIPT = """
import asyncio, os, random, time
import numpy as np
import tierwise

@tierwise.on_result
def report(emit):
    emit(
        "seen",
        chance=[random.random(), np.random.random(), os.urandom(8).hex()],
        now=time.time(),
        loop_lag=time.monotonic() - asyncio.get_running_loop().time(),
        zone=[time.timezone, time.strftime("%z"), time.strftime("%Z")],
        late=[np.fft.fft([1, 1]).real.tolist(), np.linalg.det(2 * np.eye(2))],
    )
"""
# Both of the restore's time limits, cut to what a test can wait for.
IMPATIENT = """
const [wait, post] = [setTimeout, MessagePort.prototype.postMessage];
self.setTimeout = (call, ms, ...rest) => wait(call, ms === 20000 ? 500 : ms, ...rest);
MessagePort.prototype.postMessage = function (parts, moved) {
  post.call(this, parts.map((part) => part.replace?.(/(snapshot.*)20000/, "$1 500") ?? part), moved);
};
"""
# Only a restore compiles a library in the background. Python itself and the model are told apart
# from numpy's by their sizes.
ON_LINKING = """const { compile } = WebAssembly;
WebAssembly.compile = (bytes) => {
  if (bytes.length < 2e6 || bytes.length > 8e6) return compile(bytes);
  %s
};"""


def archives_fetched(hosting):
    return hosting.fetched(".zip") + hosting.fetched(".whl")


def assert_answers(agent, dist):
    best = agent.infer(CAT)["predictions"][0]["index"]
    assert best == run_on_host(dist, "fp32-64", CAT).top[0]


def test_a_visit_that_restores_fetches_no_archive(host, tiny):
    hosting = host(tiny)
    assert_answers(hosting.start(variant="fp32-64"), tiny)
    assert (len(hosting.fetched(".snapshot")), archives_fetched(hosting)) == (1, [])


def test_each_visit_has_its_own_chance_and_time_and_can_import_the_rest(host, tmp_path):
    (tmp_path / "decide.py").write_text(SCRIPT)
    dist = make_project(
        tmp_path, models.plain_classifier(), script="decide.py", backends=["compiled"]
    )
    hosting, began = host(dist, timezone_id="Asia/Kolkata"), time.time()
    first, second = (hosting.start().infer(CAT)["events"][0]["data"] for _ in range(2))
    assert archives_fetched(hosting) == []
    assert not set(first["chance"]) & set(second["chance"])
    assert began < first["now"] < second["now"] < time.time()
    assert abs(first["loop_lag"]) < 5
    assert first["zone"] == [-19800, "+0530", "UTC+0530"]
    assert first["late"] == [[2, 0], pytest.approx(4)]


@pytest.mark.parametrize("fault", ["damaged", "throws", "waits", "blocks"])
def test_python_starts_plainly_when_the_snapshot_fails(host, tiny, fault):
    hosting = host(tiny)
    patches = {
        "throws": ON_LINKING % "throw new RangeError('out of memory');",
        "waits": IMPATIENT + ON_LINKING % "return new Promise(() => {});",
        "blocks": IMPATIENT + ON_LINKING % "while (true);",
    }
    if fault == "damaged":
        hosting.cdn.answers[".snapshot"] = b"<!doctype html>"
    if fault in patches:
        hosting.patch_workers("agent", patches[fault])
    agent = hosting.start(variant="fp32-64")
    assert_answers(agent, tiny)
    assert len(archives_fetched(hosting)) == 3
    assert agent.evaluate("() => seen.error") == []


def test_the_same_inputs_give_the_same_snapshot(tiny, tmp_path, monkeypatch):
    monkeypatch.setenv("TZ", "Pacific/Auckland")
    monkeypatch.setenv("LANG", "de_DE.UTF-8")
    PythonFiles.of(is_lean=True, has_packages=False).make_snapshot(tmp_path)
    published = tiny / release_of(tiny).agent.snapshot.uri
    is_same = (tmp_path / "python.snapshot").read_bytes() == published.read_bytes()
    assert is_same
