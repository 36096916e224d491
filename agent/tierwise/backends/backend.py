"""What every backend says about itself."""

from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, Final, Literal, Protocol

UNKNOWN: Final = "unknown"
Unknown = Literal["unknown"]
Precision = Literal["fp32", "fp16", "int8"]
PRECISION_SPEEDUP: dict[Precision, float] = {"fp32": 1.0, "fp16": 1.4, "int8": 2.2}


@dataclass(frozen=True)
class BackendFacts:
    """What the probe found of one backend."""

    available: bool = False
    reason: str = ""
    name: str = UNKNOWN
    software: bool | Unknown = UNKNOWN
    features: tuple[str, ...] = ()
    limits: dict[str, float] = field(default_factory=dict)


class Browser(Protocol):
    """What a probe may touch. The platform passes it in, so that no backend imports `js`."""

    @property
    def scope(self) -> Any:
        """The worker's global object."""

    @property
    def has_simd(self) -> bool: ...
    def member(self, parent: Any, *path: str) -> Any:
        """`parent?.a?.b`, with None for both null and undefined."""

    def options(self, **members: object) -> Any:
        """A plain JavaScript object."""


@dataclass(frozen=True)
class InBrowser:
    """How a backend is found and started in a browser.

    `probe` also gets the backend's options from the config, and may raise or hang. `runtimes` names
    the builds of a runtime that have the backend. `translate` turns the config's options into those
    that the browser takes.
    """

    probe: Callable[[Browser, dict[str, Any]], Awaitable[BackendFacts]]
    runtimes: tuple[str, ...]
    translate: Callable[[dict[str, Any]], dict[str, Any]] = dict


@dataclass(frozen=True)
class OnBox:
    """An execution provider of onnxruntime, and the package that brings it."""

    provider: str
    package: str
    features: tuple[str, ...] = ()
    # The backend that runs the operators that this one cannot. Without one, the CPU does.
    backed_by: str | None = None

    def probe(self, installed: Collection[str], version: str) -> BackendFacts:
        if self.provider not in installed:
            return BackendFacts(reason=f"onnxruntime {version} here has no {self.provider}")
        return BackendFacts(True, name=f"{self.provider} {version}", features=self.features)


@dataclass(frozen=True)
class Estimate:
    """Figures that only choose which plan to try first, since one timing corrects them all.
    A CPU's rate is that of one fp32 thread at a CPU score of 1. The others are assumptions."""

    gflops: float
    overhead_ms: float
    runtime_mb: float
    # A loading model exists as downloaded bytes, as a parsed graph and as packed weights.
    copies_of_weights: float
    software_gflops: float | None = None


@dataclass(frozen=True)
class Outage:
    """A failure that takes down more than one plan. An error with one of these codes bars every
    backend whose outage has the same name."""

    name: str
    codes: tuple[str, ...]


# All of a browser's GPU backends live in its one GPU process.
GPU_PROCESS = Outage("gpu", ("gpu_lost", "run_timeout", "load_timeout"))
DRIVER_FAULTS = ("run_timeout", "load_timeout", "runtime_crashed")


@dataclass(frozen=True)
class Backend:
    name: str
    host: InBrowser | OnBox
    # For a "cpu" backend, the agent sets the number of threads. A "gpu" backend counts towards the
    # device's tier.
    processor: Literal["cpu", "gpu", "other"]
    # The precisions of the ordinary variants that this backend runs.
    precisions: tuple[Precision, ...]
    estimate: Estimate
    # The features that the probe must find, for a precision.
    needs: Mapping[Precision, tuple[str, ...]] = field(default_factory=dict)
    outage: Outage | None = None
    is_compiled_for_one_size: bool = False
    # Whether the same file gives the same answers on each visit. That is not so on a GPU, whose
    # driver can change without notice.
    is_reproducible: bool = False
    # Whether its runtime reads and writes WebGPU buffers, so that a frame can stay on the GPU.
    takes_gpu_buffers: bool = False
    session_options: Mapping[str, Any] = field(default_factory=dict)
    # The session options that turn on graph capture, if this backend has it.
    graph_capture_options: Mapping[str, Any] | None = None
    # Another backend on the same processor. A slow-down that is measured on either backend is
    # assumed for both.
    keeps_pace_with: str | None = None
