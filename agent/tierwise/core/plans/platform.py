"""What the agent needs from the place where it runs."""

from collections.abc import Callable
from typing import Any, Protocol

from tierwise.core.choose.plan import Plan
from tierwise.errors import TierwiseError
from tierwise.formats.model import Tensors
from tierwise.formats.reduction import EVERYTHING, Wanted
from tierwise.formats.release import ModelVariant, PinnedFile
from tierwise.vision.input.geometry import Picture
from tierwise.vision.input.order import Feeds


class Frame(Picture, Protocol):
    # Whether its video has jumped in time since the last frame that was answered.
    follows_jump: bool

    @property
    def was_held_up(self) -> bool:
        """Whether a one-off check has delayed it, so that its times say nothing of the plan."""

    async def load(self, for_gpu: bool = False) -> None:
        """Gets the pixels, so that `read` need not wait. Only one frame is loaded at a time. With
        `for_gpu`, they may be left for a GPU to read."""

    def close(self) -> None: ...


class Session(Protocol):
    """A plan's loaded models, in one disposable runtime. Failures are raised as `TierwiseError`."""

    async def run(
        self, name: str, feeds: Feeds, timeout_ms: float, wanted: Wanted = EVERYTHING
    ) -> Tensors:
        """`name` is a variant's `session_name`."""

    def on_death(self, listener: Callable[[TierwiseError], None]) -> None:
        """Sets the one listener for a death between runs. `close` is not a death."""

    def close(self) -> None: ...


class Platform(Protocol):
    def now_ms(self) -> float: ...
    def epoch_ms(self) -> float: ...
    def remember(self, findings: dict[str, Any], serving: Plan | None) -> None: ...
    def has_head_start(self, plan: Plan) -> bool:
        """Whether this plan began to load before the agent could choose."""

    def has(self, file: PinnedFile) -> bool: ...
    async def prefetch(self, file: PinnedFile) -> None: ...
    async def mark_attempt(self, plan: Plan) -> None:
        """Leaves a mark that outlives the process, in case loading this plan kills it."""

    def clear_attempt(self) -> None: ...
    def emit(self, name: str, detail: object) -> None: ...
    async def read(self, file: PinnedFile) -> bytes: ...
    async def open(self, plan: Plan, timeout_ms: float) -> Session:
        """With its first stage loaded."""

    async def add(self, session: Any, plan: Plan, part: ModelVariant, timeout_ms: float) -> None:
        """Loads a later stage into a session that `open` gave."""
