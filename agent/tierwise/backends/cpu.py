"""onnxruntime's own CPU provider, which every box has."""

from tierwise.backends.backend import Backend, Estimate, OnBox

CPU = Backend(
    "cpu",
    OnBox("CPUExecutionProvider", package="onnxruntime", features=("threads",)),
    processor="cpu",
    precisions=("fp32", "int8"),
    estimate=Estimate(70, overhead_ms=1, runtime_mb=80, copies_of_weights=3),
)
