"""onnxruntime-web on WebAssembly, which every browser has."""

from typing import Any

from tierwise.backends.backend import (
    Backend,
    BackendFacts,
    Browser,
    Estimate,
    InBrowser,
)

# A module whose one function uses an instruction of relaxed SIMD. The page's head start has it too.
RELAXED_SIMD = bytes.fromhex(
    "0061736d01000000 01060160017b017b 03020100 0a0b0109 0020002000fd80020b"
)


async def probe(browser: Browser, _: dict[str, Any]) -> BackendFacts:
    scope, member = browser.scope, browser.member
    present = {
        "simd": browser.has_simd,
        "threads": member(scope, "crossOriginIsolated") and member(scope, "SharedArrayBuffer"),
        "jspi": member(scope.WebAssembly, "Suspending"),
        "relaxed-simd": scope.WebAssembly.validate(scope.Uint8Array.of(*RELAXED_SIMD)),
    }
    return BackendFacts(True, features=tuple(name for name, has in present.items() if has))


WASM = Backend(
    "wasm",
    InBrowser(probe, runtimes=("wasm",)),
    processor="cpu",
    precisions=("fp32", "int8"),
    estimate=Estimate(24, overhead_ms=1, runtime_mb=60, copies_of_weights=3),
    is_reproducible=True,
)
