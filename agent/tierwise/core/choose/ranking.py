"""Ranks plans for a device. Pure: the same arguments give the same ranking."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from statistics import geometric_mean
from typing import Literal

from tierwise.core.choose.estimates import MB, estimate_ms, memory_mb, work_gflops, workload
from tierwise.core.choose.plan import Plan, all_plans
from tierwise.errors import TierwiseError
from tierwise.formats.config import Config
from tierwise.formats.descriptor import Descriptor
from tierwise.formats.memory import Tuning
from tierwise.formats.release import Release

Source = Literal["measured", "remembered", "baseline", "estimate"]
Status = Literal["fits", "over_budget", "rejected"]

# The assumed ratio of the p95 to the median, until enough frames have been served to measure it.
USUAL_TAIL = 1.15
# The assumed time that a frame takes apart from its model, until that has been measured.
USUAL_OVERHEAD_MS = 3
# When qualities are unknown, a variant counts as one of the best if its assumed quality is this
# share of the highest. The share is low enough to include the best model's fp16 form.
AS_GOOD_AS_THE_BEST = 0.94
ROOMY_SHARE = 0.5
JUST_OVER = 1.01


@dataclass(frozen=True)
class Timing:
    """A plan's median time for one run of each stage, on a cool device."""

    run_ms: float
    source: Source = "measured"


@dataclass(frozen=True)
class Observations:
    """Timings by plan, slow-downs by pace, and failures by plan or file hash. `runs` is how
    often a frame runs each stage."""

    timings: Mapping[str, Timing] = field(default_factory=dict)
    drift: Mapping[str, float] = field(default_factory=dict)
    failures: Mapping[str, str] = field(default_factory=dict)
    overhead_ms: float = USUAL_OVERHEAD_MS
    tuning: Tuning = field(default_factory=Tuning)
    runs: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Candidate:
    plan: Plan
    cool_ms: float
    expected_ms: float
    source: Source
    memory_mb: float
    status: Status
    reason: str

    @property
    def quality(self) -> float:
        return self.plan.variant.quality


def rank(
    release: Release, device: Descriptor, config: Config, seen: Observations
) -> list[Candidate]:
    """Every plan, best first, each with the reason for its place."""
    real, software, rejected = [], [], []
    plans = all_plans(release, device, config, seen.tuning)
    for plan in plans:
        candidate = assess(plan, plans, device, config, seen)
        if candidate.status == "rejected":
            rejected.append(candidate)
        elif is_last_resort(plan, device, config):
            software.append(candidate)
        else:
            real.append(candidate)
    last = [
        replace(candidate, reason="runs on a software GPU, so it comes last")
        for candidate in _order(software, config)
    ]
    return [*_order(real, config), *last, *rejected]


def assess(
    plan: Plan, plans: list[Plan], device: Descriptor, config: Config, seen: Observations
) -> Candidate:
    timing = _believed(plan, plans, device, config, seen)
    run_ms = timing.run_ms * seen.drift.get(plan.pace, 1) * workload(plan, seen.runs)
    expected_ms = (run_ms + seen.overhead_ms) * USUAL_TAIL
    objection = next(_objections(plan, plans, device, config, seen), "")
    status: Status = "fits" if expected_ms <= config.budget_ms else "over_budget"
    status = "rejected" if objection else status
    memory = memory_mb(plan)
    return Candidate(plan, timing.run_ms, expected_ms, timing.source, memory, status, objection)


def no_plan(ranking: list[Candidate]) -> TierwiseError:
    plans_by_reason = defaultdict(list)
    for candidate in ranking:
        plans_by_reason[candidate.reason].append(candidate.plan.id)
    reasons = "".join(f"\n- {', '.join(ids)}: {why}" for why, ids in plans_by_reason.items())
    return TierwiseError("no_plan", f"No plan can serve on this device:{reasons}")


def is_last_resort(plan: Plan, device: Descriptor, config: Config) -> bool:
    return device.backend(plan.backend).software is True and not config.allow_software_gpu


def _believed(
    plan: Plan, plans: list[Plan], device: Descriptor, config: Config, seen: Observations
) -> Timing:
    """One model cannot take longer for an input that is less work. A timing that says so met a
    burst of other work, and an estimate from the larger inputs is the better guide. An estimate
    that says so is raised."""
    own = seen.timings.get(plan.id) or _estimate(plan, plans, device, config, seen)
    timed = [p for p in plans if p.id in seen.timings and _run_one_model(p, plan)]
    quicker_though_larger = [
        other
        for other in timed
        if _is_more_work(other, plan) and seen.timings[other.id].run_ms <= own.run_ms
    ]
    if quicker_though_larger:
        own = _estimate(plan, quicker_though_larger, device, config, seen)
    if plan.id in seen.timings:
        return own
    smaller = (_believed(p, plans, device, config, seen) for p in timed if _is_more_work(plan, p))
    return replace(own, run_ms=max([own.run_ms, *(JUST_OVER * one.run_ms for one in smaller)]))


def _run_one_model(one: Plan, other: Plan) -> bool:
    """A compiled model's speed does not depend on how its weights are stored."""
    ours, theirs = ((p.engine, {part.model for part in p.parts}) for p in (one, other))
    return ours == theirs and (one.runtime.is_compiled or one.shares_download_with(other))


def _is_more_work(one: Plan, other: Plan) -> bool:
    work, other_work = (work_gflops(plan.variant, plan.backend) for plan in (one, other))
    return one.variant.cost.gflops > other.variant.cost.gflops and work >= other_work


def _estimate(
    plan: Plan, plans: list[Plan], device: Descriptor, config: Config, seen: Observations
) -> Timing:
    def estimate(of: Plan) -> float:
        return estimate_ms(of, device, config.allow_software_gpu)

    in_step = [p for p in plans if p.pace == plan.pace and p.id in seen.timings]
    timed = [p for p in in_step if p.engine == plan.engine] or in_step
    alike = [p for p in timed if p.variant.precision == plan.variant.precision] or timed
    alike = [p for p in alike if _are_twins(p, plan)] or alike
    errors = [seen.timings[p.id].run_ms / estimate(p) for p in alike]
    return Timing(estimate(plan) * geometric_mean(errors or [1]), "estimate")


def _objections(
    plan: Plan, plans: list[Plan], device: Descriptor, config: Config, seen: Observations
) -> Iterator[str]:
    variant, backend = plan.variant, device.backend(plan.backend)
    if not config.allows(plan.backend):
        yield f"{plan.backend} is not among the allowed backends{_none_shipped(plans, config)}"
    if config.variant not in (None, variant.id):
        yield f"the config pins variant {config.variant}"
    if not backend.available:
        yield f"{plan.backend} is unavailable: {backend.reason}"
    for feature in sorted({*variant.needs, *plan.traits.needs.get(variant.precision, ())}):
        if feature not in backend.features:
            yield f"needs {feature}, which this device's {plan.backend} lacks"
    for feature in plan.runtime.needs:
        if feature not in device.backend("wasm").features:
            yield f"its runtime needs WebAssembly {feature}, which this browser lacks"
    yield from _below_minimum(plan, plans, config.min_quality)
    needed, headroom = memory_mb(plan), config.headroom_mb(device)
    if needed > headroom:
        yield f"needs about {needed:.0f} MB of memory, and the headroom is {headroom:.0f} MB"
    buffer_mb = backend.limits.get("maxStorageBufferBindingSize", float("inf")) / MB
    if variant.cost.largest_tensor_mb > buffer_mb:
        yield f"its largest tensor exceeds the GPU's buffer limit of {buffer_mb:.0f} MB"
    for key in (plan.id, *(file.sha256 for file in plan.files)):
        if key in seen.failures:
            yield seen.failures[key]


def _none_shipped(plans: list[Plan], config: Config) -> str:
    if not plans or any(config.allows(plan.backend) for plan in plans):
        return ""
    named = " or ".join(config.backends) or "other"
    return f", and the release ships no {named} backend. Change the config's `backends`"


def _below_minimum(plan: Plan, plans: list[Plan], minimum: float) -> Iterator[str]:
    """Yields the reason if the plan is below `min_quality`. An unknown quality cannot be compared
    with a minimum, so any minimum then allows only the best variants."""
    quality = plan.variant.quality
    if plan.variant.is_quality_known:
        if quality < minimum:
            yield f"quality {quality:.3f} is below the minimum of {minimum:g}"
    elif minimum and quality < AS_GOOD_AS_THE_BEST * max(p.variant.quality for p in plans):
        yield "its quality is unknown, so with min_quality set only the best variants serve"


def _order(candidates: list[Candidate], config: Config) -> list[Candidate]:
    by_speed = sorted(candidates, key=lambda c: (round(c.expected_ms, 6), _model_bytes(c)))
    fitting = [candidate for candidate in by_speed if candidate.status == "fits"]
    ordered: list[Candidate] = []
    while fitting:
        floor = max(candidate.quality for candidate in fitting) - config.quality_tolerance
        best = _preferred([c for c in fitting if c.quality >= floor], config)
        fitting.remove(best)
        ordered.append(replace(best, reason=_why_fitting(best, ordered, config)))
    for candidate in by_speed:
        if candidate.status == "over_budget":
            reason = f"expected over the {config.budget_ms:g} ms budget"
            if not ordered:
                reason += "; no plan fits, and this is the fastest"
            ordered.append(replace(candidate, reason=reason))
    return ordered


def needs_no_other_runtime(candidate: Candidate, config: Config) -> bool:
    """A compiled plan with this much time to spare is not worth megabytes of another runtime."""
    is_quick = candidate.expected_ms <= ROOMY_SHARE * config.budget_ms
    return candidate.plan.runtime.is_compiled and is_quick


def _preferred(by_speed: list[Candidate], config: Config) -> Candidate:
    """Of plans with equal quality, the fastest, or its twin with smaller weights."""
    first = next((c for c in by_speed if needs_no_other_runtime(c, config)), by_speed[0])
    twins = [c for c in by_speed if _are_twins(c.plan, first.plan)]
    return min(twins, key=_model_bytes, default=first)


def _are_twins(one: Plan, other: Plan) -> bool:
    """Whether they run the same compiled code, on weights that are stored differently."""
    ours, theirs = ((p.engine, work_gflops(p.variant, p.backend)) for p in (one, other))
    return one.runtime.is_compiled and ours == theirs


def _model_bytes(candidate: Candidate) -> int:
    return sum(file.size for file in candidate.plan.model_files)


def _why_fitting(candidate: Candidate, ahead: list[Candidate], config: Config) -> str:
    is_known = candidate.plan.variant.is_quality_known
    if not ahead and not is_known:
        return f"quality is unknown, and this is the most exact that fits {config.budget_ms:g} ms"
    if not ahead:
        if needs_no_other_runtime(candidate, config):
            return f"of the best quality, and takes under half of {config.budget_ms:g} ms"
        return f"the fastest of the best-quality plans that fit {config.budget_ms:g} ms"
    winner = ahead[0]
    tied = candidate.quality >= winner.quality - config.quality_tolerance
    if tied and candidate.expected_ms >= winner.expected_ms:
        return f"ties in quality with {winner.plan.id}, which should be faster"
    if tied and needs_no_other_runtime(winner, config):
        return f"ties in quality with {winner.plan.id}, which needs no other runtime"
    if tied and _are_twins(winner.plan, candidate.plan):
        return f"ties in quality with {winner.plan.id}, which is a smaller download"
    merit = "has better quality" if is_known else "is larger or more exact"
    return f"fits, but {winner.plan.id} {merit}"
