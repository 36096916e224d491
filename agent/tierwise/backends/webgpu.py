"""WebGPU."""

from typing import Any

from tierwise.backends.backend import (
    GPU_PROCESS,
    UNKNOWN,
    Backend,
    BackendFacts,
    Browser,
    Estimate,
    InBrowser,
)

LIMITS = ("maxBufferSize", "maxStorageBufferBindingSize")
# The agent's worker and the runtime ask for this one too. On a laptop with two GPUs, the default
# may be the other.
POWER_PREFERENCE = "high-performance"


async def _probe(browser: Browser, _: dict[str, Any]) -> BackendFacts:
    if browser.member(browser.scope.navigator, "gpu") is None:
        is_secure = browser.scope.isSecureContext
        return BackendFacts(
            reason="this browser has no WebGPU" if is_secure else "WebGPU needs HTTPS"
        )
    adapter = await browser.scope.triedAdapter()
    if not adapter:
        return BackendFacts(reason="the browser offers no WebGPU adapter")
    software = browser.member(adapter, "info", "isFallbackAdapter")
    names = (browser.member(adapter, "info", key) for key in ("vendor", "architecture"))
    return BackendFacts(
        available=True,
        name=" ".join(filter(None, names)) or UNKNOWN,
        software=UNKNOWN if software is None else software,
        features=tuple(sorted(adapter.features)),
        limits={limit: getattr(adapter.limits, limit) for limit in LIMITS},
    )


WEBGPU = Backend(
    "webgpu",
    InBrowser(_probe, runtimes=("jspi", "webgpu")),
    processor="gpu",
    precisions=("fp32", "fp16"),
    estimate=Estimate(
        500, overhead_ms=6, runtime_mb=100, copies_of_weights=4, software_gflops=0.45
    ),
    needs={"fp16": ("shader-f16",)},
    outage=GPU_PROCESS,
    takes_gpu_buffers=True,
    # An output is then read back only if it is wanted.
    session_options={"preferredOutputLocation": "gpu-buffer"},
    graph_capture_options={"enableGraphCapture": True},
)
