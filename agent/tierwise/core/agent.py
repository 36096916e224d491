"""The agent: finds a plan, and answers frames with it."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from tierwise.core.launcher import Launcher, LivePlan
from tierwise.core.platform import Frame, Platform
from tierwise.core.search import find_plan
from tierwise.core.situation import Situation, describe
from tierwise.core.verification import require_finite
from tierwise.schema import camel_case, to_data


class Agent:
    def __init__(self, situation: Situation, platform: Platform) -> None:
        self._situation = situation
        self._platform = platform
        self._turn = asyncio.Lock()
        self._live: LivePlan

    async def start(self) -> None:
        launcher = Launcher(self._platform, self._situation.release.pictures, self._turn)
        self._live = await find_plan(self._situation, launcher, self._platform)
        device = to_data(self._situation.device, camel_case)
        status = {"state": "serving", "plan": self._plan(), "capabilities": device}
        self._platform.emit("status", status)

    async def infer(self, open_frame: Callable[[], Awaitable[Frame]]) -> dict[str, Any]:
        async with self._turn:
            live, config, now = self._live, self._situation.config, self._platform.now_ms
            frame = await open_frame()
            try:
                started = now()
                feeds, context = live.pipeline.prepare(frame, config)
                prepared = now()
                outputs = await live.session.run(feeds, config.load_timeout_ms)
                ran = now()
                require_finite(outputs)
                result = live.pipeline.decode(outputs, context, config).to_plain()
            finally:
                frame.close()
            timings = {
                "preprocessMs": prepared - started,
                "runMs": ran - prepared,
                "decodeMs": now() - ran,
            }
            size = {"width": frame.width, "height": frame.height}
            return {**result, "timings": timings, "frame": size, "plan": self._plan()}

    def explain(self) -> dict[str, Any]:
        ranking = self._situation.ranking(self._platform.now_ms())
        return {
            "descriptor": to_data(self._situation.device, camel_case),
            "config": to_data(self._situation.config, camel_case),
            "plan": self._plan(),
            "candidates": [describe(c, c.plan == self._live.plan) for c in ranking],
        }

    def _plan(self) -> dict[str, Any]:
        plan = self._live.plan
        over = self._live.median_ms * 1.15 > self._situation.config.budget_ms
        return {
            "variant": plan.variant.id,
            "backend": plan.backend,
            "threads": plan.threads,
            "tier": self._situation.device.tier,
            "overBudget": over,
        }
