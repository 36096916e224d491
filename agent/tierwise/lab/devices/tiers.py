"""Emulated devices, as data."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal

from tierwise.backends import BackendName
from tierwise.errors import TierwiseError
from tierwise.formats.config import Config, Layer
from tierwise.formats.descriptor import Thermal
from tierwise.formats.renames import current_backend
from tierwise.formats.schema import (
    Between,
    Count,
    Migrated,
    NonNegative,
    PartOf,
    Reader,
    merge,
    nearest,
)
from tierwise.textfiles import read_toml

BUILT_IN = Path(__file__).with_name("tiers.toml")
PROJECT_TIERS = Path("tiers.toml")
Slowdown = Annotated[float, Between(1, 20)]
Expected = Annotated[BackendName | None, Migrated(current_backend)]


@dataclass(frozen=True)
class Network:
    mbps: Annotated[float, Between(0.1)]
    latency_ms: NonNegative = 0


@dataclass(frozen=True)
class Step:
    at_s: NonNegative
    cpu_slowdown: Slowdown | None = None
    pressure: Literal["nominal", "fair", "serious", "critical"] | None = None
    fault: Literal["gpu_crash", "kill_agent", "kill_runtime", "cut_network"] | None = None


@dataclass(frozen=True)
class Expectation:
    backend: Expected = None
    final_backend: Expected = None
    threads: Count | None = None
    tier: str | None = None
    thermal: Thermal | None = None
    steps_down: bool = False
    max_plan_changes: Annotated[int, Between(0)] = 2
    min_quality: NonNegative = 0
    max_p95_ms: NonNegative | None = None


@dataclass(frozen=True)
class Emulation:
    about: str = ""
    gpu: Literal["none", "webgl", "webgpu", "as-is"] = "none"
    flags: tuple[str, ...] = ()
    isolated: bool = True
    memory_mb: Count | None = None
    cpu_slowdown: Slowdown = 1
    network: Network | None = None
    reveals_nothing: bool = False
    offline: bool = False
    # What its camera shows. Default: a cat, or in the matrix a photo that suits the pipeline.
    picture: str | None = None
    seconds: NonNegative = 4
    budget_factor: Annotated[float, Between(1)] | None = None
    script: tuple[Step, ...] = ()
    config: Annotated[Layer, PartOf(lambda: Config)] = field(default_factory=dict)
    expect: Expectation = field(default_factory=Expectation)

    @property
    def slows_down(self) -> bool:
        return self.cpu_slowdown > 1 or any(step.cpu_slowdown for step in self.script)


@dataclass(frozen=True)
class TierFile:
    tiers: dict[str, Emulation]
    matrix: tuple[str, ...]
    format: Literal[1] = 1

    def pick(self, names: list[str] | None) -> dict[str, Emulation]:
        """The named tiers, or else those of the matrix."""
        for name in names or self.matrix:
            if name not in self.tiers:
                raise TierwiseError(
                    "bad_config",
                    f'There is no test device "{name}". '
                    f'Did you mean "{nearest(name, self.tiers)}"? '
                    f"The test devices are {', '.join(self.tiers)}.",
                )
        return {name: self.tiers[name] for name in names or self.matrix}


def load_tiers(path: Path | None = None) -> TierFile:
    """The built-in tiers, with a project's own on top. New ones join the matrix."""
    path = path or (PROJECT_TIERS if PROJECT_TIERS.is_file() else BUILT_IN)
    reader, built_in = Reader(str(path)), read_toml(BUILT_IN)
    own = reader.check(TierFile, read_toml(path))
    added = [name for name in own.get("tiers", ()) if name not in built_in["tiers"]]
    return reader.read(TierFile, merge({**built_in, "matrix": built_in["matrix"] + added}, own))


def find_tier(name: str) -> Emulation:
    return load_tiers().pick([name])[name]
