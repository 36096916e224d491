"""Time and memory that a plan should need, before anything has been measured.

These figures only choose which plan to try first. The first timing on an engine corrects all
of its estimates.
"""

from collections.abc import Mapping

from tierwise.backends import BACKENDS, COMPILED
from tierwise.backends.backend import PRECISION_SPEEDUP
from tierwise.core.choose.plan import Plan
from tierwise.formats.descriptor import Descriptor, known
from tierwise.formats.release import ModelVariant

MB = 1e6
THREAD_SCALING = 0.75
CAUTIOUS_CPU_SCORE = 0.3
LIVE_TENSORS = 6


def estimate_ms(plan: Plan, device: Descriptor, allow_software_gpu: bool) -> float:
    """The median time of one run of each stage."""
    traits = plan.traits.estimate
    rate, work = traits.gflops, work_gflops(plan.variant, plan.backend)
    if plan.is_on_cpu:
        rate *= known(device.cpu_score, CAUTIOUS_CPU_SCORE) * plan.threads**THREAD_SCALING
    elif device.backend(plan.backend).software is True and not allow_software_gpu:
        rate = traits.software_gflops or rate
        work = plan.variant.cost.gflops if traits.software_gflops else work
    return traits.overhead_ms * len(plan.variant.by_stage) + 1000 * work / rate


def work_gflops(variant: ModelVariant, backend: str) -> float:
    """The plain fp32 arithmetic that takes as long as one run: as `build` timed it, or else as
    its precision suggests. A backend that lacks that precision computes in fp32."""
    if backend in variant.timed_gflops:
        return variant.timed_gflops[backend]
    if backend == COMPILED and variant.compiled:
        return variant.compiled.gflops
    is_native = variant.precision in BACKENDS[backend].precisions
    return variant.cost.gflops / (PRECISION_SPEEDUP[variant.precision] if is_native else 1)


def workload(plan: Plan, runs: Mapping[str, float]) -> float:
    """How long a frame with so many runs of each stage takes, where one run of each takes 1."""
    if not runs or not plan.variant.stages:
        return max([1, *runs.values()])
    work = {part.stage: work_gflops(part, plan.backend) + 1e-6 for part in plan.variant.stages}
    return sum(work[stage] * runs.get(stage, 0) for stage in work) / sum(work.values())


def memory_mb(plan: Plan) -> float:
    """The peak that the runtime worker adds to the tab."""
    traits, variant = plan.traits.estimate, plan.variant
    weights = traits.copies_of_weights * sum(file.size for file in plan.model_files) / MB
    if plan.runtime.is_compiled:
        models = (part.compiled for part in plan.parts)
        return traits.runtime_mb + weights + sum(model.memory_mb for model in models if model)
    return traits.runtime_mb + weights + LIVE_TENSORS * variant.cost.largest_tensor_mb
