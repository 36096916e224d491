import pytest

from tests.support.hosting import SOFTWARE_WEBGPU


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
    assert agent.evaluate("() => agent.plan.backend") == "wasm"


def test_what_a_browser_hides_is_unknown(host, tiny):
    hosting = host(tiny)
    hosting.patch_workers(
        "agent",
        """for (const key of ["deviceMemory", "connection", "gpu"]) delete WorkerNavigator.prototype[key];
        Object.defineProperty(navigator, "hardwareConcurrency", { get() { throw Error("private"); } });""",
    )
    found = capabilities(hosting)
    hidden = ("memoryMb", "memoryHeadroomMb", "cores", "saveData")
    assert {found[key] for key in hidden} == {"unknown"}
    assert found["backends"]["webgpu"]["reason"] == "this browser has no WebGPU"


def test_webnn_that_refuses_is_unavailable(host, tiny):
    hosting = host(tiny, ("--enable-features=WebMachineLearningNeuralNetwork",))
    webnn = capabilities(hosting)["backends"]["webnn"]
    assert not webnn["available"]
    assert "Error" in webnn["reason"]


@pytest.mark.parametrize(
    ("backend", "fault"),
    [
        ("webgpu", "navigator.gpu.requestAdapter = () => new Promise(() => {})"),
        (
            "webgl",
            """const real = OffscreenCanvas.prototype.getContext;
            OffscreenCanvas.prototype.getContext = function (kind, options) {
              while (kind === "webgl2");
              return real.call(this, kind, options);
            }""",
        ),
    ],
)
def test_a_probe_that_hangs_is_given_up(host, tiny, backend, fault):
    hosting = host(tiny)
    hosting.patch_workers("agent", fault)
    found = capabilities(hosting, probe_timeout_ms=500)["backends"][backend]
    assert (found["available"], found["reason"]) == (False, "its probe gave no answer in 500 ms")
