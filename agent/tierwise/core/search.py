"""Walks down the ranking until a plan has loaded, verified and shown its speed."""

from collections import defaultdict
from collections.abc import Awaitable, Callable

from tierwise.core.launcher import LivePlan
from tierwise.core.selection import Candidate
from tierwise.errors import TierwiseError

Launch = Callable[[Candidate, LivePlan | None], Awaitable[LivePlan | None]]


async def search(
    ranking: Callable[[], list[Candidate]],
    launch: Launch,
    serving: Callable[[], LivePlan | None],
    tolerance: float,
) -> LivePlan:
    """The plan to serve from, which may be the one that is serving. `launch` records what it
    learns, so each ranking is better informed than the last; it gives None for a failure."""
    held: LivePlan | None = None
    timed: set[str] = set()
    failed: set[str] = set()
    found = None
    try:
        while not found:
            candidates = ranking()
            usable = [c for c in candidates if c.status != "rejected" and c.plan.id not in failed]
            if found := _good_enough(serving(), held, usable, tolerance):
                break
            if not usable:
                raise no_plan(candidates)
            best = usable[0]
            if held and not held.plan.shares_session_with(best.plan):
                held.retire(serving())
                held = None
            launched = await launch(best, held)
            if held:
                held.retire(launched, serving())
            held = launched
            if not held:
                failed.add(best.plan.id)
            elif best.plan.id in timed:  # the search has come back to it: nothing did better
                found = held
            timed.add(best.plan.id)
        return found
    finally:
        if held:
            held.retire(found, serving())


def no_plan(ranking: list[Candidate]) -> TierwiseError:
    plans_by_reason = defaultdict(list)
    for candidate in ranking:
        plans_by_reason[candidate.reason].append(candidate.plan.id)
    reasons = "".join(f"\n- {', '.join(ids)}: {why}" for why, ids in plans_by_reason.items())
    return TierwiseError("no_plan", f"No plan can serve on this device:{reasons}")


def _good_enough(
    serving: LivePlan | None, held: LivePlan | None, usable: list[Candidate], tolerance: float
) -> LivePlan | None:
    for live in (serving, held):
        own = next((c for c in usable if live and c.plan == live.plan), None)
        if own is None:
            continue
        best = usable[0]
        is_outclassed = best.quality > own.quality + tolerance
        # A plan that was just loaded gives way only to one that needs no second load.
        would_yield = is_outclassed and (live is serving or best.plan.shares_session_with(own.plan))
        if own is best or (own.status == "fits" and not would_yield):
            return live
    return None
