"""What one visit leaves for the next: timings, wrong answers, and loads that killed the tab."""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Annotated, Literal

from tierwise.core.estimates import memory_mb
from tierwise.core.ledger import Ledger
from tierwise.core.plan import Plan, Tuning
from tierwise.core.selection import Timing
from tierwise.errors import TierwiseError
from tierwise.formats.descriptor import Descriptor
from tierwise.formats.schema import Between, Reader

DAY_MS = 86_400_000
# One unfinished load may be a closed lid or a swiped-away app.
CRASHES_TO_AVOID_A_PLAN = 2
# Where there is no lighter plan, a pause is enough to break a loop of crashes and reloads.
PAUSE_AFTER_CRASHES_MS = 600_000


@dataclass(frozen=True)
class Note:
    at_ms: float
    run_ms: Annotated[float, Between(0.01)] | None = None
    wrong_answer: str | None = None
    crashes: int = 0


@dataclass(frozen=True)
class Recall:
    """Notes by plan. It is stored by release, which pins the runtimes."""

    device: str
    notes: dict[str, Note] = field(default_factory=dict)
    tuning: Tuning = field(default_factory=Tuning)
    format: Literal[1] = 1

    @classmethod
    def restore(cls, stored: object, device: Descriptor, oldest_ms: float) -> "Recall":
        fresh = cls(_fingerprint(device))
        try:
            recall = Reader("storage").read(cls, stored)
        except TierwiseError:  # absent, damaged or from the future: all of it can be learned again
            return fresh
        notes = {plan: note for plan, note in recall.notes.items() if note.at_ms > oldest_ms}
        return replace(recall, notes=notes) if notes and recall.device == fresh.device else fresh

    def with_crashes(self, plan_ids: Iterable[str], now_ms: float) -> "Recall":
        notes = dict(self.notes)
        for plan_id in plan_ids:
            note = notes.get(plan_id, Note(now_ms))
            notes[plan_id] = replace(note, at_ms=now_ms, crashes=note.crashes + 1)
        return replace(self, notes=notes)

    def with_findings(self, ledger: Ledger, now_ms: float) -> "Recall":
        notes = {
            plan_id: replace(note, crashes=0) if plan_id in ledger.loaded else note
            for plan_id, note in self.notes.items()
        }
        for plan_id, timing in ledger.timings.items():
            if timing.source == "measured":
                notes[plan_id] = Note(now_ms, run_ms=round(timing.run_ms, 2))
        for plan_id, reason in ledger.wrong_answers.items():
            notes[plan_id] = Note(now_ms, wrong_answer=reason)
        return replace(self, notes=notes, tuning=ledger.tuning)

    def brief(self, ledger: Ledger, plans: list[Plan]) -> None:
        for plan in plans:
            note = self.notes.get(plan.id)
            if note and note.run_ms:
                ledger.timings[plan.id] = Timing(note.run_ms, "remembered")
            if note and note.wrong_answer:
                ledger.rule_out(plan.id, f"on an earlier visit it {note.wrong_answer}")

    def crash_bans(self, plans: list[Plan], since_ms: float) -> dict[str, str]:
        """The plans to avoid, each with its reason."""
        bans = {}
        for plan in plans:
            note = self.notes.get(plan.id)
            if note and note.crashes >= CRASHES_TO_AVOID_A_PLAN and note.at_ms > since_ms:
                reason = f"the tab died {note.crashes} times while loading {plan.id}"
                for other in plans:
                    is_same_load = other.variant.file == plan.variant.file
                    if is_same_load or memory_mb(other) >= memory_mb(plan):
                        bans[other.id] = f"{reason}, and this is no lighter"
        return bans


def _fingerprint(device: Descriptor) -> str:
    lasting = (device.browser, device.cores, device.memory_mb, sorted(device.backends.items()))
    return f"{zlib.crc32(repr(lasting).encode()):08x}"
