"""Keeps one verified plan serving: starts it, changes it, and replaces it when it dies."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from tierwise.core.estimates import memory_mb
from tierwise.core.launcher import Launcher, LivePlan
from tierwise.core.plan import Plan
from tierwise.core.platform import Platform
from tierwise.core.search import search
from tierwise.core.selection import Candidate
from tierwise.core.situation import Situation
from tierwise.errors import TierwiseError, as_plain

Reason = Literal["start", "overrun", "headroom", "tuning", "config", "failure"]
FIRST_RETRY_S, LONGEST_RETRY_S = 1, 30


@dataclass(frozen=True)
class Change:
    reason: Reason
    detail: str


class Supervisor:
    def __init__(
        self,
        situation: Situation,
        platform: Platform,
        on_change: Callable[[Change | None], None],
    ) -> None:
        """`on_change` gets a `Change` for a new plan, and None for any other news."""
        self.live: LivePlan | None = None
        self.failure: TierwiseError | None = None
        # Held while a frame or a timing runs, so that neither distorts the other.
        self.turn = asyncio.Lock()
        self._situation, self._platform, self._on_change = situation, platform, on_change
        self._launcher = Launcher(platform, situation.release.pictures, self.turn)
        self._news = asyncio.Event()
        self._retry_now = asyncio.Event()
        self._work: asyncio.Task[None] | None = None
        self._is_starting = False

    @property
    def is_busy(self) -> bool:
        return self._work is not None and not self._work.done()

    async def start(self, opening: Plan | None) -> None:
        """Plans on the session of `opening` are tried before any other."""
        self._is_starting = True
        try:
            live = await self._search(opening=opening)
        finally:
            self._is_starting = False
        await self._install(live, Change("start", "the agent started"))

    async def serving(self, patient: bool = False) -> LivePlan:
        """Waits through a recovery. With no plan left it raises, unless it is `patient`."""
        while self.live is None:
            if self.failure and not patient:
                raise TierwiseError(self.failure.code, str(self.failure))
            await self._news.wait()
        return self.live

    async def settled(self) -> None:
        while self._work and self.is_busy and not self.failure:
            await self._news.wait()

    def reselect(self, change: Change, share_of_budget: float = 1) -> None:
        """Looks for the right plan in the background, while the current one goes on serving."""

        async def move() -> None:
            await self._install(await self._search(share_of_budget), change)

        self.failure = None  # calls wait for this search, which may well succeed
        self._begin(move, change)

    def try_out(
        self, candidate: Candidate, accepts: Callable[[bool], bool], change: Change
    ) -> None:
        """Times a plan in the background. `accepts` is told whether it came up, and decides."""

        async def move() -> None:
            live = await self._launch(candidate, None)
            try:
                if accepts(live is not None) and live:
                    await self._install(live, change)
            finally:
                if live:
                    live.retire(self.live)

        self._begin(move, change)

    def report_failure(self, live: LivePlan, error: TierwiseError) -> None:
        if live is not self.live:
            return
        self._record_failure(live.plan, error)
        self._let_go()
        self.reselect(Change("failure", f"{live.plan.id}: {error}"))

    def retry_now(self) -> None:
        self._retry_now.set()

    def stop(self) -> None:
        if self._work:
            self._work.cancel()
        self._let_go()

    def _begin(self, move: Callable[[], Awaitable[None]], change: Change) -> None:
        earlier = self._work

        async def work() -> None:
            if earlier and not earlier.done():
                await asyncio.wait([earlier])
            try:
                await move()
            except TierwiseError:  # nothing is usable, not even the plan that was serving
                async with self.turn:
                    self._let_go()
            except Exception as bug:
                self._platform.emit("error", as_plain(bug))
            await self._recover(change)

        if earlier:
            earlier.cancel()
        self._work = asyncio.create_task(work())
        self._work.add_done_callback(lambda _: self._announce())

    async def _recover(self, change: Change) -> None:
        pause_s = 0
        while self.live is None:
            if pause_s:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._retry_now.wait(), pause_s)
            self._retry_now.clear()
            if pause_s or not self._situation.has_usable_plan(self._platform.now_ms()):
                self._situation.ledger.pardon()
            try:
                await self._install(await self._search(), change)
            except TierwiseError as error:
                if self.failure is None:
                    self._platform.emit("error", as_plain(error))
                self.failure = error
                self._announce()
                pause_s = min(2 * pause_s or FIRST_RETRY_S, LONGEST_RETRY_S)

    async def _search(self, share_of_budget: float = 1, opening: Plan | None = None) -> LivePlan:
        situation = self._situation

        def ranking() -> list[Candidate]:
            budget_ms = situation.config.budget_ms * share_of_budget
            ranked = situation.ranking(self._platform.now_ms(), budget_ms)
            return sorted(
                ranked, key=lambda c: not (opening and c.plan.shares_session_with(opening))
            )

        tolerance = situation.config.quality_tolerance
        return await search(ranking, self._launch, lambda: self.live, tolerance)

    async def _launch(self, candidate: Candidate, held: LivePlan | None) -> LivePlan | None:
        plan, situation = candidate.plan, self._situation
        if self.live and not self.has_room_for(plan, self.live.plan):
            async with self.turn:
                self._let_go()
        was_hidden = situation.hidden
        # The same bytes in the same browser compute the same. A GPU's driver can change unseen.
        is_proven = (
            self._is_starting and candidate.source == "remembered" and plan.backend == "wasm"
        )
        try:
            async with self._platform.attempting(plan):
                live = await self._launcher.launch(
                    candidate, situation.config, held or self.live, is_proven
                )
        except Exception as error:  # whatever it is, the next plan may do better
            known = (
                error
                if isinstance(error, TierwiseError)
                else TierwiseError("internal", repr(error))
            )
            self._record_failure(plan, known)
            return None
        situation.ledger.loaded.add(plan.id)
        # A hidden tab gets less of the processor.
        if not (is_proven or was_hidden or situation.hidden):
            situation.ledger.record_timing(plan, live.run_ms, candidate.cool_ms)
        return live

    def has_room_for(self, plan: Plan, serving: Plan) -> bool:
        headroom_mb = self._situation.config.headroom_mb(self._situation.device)
        both_mb = memory_mb(plan) + memory_mb(serving)
        return plan.shares_session_with(serving) or both_mb <= headroom_mb

    async def _install(self, live: LivePlan, change: Change) -> None:
        if live is self.live:
            return
        try:
            async with self.turn:
                previous, self.live, self.failure = self.live, live, None
        finally:
            live.retire(self.live)  # only if the wait was cancelled
        if previous:
            previous.retire(live)
        live.session.on_death(lambda error: self.report_failure(live, error))
        self._announce(change)

    def _let_go(self) -> None:
        live, self.live = self.live, None
        if live:
            live.retire()
            self._announce()

    def _record_failure(self, plan: Plan, error: TierwiseError) -> None:
        self._situation.ledger.record_failure(plan, error, self._platform.now_ms())
        about = {"variant": plan.variant.id, "backend": plan.backend, "threads": plan.threads}
        self._platform.emit(
            "plan_failed", {"plan": about, "code": error.code, "message": str(error)}
        )

    def _announce(self, change: Change | None = None) -> None:
        self._news.set()
        self._news = asyncio.Event()
        self._on_change(change)
