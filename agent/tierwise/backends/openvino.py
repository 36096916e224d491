"""Intel's OpenVINO, on whichever device its options name."""

from tierwise.backends.backend import DRIVER_FAULTS, Backend, Estimate, OnBox, Outage

OPENVINO = Backend(
    "openvino",
    OnBox("OpenVINOExecutionProvider", package="onnxruntime-openvino"),
    processor="other",
    precisions=("fp32", "fp16", "int8"),
    estimate=Estimate(300, overhead_ms=1, runtime_mb=250, copies_of_weights=4),
    outage=Outage("openvino", DRIVER_FAULTS),
    is_compiled_for_one_size=True,
)
