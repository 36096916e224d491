import re
from pathlib import Path

import tierwise
from tests.support.hosting import SOFTWARE_WEBGPU
from tierwise.assets import WEB


def capabilities(hosting, **config):
    return hosting.start(**config).evaluate("() => agent.capabilities")


def test_software_gpus_are_found_named_and_not_chosen(host, tiny):
    agent = host(tiny, SOFTWARE_WEBGPU, isolated=True).start()
    found = agent.evaluate("() => agent.capabilities")
    for gpu in ("webgpu", "webgl"):
        assert found["backends"][gpu]["available"] is found["backends"][gpu]["software"] is True
    assert found["backends"]["webgpu"]["limits"]["maxBufferSize"] > 1e8
    assert {"simd", "threads"} <= set(found["backends"]["wasm"]["features"])
    assert found["cpuScore"] > 0
    assert agent.evaluate("() => agent.plan.backend") == "compiled"


def test_an_iphone_that_hides_things_and_refuses_webnn_is_described_as_such(host, tiny):
    webkit = "Mozilla/5.0 (iPhone; CPU iPhone OS 18_1 like Mac OS X) AppleWebKit/605.1.15"
    hosting = host(
        tiny,
        ("--enable-features=WebMachineLearningNeuralNetwork",),
        user_agent=f"{webkit} CriOS/131.0.6778.73 Mobile/15E148 Safari/604.1",
    )
    hosting.patch_workers(
        "agent",
        """for (const key of ["deviceMemory", "connection", "gpu"]) delete WorkerNavigator.prototype[key];
        Object.defineProperty(navigator, "hardwareConcurrency", { get() { throw Error("private"); } });""",
    )
    found = capabilities(hosting)
    hidden = ("memoryMb", "memoryHeadroomMb", "cores", "saveData")
    assert {found[key] for key in hidden} == {"unknown"}
    assert found["backends"]["webgpu"]["reason"] == "this browser has no WebGPU"
    assert found["browser"] == "Chrome-iOS 131"
    assert not found["backends"]["webnn"]["available"]
    assert "Error" in found["backends"]["webnn"]["reason"]


def test_python_and_the_page_name_browsers_alike():
    def table(path):
        [text] = re.findall(r"BROWSERS = \{(.*?)\}", path.read_text(), re.S)
        return re.findall(r"[\w?-]+", text)

    probe = Path(tierwise.__file__).parent / "browser" / "probe.py"
    assert table(probe) == table(WEB / "src" / "loader" / "failed-start.js") != []


def test_a_probe_that_never_settles_and_one_that_blocks_are_given_up(host, tiny):
    hosting = host(tiny)
    hosting.patch_workers(
        "agent",
        """navigator.gpu.requestAdapter = () => new Promise(() => {});
        const real = OffscreenCanvas.prototype.getContext;
        OffscreenCanvas.prototype.getContext = function (kind, options) {
          while (kind === "webgl2");
          return real.call(this, kind, options);
        }""",
    )
    found = capabilities(hosting, probe_timeout_ms=300)["backends"]
    for gpu in (found["webgpu"], found["webgl"]):
        assert (gpu["available"], gpu["reason"]) == (False, "its probe gave no answer in 300 ms")
