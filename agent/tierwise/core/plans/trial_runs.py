"""Runs a plan on the verification pictures, to check its answers and to time it."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from statistics import median, median_low
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tierwise.core.choose.ranking import USUAL_TAIL
from tierwise.core.plans.events import Timed, Verified
from tierwise.core.plans.life import Life
from tierwise.core.plans.platform import Platform, Session
from tierwise.core.plans.verification import require_finite, require_match, require_second_frame
from tierwise.errors import TierwiseError
from tierwise.formats.config import Config
from tierwise.formats.model import Tensors
from tierwise.formats.reduction import Wanted
from tierwise.formats.release import ModelVariant, Release
from tierwise.vision.input.order import Feeds
from tierwise.vision.pipeline.pipeline import Pipeline
from tierwise.vision.pipeline.runner import stacked, unstacked

# A run that takes this many times too long has hung.
HANG_FACTOR = 10
MOST_TIMED_RUNS = 5
# One run settles the question when it is this many times under or over the budget.
CLEAR_MARGIN = 2
MOST_TIMING_MS = 1_000


class LivePlan:
    """A plan with what it takes to run it."""

    def __init__(self, life: Life, session: Session, pipeline: Pipeline) -> None:
        self.life, self.session, self.pipeline = life, session, pipeline
        parts = () if life.plan.has_fixed_size else life.plan.variant.stages
        # The stages that take several crops in one run.
        self.batching = frozenset(part.stage for part in parts if part.takes_batches)
        # For inputs of a stage's other widths, by their shape, where those are loaded apart.
        self._sessions_by_shape: dict[str, dict[tuple[int, ...], str]] = {}
        for part in life.plan.parts:
            if part is not life.plan.variant.by_stage[part.stage]:
                shape = pipeline.stages[part.stage].model.input.shape(part.width, part.height)
                self._sessions_by_shape.setdefault(part.stage, {})[shape] = part.session_name
        self._requests: dict[str, tuple[Config | None, str, Wanted]] = {}

    def run(
        self, stage: str, feeds: Feeds, timeout_ms: float, config: Config | None = None
    ) -> Awaitable[Tensors]:
        """Runs one stage. If `config` is given, the runtime may shrink the outputs to what a result
        under that config needs."""
        if stage not in self._requests or self._requests[stage][0] is not config:
            wanted = self.pipeline.stages[stage].wanted(None if stage in self.batching else config)
            name = self.life.plan.variant.by_stage[stage].session_name
            self._requests[stage] = config, name, wanted
        _, name, wanted = self._requests[stage]
        if by_shape := self._sessions_by_shape.get(stage):
            name = by_shape.get(next(iter(feeds.values())).shape, name)
        return self.session.run(name, feeds, timeout_ms, wanted)


class TrialRuns(NamedTuple):
    live: LivePlan
    pictures: NDArray[np.uint8]
    now_ms: Callable[[], float]

    async def check(self, index: int, timeout_ms: float) -> float:
        """Raises unless every stage's answer is right. Returns how long the runs took."""
        parts = self.live.life.plan.variant.by_stage.values()
        return sum([await self._check_stage(part, (index,), timeout_ms) for part in parts])

    async def verify(self, config: Config) -> Verified:
        """A new session's first run compiles shaders and warms caches, so its time says little."""
        first_ms = await self.check(0, config.load_timeout_ms)
        for name, part in self.live.life.plan.variant.by_stage.items():
            if name in self.live.batching:
                await self._check_stage(part, (0, 1), config.load_timeout_ms)
            if part.references.second_frame:
                await self._check_state(part, config.load_timeout_ms)
            for other in part.at_other_widths:
                await self._check_stage(other, (0,), config.load_timeout_ms)
        if first_ms > MOST_TIMING_MS + config.budget_ms:
            times = await self._check_from(1, config.load_timeout_ms)
            if min(times) > CLEAR_MARGIN * config.budget_ms:
                return Verified(self.live.life.id, median(times), is_far_too_slow=True)
        return Verified(self.live.life.id, first_ms)

    async def time(self, config: Config) -> Timed:
        """Times the plan, and checks its answers to the pictures that `verify` did not use."""
        life, timeout_ms = self.live.life, config.load_timeout_ms
        # Frames are waiting, so the time-out is short. The exception is a GPU plan that may have to
        # compile shaders for a new input size.
        if life.opens_its_session or life.plan.is_on_cpu:
            timeout_ms = max(config.run_timeout_ms, HANG_FACTOR * life.run_ms)
        times = await self._check_from(1 if life.opens_its_session else 0, timeout_ms)
        while _is_undecided(times, config.budget_ms):
            times.append(await self.check(len(times) % len(self.pictures), timeout_ms))
        return Timed(life.id, median_low(times))

    async def _check_stage(
        self, part: ModelVariant, indices: Sequence[int], timeout_ms: float
    ) -> float:
        name, references = part.stage, part.references
        stage = self.live.pipeline.stages[name].at_width(part.width)
        feeds = stacked([stage.prepare_picture(self.pictures[index]) for index in indices])
        started_ms = self.now_ms()
        outputs = await self.live.run(name, {**feeds}, timeout_ms)
        took_ms = self.now_ms() - started_ms
        with self._naming(name):
            require_finite(outputs)
            for index, own in zip(indices, unstacked(outputs, len(indices)), strict=True):
                require_match(stage.signature(own), references, index)
        return took_ms

    async def _check_state(self, part: ModelVariant, timeout_ms: float) -> None:
        stage, state = self.live.pipeline.stages[part.stage], Tensors()
        for picture in self.pictures[:2]:
            feeds: Feeds = {**stage.prepare_picture(picture), **state}
            outputs = await self.live.run(part.stage, feeds, timeout_ms)
            state = stage.next_state(outputs)
        with self._naming(part.stage):
            require_finite(outputs)
            require_second_frame(stage.signature(outputs), part.references)

    @contextmanager
    def _naming(self, stage: str) -> Iterator[None]:
        try:
            yield
        except TierwiseError as error:
            where = f' (in the stage "{stage}")' if self.live.life.plan.variant.stages else ""
            raise TierwiseError(error.code, f"{error}{where}") from None

    async def _check_from(self, first: int, timeout_ms: float) -> list[float]:
        return [await self.check(index, timeout_ms) for index in range(first, len(self.pictures))]


async def verification_pictures(platform: Platform, release: Release) -> NDArray[np.uint8]:
    pinned = release.pictures
    pixels = np.frombuffer(await platform.read(pinned.file), np.uint8)
    return pixels.reshape(pinned.count, pinned.side, pinned.side, 3)


def _is_undecided(times: list[float], budget_ms: float) -> bool:
    share = median(times) * USUAL_TAIL / budget_ms
    is_clear = share < 1 / CLEAR_MARGIN or (share > CLEAR_MARGIN and len(times) > 1)
    return not is_clear and len(times) < MOST_TIMED_RUNS and sum(times) < MOST_TIMING_MS
