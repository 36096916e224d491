import os
import re
import shutil
import subprocess
from dataclasses import fields

import pytest
from playwright.sync_api import expect

from tests.support.fleet import wait_until
from tests.support.projects import CAT
from tests.support.unplugging import UNPLUGGABLE
from tierwise import TierwiseError
from tierwise.assets import WEB
from tierwise.formats.config import Config
from tierwise.formats.schema import camel_case


def run(*command, cwd, **environment):
    outcome = subprocess.run(
        command,
        cwd=cwd,
        env={**os.environ, **environment},
        capture_output=True,
        text=True,
        timeout=200,
    )
    assert outcome.returncode == 0, outcome.stdout + outcome.stderr
    return outcome.stdout


def test_the_module_works_on_a_server_and_in_react_strict_mode(host, stubs, camera, tmp_path):
    hosting, app = host(stubs, camera), tmp_path / "react"
    shutil.copytree(WEB / "examples/react", app, ignore=shutil.ignore_patterns("node_modules"))
    run("npm", "install", stubs / "module", "--ignore-scripts", "--no-audit", "--no-fund", cwd=app)
    on_a_server = 'import { start } from "tierwise"; start().catch((e) => console.log(e.code))'
    assert run("node", "--input-type=module", "-e", on_a_server, cwd=app) == "unsupported\n"

    # Only React's development build mounts twice.
    run(
        "npm",
        "run",
        "build",
        cwd=app,
        NODE_ENV="development",
        VITE_TIERWISE_DIST=f"{hosting.cdn.url}/dist/",
    )
    hosting.origin.site.mounts["/"] = app / "dist"
    hosting.context.add_init_script(UNPLUGGABLE)
    problems, urls = [], []
    hosting.context.on("request", lambda request: urls.append(request.url))
    hosting.context.on("weberror", lambda problem: problems.append(problem.error))
    page = hosting.open(hosting.origin.url).page
    expect(page.get_by_role("status")).to_contain_text(" ms", timeout=60_000)
    assert (sum(url.endswith("/release.json") for url in urls), len(page.workers)) == (2, 1)
    page.workers[0].evaluate("findNothing()")
    expect(page.get_by_role("status")).to_contain_text("Nothing found, in ")
    page.evaluate("unplug()")
    expect(page.get_by_role("status")).to_contain_text("camera")
    expect(page.get_by_role("status")).not_to_contain_text(" ms")
    page.get_by_role("button", name="Try again").click()
    expect(page.get_by_role("status")).to_contain_text(" ms", timeout=60_000)
    track = page.evaluate_handle("document.querySelector('video').srcObject.getTracks()[0]")
    page.get_by_role("button").click()
    wait_until(
        lambda: track.evaluate("(track) => track.readyState") == "ended" and not page.workers
    )
    assert problems == []


def test_every_setting_is_declared():
    declared = re.findall(r"^  (\w+)\?:", (WEB / "src/index.d.ts").read_text(), re.MULTILINE)
    assert {camel_case(f.name) for f in fields(Config)} - set(declared) == {"canary", "format"}


def test_a_signal_aborts_a_start_and_a_waiting_call(host, stubs):
    agent = host(stubs).open()
    assert agent.evaluate(
        """() => {
          const life = new AbortController();
          return Tierwise.start({ signal: life.signal, onProgress: () => life.abort() })
            .catch(({ name, code }) => [name, code]);
        }"""
    ) == ["AbortError", "aborted"]
    wait_until(lambda: agent.evaluate("() => true") and not agent.page.workers)
    agent.start({})
    outcomes, skipped, first_id = agent.evaluate(
        """async () => {
          const cat = await photo("cat"), life = new AbortController(), { signal } = life;
          const early = new AbortController(), never = agent.infer(cat, early).catch(() => {});
          early.abort();
          const calls = Array.from({ length: 50 }, () => agent.infer(cat, { signal }));
          const last = agent.infer(cat);
          await calls[0];
          life.abort();
          const settled = await Promise.allSettled([calls[0], calls[49], last, agent.infer(cat, { signal })]);
          return [settled.map(({ reason }) => reason?.code ?? "answered"), 51 - (await last).frame.id, (await calls[0]).frame.id];
        }"""
    )
    assert outcomes == ["answered", "aborted", "answered", "aborted"]
    assert (skipped > 0, first_id) == (True, 1)


def test_a_browser_that_is_too_old_is_told_so(host, tiny):
    without_canvas, without_wasm_feature = host(tiny), host(tiny)
    without_canvas.context.add_init_script("delete window.OffscreenCanvas")
    without_wasm_feature.patch_workers(
        "agent",
        """const { compile } = WebAssembly;
        WebAssembly.compile = (bytes) => compile(bytes.length > 1e6 ? new Uint8Array(8) : bytes);""",
    )
    for hosting in (without_canvas, without_wasm_feature):
        with pytest.raises(TierwiseError, match="a current Chrome") as refusal:
            hosting.start()
        assert refusal.value.code == "unsupported"


def test_webnn_that_refuses_the_model_gives_way(host, tiny):
    hosting = host(tiny, ("--enable-features=WebMachineLearningNeuralNetwork",))
    agent = hosting.start(
        backends=["webnn", "wasm"],
        backend_options={"webnn": {"deviceType": "npu"}},
        variant="fp32-64",
        descriptor={"backends": {"webnn": {"available": True}}, "cpu_score": 0.001},
    )
    [webnn] = [
        row for row in agent.explain()["candidates"] if row["id"].startswith("fp32-64@webnn")
    ]
    assert (webnn["status"], "createContext" in webnn["reason"]) == ("rejected", True)
    assert agent.infer(CAT)["plan"]["backend"] == "wasm"


def test_webnn_is_given_the_hints_that_replaced_its_device_type(host, tiny):
    hosting = host(tiny)
    fake = """navigator.ml = { async createContext({ deviceType, accelerated }) {
      if (name === "tierwise-runtime" || accelerated !== false) throw Error(`got ${deviceType} ${accelerated}`);
    } };"""
    for kind in ("agent", "runtime"):
        hosting.patch_workers(kind, fake)
    agent = hosting.start(
        backends=["webnn", "wasm"],
        backend_options={"webnn": {"deviceType": "cpu"}},
        variant="fp32-64",
        descriptor={"cpu_score": 0.001},
    )
    assert agent.evaluate("() => agent.capabilities.backends.webnn.available")
    assert any("got cpu false" in row["reason"] for row in agent.explain()["candidates"])
