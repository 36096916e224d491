"""The public route: checks a batch, and answers only once it is on disk."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Collection

import msgspec
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response

from tierwise.collector.batch import MOST_BYTES, OLDEST_S, Batch, read_batch
from tierwise.collector.store import Store
from tierwise.listening import is_loopback

MOST_WAITING = 5_000
# A commit costs much the same for one batch as for a hundred, and no page is waiting for it. So the
# writer gathers batches until they stop arriving for a moment, or until the longest time is up.
LULL_S, LONGEST_GATHERING_S = 0.003, 0.2
BODY_TIMEOUT_S = 20
# Anyone may ask for /health, so its trial write is made no more often than this.
BETWEEN_TRIALS_S, TRIAL_TIMEOUT_S = 1, 5
log = logging.getLogger("tierwise")


class Ingest:
    """`origins` may hold "*". Without any, only pages on this machine are let in."""

    def __init__(self, store: Store, origins: Collection[str], rate: int) -> None:
        self._store, self._origins, self._rate = store, origins, rate
        self._waiting: list[tuple[Batch, asyncio.Future[tuple[int, str]]]] = []
        self._writer: asyncio.Task[None] | None = None
        self._failed: list[Batch] = []
        self._trial: asyncio.Task[bool] | None = None
        self._next_trial_at = 0.0
        # For the rate limit, addresses are held for one second, and only in memory.
        self._second, self._requests = 0, Counter[str]()

    async def receive(self, request: Request) -> Response:
        origin = request.headers.get("origin")
        if origin is not None and not self._is_allowed(origin):
            return PlainTextResponse("This origin is not allowed. Add it with --origin.", 403)
        status, message = await self._handle(request)
        return PlainTextResponse(message, status, {"Access-Control-Allow-Origin": origin or "*"})

    async def can_write(self) -> bool:
        """It tries a write of its own, because a load balancer sends no batches to a collector
        that is unwell, and so no batch would show that it has recovered."""
        if self._trial is None or (self._trial.done() and time.monotonic() > self._next_trial_at):
            self._next_trial_at = time.monotonic() + BETWEEN_TRIALS_S
            self._trial = asyncio.create_task(self._try_writing())
        done, _ = await asyncio.wait([self._trial], timeout=TRIAL_TIMEOUT_S)
        return any(trial.result() for trial in done) and not self._failed

    async def _try_writing(self) -> bool:
        # A small write can succeed where real ones fail, as on a disk that is nearly full. Trying
        # the failed batches again is safe, since none is ever counted twice.
        if self._failed:
            return await self._commit(self._failed)
        try:
            await asyncio.to_thread(self._store.try_writing)
        except Exception as error:
            log.error("Cannot write to the database: %s", getattr(error, "orig", error))
            return False
        return True

    async def _handle(self, request: Request) -> tuple[int, str]:
        if self._is_too_fast(request.client.host if request.client else ""):
            return 429, f"One address may send {self._rate} batches a second."
        if len(self._waiting) >= MOST_WAITING:
            return 503, "The database is behind. Send it again later."
        body = bytearray()
        try:
            async with asyncio.timeout(BODY_TIMEOUT_S):
                async for chunk in request.stream():
                    body += chunk
                    if len(body) > MOST_BYTES:
                        return 413, f"A batch may have {MOST_BYTES} bytes."
            batch = read_batch(body)
        except (ClientDisconnect, TimeoutError):
            return 408, "The batch did not arrive whole."
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            return 400, f"This is no batch of format 1 or 2: {error}"
        age = request.query_params.get("age_s", "0")
        if not (age.isdecimal() and len(age) < 10):
            return 400, "age_s must be a whole number of seconds."
        batch.age_s = min(int(age), OLDEST_S)
        stored = asyncio.Future[tuple[int, str]]()
        self._waiting.append((batch, stored))
        if self._writer is None or self._writer.done():
            self._writer = asyncio.create_task(self._write())
        return await stored

    async def _write(self) -> None:
        """All the batches that arrived during one commit go into the next one together."""
        while self._waiting:
            await self._gather()
            taken, self._waiting = self._waiting, []
            is_stored = await self._commit([batch for batch, _ in taken])
            refusal = (503, "The database is unavailable. Send it again later.")
            for _, answer in taken:
                if not answer.cancelled():
                    answer.set_result((204, "") if is_stored else refusal)

    async def _commit(self, batches: list[Batch]) -> bool:
        try:
            await asyncio.to_thread(self._store.write, batches, time.time())
        except Exception as error:
            log.error("Could not store %d batches: %s", len(batches), getattr(error, "orig", error))
            self._failed = batches
            return False
        self._failed = []
        return True

    async def _gather(self) -> None:
        count, deadline = 0, time.monotonic() + LONGEST_GATHERING_S
        while count < len(self._waiting) and time.monotonic() < deadline:
            count = len(self._waiting)
            await asyncio.sleep(LULL_S)

    def _is_allowed(self, origin: str) -> bool:
        if self._origins:
            return origin in self._origins or "*" in self._origins
        return is_loopback(origin)

    def _is_too_fast(self, address: str) -> bool:
        if (second := int(time.monotonic())) != self._second:
            self._second, self._requests = second, Counter()
        self._requests[address] += 1
        return self._requests[address] > self._rate
