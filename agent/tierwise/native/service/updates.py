"""Decides what to do when the config has been read again. It does no I/O of its own.
`page/release/updates.js` does the same for a page, and tests/cases/ tests the two alike."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from tierwise.errors import as_plain
from tierwise.native.locate import Deployment

# A running agent cannot take these up, so a change of one starts another agent.
READ_AT_THE_START = ("models_url", "baseline", "remember_days")
News = tuple[str, Any]


@dataclass(frozen=True)
class Actions:
    fetch_latest: Callable[[], Awaitable[Deployment]]
    reconfigure: Callable[[Deployment], Awaitable[None]]
    replace: Callable[[Deployment], Awaitable[None]]
    # Gives a text that changes when the file at a URL does, or None if the host lacks the file.
    stamp_of: Callable[[str], Awaitable[str | None]]
    report: Callable[[str], None]
    now_ms: Callable[[], float]


class Refusal(NamedTuple):
    """A release and config that were read but failed to start. If a file was the cause, `file` is
    its URL and `stamp` is what its host said of it before that try."""

    version: object
    at_ms: float
    file: str | None
    stamp: str | None


class Updater:
    def __init__(self, actions: Actions) -> None:
        self._actions = actions
        # Why the config cannot be read, for as long as that lasts.
        self._outage: str | None = None
        self._refused: Refusal | None = None
        # The last version that started well but then failed on its frames.
        self._given_up: Refusal | None = None

    @property
    def is_behind(self) -> bool:
        return self._outage is not None or self._refused is not None

    def forget_failures(self) -> None:
        """Makes the next check try whatever it finds, and report whatever goes wrong."""
        self._outage = self._refused = self._given_up = None

    def note_failure(
        self, error: Exception, failed: Deployment | None = None, stamp: str | None = None
    ) -> None:
        """Records a failure, and reports it if it is new. `failed` is the deployment that did not
        start, or None if the config or release could not even be read. `stamp` belongs to the file
        that caused the previous failure."""
        plain, last = as_plain(error), self._refused
        cause = plain["message"]
        if failed:
            is_news, file = not last or last.version != _version_of(failed), plain.get("url")
            stamp = stamp if last and last.file == file else None
            self._refused = Refusal(_version_of(failed), self._actions.now_ms(), file, stamp)
        else:
            is_news, self._outage = cause != self._outage, cause
        if is_news:
            self._actions.report(cause)

    async def check(self, running: Deployment, retry_after_ms: float) -> None:
        """Takes up the latest release and config if they have changed. A version that failed
        because of a file is tried again as soon as that file changes on its host, which takes no
        download to find out. Every failed version is also tried again after `retry_after_ms`,
        because the network may have been the cause."""
        if not (latest := await self._fetch_latest()):
            return
        version, stamp = _version_of(latest), None
        if (refused := self._refused) and refused.version == version:
            stamp = await self._actions.stamp_of(refused.file) if refused.file else None
            may_be_repaired = stamp and stamp != refused.stamp
            if not may_be_repaired and self._actions.now_ms() - refused.at_ms < retry_after_ms:
                return
        try:
            if version != _version_of(running):
                await self._take_up(latest, running)
            self._refused = None
        except Exception as error:
            self.note_failure(error, latest, stamp)

    async def go_back(self, failing: Deployment, good: Deployment, error: Exception) -> None:
        """Leaves a version whose frames fail for the last good one. If that one does not start
        either, the failing one stays."""
        with suppress(Exception):
            await self._take_up(good, failing)
            self._refused = self._given_up  # so that a second try is not reported again
            self.note_failure(error, failing)
            self._given_up = self._refused

    async def _fetch_latest(self) -> Deployment | None:
        try:
            latest = await self._actions.fetch_latest()
        except Exception as error:
            self.note_failure(error)
            return None
        self._outage = None
        return latest

    async def _take_up(self, latest: Deployment, running: Deployment) -> None:
        old, new = running.layers.resolve(), latest.layers.resolve()
        starts_alike = all(getattr(old, name) == getattr(new, name) for name in READ_AT_THE_START)
        is_alike = latest.id == running.id and starts_alike
        await (self._actions.reconfigure if is_alike else self._actions.replace)(latest)


def _version_of(deployment: Deployment) -> object:
    return deployment.id, deployment.config_file


def news_at_take_over(held: Sequence[News], release_id: str) -> list[News]:
    """Chooses which messages to publish, of those that a new agent sent while it was starting. Its
    settings come first, because they begin the telemetry visit in which the rest are counted."""

    def last(wanted: str) -> list[News]:
        return [news for news in held if news[0] == wanted][-1:]

    failures = [news for news in held if news[0] in ("plan_failed", "error")]
    change = {"reason": "release", "detail": f"release {release_id[:12]} took over"}
    plans = [(name, {**plan, **change}) for name, plan in last("plan")]
    return [*last("settings"), *failures, *last("status"), *plans]
