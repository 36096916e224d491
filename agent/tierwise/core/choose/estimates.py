"""Time and memory that a plan should need, before anything has been measured.

These figures only choose which plan to try first. The first timing on an engine corrects all
of its estimates.
"""

from tierwise.backends import BACKENDS
from tierwise.backends.backend import PRECISION_SPEEDUP
from tierwise.core.choose.plan import Plan
from tierwise.formats.descriptor import Descriptor, known
from tierwise.formats.release import Variant

MB = 1e6
THREAD_SCALING = 0.75
CAUTIOUS_CPU_SCORE = 0.3
LIVE_TENSORS = 6


def estimate_ms(plan: Plan, device: Descriptor, allow_software_gpu: bool) -> float:
    """The median time of one run of the model."""
    traits = plan.traits.estimate
    rate, work = traits.gflops, work_gflops(plan.variant, plan.backend)
    if plan.is_on_cpu:
        rate *= known(device.cpu_score, CAUTIOUS_CPU_SCORE) * plan.threads**THREAD_SCALING
    elif device.backend(plan.backend).software is True and not allow_software_gpu:
        rate = traits.software_gflops or rate
        work = plan.variant.cost.gflops if traits.software_gflops else work
    return traits.overhead_ms + 1000 * work / rate


def work_gflops(variant: Variant, backend: str) -> float:
    """The plain fp32 arithmetic that takes as long as one run: as `build` timed it, or else as
    its precision suggests. A backend that lacks that precision computes in fp32."""
    if backend in variant.timed_gflops:
        return variant.timed_gflops[backend]
    is_native = variant.precision in BACKENDS[backend].precisions
    return variant.cost.gflops / (PRECISION_SPEEDUP[variant.precision] if is_native else 1)


def memory_mb(plan: Plan) -> float:
    """The peak that the runtime worker adds to the tab."""
    traits, variant = plan.traits.estimate, plan.variant
    weights = traits.copies_of_weights * variant.file.size / MB
    return traits.runtime_mb + weights + LIVE_TENSORS * variant.cost.largest_tensor_mb
