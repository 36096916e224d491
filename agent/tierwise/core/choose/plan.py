"""A plan: a variant for each stage, a backend and that backend's options."""

import zlib
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from tierwise.backends import BACKENDS
from tierwise.backends.backend import Backend
from tierwise.formats.config import Config
from tierwise.formats.descriptor import Descriptor, known
from tierwise.formats.memory import Tuning
from tierwise.formats.release import ModelVariant, PinnedFile, Release, Runtime, Variant

# Past four threads, convolutions gain little and phones spill onto their slow cores.
USUAL_MOST_THREADS = 4
# A runtime never frees a model, so only small ones may pile up in it.
MOST_SPARE_BYTES = 20_000_000


@dataclass(frozen=True)
class Plan:
    variant: Variant
    backend: str
    runtime: Runtime
    threads: int = 1
    graph_capture: bool = False
    # For the backend itself, from the config.
    options: dict[str, Any] = field(default_factory=dict, hash=False)

    @property
    def traits(self) -> Backend:
        return BACKENDS[self.backend]

    @property
    def is_on_cpu(self) -> bool:
        return self.traits.processor == "cpu"

    @cached_property
    def engine(self) -> str:
        """The backend with its options."""
        threads = f"x{self.threads}" if self.threads > 1 else ""
        options = (
            f"+{zlib.crc32(repr(sorted(self.options.items())).encode()):08x}"
            if self.options
            else ""
        )
        return self.backend + threads + "+capture" * self.graph_capture + options

    @cached_property
    def pace(self) -> str:
        """A key that is shared by plans that speed up and slow down together."""
        return (self.traits.keeps_pace_with or self.backend) + self.engine.removeprefix(
            self.backend
        )

    @property
    def has_fixed_size(self) -> bool:
        return self.graph_capture or self.traits.is_compiled_for_one_size

    @cached_property
    def id(self) -> str:
        return f"{self.variant.id}@{self.engine}"

    @cached_property
    def parts(self) -> tuple[ModelVariant, ...]:
        """What its runtime has to load, in order."""
        variant = self.variant
        return variant.at_every_width if self.has_fixed_size else (*variant.by_stage.values(),)

    @cached_property
    def model_files(self) -> tuple[PinnedFile, ...]:
        """The first has the weights of the first stage."""
        return tuple({file: 0 for part in self.parts for file in part.files_for(self.runtime)})

    @property
    def files(self) -> tuple[PinnedFile, ...]:
        return (*self.runtime.files, *self.model_files)

    def shares_download_with(self, other: "Plan") -> bool:
        """Whether they have the same runtime and first weights, as the sizes of one model do."""
        ours, theirs = ((plan.engine, plan.runtime, plan.model_files[0]) for plan in (self, other))
        return ours == theirs

    def shares_session_with(self, other: "Plan") -> bool:
        if self.has_fixed_size:
            return self == other
        # To load another file for a later stage is much quicker than to start a new runtime.
        spare_bytes = sum(file.size for file in set(self.model_files) ^ set(other.model_files))
        return self.shares_download_with(other) and spare_bytes <= MOST_SPARE_BYTES


def all_plans(release: Release, device: Descriptor, config: Config, tuning: Tuning) -> list[Plan]:
    wasm_features = set(device.backend("wasm").features)
    threads = config.threads or tuning.threads or min(known(device.cores, 1), USUAL_MOST_THREADS)
    plans = []
    for variant in release.variants:
        captures = config.graph_capture
        captures = tuning.graph_capture.get(variant.id, False) if captures is None else captures
        for backend in variant.backends:
            runtimes = [runtime for runtime in release.runtimes if backend in runtime.backends]
            usable = (runtime for runtime in runtimes if wasm_features.issuperset(runtime.needs))
            own_threads = threads if device.has_threads(backend) else 1
            runtime = next(usable, runtimes[-1])
            is_captured = captures and BACKENDS[backend].graph_capture_options is not None
            options = config.backend_options.get(backend, {})
            plans.append(Plan(variant, backend, runtime, own_threads, is_captured, options))
    return plans
