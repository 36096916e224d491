"""Brings a plan up: loads it, verifies it and times it."""

import asyncio
from dataclasses import dataclass
from statistics import median, median_low

import numpy as np
from numpy.typing import NDArray

from tierwise.core.plan import Plan
from tierwise.core.platform import Pipeline, Platform, Session
from tierwise.core.selection import USUAL_TAIL, Candidate
from tierwise.core.verification import require_finite, require_match
from tierwise.formats.config import Config
from tierwise.formats.descriptor import CPU_BACKENDS
from tierwise.formats.release import Pictures

# A run that takes this many times too long has hung.
HANG_FACTOR = 10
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
    run_ms: float

    def retire(self, *survivors: "LivePlan | None") -> None:
        """Closes the session, unless a surviving plan runs on it too."""
        if all(other is None or other.session is not self.session for other in survivors):
            self.session.close()


class Launcher:
    def __init__(self, platform: Platform, pictures: Pictures, turn: asyncio.Lock) -> None:
        self._platform = platform
        self._pinned = pictures
        self._pictures: NDArray[np.uint8] | None = None
        self._turn = turn

    async def launch(
        self, candidate: Candidate, config: Config, beside: LivePlan | None, is_proven: bool
    ) -> LivePlan:
        """`beside` is a plan that is still loaded; its session is used if it is the right one.
        A plan that `is_proven` was verified and timed on an earlier visit."""
        plan = candidate.plan
        shared = beside.session if beside and beside.plan.shares_session_with(plan) else None
        session = shared or await self._platform.open(plan, config.load_timeout_ms)
        try:
            if is_proven:
                return LivePlan(
                    plan, session, self._platform.pipeline(plan.variant), candidate.cool_ms
                )
            return await self._try_out(candidate, session, shared is not None, config)
        except BaseException:
            if shared is None:
                session.close()
            raise

    async def _try_out(
        self, candidate: Candidate, session: Session, is_warm: bool, config: Config
    ) -> LivePlan:
        plan, timeout_ms = candidate.plan, config.load_timeout_ms
        pipeline, pictures = self._platform.pipeline(plan.variant), await self._read_pictures()

        async def check(index: int) -> float:
            feeds = pipeline.prepare_picture(pictures[index])
            started = self._platform.now_ms()
            outputs = await session.run(feeds, timeout_ms)
            elapsed = self._platform.now_ms() - started
            require_finite(outputs)
            require_match(pipeline.signature(outputs), plan.variant.references, index)
            return elapsed

        async def check_the_rest() -> list[float]:
            return [await check(index) for index in range(1, len(pictures))]

        self._platform.emit("progress", {"stage": "verify"})
        # A new session's first run compiles shaders and warms caches, so its time says little.
        usual_ms = candidate.expected_ms if is_warm else await check(0)
        if not is_warm and usual_ms > MOST_TIMING_MS + config.budget_ms:
            times = await check_the_rest()  # it may be too slow to hold up frames for
            if min(times) > CLEAR_MARGIN * config.budget_ms:
                return LivePlan(plan, session, pipeline, median(times))
        # Frames wait from here on. Only a GPU, with shaders to compile for a new size, may be long.
        if not is_warm or plan.backend in CPU_BACKENDS:
            timeout_ms = max(config.run_timeout_ms, HANG_FACTOR * usual_ms)
        async with self._turn:
            times = [await check(0)] if is_warm else []
            times += await check_the_rest()
            while _is_undecided(times, config.budget_ms):
                times.append(await check(len(times) % len(pictures)))
        return LivePlan(plan, session, pipeline, median_low(times))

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
