"""`tierwise run --native`: gives frames to the agent, publishes its output, and obeys signals."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from tierwise.core.serve.result import Delivery, Result
from tierwise.errors import TierwiseError, as_plain
from tierwise.native import system
from tierwise.native.box import Box
from tierwise.native.locate import Locator
from tierwise.native.probe import thermal
from tierwise.native.service.output import MOST_UNREAD_BYTES, Output
from tierwise.native.service.rollout import Rollout
from tierwise.native.store import Store
from tierwise.native.telemetry.sender import Telemetry
from tierwise.native.threads import in_thread
from tierwise.native.video.feed import Feed, is_image, is_live
from tierwise.vision.input.pillow import open_image

LOOK_AROUND_S = 2
RETRY_AN_UPDATE_S = 60


class Service:
    _rollout: Rollout

    def __init__(self, store: Store, locator: Locator, only_results: bool) -> None:
        self._store, self._locator = store, locator
        self._output, self._telemetry = Output(only_results), Telemetry(store)
        self._status: dict[str, Any] = {"state": "recovering", "plan": None}
        self._poll_s: float | None = None
        self._frames = 0
        self._has_failed = False
        self._reload = asyncio.Event()

    async def run(self, sources: Sequence[str], socket: Path | None) -> bool:
        """Returns whether all went well. With a camera, errors are only published, and do not make
        the run a failure."""
        work = asyncio.create_task(self._work(sources, socket))
        for ending in ("SIGTERM", "SIGINT", "SIGBREAK"):
            system.on_signal(ending, work.cancel)
        system.on_signal("SIGHUP", self._reload.set)
        self._stop, self._is_live = work.cancel, any(map(is_live, sources))
        try:
            await asyncio.wait([work])
            if not work.cancelled():
                work.result()
        finally:
            await self._telemetry.finish()
            await self._output.close()
        if (refusal := self._output.printer.error) and not isinstance(refusal, BrokenPipeError):
            raise TierwiseError(
                "output_failed", f"Results could not be written: {refusal.strerror}."
            )
        return self._is_live or not self._has_failed

    async def _work(self, sources: Sequence[str], socket: Path | None) -> None:
        started = time.monotonic()
        if socket:
            await self._output.listen(socket)
        box = await Box.probed(self._store)
        self._rollout = Rollout(
            box, self._locator, self._hear, next(filter(is_live, sources), None)
        )
        try:
            await self._rollout.start()
        except TierwiseError as error:
            self._telemetry.failed_to_start(error.code, *self._locator.last_read, box.device)
            raise
        self._telemetry.recorder.started(1000 * (time.monotonic() - started))
        chores = asyncio.gather(
            self._telemetry.run(), self._follow_config(), self._look_around(), self._keep_state()
        )
        chores.add_done_callback(self._report_a_broken_chore)
        try:
            for source in sources:
                try:
                    await (self._infer if is_image(source) else self._watch)(source)
                except TierwiseError as error:
                    self._hear("error", as_plain(error))
            await self._output.printed()
        finally:
            chores.cancel()
            self._rollout.stop()
            self._hear("status", {"state": "stopped", "plan": None})

    def _report_a_broken_chore(self, chores: asyncio.Future[Any]) -> None:
        if isinstance(error := chores.exception(), Exception):
            self._hear("error", as_plain(error))

    async def _infer(self, name: str) -> None:
        await self._output.printed(MOST_UNREAD_BYTES // 2)
        started, timestamp = time.monotonic(), 1000 * time.time()
        result = await self._rollout.infer(
            lambda: in_thread(lambda: open_image(Path(name), timestamp))
        )
        self._publish(name, result, started)

    async def _watch(self, name: str) -> None:
        from tierwise.native.video import decoding, live

        def report(error: TierwiseError) -> None:
            self._hear("error", as_plain(error))

        frames: live.LiveVideo | decoding.VideoFile | None = None
        feed: Feed | None = None

        def open_feed() -> Feed:
            nonlocal frames, feed
            if is_live(name):
                camera = self._rollout.deployment.layers.resolve().camera
                earlier = frames if isinstance(frames, live.LiveVideo) else None
                frames = live.LiveVideo(name, camera, report, earlier)
            else:
                frames = decoding.VideoFile(name, report)
            feed = Feed(
                frames,
                partial(self._publish, decoding.without_password(name)),
                lambda: self._output.printed(MOST_UNREAD_BYTES // 2),
            )
            return feed

        try:
            await self._rollout.watch(open_feed)
        finally:
            if frames:
                frames.close()
        if feed and feed.error:
            raise feed.error

    def _publish(
        self, source: str, result: Result, taken_at: float, dropped: int | None = None
    ) -> None:
        # This frame finished just as the signal to stop came.
        if self._status["state"] == "stopped":
            return
        self._rollout.hear_result(result)
        self._frames += 1
        latency_ms = 1000 * (time.monotonic() - taken_at)
        plain = result.to_plain(Delivery(self._frames, latency_ms, dropped))
        self._telemetry.recorder.frame(plain)
        self._output.publish(
            "result", {"file": source, "release": self._rollout.deployment.id, **plain}
        )
        for event in result.events:
            self._output.publish("event", dict(event))
        if self._output.printer.error:
            self._stop()

    def _hear(self, name: str, detail: Any) -> None:
        recorder = self._telemetry.recorder
        if name == "settings":
            self._poll_s = detail["pollS"] or self._poll_s
            self._telemetry.learn(detail)
        elif name == "status":
            previous, self._status = self._status["state"], detail
            if detail["state"] != previous:
                self._output.publish("state", {"state": detail["state"], "previous": previous})
            # A camera can wait for the agent to recover, but a run over files has to end.
            if detail["state"] == "failed" and not self._is_live:
                self._has_failed = True
                self._stop()
        elif name == "plan":
            recorder.plan_changed(detail)
            self._output.publish("plan", detail)
        elif name == "plan_failed":
            recorder.incident("plan_failed", detail["code"], detail["plan"])
            self._output.publish("plan_failed", detail)
        elif name == "error":
            self._has_failed |= detail["code"] != "update_failed"
            recorder.incident("error", detail["code"], self._status["plan"])
            self._output.publish("error", detail)
            self._rollout.hear_error(TierwiseError(detail["code"], detail["message"]))

    async def _follow_config(self) -> None:
        while True:
            poll_s = None if self._rollout.are_polls_off else self._poll_s
            with suppress(TimeoutError):
                await asyncio.wait_for(self._reload.wait(), poll_s or RETRY_AN_UPDATE_S)
            is_asked_for = self._reload.is_set()
            self._reload.clear()
            if is_asked_for or poll_s or self._rollout.is_behind:
                await self._rollout.reload(is_asked_for)

    async def _keep_state(self) -> None:
        while True:
            await asyncio.sleep(LOOK_AROUND_S)
            try:
                await self._rollout.restore_state()
            except TierwiseError:  # the host is away, and the loaded model serves without it
                await asyncio.sleep(RETRY_AN_UPDATE_S)

    async def _look_around(self) -> None:
        while True:
            self._rollout.agent.signal(hidden=False, pressure=await in_thread(thermal))
            await asyncio.sleep(LOOK_AROUND_S)
