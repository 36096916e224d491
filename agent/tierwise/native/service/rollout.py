"""Runs the release that the config names. A new one takes over only once it serves."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from tierwise.core.plans.platform import Frame
from tierwise.core.serve.agent import Agent
from tierwise.core.serve.loop import FrameSource
from tierwise.core.serve.result import Result
from tierwise.errors import TierwiseError, as_plain
from tierwise.native.box import Box
from tierwise.native.locate import Deployment, Locator
from tierwise.native.threads import in_thread

# A poll gives a release that failed another try after this long; a signal does so at once.
RETRY_AFTER_S = 600
READ_AT_THE_START = ("models_url", "baseline", "remember_days")


class Rollout:
    agent: Agent
    deployment: Deployment

    def __init__(self, box: Box, locator: Locator, emit: Callable[[str, Any], None]) -> None:
        self._box, self._locator, self._emit = box, locator, emit
        self._refused: tuple[object, float] = (None, 0)
        self._speaker: object = None
        self.is_behind = False
        self._watching: asyncio.Task[None] | None = None
        self._in_use = asyncio.Lock()

    async def start(self, must_serve: bool) -> None:
        """Offline, the last good release serves. If it `must_serve`, it does whatever is wrong."""
        try:
            await self._begin(await in_thread(self._locator.latest))
        except TierwiseError as error:
            if not (must_serve or error.code == "fetch_failed"):
                raise
            for deployment in await in_thread(lambda: list(self._locator.fallbacks())):
                with suppress(TierwiseError):
                    await self._begin(deployment)
                    self._refuse(str(error), str(error))
                    return
            raise

    async def _begin(self, deployment: Deployment) -> None:
        self._speaker = speaker = object()
        self.agent = await self._box.start(deployment, self._relay(speaker, deployment, []))
        self.deployment = deployment
        self._settle()

    def stop(self) -> None:
        self._speaker = None
        self.agent.stop()

    async def infer(self, open_frame: Callable[[], Awaitable[Frame]]) -> Result:
        async with self._in_use:
            return await self.agent.infer(open_frame)

    async def watch(self, source: FrameSource) -> None:
        """Returns at the source's end, through any change of release."""
        while True:
            async with self._in_use:
                watching = self._watching = asyncio.create_task(self.agent.watch(source))
                try:
                    await asyncio.wait([watching])
                finally:
                    watching.cancel()
            if not watching.cancelled():
                return watching.result()

    async def reload(self, is_asked_for: bool) -> None:
        state: object = None
        try:
            latest = await in_thread(self._locator.latest)
            state = (latest.id, latest.config_file)
            if state == (self.deployment.id, self.deployment.config_file):
                self.is_behind = False
            elif is_asked_for or not self._was_refused(state):
                await (self._reconfigure if self._is_alike(latest) else self._move_to)(latest)
                self._settle()
        except Exception as error:
            cause = as_plain(error)["message"]
            if is_asked_for or not self._was_refused(state or cause):
                self._refuse(state or cause, cause)

    def _refuse(self, state: object, cause: str) -> None:
        self._refused, self.is_behind = (state, time.monotonic() + RETRY_AFTER_S), True
        message = f"The config or release could not be taken up, so the last one stays. {cause}"
        self._emit("error", {"code": "update_failed", "message": message})

    def _is_alike(self, latest: Deployment) -> bool:
        old, new = self.deployment.layers.resolve(), latest.layers.resolve()
        is_read_alike = all(getattr(old, key) == getattr(new, key) for key in READ_AT_THE_START)
        return latest.id == self.deployment.id and is_read_alike

    def _was_refused(self, state: object) -> bool:
        return state == self._refused[0] and time.monotonic() < self._refused[1]

    async def _reconfigure(self, latest: Deployment) -> None:
        self._box.require_runtimes(latest.layers)
        await self.agent.configure(latest.layers)
        self.deployment = latest

    async def _move_to(self, latest: Deployment) -> None:
        speaker, held = object(), list[tuple[str, Any]]()
        agent = await self._box.start(latest, self._relay(speaker, latest, held))
        if self._watching:
            self._watching.cancel()
        async with self._in_use:
            self.stop()
            self.agent, self.deployment, self._speaker = agent, latest, speaker
        detail = f"release {latest.id[:12]} took over"
        for name, news in held:
            if name != "status" or news["plan"]:  # the camera saw no recovery
                self._emit(
                    name,
                    {**news, "reason": "release", "detail": detail} if name == "plan" else news,
                )

    def _relay(
        self, speaker: object, deployment: Deployment, held: list[tuple[str, Any]]
    ) -> Callable[[str, Any], None]:
        """Only the current release is heard. `held` gathers what one says before its turn."""

        def emit(name: str, detail: Any) -> None:
            detail = {**detail, "release": deployment.id} if name == "settings" else detail
            if speaker is self._speaker:
                self._emit(name, detail)
            else:
                held.append((name, detail))

        return emit

    def _settle(self) -> None:
        self.is_behind = False
        self._locator.mark_good(self.deployment)
        in_use = {self.deployment.id, *(file.sha256 for file in self.deployment.release.files)}
        self._box.store.evict(in_use, self.deployment.layers.resolve().spare_cache_mb)
