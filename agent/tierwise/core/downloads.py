"""Downloads that the agent could do without: a better plan, or a fallback kept ready."""

from contextlib import suppress

from tierwise.core.estimates import MB
from tierwise.core.plan import Plan
from tierwise.core.platform import Platform
from tierwise.core.situation import Situation
from tierwise.errors import TierwiseError

# The plan below is the best that would fit if the device slowed by this much past the budget.
STEP_BELOW = 0.7


class OptionalDownloads:
    def __init__(self, situation: Situation, platform: Platform) -> None:
        self._situation = situation
        self._platform = platform
        self._spent = 0

    def bytes_needed(self, plan: Plan) -> int:
        return sum(file.size for file in plan.files if not self._platform.has(file))

    def permits(self, plan: Plan) -> bool:
        needed = self.bytes_needed(plan)
        allowance = self._situation.config.optional_download_mb * MB - self._spent
        return needed == 0 or (self._situation.device.save_data is not True and needed <= allowance)

    def charge(self, plan: Plan) -> None:
        self._spent += self.bytes_needed(plan)

    async def keep_fallbacks_ready(self, serving: Plan) -> None:
        for plan in self._fallbacks(serving):
            if self.permits(plan):
                self.charge(plan)
                with suppress(TierwiseError):  # it is tried again when it is needed
                    for file in plan.files:
                        await self._platform.prefetch(file)

    def _fallbacks(self, serving: Plan) -> list[Plan]:
        """Where a lost GPU would lead, and where an overrun would."""
        now_ms, situation = self._platform.now_ms(), self._situation
        ranking = situation.ranking(now_ms)
        own_ms = next((c.expected_ms for c in ranking if c.plan == serving), 0)
        on_cpu = [c for c in ranking if c.plan.backend == "wasm" != serving.backend]
        below = situation.ranking(now_ms, budget_ms=STEP_BELOW * own_ms)
        return [c.plan for c in (*on_cpu[:1], *below[:1]) if c.status != "rejected"]
