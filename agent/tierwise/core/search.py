"""Walks down the ranking until a plan has loaded, verified and shown its speed."""

from collections import defaultdict

from tierwise.core.launcher import Launcher, LivePlan
from tierwise.core.platform import Platform
from tierwise.core.selection import Candidate
from tierwise.core.situation import Situation
from tierwise.errors import TierwiseError


async def find_plan(situation: Situation, launcher: Launcher, platform: Platform) -> LivePlan:
    held: LivePlan | None = None
    timed: set[str] = set()
    failed: set[str] = set()
    while True:
        ranking = situation.ranking(platform.now_ms())
        usable = [c for c in ranking if c.status != "rejected" and c.plan.id not in failed]
        if held and _is_good_enough(held, usable, situation.config.quality_tolerance):
            return held
        if held and not (usable and held.plan.shares_session_with(usable[0].plan)):
            held.retire()
            held = None
        if not usable:
            raise no_plan(ranking)
        plan, previous, held = usable[0].plan, held, None
        try:
            held = await launcher.launch(plan, situation.config, beside=previous)
        except TierwiseError as error:
            failed.add(plan.id)
            situation.ledger.record_failure(plan, error, platform.now_ms())
            continue
        finally:
            if previous:
                previous.retire(successor=held)
        situation.ledger.record_timing(plan, held.median_ms)
        if plan.id in timed:  # the search has come back to it, so nothing else did better
            return held
        timed.add(plan.id)


def no_plan(ranking: list[Candidate]) -> TierwiseError:
    plans_by_reason = defaultdict(list)
    for candidate in ranking:
        plans_by_reason[candidate.reason].append(candidate.plan.id)
    reasons = "".join(f"\n- {', '.join(ids)}: {why}" for why, ids in plans_by_reason.items())
    return TierwiseError("no_plan", f"No plan can serve on this device:{reasons}")


def _is_good_enough(held: LivePlan, usable: list[Candidate], tolerance: float) -> bool:
    own = next((candidate for candidate in usable if candidate.plan == held.plan), None)
    if own is None:
        return False
    best = usable[0]
    # A better plan is worth trying before the first result only if it needs no download.
    free_upgrade = best.quality > own.quality + tolerance and best.plan.shares_session_with(
        own.plan
    )
    return own is best or (own.status == "fits" and not free_upgrade)
