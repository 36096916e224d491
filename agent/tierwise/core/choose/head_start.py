"""What a browser's runtime worker is asked to load, and what it may load before Python is up."""

from dataclasses import replace
from typing import Any

from tierwise.backends.backend import BackendFacts
from tierwise.core.choose.plan import USUAL_MOST_THREADS, Plan
from tierwise.core.choose.ranking import Observations, rank
from tierwise.formats.config import SELECTING, Layers
from tierwise.formats.descriptor import Descriptor
from tierwise.formats.release import FirstGuess, ModelVariant, Release
from tierwise.formats.schema import to_data

# The guess holds for any budget, and the page reads the other three itself.
HARMLESS = ("budget_ms", "backends", "variant", "threads")
CPU_SCORES = (0.001, 0.1, 0.2, 0.4, 0.8, 1.6, 1000)


def session_options(plan: Plan, variant: ModelVariant) -> dict[str, Any]:
    provider = {**plan.options, "name": plan.backend}
    options: dict[str, Any] = {"executionProviders": [provider], "logSeverityLevel": 3}
    if plan.has_fixed_size:
        options["freeDimensionOverrides"] = variant.dimensions
    if plan.graph_capture:
        options |= plan.traits.graph_capture_options or {}
    return options


def load_request(plan: Plan) -> dict[str, Any]:
    """For the runtime and the first stage."""
    return {
        "worker": to_data(plan.runtime.worker),
        "wasm": to_data(plan.runtime.wasm),
        "model": to_data(plan.variant.file),
        "threads": plan.threads,
        "options": session_options(plan, plan.variant),
    }


def head_start(plan: Plan, release: Release) -> dict[str, Any]:
    """`input` lets the worker warm the session up while it waits."""
    spec, variant = release.models[plan.variant.model].input, plan.variant
    tensor: dict[str, Any] = {
        "name": spec.name,
        "type": spec.dtype,
        "dims": spec.shape(variant.width, variant.height),
    }
    if state := release.models[variant.model].state:
        size = (variant.width, variant.height)
        tensor["state"] = {s.input: {"type": s.dtype, "dims": s.shape(*size)} for s in state}
    return {"plan": plan.id, "load": load_request(plan), "input": tensor}


def first_guess(release: Release) -> FirstGuess | None:
    """The model file that a device without a GPU would choose, whatever its speed and memory. A
    device with one needs that file too, as its fallback. None if they would not all agree."""
    layers = Layers().add(release.config, "the release's config")
    configs = [layers.resolve(row.name) for row in layers.resolve().tiers]
    device = Descriptor({"wasm": BackendFacts(True, features=("simd",))})
    choices = [
        rank(
            release, replace(device, cpu_score=score, memory_headroom_mb=mb), config, Observations()
        )[0]
        for config in configs
        for score in CPU_SCORES
        for mb in (config.unknown_memory_mb, 1e6)
    ]
    likely = choices[-1].plan
    first = load_request(likely)
    if any(c.status == "rejected" or load_request(c.plan) != first for c in choices):
        return None
    return FirstGuess(
        head_start(likely, release),
        variants=tuple(v.id for v in release.variants if v.file == likely.variant.file),
        unless=(*(key for key in SELECTING if key not in HARMLESS), "tier_overrides", "baseline"),
        most_threads=USUAL_MOST_THREADS,
    )
