"""WebAssembly, which every browser has."""

from typing import Any

from tierwise.backends.backend import (
    Backend,
    BackendFacts,
    Browser,
    Estimate,
    InBrowser,
)


async def _probe(browser: Browser, _: dict[str, Any]) -> BackendFacts:
    scope, member = browser.scope, browser.member
    present = {
        "simd": browser.has_simd,
        "threads": member(scope, "crossOriginIsolated") and member(scope, "SharedArrayBuffer"),
        "jspi": member(scope.WebAssembly, "Suspending"),
    }
    return BackendFacts(True, features=tuple(name for name, has in present.items() if has))


WASM = Backend(
    "wasm",
    InBrowser(_probe, runtimes=("wasm",)),
    processor="cpu",
    precisions=("fp32", "int8"),
    estimate=Estimate(24, overhead_ms=1, runtime_mb=60, copies_of_weights=3),
    is_reproducible=True,
)
