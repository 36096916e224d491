"""What a browser's runtime worker is asked to load, and what it may load before Python is up."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from tierwise.backends import COMPILED
from tierwise.backends.backend import BackendFacts, InBrowser
from tierwise.core.choose.plan import USUAL_MOST_THREADS, Plan
from tierwise.core.choose.ranking import Observations, rank
from tierwise.formats.config import SELECTING, Layers
from tierwise.formats.descriptor import Descriptor
from tierwise.formats.release import Guess, ModelVariant, PinnedFile, Release
from tierwise.formats.schema import to_data

# Any of these settings may make a guess a bad one. It holds for any budget.
UPSETTING = (*(key for key in SELECTING if key != "budget_ms"), "tier_overrides", "baseline")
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


def head_start(plan: Plan, release: Release, files: Sequence[PinnedFile]) -> dict[str, Any]:
    """`files` are those of the plan's that are worth fetching before it has been chosen."""
    # Python has more to do after its download than a small model has, so it gets the network first.
    pythons_bytes = release.agent.snapshot.size if release.agent.snapshot else 0
    is_small = all(file.size <= pythons_bytes for file in plan.model_files)
    # A runtime worker's script and binary are fetched as it starts.
    own = () if plan.runtime.is_compiled else plan.runtime.files
    return {
        "plan": plan.id,
        "load": load_request(plan),
        "files": [to_data(file) for file in files if file not in own],
        "waitsForPython": is_small,
        "warmUp": None if plan.runtime.is_compiled else _warm_up_input(plan.variant, release),
    }


def _warm_up_input(variant: ModelVariant, release: Release) -> dict[str, Any]:
    model, size = release.models[variant.model], (variant.width, variant.height)
    state = {one.input: {"type": one.dtype, "dims": one.shape(*size)} for one in model.state}
    spec = model.input
    return {"name": spec.name, "type": spec.dtype, "dims": spec.shape(*size), "state": state}


def guesses_for(release: Release) -> tuple[Guess, ...]:
    """For each runtime on the CPU, the model file that a device without a GPU would choose,
    whatever its speed and memory. A device with one needs that file too, as its fallback."""
    runtimes = (runtime for runtime in release.runtimes if runtime.is_compiled)
    kinds = [*((runtime.needs, (COMPILED, "wasm")) for runtime in runtimes), (("simd",), ("wasm",))]
    found = [guess for kind in kinds for guess in _guesses(release, *kind)]
    return tuple(guess for index, guess in enumerate(found) if guess not in found[:index])


def _guesses(
    release: Release, features: tuple[str, ...], backends: tuple[str, ...]
) -> Iterator[Guess]:
    """One for each usual number of threads, or none if the devices would not all agree."""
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
        return
    first = (*likely.runtime.files, *likely.variant.files_for(likely.runtime))
    sure = [f for f in likely.files if f in first or all(f in c.plan.files for c in choices)]
    variants = tuple(v.id for v in release.variants if v.file == likely.variant.file)
    suits = dict.fromkeys(UPSETTING, ()) | {"backends": (likely.backend,), "variant": variants}
    for threads in range(configs[0].threads or USUAL_MOST_THREADS, 0, -1):
        yield Guess(
            {"relaxedSimd": int("relaxed-simd" in likely.runtime.needs), "sharingCores": threads},
            suits | {"threads": (str(threads),)},
            head_start(replace(likely, threads=threads), release, sure),
        )
