"""Carries out the lifecycle's actions on a platform, and tells it what came of them."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from itertools import count
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from tierwise.core.choose.facts import TimePassed
from tierwise.core.choose.knowledge import Knowledge
from tierwise.core.plans import actions, events
from tierwise.core.plans.life import LAUNCHING, Life
from tierwise.core.plans.lifecycle import Lifecycle
from tierwise.core.plans.platform import Platform, Session
from tierwise.core.plans.trial_runs import HANG_FACTOR, LivePlan, TrialRuns, verification_pictures
from tierwise.core.plans.verification import require_finite
from tierwise.errors import TierwiseError
from tierwise.formats.config import Config
from tierwise.formats.model import Tensors
from tierwise.formats.release import ModelVariant
from tierwise.vision.input.order import Feeds
from tierwise.vision.pipeline.pipeline import Pipeline
from tierwise.vision.stage import Stage

T = TypeVar("T")
# A bad frame can cause these errors. Any other failure of a run ends the session.
MAY_BE_THE_FRAMES_FAULT = ("non_finite", "runtime_error")


class Driver:
    def __init__(
        self,
        knowledge: Knowledge,
        platform: Platform,
        stage_of: Callable[[ModelVariant], Stage],
        on_news: Callable[[actions.News | None], None],
    ) -> None:
        """`on_news` also gets None, whenever the knowledge or the state may have changed."""
        self.lifecycle = Lifecycle(knowledge)
        self._platform, self._stage_of, self._on_news = platform, stage_of, on_news
        self._sessions: dict[int, Session] = {}
        self._later_stages: dict[int, dict[str, asyncio.Task[None]]] = {}
        self._live: LivePlan | None = None
        self._turns: dict[int, asyncio.Future[Life]] = {}
        self._call_ids = count(1)
        self._job: asyncio.Task[None] | None = None
        self._retry: asyncio.TimerHandle | None = None
        self._pictures: NDArray[np.uint8] | None = None
        self._has_mark = False
        self._changed = asyncio.Event()

    @property
    def knowledge(self) -> Knowledge:
        return self.lifecycle.knowledge

    def tell(self, *news: events.Event) -> None:
        self._handle(TimePassed(self._platform.now_ms()), *news)
        self._on_news(None)

    async def until(self, holds: Callable[[], object]) -> None:
        while not holds():
            await self._changed.wait()

    def live(self, life: Life) -> LivePlan:
        if not self._live or self._live.life is not life:
            pipeline = Pipeline.of(self.knowledge.release, life.plan.variant, self._stage_of)
            self._live = LivePlan(life, self._sessions[life.session], pipeline)
        return self._live

    async def call(self, work: Callable[[LivePlan], Awaitable[T]]) -> T:
        """Does `work` on the serving plan, and on the next if `run` fails in it. It waits through
        a recovery, and raises if no plan is left."""
        call, has_result = next(self._call_ids), False
        life = self.lifecycle.pass_through(call)
        try:
            life = life or await self._turn(call, events.CallArrived(call))
            while True:
                try:
                    result = await work(self._live_or_failed(life))
                except _RunError as failure:
                    failed = events.RunFailed(call, failure.cause, failure.is_sound)
                else:
                    has_result = True
                    return result
                life = await self._turn(call, failed)
        finally:
            self._turns.pop(call, None)
            if self.lifecycle.pass_through(call, has_ended=True):
                self._wake()
            else:
                self.tell(events.CallEnded(call, has_result))

    async def run(self, live: LivePlan, config: Config, stage: str, feeds: Feeds) -> Tensors:
        """Runs the model. Only the `work` that was given to `call` should use this."""
        usual_ms = live.life.run_ms * self.knowledge.timings.drift_of(live.life.plan)
        if stage in live.batching and isinstance(batch := next(iter(feeds.values())), np.ndarray):
            usual_ms *= len(batch)
        timeout_ms = max(self.knowledge.config.run_timeout_ms, HANG_FACTOR * usual_ms)
        try:
            outputs = await live.run(stage, feeds, timeout_ms, config)
            require_finite(outputs, code="non_finite")
        except TierwiseError as error:
            is_doubtful = error.code in MAY_BE_THE_FRAMES_FAULT
            raise _RunError(error, is_doubtful and await self._is_sound(live, timeout_ms)) from None
        return outputs

    def _live_or_failed(self, life: Life) -> LivePlan:
        if cause := self.lifecycle.ended_by:  # between its admission and now
            raise _RunError(cause, is_sound=False)
        return self.live(life)

    def _turn(self, call: int, event: events.Event) -> asyncio.Future[Life]:
        turn = self._turns[call] = asyncio.get_running_loop().create_future()
        self.tell(event)
        return turn

    def _handle(self, *news: events.Event) -> None:
        for action in self.lifecycle.handle(*news):
            self._perform(action)
        if self._has_mark and not self.lifecycle.lives.find(*LAUNCHING):
            self._has_mark = False
            self._platform.clear_attempt()
        self._wake()

    def _wake(self) -> None:
        self._changed.set()
        self._changed.clear()

    def _perform(self, action: actions.Action) -> None:
        match action:
            case actions.Admit(call, life):
                if not self._turns[call].done():  # its caller may have been cancelled
                    self._turns[call].set_result(life)
            case actions.Refuse(call, error):
                if not self._turns[call].done():
                    self._turns[call].set_exception(error)
            case actions.Load(life):
                self._begin(life, self._load)
            case actions.Verify(life):
                self._begin(life, self._verify)
            case actions.Time(life):
                self._begin(life, self._time)
            case actions.Cancel():
                if self._job:
                    self._job.cancel()
            case actions.Release(session):
                self._later_stages.pop(session, None)
                if opened := self._sessions.pop(session, None):  # a failed load closes its own
                    opened.close()
            case actions.WakeAfter(pause_ms):
                if self._retry:
                    self._retry.cancel()
                loop = asyncio.get_running_loop()
                self._retry = loop.call_later(pause_ms / 1000, self.tell, events.RetryDue())
            case _:
                self._on_news(action)

    def _begin(self, life: Life, step: Callable[[Life], Coroutine[Any, Any, events.Event]]) -> None:
        async def job() -> None:
            try:
                outcome = await step(life)
            except TierwiseError as error:
                outcome = events.LaunchFailed(life.id, error)
            except Exception as error:  # whatever it is, the next plan may do better
                outcome = events.LaunchFailed(life.id, TierwiseError("internal", repr(error)))
            self._job = None
            self.tell(outcome)

        self._job = asyncio.create_task(job())

    async def _load(self, life: Life) -> events.Loaded:
        self._has_mark = True
        await self._platform.mark_attempt(life.plan)
        if life.opens_its_session:
            session = await self._platform.open(life.plan, self.knowledge.config.load_timeout_ms)
            self._sessions[life.session] = session
            session.on_death(lambda error: self.tell(events.SessionDied(life.session, error)))
        for part in life.plan.parts[1:]:
            await self._add(life, part)
        return events.Loaded(life.id)

    async def _add(self, life: Life, part: ModelVariant) -> None:
        """Loads a later stage. The load goes on even if its plan is given up, so the next plan that
        needs the same stage waits for that load."""
        if not life.opens_its_session and part.file not in self.knowledge.cached:
            await self._platform.prefetch(part.file)  # frames would wait for the runtime's download
        loads = self._later_stages.setdefault(life.session, {})
        load = loads.get(part.session_name)
        if load is None or (load.done() and load.exception()):
            session, timeout_ms = (
                self._sessions[life.session],
                self.knowledge.config.load_timeout_ms,
            )
            load = asyncio.create_task(self._platform.add(session, life.plan, part, timeout_ms))
            load.add_done_callback(lambda task: task.cancelled() or task.exception())
            loads[part.session_name] = load
        await asyncio.shield(load)

    async def _verify(self, life: Life) -> events.Verified:
        runs = await self._trial_runs(self.live(life))
        self._platform.emit("progress", {"stage": "verify"})
        return await runs.verify(self.knowledge.config)

    async def _time(self, life: Life) -> events.Timed:
        return await (await self._trial_runs(self.live(life))).time(self.knowledge.config)

    async def _is_sound(self, live: LivePlan, timeout_ms: float) -> bool:
        try:
            await (await self._trial_runs(live)).check(0, timeout_ms)
        except TierwiseError:
            return False
        return True

    async def _trial_runs(self, live: LivePlan) -> TrialRuns:
        if self._pictures is None:
            self._pictures = await verification_pictures(self._platform, self.knowledge.release)
        return TrialRuns(live, self._pictures, self._platform.now_ms)


class _RunError(Exception):
    """Sets a runtime's failures apart from those of the user's code, or of reading the frame."""

    def __init__(self, cause: TierwiseError, is_sound: bool) -> None:
        self.cause, self.is_sound = cause, is_sound
