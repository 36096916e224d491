"""A plan: a variant, a backend and that backend's options."""

from dataclasses import dataclass
from functools import cached_property

from tierwise.core.config import Config
from tierwise.core.descriptor import Descriptor, known
from tierwise.core.release import PinnedFile, Release, Runtime, Variant

# Past four threads, convolutions gain little and phones spill onto their slow cores.
MAX_THREADS = 4


@dataclass(frozen=True)
class Plan:
    variant: Variant
    backend: str
    runtime: Runtime
    threads: int = 1

    @cached_property
    def engine(self) -> str:
        """Plans on one engine speed up and slow down together."""
        return f"{self.backend}x{self.threads}" if self.threads > 1 else self.backend

    @cached_property
    def id(self) -> str:
        return f"{self.variant.id}@{self.engine}"

    @property
    def files(self) -> tuple[PinnedFile, ...]:
        return (*self.runtime.files, self.variant.file)

    def shares_session_with(self, other: "Plan") -> bool:
        return (self.engine, self.files) == (other.engine, other.files)


def all_plans(release: Release, device: Descriptor, config: Config) -> list[Plan]:
    wasm_features = set(device.backend("wasm").features)
    threads = config.threads or min(known(device.cores, 1), MAX_THREADS)
    plans = []
    for variant in release.variants:
        for backend in variant.backends:
            runtimes = [runtime for runtime in release.runtimes if backend in runtime.backends]
            usable = (runtime for runtime in runtimes if wasm_features.issuperset(runtime.needs))
            threaded = backend == "wasm" and "threads" in wasm_features
            runtime = next(usable, runtimes[-1])
            plans.append(Plan(variant, backend, runtime, threads if threaded else 1))
    return plans
