"""What to do about a config that has been read again. It does no I/O of its own, and
`page/release/updates.js` is its twin: tests/cases/ holds the two to the same behaviour."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any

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
    report: Callable[[str], None]
    now_ms: Callable[[], float]


class Updater:
    def __init__(self, actions: Actions) -> None:
        self._actions = actions
        # Why the config cannot be read, for as long as that lasts.
        self._outage: str | None = None
        # The last version that was read but failed, and when.
        self._refused: tuple[object, float] | None = None

    @property
    def is_behind(self) -> bool:
        return self._outage is not None or self._refused is not None

    def forget_failures(self) -> None:
        """The next check then tries whatever it finds, and reports whatever goes wrong."""
        self._outage = self._refused = None

    def note_outage(self, cause: str) -> None:
        if cause != self._outage:
            self._actions.report(cause)
        self._outage = cause

    async def check(self, running: Deployment, retry_after_ms: float) -> None:
        """Each outage and each version that fails is reported once. Such a version is tried again
        later, since it may only have met a bad network."""
        if not (latest := await self._fetch_latest()):
            return
        version = _version_of(latest)
        refused = self._refused if self._refused and self._refused[0] == version else None
        if refused and self._actions.now_ms() - refused[1] < retry_after_ms:
            return
        try:
            if version != _version_of(running):
                await self._take_up(latest, running)
            self._refused = None
        except Exception as error:
            self._refused = (version, self._actions.now_ms())
            if not refused:
                self._actions.report(as_plain(error)["message"])

    async def _fetch_latest(self) -> Deployment | None:
        try:
            latest = await self._actions.fetch_latest()
        except Exception as error:
            self.note_outage(as_plain(error)["message"])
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
    """What is told when a new agent takes over, of all that it said while it was starting. Its
    settings come first, because they begin the visit that the rest is counted in."""

    def last(wanted: str) -> list[News]:
        return [news for news in held if news[0] == wanted][-1:]

    failures = [news for news in held if news[0] in ("plan_failed", "error")]
    change = {"reason": "release", "detail": f"release {release_id[:12]} took over"}
    plans = [(name, {**plan, **change}) for name, plan in last("plan")]
    return [*last("settings"), *failures, *last("status"), *plans]
