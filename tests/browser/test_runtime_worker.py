"""The runtime worker by itself, with no Python."""

import pytest

from tests.support.projects import release_of, variant_of
from tierwise.assets import WEB
from tierwise.formats.schema import to_data

RUN_TWO_SESSIONS = """async ({ base, runtime, input, models: [first, second] }) => {
  const { Channel } = await import("/src/shared/channel.js");
  const options = { executionProviders: [{ name: "wasm" }] };
  const source = await (await fetch(base + runtime.worker.uri)).blob();
  const start = async (model) => {
    const { port1, port2 } = new MessageChannel();
    const worker = new Worker(URL.createObjectURL(source), { type: "module", name: "tierwise-runtime" });
    worker.postMessage({ base, port: port2, files: [], load: { wasm: runtime.wasm, model, threads: 1, options } }, [port2]);
    const channel = new Channel(port1, {});
    await channel.call("ready");
    return channel;
  };
  const run = async (channel, session) => {
    const data = new Float32Array(3 * 64 * 64).map((_, index) => Math.sin(index));
    const inputs = { [input]: { type: "float32", dims: [1, 3, 64, 64], data } };
    return Object.values((await channel.call("run", { session, inputs, frames: {} })).outputs)[0].data;
  };
  const [both, alone] = await Promise.all([start(first), start(second)]);
  const before = await run(both, "main");
  await both.call("open", { session: "second", model: second, options });
  return [before, await run(both, "main"), await run(both, "second"), await run(alone, "main")];
}"""


def test_two_sessions_in_one_worker_each_answer_as_they_do_alone(host, tiny):
    hosting, release = host(tiny), release_of(tiny)
    hosting.origin.site.mounts["/src/"] = WEB / "src"
    [runtime] = [runtime for runtime in release.runtimes if runtime.name == "ort-wasm"]
    first_alone, first, second, second_alone = hosting.open().evaluate(
        RUN_TWO_SESSIONS,
        {
            "base": f"{hosting.cdn.url}/dist/",
            "runtime": to_data(runtime),
            "input": release.models["main"].input.name,
            "models": [to_data(variant_of(tiny, name).file) for name in ("fp32-64", "int8-64")],
        },
    )
    assert (first, second) == (first_alone, second_alone)
    assert first != pytest.approx(second, abs=1e-6)
