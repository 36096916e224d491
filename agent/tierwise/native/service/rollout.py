"""Runs the release that the config names. A new one takes over only once it serves, and gives
way to the last good one if its frames then fail."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any

from tierwise.core.plans.platform import Frame
from tierwise.core.serve.agent import Agent
from tierwise.core.serve.loop import FrameSource
from tierwise.core.serve.result import Result
from tierwise.errors import FileError, TierwiseError, error_from
from tierwise.native.box import Box
from tierwise.native.locate import Deployment, Locator, Version, stamp_of
from tierwise.native.service.probation import CAMERA_ERRORS, Probation
from tierwise.native.service.updates import Actions, News, Updater, news_at_take_over
from tierwise.native.threads import in_thread

# A poll tries a release that failed again after this long. SIGHUP tries it again at once.
RETRY_AFTER_MS = 600_000


class Rollout:
    agent: Agent
    deployment: Deployment

    def __init__(
        self, box: Box, locator: Locator, emit: Callable[[str, Any], None], live_source: str | None
    ) -> None:
        """`live_source` names the camera or stream, unless the frames come from files."""
        self._box, self._locator, self._emit = box, locator, emit
        self._is_live = live_source is not None
        self._has_camera = live_source is not None and "://" not in live_source
        self._updater = Updater(
            Actions(
                fetch_latest=lambda: in_thread(locator.latest),
                reconfigure=self._reconfigure,
                replace=self._replace,
                stamp_of=lambda url: in_thread(lambda: stamp_of(url)),
                report=self._report_failed_update,
                now_ms=lambda: 1000 * time.monotonic(),
            )
        )
        self._speaker: object = None
        self._watching: asyncio.Task[None] | None = None
        self._in_use, self._updating = asyncio.Lock(), asyncio.Lock()
        self._probation: Probation | None = None
        self._good_before: Version | None = None
        self._going_back: asyncio.Task[None] | None = None
        # It went back to the last good camera, which has not given a frame either.
        self._awaits_a_camera = False

    @property
    def is_behind(self) -> bool:
        return self._updater.is_behind

    @property
    def are_polls_off(self) -> bool:
        """Whether the config turns polling off by setting `config_poll_s` to null. If the key is
        merely left out, polling goes on, or the box would never see a rollback."""
        layers = self.deployment.layers
        is_named = any("config_poll_s" in layer for layer in layers.stack)
        return is_named and layers.resolve().config_poll_s is None

    async def start(self) -> None:
        """Starts the latest release, or the last good one if the latest cannot be fetched. For a
        live source, the last good one is tried after any kind of failure."""
        latest, is_new = None, False
        try:
            latest = await in_thread(self._locator.latest)
            is_new = self._is_live and self._locator.is_new(latest)
            await self._begin(latest, must_be_whole=is_new)
        except TierwiseError as error:
            if not (self._is_live or error.code == "fetch_failed"):
                raise
            for deployment in await in_thread(lambda: list(self._locator.fallbacks())):
                with suppress(TierwiseError):
                    await self._begin(deployment)
                    self._updater.note_failure(error, latest)
                    return
            if not (latest and is_new and isinstance(error, FileError)):
                raise
            # With nothing to go back to, the plans whose files are there are better than none.
            await self._begin(latest)

    async def _begin(self, deployment: Deployment, must_be_whole: bool = False) -> None:
        self._speaker = speaker = object()
        relay = self._relay(speaker, deployment, [])
        self.agent = await self._launch(deployment, relay, must_be_whole)
        self.deployment = deployment
        self._settle()

    async def _launch(
        self, deployment: Deployment, emit: Callable[[str, Any], None], must_be_whole: bool
    ) -> Agent:
        """Starts an agent. An agent that meets a missing or wrong file usually goes on with another
        plan. With `must_be_whole` it fails instead, so that a half-uploaded release never takes
        over."""
        faults: list[TierwiseError] = []

        def hear(name: str, detail: Any) -> None:
            emit(name, detail)
            is_on_trial = must_be_whole and not starting.done()
            if is_on_trial and name == "plan_failed" and "url" in detail:
                faults.append(error_from(detail))
                starting.cancel()

        starting = asyncio.create_task(self._box.start(deployment, hear))
        try:
            return await starting
        except asyncio.CancelledError:
            if faults:
                raise faults[0] from None
            raise

    def stop(self) -> None:
        if self._going_back:
            self._going_back.cancel()
        self._stop_agent()

    def _stop_agent(self) -> None:
        self._speaker = None
        self.agent.stop()

    async def infer(self, open_frame: Callable[[], Awaitable[Frame]]) -> Result:
        async with self._in_use:
            return await self.agent.infer(open_frame)

    async def watch(self, open_source: Callable[[], FrameSource]) -> None:
        """Runs the loop until the source ends. When a new release takes over, it continues on the
        same source. A camera is opened again when its settings change."""
        source, capture = open_source(), self._capture_of(self.deployment)
        while True:
            async with self._in_use:
                if capture != self._capture_of(self.deployment):
                    source, capture = open_source(), self._capture_of(self.deployment)
                watching = self._watching = asyncio.create_task(self.agent.watch(source))
                try:
                    await asyncio.wait([watching])
                finally:
                    watching.cancel()
            if not watching.cancelled():
                return watching.result()

    async def reload(self, is_asked_for: bool) -> None:
        if is_asked_for:
            self._updater.forget_failures()
        async with self._updating:
            retry_after_ms = 0 if self._awaits_a_camera else RETRY_AFTER_MS
            await self._updater.check(self.deployment, retry_after_ms)

    def hear_result(self, result: Result) -> None:
        self._awaits_a_camera = False
        verdict = self._probation.hear_result(bool(result.carried)) if self._probation else None
        if verdict == "proven":
            self._locator.settle_on(self.deployment)  # the last good one's files may go now
        elif verdict == "good" and self._is_live:
            self._locator.mark_good(self.deployment.version)
        elif verdict == "good":
            self._locator.mark_good_without_a_camera(self.deployment)

    def hear_error(self, error: TierwiseError) -> None:
        probation, good = self._probation, self._good_before
        if not (probation and probation.hear_error(error.code) == "bad" and good):
            return
        self._locator.mark_good(good)
        # The results for files must come from the release that was asked for.
        if self._is_live:
            self._probation = None
            going_back = self._go_back(self.deployment, probation, good, error)
            self._going_back = asyncio.create_task(going_back)

    async def _go_back(
        self, failing: Deployment, probation: Probation, version: Version, error: TierwiseError
    ) -> None:
        async with self._updating:
            with suppress(TierwiseError):
                good = await in_thread(lambda: self._locator.open(*version))
                is_of_camera = error.code in CAMERA_ERRORS
                would_help = not is_of_camera or self._capture_of(good) != self._capture_of(failing)
                if would_help and self.deployment is failing:
                    self._good_before = None  # it is tried only once
                    await self._updater.go_back(failing, good, error)
                    self._awaits_a_camera = is_of_camera
            if self.deployment is failing:
                self._probation = probation

    def _capture_of(self, deployment: Deployment) -> object:
        return deployment.capture if self._has_camera else None

    def _report_failed_update(self, cause: str) -> None:
        message = f"The config or release could not be taken up, so the last one stays. {cause}"
        self._emit("error", {"code": "update_failed", "message": message})

    async def _reconfigure(self, latest: Deployment) -> None:
        self._box.require_runtimes(latest.layers)
        await self.agent.configure(latest.layers)
        async with AsyncExitStack() as stack:
            if self._capture_of(latest) != self._capture_of(self.deployment):
                await stack.enter_async_context(self._between_frames())
            self.deployment = latest
            self._settle()

    @asynccontextmanager
    async def _between_frames(self) -> AsyncIterator[None]:
        if self._watching:
            self._watching.cancel()
        async with self._in_use:
            yield

    async def _replace(self, latest: Deployment) -> None:
        speaker, held = object(), list[News]()
        is_new = latest.id != self.deployment.id
        agent = await self._launch(latest, self._relay(speaker, latest, held), is_new)
        async with self._between_frames():
            self._stop_agent()
            self.agent, self.deployment, self._speaker = agent, latest, speaker
        self._settle()
        for name, detail in news_at_take_over(held, latest.id):
            self._emit(name, detail)

    def _relay(
        self, speaker: object, deployment: Deployment, held: list[News]
    ) -> Callable[[str, Any], None]:
        """Makes the `emit` function for one agent, which `speaker` identifies. Its messages are
        passed on while it is the current agent. Until then they are gathered in `held`."""

        def emit(name: str, detail: Any) -> None:
            detail = {**detail, "release": deployment.id} if name == "settings" else detail
            if speaker is self._speaker:
                self._emit(name, detail)
            else:
                held.append((name, detail))

        return emit

    def _settle(self) -> None:
        self._locator.settle_on(self.deployment)
        good = self._locator.last_good
        self._good_before = None if good == self.deployment.version else good
        self._probation = Probation()

    async def restore_state(self) -> None:
        """Puts back what a restart without the network needs, if the state folder was wiped."""
        self._locator.renew_notes(self.deployment)
        hashes = {self.deployment.id, *(file.sha256 for file in self.deployment.release.files)}
        await in_thread(lambda: self._box.store.refill(hashes))
