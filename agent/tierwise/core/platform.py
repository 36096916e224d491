"""What the agent needs from the place where it runs."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from tierwise.core.plan import Plan
from tierwise.errors import TierwiseError
from tierwise.formats.model import Tensors
from tierwise.formats.release import PinnedFile, Variant
from tierwise.formats.settings import VisionSettings


class FileError(TierwiseError):
    """A pinned file could not be had. Every plan that needs it is out for a while."""

    def __init__(self, code: str, message: str, sha256: str) -> None:
        super().__init__(code, message)
        self.sha256 = sha256


class Frame(Protocol):
    @property
    def width(self) -> int: ...
    @property
    def height(self) -> int: ...
    @property
    def timestamp(self) -> float: ...
    async def preload(self, placement: Any) -> None:
        """A chance to read the pixels that `prepare` will want, where waiting makes it quicker."""

    def close(self) -> None: ...


class Pipeline(Protocol):
    """One variant's way from a frame to tensors, and from tensors to a result."""

    @property
    def can_prepare_early(self) -> bool: ...
    def placement(self, frame: Any, settings: VisionSettings) -> Any: ...
    def prepare(self, frame: Any, settings: VisionSettings) -> tuple[Tensors, Any]:
        """The model's inputs, and the context that `decode` needs."""

    def decode(self, outputs: Tensors, context: Any, settings: VisionSettings) -> Any: ...
    def prepare_picture(self, picture: NDArray[np.uint8]) -> Tensors: ...
    def signature(self, outputs: Tensors) -> NDArray[np.float64]: ...


class Decider(Protocol):
    def decide(self, result: Any, frame: Any, settings: VisionSettings) -> dict[str, Any]:
        """Tracks, applies rules and hooks, and returns the plain result with its events."""

    def new_scene(self) -> None: ...


class Session(Protocol):
    """A loaded model in a disposable runtime. Failures are raised as `TierwiseError`."""

    async def run(self, feeds: Tensors, timeout_ms: float) -> Tensors: ...
    def on_death(self, listener: Callable[[TierwiseError], None]) -> None:
        """Sets the one listener for a death between runs. `close` is not a death."""

    def close(self) -> None: ...


class Platform(Protocol):
    @property
    def decider(self) -> Decider: ...
    def now_ms(self) -> float: ...
    def epoch_ms(self) -> float: ...
    def remember(self, findings: dict[str, Any], serving: Plan | None) -> None: ...
    def has_head_start(self, plan: Plan) -> bool:
        """Whether this plan began to load before the agent could choose."""

    def has(self, file: PinnedFile) -> bool: ...
    async def prefetch(self, file: PinnedFile) -> None: ...
    def attempting(self, plan: Plan) -> AbstractAsyncContextManager[None]:
        """Leaves a mark that outlives the process, for as long as the plan is loading."""

    def emit(self, name: str, detail: object) -> None: ...
    def pipeline(self, variant: Variant) -> Pipeline: ...
    async def read(self, file: PinnedFile) -> bytes: ...
    async def open(self, plan: Plan, timeout_ms: float) -> Session: ...
