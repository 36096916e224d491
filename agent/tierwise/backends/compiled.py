"""The model as its own WebAssembly module, which `build` has compiled."""

from tierwise.backends import wasm
from tierwise.backends.backend import Backend, Estimate, InBrowser

# Stored timings name it, so raise it with any change that makes modules faster or slower.
COMPILER_VERSION = "1"
COMPILED = Backend(
    "compiled",
    InBrowser(wasm.probe, runtimes=("compiled-relaxed", "compiled-simd")),
    processor="cpu",
    # It runs whichever variants `build` could compile.
    precisions=(),
    estimate=Estimate(48, overhead_ms=0.5, runtime_mb=10, copies_of_weights=1),
    is_compiled_for_one_size=True,
    is_reproducible=True,
    keeps_pace_with="wasm",
)
