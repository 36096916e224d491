"""What earlier visits teach this one: timings, wrong answers, and loads that killed the tab."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from tierwise.core.choose.estimates import memory_mb
from tierwise.core.choose.plan import Plan
from tierwise.core.choose.ranking import Timing
from tierwise.errors import TierwiseError
from tierwise.formats.descriptor import Descriptor
from tierwise.formats.memory import Memory, Note, fingerprint
from tierwise.formats.schema import Reader

DAY_MS = 86_400_000
# One unfinished load may be a closed lid or a swiped-away app.
CRASHES_TO_AVOID_A_PLAN = 2
# Where there is no lighter plan, a pause is enough to break a loop of crashes and reloads.
PAUSE_AFTER_CRASHES_MS = 600_000


def restored(stored: object, device: Descriptor, oldest_ms: float) -> Memory:
    fresh = Memory(fingerprint(device))
    try:
        memory = Reader("storage").read(Memory, stored)
    except TierwiseError:  # absent, damaged or from the future: all of it can be learned again
        return fresh
    notes = {plan: note for plan, note in memory.notes.items() if note.at_ms > oldest_ms}
    return replace(memory, notes=notes) if notes and memory.device == fresh.device else fresh


def with_crashes(memory: Memory, plan_ids: Iterable[str], epoch_ms: float) -> Memory:
    notes = dict(memory.notes)
    for plan_id in plan_ids:
        note = notes.get(plan_id, Note(epoch_ms))
        notes[plan_id] = replace(note, at_ms=epoch_ms, crashes=note.crashes + 1)
    return replace(memory, notes=notes)


def with_this_visit(
    memory: Memory,
    loaded: Collection[str],
    timings: Mapping[str, Timing],
    wrong_answers: Mapping[str, str],
    epoch_ms: float,
) -> Memory:
    notes = {
        plan_id: replace(note, crashes=0) if plan_id in loaded else note
        for plan_id, note in memory.notes.items()
    }
    for plan_id, timing in timings.items():
        if timing.source == "measured":
            notes[plan_id] = Note(epoch_ms, run_ms=round(timing.run_ms, 2))
    for plan_id, reason in wrong_answers.items():
        notes[plan_id] = Note(epoch_ms, wrong_answer=reason)
    return replace(memory, notes=notes)


def remembered_timings(memory: Memory, plans: list[Plan]) -> dict[str, Timing]:
    notes = _notes_on(memory, plans)
    return {plan.id: Timing(note.run_ms, "remembered") for plan, note in notes if note.run_ms}


def wrong_answer_bans(memory: Memory, plans: list[Plan]) -> dict[str, str]:
    return {
        plan.id: f"on an earlier visit it {note.wrong_answer}"
        for plan, note in _notes_on(memory, plans)
        if note.wrong_answer
    }


def crash_bans(memory: Memory, plans: list[Plan], since_ms: float) -> dict[str, str]:
    """The plans to avoid, each with its reason."""
    bans = {}
    for plan, note in _notes_on(memory, plans):
        if note.crashes >= CRASHES_TO_AVOID_A_PLAN and note.at_ms > since_ms:
            reason = f"the tab died {note.crashes} times while loading {plan.id}"
            for other in plans:
                is_same_load = other.variant.files == plan.variant.files
                if is_same_load or memory_mb(other) >= memory_mb(plan):
                    bans[other.id] = f"{reason}, and this is no lighter"
    return bans


def _notes_on(memory: Memory, plans: list[Plan]) -> list[tuple[Plan, Note]]:
    return [(plan, memory.notes[plan.id]) for plan in plans if plan.id in memory.notes]
