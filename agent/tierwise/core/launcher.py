"""Brings a plan up: loads it, verifies it and times it."""

import asyncio
from dataclasses import dataclass
from statistics import median

import numpy as np
from numpy.typing import NDArray

from tierwise.core.config import Config
from tierwise.core.plan import Plan
from tierwise.core.platform import Pipeline, Platform, Session
from tierwise.core.release import Pictures
from tierwise.core.selection import USUAL_TAIL
from tierwise.core.verification import require_finite, require_match

MOST_TIMED_RUNS = 5
# One run settles the question when it is this many times under or over the budget.
CLEAR_MARGIN = 2
MOST_TIMING_MS = 1_000


@dataclass(frozen=True, eq=False)
class LivePlan:
    """A plan that has reproduced its references, and so may serve."""

    plan: Plan
    session: Session
    pipeline: Pipeline
    median_ms: float

    def retire(self, successor: "LivePlan | None" = None) -> None:
        if successor is None or successor.session is not self.session:
            self.session.close()


class Launcher:
    def __init__(self, platform: Platform, pictures: Pictures, turn: asyncio.Lock) -> None:
        self._platform = platform
        self._pinned = pictures
        self._pictures: NDArray[np.uint8] | None = None
        self._turn = turn

    async def launch(self, plan: Plan, config: Config, beside: LivePlan | None) -> LivePlan:
        """`beside` is a plan that is still loaded; its session is used if it is the right one."""
        pictures = await self._read_pictures()
        shared = beside.session if beside and beside.plan.shares_session_with(plan) else None
        session = shared or await self._platform.open(plan, config.load_timeout_ms)
        try:
            return await self._try_out(plan, session, pictures, config)
        except BaseException:
            if shared is None:
                session.close()
            raise

    async def _try_out(
        self, plan: Plan, session: Session, pictures: NDArray[np.uint8], config: Config
    ) -> LivePlan:
        pipeline = self._platform.pipeline(plan.variant)

        async def check(index: int) -> float:
            started = self._platform.now_ms()
            feeds = pipeline.prepare_picture(pictures[index])
            outputs = await session.run(feeds, config.load_timeout_ms)
            elapsed = self._platform.now_ms() - started
            require_finite(outputs)
            require_match(pipeline.signature(outputs), plan.variant.references, index)
            return max(elapsed, 0.1)  # coarse clocks can read zero

        self._platform.emit("progress", {"stage": "verify"})
        # The first run compiles shaders and warms caches, so its time says little.
        first_ms = await check(0)
        self._platform.emit("progress", {"stage": "verify"})
        if first_ms > MOST_TIMING_MS:  # too slow to hold up the frames that are being served
            times = [await check(index) for index in range(1, len(pictures))]
            return LivePlan(plan, session, pipeline, median(times))
        async with self._turn:
            times = [await check(index) for index in range(1, len(pictures))]
            while _is_undecided(times, config.budget_ms):
                times.append(await check(len(times) % len(pictures)))
        return LivePlan(plan, session, pipeline, median(times))

    async def _read_pictures(self) -> NDArray[np.uint8]:
        if self._pictures is None:
            pinned = self._pinned
            pixels = np.frombuffer(await self._platform.read(pinned.file), np.uint8)
            self._pictures = pixels.reshape(pinned.count, pinned.side, pinned.side, 3)
        return self._pictures


def _is_undecided(times: list[float], budget_ms: float) -> bool:
    share = median(times) * USUAL_TAIL / budget_ms
    is_clear = share < 1 / CLEAR_MARGIN or (share > CLEAR_MARGIN and len(times) > 1)
    return not is_clear and len(times) < MOST_TIMED_RUNS and sum(times) < MOST_TIMING_MS
