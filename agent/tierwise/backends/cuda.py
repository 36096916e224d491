"""NVIDIA's CUDA."""

from tierwise.backends.backend import DRIVER_FAULTS, Backend, Estimate, OnBox, Outage

CUDA = Backend(
    "cuda",
    OnBox("CUDAExecutionProvider", package="onnxruntime-gpu"),
    processor="gpu",
    precisions=("fp32", "fp16"),
    estimate=Estimate(1000, overhead_ms=1, runtime_mb=1000, copies_of_weights=3),
    outage=Outage("cuda", DRIVER_FAULTS),
)
