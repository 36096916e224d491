"""Downloads that the agent could do without: a better plan, or a fallback kept ready."""

import asyncio
from collections.abc import Callable

from tierwise.core.choose.facts import FilesCached
from tierwise.core.choose.knowledge import Knowledge
from tierwise.core.choose.plan import Plan
from tierwise.core.choose.ranking import needs_no_other_runtime
from tierwise.core.plans.driver import Driver
from tierwise.core.plans.platform import Platform
from tierwise.errors import TierwiseError

# The plan below is the best that would fit if the device slowed by this much past the budget.
STEP_BELOW = 0.7
RETRY_MS = 15_000


class OptionalDownloads:
    def __init__(self, driver: Driver, platform: Platform) -> None:
        self._driver, self._platform = driver, platform
        self._task: asyncio.Task[None] | None = None
        self._not_before_ms = 0.0
        self._failures = 0
        self._covered: Plan | None = None

    def fetch(self, plan: Plan) -> None:
        """Caches a plan's files in the background, unless another download is under way."""
        self._begin(lambda: [plan], None)

    def keep_fallbacks_ready(self, serving: Plan) -> None:
        if serving is not self._covered:
            self._begin(lambda: _fallbacks(self._driver.knowledge, serving), serving)

    def stop(self) -> None:
        if self._task:
            self._task.cancel()

    def _begin(self, plans: Callable[[], list[Plan]], covers: Plan | None) -> None:
        is_idle = self._task is None or self._task.done()
        if is_idle and self._platform.now_ms() >= self._not_before_ms:
            self._task = asyncio.create_task(self._download(plans, covers))

    async def _download(self, plans: Callable[[], list[Plan]], covers: Plan | None) -> None:
        driver = self._driver
        try:
            for plan in plans():
                for file in plan.files if driver.knowledge.may_fetch(plan) else ():
                    if file not in driver.knowledge.cached:
                        await self._platform.prefetch(file)
                        driver.tell(FilesCached([file], were_optional=True))
            self._covered = covers or self._covered
        except TierwiseError:
            self._failures += 1
            self._not_before_ms = self._platform.now_ms() + RETRY_MS * 2 ** min(self._failures, 6)


def _fallbacks(knowledge: Knowledge, serving: Plan) -> list[Plan]:
    """The plans that the agent would move to if the GPU were lost, or if frames became late."""
    usable = knowledge.usable()
    own = next((c for c in usable if c.plan == serving), None)
    on_cpu = [] if serving.is_on_cpu else [c for c in usable if c.plan.is_on_cpu]
    below = knowledge.usable(budget_ms=STEP_BELOW * own.expected_ms if own else 0)
    if own and needs_no_other_runtime(own, knowledge.config):
        below = [c for c in below if c.plan.runtime == serving.runtime]
    return [candidate.plan for candidate in (*on_cpu[:1], *below[:1])]
