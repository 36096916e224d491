"""What a browser's runtime worker is asked to load, and what it may load before Python is up."""

from dataclasses import replace
from typing import Any

from tierwise.backends import COMPILED
from tierwise.backends.backend import BackendFacts, InBrowser
from tierwise.core.choose.plan import USUAL_MOST_THREADS, Plan
from tierwise.core.choose.ranking import Observations, rank
from tierwise.formats.config import SELECTING, Layers
from tierwise.formats.descriptor import Descriptor
from tierwise.formats.release import FirstGuess, Guess, ModelVariant, PinnedFile, Release
from tierwise.formats.schema import to_data

# These settings do not rule out the first guess. The guess holds for any budget, and the page reads
# the other three itself.
HARMLESS = ("budget_ms", "backends", "variant", "threads")
CPU_SCORES = (0.001, 0.1, 0.2, 0.4, 0.8, 1.6, 1000)


def _session_options(plan: Plan, variant: ModelVariant) -> dict[str, Any]:
    if plan.runtime.is_compiled:
        return {}
    host = plan.traits.host
    given = host.translate(plan.options) if isinstance(host, InBrowser) else plan.options
    provider = {**given, "name": plan.backend}
    options: dict[str, Any] = {"executionProviders": [provider], "logSeverityLevel": 3}
    options |= plan.traits.session_options
    if plan.has_fixed_size:
        options["freeDimensionOverrides"] = variant.dimensions
    if plan.graph_capture:
        options |= plan.traits.graph_capture_options or {}
    return options


def session_request(plan: Plan, part: ModelVariant) -> dict[str, Any]:
    """What a runtime worker needs in order to load one stage."""
    files = dict(zip(("model", "module"), part.files_for(plan.runtime), strict=False))
    return {**to_data(files), "options": _session_options(plan, part)}


def load_request(plan: Plan) -> dict[str, Any]:
    """What a runtime worker needs in order to load the runtime and the plan's first stage."""
    return {
        "worker": to_data(plan.runtime.worker),
        "wasm": to_data(plan.runtime.wasm),
        "threads": plan.threads,
        **session_request(plan, plan.variant),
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
    start = {"plan": plan.id, "load": load_request(plan), "input": tensor}
    return start | ({"later": to_data(_later_files(plan))} if variant.stages else {})


def first_guess(release: Release) -> FirstGuess | None:
    """The model file that a device without a GPU would choose, whatever its speed and memory. A
    device with one needs that file too, as its fallback. None if they would not all agree."""
    runtimes = [runtime for runtime in release.runtimes if runtime.is_compiled]
    found = [_guess(release, runtime.needs, (COMPILED, "wasm")) for runtime in runtimes]
    found.append(_guess(release, ("simd",), ("wasm",)))
    guesses = [g for index, g in enumerate(found) if g and g not in found[:index]]
    if not guesses:
        return None
    # An older tierwise.js does not read `choices`, and uses this guess.
    usual = next((guess for guess in guesses if "relaxed-simd" not in guess.needs), guesses[0])
    return FirstGuess(
        usual.head_start,
        usual.variants,
        unless=(*(key for key in SELECTING if key not in HARMLESS), "tier_overrides", "baseline"),
        most_threads=USUAL_MOST_THREADS,
        choices=tuple(guesses) if runtimes else (),
    )


def _guess(release: Release, features: tuple[str, ...], backends: tuple[str, ...]) -> Guess | None:
    layers = Layers().add(release.config, "the release's config")
    configs = [layers.resolve(row.name) for row in layers.resolve().tiers]
    device = Descriptor(dict.fromkeys(backends, BackendFacts(True, features=features)))
    choices = [
        rank(
            release, replace(device, cpu_score=score, memory_headroom_mb=mb), config, Observations()
        )[0]
        for config in configs
        for score in CPU_SCORES
        for mb in (config.unknown_memory_mb, 1e6)
    ]
    likely = choices[-1].plan
    if any(c.status == "rejected" or not c.plan.shares_download_with(likely) for c in choices):
        return None
    variants = tuple(v.id for v in release.variants if v.file == likely.variant.file)
    start = head_start(likely, release)
    if "later" in start:
        sure = (f for f in _later_files(likely) if all(f in c.plan.files for c in choices))
        start["later"] = list(map(to_data, sure))
    return Guess(likely.backend, likely.runtime.needs, start, variants)


def _later_files(plan: Plan) -> list[PinnedFile]:
    return [file for part in plan.variant.stages[1:] for file in part.files_for(plan.runtime)]
