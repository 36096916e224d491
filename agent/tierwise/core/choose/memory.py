"""What earlier visits teach this one: timings, wrong answers, and plans that killed the tab."""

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
# One unfinished load proves little: the visitor may have closed the lid or swiped the app away.
CRASHES_TO_AVOID_A_PLAN = 2
# Where there is no lighter plan, a pause is enough to break a loop of crashes and reloads.
PAUSE_AFTER_CRASHES_MS = 600_000


def restored(stored: object, device: Descriptor, oldest_ms: float) -> Memory:
    fresh = Memory(fingerprint(device))
    try:
        memory = Reader("storage").read(Memory, stored)
    except TierwiseError:  # absent, damaged or from the future: all of it can be learned again
        return fresh
    notes, deaths = (
        {plan: note for plan, note in table.items() if note.at_ms > oldest_ms}
        for table in (memory.notes, memory.deaths)
    )
    is_of_use = (notes or deaths) and memory.device == fresh.device
    return replace(memory, notes=notes, deaths=deaths) if is_of_use else fresh


def serving_name(plan: Plan) -> str:
    """The name under which a tab's death is recorded against this plan. It leaves out the plan's
    options, because tuning may change them."""
    return f"{plan.variant.id}@{plan.backend}"


def with_crashes(
    memory: Memory, loading: Iterable[str], serving: Iterable[str], epoch_ms: float
) -> Memory:
    notes = _counted(memory.notes, loading, epoch_ms)
    return replace(memory, notes=notes, deaths=_counted(memory.deaths, serving, epoch_ms))


def _counted(
    earlier: Mapping[str, Note], plan_ids: Iterable[str], epoch_ms: float
) -> dict[str, Note]:
    notes = dict(earlier)
    for plan_id in plan_ids:
        note = notes.get(plan_id, Note(epoch_ms))
        notes[plan_id] = replace(note, at_ms=epoch_ms, crashes=note.crashes + 1)
    return notes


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
    bans: dict[str, str] = {}
    for plan, note in _notes_on(memory, plans):
        if note.crashes >= CRASHES_TO_AVOID_A_PLAN and note.at_ms > since_ms:
            reason = f"the tab died {note.crashes} times while loading {plan.id}"
            for other in plans:
                is_same_load = other.model_files == plan.model_files
                if is_same_load or memory_mb(other) >= memory_mb(plan):
                    bans[other.id] = f"{reason}, and this is no lighter"
    return bans


def death_bans(memory: Memory, plans: list[Plan], epoch_ms: float) -> dict[str, str]:
    """The plans to avoid because a tab died while it served. On a GPU or an NPU the backend is
    suspected, since a driver leaks with any model. On the CPU, the plan's size is."""
    died = {serving_name(plan): plan for plan in plans if serving_name(plan) in memory.deaths}
    bans: dict[str, str] = {}
    for name, plan in died.items():
        alike = [name] if plan.is_on_cpu else [n for n in died if died[n].backend == plan.backend]
        count = sum(memory.deaths[one].crashes for one in alike)
        is_recent = memory.deaths[name].at_ms > epoch_ms - PAUSE_AFTER_CRASHES_MS
        if count < CRASHES_TO_AVOID_A_PLAN and not is_recent:
            continue
        reason = f"the tab died while {name} was serving"
        if plan.is_on_cpu:
            heavy = (one for one in plans if one.is_on_cpu and memory_mb(one) >= memory_mb(plan))
            bans |= {other.id: f"{reason}, and this is no lighter" for other in heavy}
        else:
            bans |= {other.id: reason for other in plans if other.backend == plan.backend}
    return bans


def _notes_on(memory: Memory, plans: list[Plan]) -> list[tuple[Plan, Note]]:
    return [(plan, memory.notes[plan.id]) for plan in plans if plan.id in memory.notes]
