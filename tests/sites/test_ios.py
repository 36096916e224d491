"""Faults of iOS, each faked in Chromium."""

import pytest

from tests.support.projects import CAT, run_on_host

WEBKIT = "AppleWebKit/605.1.15 (KHTML, like Gecko) Version/18.3"
IPHONE = (
    f"Mozilla/5.0 (iPhone; CPU iPhone OS 18_3 like Mac OS X) {WEBKIT} Mobile/15E148 Safari/604.1"
)
IPAD = f"Mozilla/5.0 (Macintosh; Intel Mac OS X 10_15_7) {WEBKIT} Safari/605.1.15"
# 0xfb 0x14 is `ref.test`, with which a module asks WebAssembly GC for a type.
NOTING_GC = """const { compile, Module } = WebAssembly;
const noted = (bytes) => {
  if (bytes.length < 1e4 && bytes.some((byte, at) => byte === 0xfb && bytes[at + 1] === 0x14))
    console.warn("uses GC");
  return bytes;
};
WebAssembly.compile = (bytes) => compile(noted(bytes));
WebAssembly.Module = new Proxy(Module, { construct: (_, [bytes]) => new Module(noted(bytes)) });"""
REFUSING_LARGE_MEMORY = """WebAssembly.Memory = new Proxy(WebAssembly.Memory, {
  construct(Memory, [wanted]) {
    if (!(wanted.shared && wanted.maximum > 9600)) return new Memory(wanted);
    console.warn(`refused ${wanted.maximum}`);
    throw new RangeError("Out of memory");
  },
});"""


@pytest.mark.parametrize(
    ("browser", "modules"), [(IPHONE, 0), (IPAD, 0), (None, 2)], ids=["iPhone", "iPad", "other"]
)
def test_python_restores_without_webassembly_gc_on_ios(host, shallow, browser, modules):
    hosting, said = host(shallow, user_agent=browser), []
    hosting.patch_workers("agent", NOTING_GC)
    agent = hosting.open()
    agent.page.on("console", lambda message: said.append(message.text))
    agent.start({"variant": "fp32-32"})
    best = agent.infer(CAT)["predictions"][0]["index"]
    assert best == run_on_host(shallow, "fp32-32", CAT).top[0]
    assert (said.count("uses GC"), hosting.fetched(".whl")) == (modules, [])


@pytest.mark.parametrize("threads", [1, 2])
def test_onnxruntime_settles_for_the_memory_that_it_is_given(host, shallow, threads):
    hosting = host(shallow, isolated=threads > 1)
    hosting.patch_workers("runtime", REFUSING_LARGE_MEMORY)
    agent, said = hosting.open(), []
    agent.page.on("console", lambda message: said.append(message.text))
    agent.start({"backends": ["wasm"], "threads": threads})
    plan = agent.infer(CAT)["plan"]
    assert {"refused 65536", "refused 16384"} <= set(said)
    assert (plan["backend"], plan["threads"]) == ("wasm", threads)
