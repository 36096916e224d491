"""Time and memory that a plan should need, before anything has been measured.

These figures only choose which plan to try first. The first timing on an engine corrects all
of its estimates.
"""

from dataclasses import dataclass

from tierwise.core.plan import Plan
from tierwise.formats.descriptor import CPU_BACKENDS, Descriptor, known

MB = 1e6


@dataclass(frozen=True)
class BackendTraits:
    gflops: float
    overhead_ms: float
    runtime_mb: float
    # A loading model exists as downloaded bytes, as a parsed graph and as packed weights.
    copies_of_weights: float
    software_gflops: float | None = None


# A CPU backend is one fp32 thread at a CPU score of 1. Accelerators' rates are assumptions.
TRAITS = {
    "wasm": BackendTraits(gflops=24, overhead_ms=1, runtime_mb=60, copies_of_weights=3),
    "webgpu": BackendTraits(500, 6, runtime_mb=100, copies_of_weights=4, software_gflops=0.45),
    "webgl": BackendTraits(250, 8, runtime_mb=40, copies_of_weights=5, software_gflops=1.3),
    "webnn": BackendTraits(300, 6, runtime_mb=100, copies_of_weights=4),
    "cpu": BackendTraits(70, 1, runtime_mb=80, copies_of_weights=3),
    "openvino": BackendTraits(300, 1, runtime_mb=250, copies_of_weights=4),
    "coreml": BackendTraits(1000, 1, runtime_mb=150, copies_of_weights=4),
    "cuda": BackendTraits(1000, 1, runtime_mb=1000, copies_of_weights=3),
    "tensorrt": BackendTraits(2000, 1, runtime_mb=1500, copies_of_weights=4),
}
PRECISION_SPEEDUP = {"fp32": 1.0, "fp16": 1.4, "int8": 2.2}
THREAD_SCALING = 0.75
CAUTIOUS_CPU_SCORE = 0.3
LIVE_TENSORS = 6


def estimate_ms(plan: Plan, device: Descriptor, allow_software_gpu: bool) -> float:
    """The median time of one run of the model."""
    traits = TRAITS[plan.backend]
    rate = traits.gflops * PRECISION_SPEEDUP[plan.variant.precision]
    if plan.backend in CPU_BACKENDS:
        rate *= known(device.cpu_score, CAUTIOUS_CPU_SCORE) * plan.threads**THREAD_SCALING
    elif device.backend(plan.backend).software is True and not allow_software_gpu:
        rate = traits.software_gflops or rate
    return traits.overhead_ms + 1000 * plan.variant.cost.gflops / rate


def memory_mb(plan: Plan) -> float:
    """The peak that the runtime worker adds to the tab."""
    traits, variant = TRAITS[plan.backend], plan.variant
    weights = traits.copies_of_weights * variant.file.size / MB
    return traits.runtime_mb + weights + LIVE_TENSORS * variant.cost.largest_tensor_mb
