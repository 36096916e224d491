"""Runs a plan on the verification pictures, to check its answers and to time it."""

from collections.abc import Callable
from statistics import median, median_low
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tierwise.core.choose.ranking import USUAL_TAIL
from tierwise.core.plans.events import Timed, Verified
from tierwise.core.plans.life import Life
from tierwise.core.plans.platform import Session
from tierwise.core.plans.verification import require_finite, require_match
from tierwise.formats.config import Config
from tierwise.vision.stage import Stage

# A run that takes this many times too long has hung.
HANG_FACTOR = 10
MOST_TIMED_RUNS = 5
# One run settles the question when it is this many times under or over the budget.
CLEAR_MARGIN = 2
MOST_TIMING_MS = 1_000


class LivePlan(NamedTuple):
    """A plan with what it takes to run it."""

    life: Life
    session: Session
    stage: Stage


class TrialRuns(NamedTuple):
    live: LivePlan
    pictures: NDArray[np.uint8]
    now_ms: Callable[[], float]

    async def check(self, index: int, timeout_ms: float) -> float:
        """Raises unless the answer is right. Returns how long the run took."""
        life, session, stage = self.live
        feeds = stage.prepare_picture(self.pictures[index])
        started_ms = self.now_ms()
        outputs = await session.run(feeds, timeout_ms)
        took_ms = self.now_ms() - started_ms
        require_finite(outputs)
        require_match(stage.signature(outputs), life.plan.variant.references, index)
        return took_ms

    async def verify(self, config: Config) -> Verified:
        """A new session's first run compiles shaders and warms caches, so its time says little."""
        first_ms = await self.check(0, config.load_timeout_ms)
        if first_ms > MOST_TIMING_MS + config.budget_ms:
            times = await self._check_from(1, config.load_timeout_ms)
            if min(times) > CLEAR_MARGIN * config.budget_ms:
                return Verified(self.live.life.id, median(times), is_far_too_slow=True)
        return Verified(self.live.life.id, first_ms)

    async def time(self, config: Config) -> Timed:
        """It checks the pictures that `verify` has not."""
        life, timeout_ms = self.live.life, config.load_timeout_ms
        # Frames are waiting. Only a GPU, with shaders to compile for a new size, may be long.
        if life.opens_its_session or life.plan.is_on_cpu:
            timeout_ms = max(config.run_timeout_ms, HANG_FACTOR * life.run_ms)
        times = await self._check_from(1 if life.opens_its_session else 0, timeout_ms)
        while _is_undecided(times, config.budget_ms):
            times.append(await self.check(len(times) % len(self.pictures), timeout_ms))
        return Timed(life.id, median_low(times))

    async def _check_from(self, first: int, timeout_ms: float) -> list[float]:
        return [await self.check(index, timeout_ms) for index in range(first, len(self.pictures))]


def _is_undecided(times: list[float], budget_ms: float) -> bool:
    share = median(times) * USUAL_TAIL / budget_ms
    is_clear = share < 1 / CLEAR_MARGIN or (share > CLEAR_MARGIN and len(times) > 1)
    return not is_clear and len(times) < MOST_TIMED_RUNS and sum(times) < MOST_TIMING_MS
