"""Decides when a box's counts become a batch, and when batches are sent."""

import asyncio
import random
import time
from contextlib import suppress
from typing import Any

from tierwise.backends.backend import UNKNOWN
from tierwise.core.serve.reporting import platform_settings
from tierwise.formats.config import Config
from tierwise.formats.descriptor import Descriptor
from tierwise.native.store import Store
from tierwise.native.telemetry.outbox import Outbox
from tierwise.native.telemetry.visit import Tally
from tierwise.native.threads import in_thread

# A box never leaves, so a visit lasts a day, and each day's report has it.
LONGEST_VISIT_S = 86_400
FIRST_PAUSE_S, LONGEST_PAUSE_S = 1, 120
LAST_SEND_S = 2
TICK_S = 0.1
LAST_FAILURE = "failed-start.json"


class Telemetry:
    def __init__(self, store: Store) -> None:
        self._store, self._lot = store, random.random()
        self._facts: dict[str, Any] = {}
        self._outbox: Outbox | None = None
        self._flushed_at = self._visit_began_at = time.monotonic()
        self._has_mail = asyncio.Event()
        self.tally = Tally()

    def learn(self, facts: dict[str, Any]) -> None:
        """`facts` are the agent's `settings`, and the release."""
        before = self._facts
        if before and any(
            facts.get(key) != before.get(key) for key in ("release", "cohort", "collector")
        ):
            self._new_visit()
        elif before:  # reports go by the tier that the visit began with
            facts = {**facts, "tier": before["tier"]}
        self._facts = facts
        is_open = facts["collector"] and facts["consent"] and self._lot < facts["sample"]
        self._outbox = Outbox(self._store, facts["collector"]) if is_open else None
        self._has_mail.set()

    def failed_to_start(self, code: str, release: str, config: Config, device: Descriptor) -> None:
        """The arguments stand in for the `settings` that an agent may not have lived to give."""
        if not self._facts:
            labels = {"tier": UNKNOWN, "browser": device.browser, "device": None}
            self.learn({**platform_settings(config), **labels, "release": release})
        # A service is restarted every few seconds, and would outnumber a healthy fleet.
        failure = [release, code, time.time() // LONGEST_VISIT_S]
        if not self._outbox or self._store.read(LAST_FAILURE).get("failure") == failure:
            self.tally = Tally()
            return
        self._store.write(LAST_FAILURE, {"failure": failure})
        self.tally.has_failed = True
        self.tally.incident("error", code, None)

    def frame(self, result: dict[str, Any]) -> None:
        if self._outbox:
            self.tally.frame(result, self._facts["budgetMs"])
            if self.tally.is_full:
                self.flush()

    def flush(self) -> None:
        self._flushed_at = time.monotonic()
        if (batch := self.tally.take()) and self._outbox:
            facts = self._facts
            names = {
                "tier": "tier",
                "cohort": "cohort",
                "browser": "browser",
                "device_id": "deviceId",
            }
            labels = {name: _label(facts[key]) for name, key in names.items()}
            self._outbox.add(
                {**batch, **labels, "release": facts["release"], "device": facts["device"]}
            )
            self._has_mail.set()

    async def run(self) -> None:
        await asyncio.gather(self._keep_flushing(), self._keep_sending())

    async def finish(self) -> None:
        """What does not leave at once stays on disk for the next start."""
        self.flush()
        if self._outbox:
            with suppress(TimeoutError):
                await asyncio.wait_for(in_thread(self._outbox.send), LAST_SEND_S)

    async def _keep_flushing(self) -> None:
        while True:
            await asyncio.sleep(TICK_S)
            if time.monotonic() - self._visit_began_at > LONGEST_VISIT_S:
                self._new_visit()
            elif time.monotonic() - self._flushed_at >= self._facts.get("intervalS", 30):
                self.flush()

    async def _keep_sending(self) -> None:
        pause_s = 0
        while await self._has_mail.wait():
            self._has_mail.clear()
            if not self._outbox or await in_thread(self._outbox.send):
                pause_s = 0
                continue
            pause_s = min(2 * pause_s or FIRST_PAUSE_S, LONGEST_PAUSE_S)
            await asyncio.sleep(pause_s * random.uniform(0.5, 1))  # a fleet must not return at once
            self._has_mail.set()

    def _new_visit(self) -> None:
        self.flush()
        self.tally, self._visit_began_at = Tally(), time.monotonic()


def _label(text: str | None) -> str:
    return "".join(filter(str.isprintable, text or ""))[:64]
