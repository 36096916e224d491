"""Apple's Core ML."""

from tierwise.backends.backend import DRIVER_FAULTS, Backend, Estimate, OnBox, Outage

COREML = Backend(
    "coreml",
    OnBox("CoreMLExecutionProvider", package="onnxruntime for macOS"),
    processor="gpu",
    precisions=("fp32", "fp16"),
    estimate=Estimate(1000, overhead_ms=1, runtime_mb=150, copies_of_weights=4),
    outage=Outage("coreml", DRIVER_FAULTS),
    is_compiled_for_one_size=True,
)
