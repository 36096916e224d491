"""Each fault is really injected, from outside the shipped code."""

import threading
from contextlib import suppress

import pytest
from playwright.sync_api import Error
from werkzeug import Response

from tests.support.hosting import NO_GPU, SOFTWARE_WEBGPU, drop_connection, reasons
from tests.support.projects import CAT, republish, run_on_host, variant_of
from tierwise import TierwiseError
from tierwise.lab.devices.chromium import crash_gpu

GENEROUS = {"budget_ms": 60_000}
SEND_FIVE = """async () => {
  const cat = await createImageBitmap(await photo("cat"));
  window.pending = Promise.all(Array.from({ length: 5 }, () => agent.infer(cat)));
}"""
COLLECT = "async () => ({ results: await pending, states: seen.state.map((e) => e.state), plans: seen.plan })"


def worker(agent, name):
    [found] = [w for w in agent.page.workers if w.evaluate("self.name") == f"tierwise-{name}"]
    return found


def on_gpu(backend):
    # A CPU score this low makes the GPU win the tie in quality, unless there is a compiled plan.
    descriptor = {"backends": {backend: {"software": False}}, "cpu_score": 0.001}
    return {**GENEROUS, "descriptor": descriptor, "backends": [backend, "wasm"]}


def assert_all_answered(agent, dist, backend="wasm"):
    outcome = agent.evaluate(COLLECT)
    last = outcome["results"][-1]
    assert last["plan"]["backend"] == backend
    for result in outcome["results"]:
        expected = run_on_host(dist, result["plan"]["variant"], CAT)
        assert result["predictions"][0]["score"] == pytest.approx(expected.scores.max(), abs=0.1)
    assert outcome["states"] == ["recovering", "serving"]
    return outcome["plans"][-1]


def test_a_crashed_gpu_process_loses_no_request(host, shallow, browsers):
    flags = (*SOFTWARE_WEBGPU, "--disable-gpu-process-crash-limit")
    agent = host(shallow, flags).start(**on_gpu("webgpu"))
    assert agent.infer(CAT)["plan"]["backend"] == "webgpu"
    crash_gpu(browsers(flags))
    agent.evaluate(SEND_FIVE)
    assert assert_all_answered(agent, shallow)["reason"] == "failure"


def test_a_lost_webgl_context_never_answers_with_zeros(host, tiny):
    hosting = host(tiny, ())
    hosting.patch_workers(
        "runtime",
        """const real = OffscreenCanvas.prototype.getContext;
        OffscreenCanvas.prototype.getContext = function (...a) { return self.gl = real.apply(this, a); }""",
    )
    agent = hosting.start(**on_gpu("webgl"))
    worker(agent, "runtime").evaluate("gl.getExtension('WEBGL_lose_context').loseContext()")
    agent.evaluate(SEND_FIVE)
    assert "the GPU was lost" in assert_all_answered(agent, tiny)["detail"]


# Each makes the GPU refuse a run's work, as it does when memory runs out, once `isBroken` is set.
REFUSING = {
    "webgpu": """const { copyBufferToBuffer } = GPUCommandEncoder.prototype;
    GPUCommandEncoder.prototype.copyBufferToBuffer = function (from, at, to, ...rest) {
      const isReadBack = to.usage & GPUBufferUsage.MAP_READ;
      copyBufferToBuffer.call(this, from, self.isBroken && isReadBack ? 2 ** 30 : at, to, ...rest);
    };""",
    "webgl": """const { drawArrays } = WebGL2RenderingContext.prototype;
    WebGL2RenderingContext.prototype.drawArrays = function (mode, first, count) {
      drawArrays.call(this, mode, first, self.isBroken ? -1 : count);
    };""",
}


@pytest.mark.parametrize(("backend", "flags"), [("webgpu", SOFTWARE_WEBGPU), ("webgl", ())])
def test_a_run_that_the_gpu_refuses_fails_its_plan(host, shallow, backend, flags):
    hosting = host(shallow, flags)
    hosting.patch_workers("runtime", REFUSING[backend])
    agent = hosting.start(**on_gpu(backend))
    failed = agent.infer(CAT)["plan"]
    assert failed["backend"] == backend
    worker(agent, "runtime").evaluate("self.isBroken = true")
    agent.evaluate(SEND_FIVE)
    outcome = agent.evaluate(COLLECT)
    assert "the GPU refused a run" in outcome["plans"][0]["detail"]
    assert failed not in [result["plan"] for result in outcome["results"]]


POISON = """() => {
  const post = MessagePort.prototype.postMessage;
  MessagePort.prototype.postMessage = function (parts, moved) { parts[0].fill?.(NaN); post.call(this, parts, moved); };
}"""


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("setTimeout(() => close())", "silent"),
        ("setTimeout(() => { for (;;); })", "silent"),
        ("setTimeout(() => { throw Error('abort'); })", "abort"),
        (POISON, "NaN"),
    ],
    ids=["killed", "hung", "crashed", "non-finite"],
)
def test_a_broken_runtime_gives_way_to_a_fresh_one(host, tiny, fault, cause):
    agent = host(tiny).start(**GENEROUS, run_timeout_ms=1500, backends=["wasm"])
    worker(agent, "runtime").evaluate(fault)
    agent.page.wait_for_timeout(100)
    agent.evaluate(SEND_FIVE)
    assert cause in assert_all_answered(agent, tiny)["detail"]


# Setting `fault` breaks the compiled models that are open, and no later one.
BREAKABLE = """const { instantiate } = WebAssembly;
WebAssembly.instantiate = async (module, imports) => {
  const instance = await instantiate(module, imports), isBreakable = !self.fault;
  if (!imports?.tierwise) return instance;
  const run = () => (isBreakable && self.fault ? fault(imports.tierwise.memory) : instance.exports.run());
  return { exports: { ...instance.exports, run } };
};"""


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("throw new WebAssembly.RuntimeError('trap')", "trap"),
        ("new Float32Array(memory.buffer).fill(NaN)", "NaN"),
        ("for (;;);", ""),
    ],
    ids=["crashed", "non-finite", "hung"],
)
def test_a_broken_compiled_model_gives_way_to_a_fresh_one(host, tiny, fault, cause):
    hosting = host(tiny)
    hosting.patch_workers("agent", BREAKABLE)
    agent = hosting.start(**GENEROUS, backends=["compiled"])
    worker(agent, "agent").evaluate(f"void (self.fault = (memory) => {{ {fault} }})")
    agent.evaluate(SEND_FIVE)
    assert cause in assert_all_answered(agent, tiny, "compiled")["detail"]


def test_a_compiled_model_that_always_hangs_gives_way_to_onnxruntime(host, tiny):
    hosting = host(tiny)
    hosting.patch_workers(
        "agent", BREAKABLE.replace("!self.fault", "true") + "self.fault = () => { for (;;); };"
    )
    agent = hosting.start(**GENEROUS, variant="fp32-32", load_timeout_ms=8000)
    assert agent.infer(CAT)["plan"]["backend"] == "wasm"
    assert "it hung" in reasons(agent.explain())["fp32-32@compiled"]


def test_a_frame_that_cannot_be_sent_ends_the_watch_with_an_error(host, tiny, camera):
    agent = host(tiny, camera).start(**GENEROUS)
    message = agent.evaluate(
        """async () => {
          const { postMessage } = MessagePort.prototype;
          MessagePort.prototype.postMessage = function (parts, moved) {
            if (parts[0] instanceof VideoFrame) throw new DOMException("tainted", "DataCloneError");
            postMessage.call(this, parts, moved);
          };
          await agent.watch();
          await until(() => seen.end.length);
          return seen.error[0].message;
        }"""
    )
    assert "another origin" in message


def test_a_killed_agent_worker_comes_back_offline_with_its_calls_settings_and_watch(
    host, tiny, camera
):
    hosting = host(tiny, camera)
    agent = hosting.start(**GENEROUS)
    agent.evaluate(
        """async () => {
          await agent.configure({ variant: "fp32-32", topK: 2 });
          await agent.watch();
          await moreResults(2);
        }"""
    )
    hosting.cdn.answers["/"] = drop_connection
    worker(agent, "agent").evaluate("setTimeout(() => close())")
    agent.page.wait_for_timeout(100)
    agent.evaluate(SEND_FIVE)
    assert assert_all_answered(agent, tiny, "compiled")["variant"] == "fp32-32"
    watched = agent.evaluate("async () => { await moreResults(2); return seen.result.at(-1); }")
    assert len(watched["predictions"]) == 2


@pytest.mark.parametrize("backend", ["compiled", "wasm"])
def test_a_load_that_hangs_with_threads_is_done_without(host, tiny, backend):
    hosting = host(tiny, isolated=True)
    for name in ("agent", "runtime"):
        hosting.patch_workers(name, "self.Worker = class { postMessage() {} terminate() {} }")
    agent = hosting.start(threads=2, load_timeout_ms=5000, backends=[backend])
    assert agent.infer(CAT)["plan"]["threads"] == 1


def test_a_backend_that_refuses_the_model_gives_way(host, tiny, tmp_path):
    def put_int8_on_webgl(release):
        release["variants"] = [v for v in release["variants"] if v["id"] == "int8-64"]
        release["variants"][0]["backends"] = ["webgl", "wasm"]

    agent = host(republish(tiny, tmp_path / "dist", put_int8_on_webgl), ()).start(**on_gpu("webgl"))
    assert agent.infer(CAT)["plan"]["backend"] == "wasm"
    assert "Error" in reasons(agent.explain())["int8-64@webgl"]


def test_with_no_plan_left_it_says_why_and_recovers_with_the_network(host, tiny):
    hosting = host(tiny)
    agent = hosting.start(**GENEROUS, run_timeout_ms=1000, backends=["wasm", "webgl"])
    hosting.context.new_cdp_session(agent.page).send("Network.clearBrowserCache")
    agent.evaluate(
        "async () => { for (const name of await caches.keys()) await caches.delete(name); }"
    )
    hosting.cdn.answers["/"] = drop_connection
    worker(agent, "runtime").evaluate("setTimeout(() => { throw Error('abort'); })")
    agent.evaluate("() => until(() => agent.state === 'failed')")
    with pytest.raises(TierwiseError, match=r"(?s)Could not fetch.*webgl is unavailable"):
        agent.infer(CAT)
    hosting.cdn.answers.clear()
    agent.evaluate("() => until(() => agent.state === 'serving')")
    assert agent.infer(CAT)["predictions"]
    assert agent.evaluate("() => seen.error.map((error) => error.code)") == ["no_plan"]


def test_the_fallback_is_cached_so_that_a_lost_gpu_needs_no_network(host, tiny):
    hosting = host(tiny, ())
    agent = hosting.start(**on_gpu("webgl"), run_timeout_ms=1000)
    assert hosting.fetched("ort-wasm") == []
    agent.infer(CAT)
    fallback = next(c for c in agent.explain()["candidates"] if c["backend"] == "wasm")
    agent.evaluate(
        """(hash) => until(async () => {
          const cache = await caches.open((await caches.keys())[0]);
          return (await cache.keys()).some(({ url }) => url.endsWith(hash));
        })""",
        variant_of(tiny, fallback["variant"]).file.sha256,
    )
    hosting.cdn.answers["/"] = drop_connection
    worker(agent, "runtime").evaluate("setTimeout(() => close())")
    agent.page.wait_for_timeout(100)
    agent.evaluate(SEND_FIVE)
    assert_all_answered(agent, tiny)


def test_a_tab_that_dies_while_loading_gets_a_lighter_plan_but_reloads_and_neighbours_do_not(
    host, tiny, tmp_path
):
    def make_fp32_best(release):
        for variant in release["variants"]:
            variant["quality"] = 1 if variant["id"] == "fp32-64" else 0.5
        release["config"]["backends"] = ["wasm"]
        release["guesses"] = []

    hosting = host(republish(tiny, tmp_path / "dist", make_fp32_best))
    finished = threading.Event()
    hosting.callback(finished.set)

    def stuck_loading():
        hosting.cdn.answers["fp32."] = lambda request: finished.wait() and drop_connection(request)
        agent = hosting.open()
        agent.evaluate(
            "() => new Promise((reached) => Tierwise.start({ onProgress: (p) => p.stage === 'model' && reached() }))"
        )
        return agent.page

    def crashes():
        [stored] = hosting.open().evaluate(
            "() => Object.keys(localStorage).filter((k) => k.includes('memory')).map((k) => JSON.parse(localStorage[k]))"
        )
        return stored["memory"]["notes"].get("fp32-64@wasm", {}).get("crashes", 0)

    stuck_loading().reload()
    neighbour, page = stuck_loading(), stuck_loading()
    assert crashes() == 0
    for doomed in (neighbour, page):
        with suppress(Error), doomed.expect_event("crash"):
            doomed.goto("chrome://crash")
    agent = hosting.start()
    assert agent.infer(CAT)["plan"]["variant"].startswith("int8")
    assert "the tab died 2 times" in reasons(agent.explain())["fp32-64@wasm"]


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (b"<!doctype html><title>App</title>", "got an HTML page"),
        (b"version https://git-lfs.github.com/spec/v1\n", "got a Git LFS pointer"),
        (b"\x08" * 100, "got 100 bytes"),
        (lambda _: Response(status=404), "answered 404"),
    ],
    ids=["html", "lfs", "cut", "missing"],
)
def test_what_arrives_instead_of_the_model_is_named(host, tiny, answer, expected):
    hosting = host(tiny)
    hosting.cdn.answers[".onnx"] = answer
    with pytest.raises(TierwiseError, match=expected):
        hosting.start(variant="int8-64")


def test_a_damaged_cache_is_fetched_again_and_timings_are_remembered(host, tiny):
    hosting = host(tiny)
    first = hosting.start(**GENEROUS, variant="int8-64")
    first.evaluate(
        """async () => {
          const cache = await caches.open((await caches.keys())[0]);
          for (const key of await cache.keys()) await cache.put(key, new Response("damaged"));
        }"""
    )
    hosting.context.new_cdp_session(first.page).send("Network.clearBrowserCache")
    second = hosting.start(**GENEROUS, variant="int8-32")
    assert second.infer(CAT)["predictions"][0]["index"] == run_on_host(tiny, "int8-32", CAT).top[0]
    assert len(hosting.fetched(".onnx")) > 1
    # Of the larger size: a smaller one's timing is not believed when it happens to be the longer.
    sources = [
        next(row["source"] for row in visit.explain()["candidates"] if row["id"] == "int8-64@wasm")
        for visit in (first, second)
    ]
    assert sources == ["measured", "remembered"]


def test_it_works_when_storage_is_full_or_forbidden(host, tiny):
    hosting = host(tiny)
    hosting.context.add_init_script(
        "Object.defineProperty(window, 'localStorage', { get() { throw Error('denied'); } })"
    )
    agent = hosting.open()
    quota = {"origin": hosting.origin.url, "quotaSize": 1}
    hosting.context.new_cdp_session(agent.page).send("Storage.overrideQuotaForOrigin", quota)
    agent.start({})
    assert agent.infer(CAT)["predictions"]


def test_on_plain_http_it_works_and_still_checks_hashes(host, tiny):
    hosting = host(
        tiny, (*NO_GPU, "--host-resolver-rules=MAP site.test 127.0.0.1", "--no-proxy-server")
    )
    file = variant_of(tiny, "fp32-64").file
    hosting.cdn.answers[file.uri] = (tiny / file.uri).read_bytes()[:-1] + b"\xff"
    agent = hosting.open(f"http://site.test:{hosting.origin.server_port}/page")
    assert not agent.evaluate("() => isSecureContext")
    agent.start({"variant": "int8-64"})
    assert agent.infer(CAT)["predictions"]
    with pytest.raises(TierwiseError, match="is not the file that the release pins"):
        agent.start({"variant": "fp32-64", "backends": ["wasm"]})


def test_frames_and_python_objects_do_not_pile_up(host, tiny, camera):
    hosting = host(tiny, camera)
    hosting.context.add_init_script(
        """window.open_frames = 0;
        window.VideoFrame = class extends VideoFrame {
          constructor(...a) { super(...a); open_frames++; }
          close() { super.close(); open_frames--; }
        };"""
    )
    hosting.patch_workers(
        "agent",
        """self.closed_frames = 0; const { close } = VideoFrame.prototype;
        VideoFrame.prototype.close = function () { closed_frames++; close.call(this); }""",
    )
    agent = hosting.start(**GENEROUS)
    results, still_open = agent.evaluate(
        """async () => {
          await agent.watch();
          for (const variant of ["fp32-32", "int8-64", "fp32-64"]) {
            await agent.configure({ variant });
            await moreResults(5);
          }
          await agent.pause();
          agent.unwatch();
          await sleep(500);
          return [seen.result.length, open_frames];
        }"""
    )
    assert still_open == 0
    assert worker(agent, "agent").evaluate("closed_frames") >= results
    assert [one.evaluate("name") for one in agent.page.workers] == [
        "tierwise-agent",
        *["tierwise-runtime"] * (agent.evaluate("() => agent.plan.backend") != "compiled"),
    ]
