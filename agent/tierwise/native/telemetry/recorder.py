"""Decides where visits begin and end, and which counts become a batch. A visit is a stretch of use
that the collector counts as one, like a page view. This module does no I/O.
`page/telemetry/recorder.js` does the same for a page, and tests/cases/ tests the two alike."""

import unicodedata
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from tierwise.native.telemetry.visit import LONGEST_LABEL, Plan, Visit

# A box may run for months. It begins a new visit every day, so that each day's report counts it.
LONGEST_VISIT_MS = 86_400_000
Batch = dict[str, Any]
# The agent's `settings` message, with the release's id added. After a failed start, some keys are
# missing.
Facts = Mapping[str, Any]


class Recorder:
    def __init__(
        self, lot: float, now_ms: Callable[[], float], on_batch: Callable[[Batch], None]
    ) -> None:
        """`lot` is a random number from 0 to 1. The box sends telemetry only if it is below
        `telemetry_sample`."""
        self._lot, self._now_ms, self._on_batch = lot, now_ms, on_batch
        self.facts: Facts = {}
        self._visit, self._visit_began_at_ms = Visit(), now_ms()
        self._visit_tier: str | None = None  # reports go by the tier that the visit began with

    @property
    def may_send(self) -> bool:
        """Whether the settings allow telemetry to be sent. While they do not, counts stay in
        memory."""
        return self._allows(self.facts)

    def learn(self, facts: Facts) -> None:
        before = self.facts
        if before and _ends_visit(before, facts):
            is_allowed_now = before["collector"] == facts["collector"] and self._allows(facts)
            if self.may_send or is_allowed_now:
                self._make_batch()
            self._begin_visit(facts.get("tier"))
        self.facts = facts
        self._visit_tier = self._visit_tier or facts.get("tier")

    def started(self, ms: float) -> None:
        with self._counting() as visit:
            visit.count_startup(ms)

    def failed_to_start(self, code: str) -> None:
        self._visit.has_failed = True
        self.incident("error", code)

    def frame(self, result: Mapping[str, Any]) -> None:
        if self.facts.get("collector"):
            with self._counting() as visit:
                visit.count_frame(result, self.facts["budgetMs"])

    def incident(self, kind: str, code: str, plan: Plan = None) -> None:
        with self._counting() as visit:
            visit.count_incident(kind, code, plan)

    def plan_changed(self, change: Mapping[str, Any]) -> None:
        reason, previous = change["reason"], change["previous"]
        if reason != "start":
            self.incident("plan_change", reason, previous)
        if reason == "overrun" and self._visit.give_up(previous):
            self.incident("gave_up", reason, previous)

    def forget_visit(self) -> None:
        self._begin_visit(self.facts.get("tier"))

    def flush(self) -> None:
        if self.may_send:
            self._make_batch()

    @contextmanager
    def _counting(self) -> Iterator[Visit]:
        if self._now_ms() - self._visit_began_at_ms > LONGEST_VISIT_MS:
            self.flush()
            self._begin_visit(self.facts.get("tier"))
        yield self._visit
        if self._visit.is_full:
            self.flush()

    def _begin_visit(self, tier: str | None) -> None:
        self._visit, self._visit_began_at_ms = Visit(), self._now_ms()
        self._visit_tier = tier

    def _allows(self, facts: Facts) -> bool:
        return bool(facts and facts["collector"] and facts["consent"]) and (
            self._lot < float(facts["sample"])
        )

    def _make_batch(self) -> None:
        if counts := self._visit.take_counts():
            labels = {
                "release": self.facts["release"],
                "tier": _label(self._visit_tier or "unknown"),
                "cohort": _label(self.facts["cohort"]),
                "browser": _label(self.facts["browser"]),
                "device_id": _label(self.facts["deviceId"]),
                "device": self.facts.get("device"),
            }
            self._on_batch({"format": 2, **labels, **counts})


def _ends_visit(before: Facts, after: Facts) -> bool:
    """A visit belongs to one release, one cohort and one collector."""

    def changes(key: str) -> bool:
        return bool((before[key] or "") != (after[key] or ""))

    has_moved = bool(before["collector"]) and changes("collector")
    return changes("release") or changes("cohort") or has_moved


def _label(text: str | None) -> str:
    """The collector refuses a whole batch for one label that is long or has control characters."""
    characters = [c for c in text or "" if not unicodedata.category(c).startswith("C")]
    return "".join(characters[:LONGEST_LABEL])
