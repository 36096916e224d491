"""Downloads that the agent could do without: a better plan, or a fallback kept ready."""

import asyncio
from collections.abc import Callable

from tierwise.core.estimates import MB
from tierwise.core.plan import Plan
from tierwise.core.platform import Platform
from tierwise.core.situation import Situation
from tierwise.errors import TierwiseError
from tierwise.formats.descriptor import CPU_BACKENDS

# The plan below is the best that would fit if the device slowed by this much past the budget.
STEP_BELOW = 0.7
RETRY_MS = 15_000


class OptionalDownloads:
    def __init__(self, situation: Situation, platform: Platform) -> None:
        self._situation = situation
        self._platform = platform
        self._spent = 0
        self._task: asyncio.Task[None] | None = None
        self._not_before_ms = 0.0
        self._failures = 0
        self._covered: Plan | None = None

    def bytes_needed(self, plan: Plan) -> int:
        return sum(file.size for file in plan.files if not self._platform.has(file))

    def permits(self, plan: Plan) -> bool:
        needed = self.bytes_needed(plan)
        allowance = self._situation.config.optional_download_mb * MB - self._spent
        return needed == 0 or (self._situation.device.save_data is not True and needed <= allowance)

    def fetch(self, plan: Plan) -> None:
        """Caches a plan's files in the background, unless another download is under way."""
        self._begin(lambda: [plan], None)

    def keep_fallbacks_ready(self, serving: Plan) -> None:
        if serving is not self._covered:
            self._begin(lambda: self._fallbacks(serving), serving)

    def stop(self) -> None:
        if self._task:
            self._task.cancel()

    def _begin(self, plans: Callable[[], list[Plan]], covers: Plan | None) -> None:
        is_idle = self._task is None or self._task.done()
        if is_idle and self._platform.now_ms() >= self._not_before_ms:
            self._task = asyncio.create_task(self._download(plans, covers))

    async def _download(self, plans: Callable[[], list[Plan]], covers: Plan | None) -> None:
        try:
            for plan in filter(self.permits, plans()):
                for file in (file for file in plan.files if not self._platform.has(file)):
                    await self._platform.prefetch(file)
                    self._spent += file.size
            self._covered = covers or self._covered
        except TierwiseError:
            self._failures += 1
            self._not_before_ms = self._platform.now_ms() + RETRY_MS * 2 ** min(self._failures, 6)

    def _fallbacks(self, serving: Plan) -> list[Plan]:
        """Where a lost GPU would lead, and where an overrun would."""
        now_ms, situation = self._platform.now_ms(), self._situation
        ranking = situation.ranking(now_ms)
        own_ms = next((c.expected_ms for c in ranking if c.plan == serving), 0)
        on_cpu = [
            c
            for c in ranking
            if c.plan.backend in CPU_BACKENDS and c.plan.backend != serving.backend
        ]
        below = situation.ranking(now_ms, budget_ms=STEP_BELOW * own_ms)
        return [c.plan for c in (*on_cpu[:1], *below[:1]) if c.status != "rejected"]
