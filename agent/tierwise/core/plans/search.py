"""Which plan to launch next, on the way down the ranking to one that loads, verifies and fits."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from tierwise.core.choose.knowledge import Knowledge
from tierwise.core.choose.plan import Plan
from tierwise.core.choose.ranking import Candidate, no_plan
from tierwise.core.govern.decisions import Change
from tierwise.core.plans.life import Life
from tierwise.errors import TierwiseError


class Search(NamedTuple):
    change: Change
    share_of_budget: float = 1
    opening: Plan | None = None
    # How many searches in a row have found nothing.
    misses: int = 0

    def next_step(
        self,
        knowledge: Knowledge,
        serving: Life | None,
        standby: Life | None,
        came_up: Sequence[str],
        failed: Collection[str],
    ) -> Life | Candidate | TierwiseError:
        """Returns the plan to serve from, or the next plan to load, or the reason why there is
        none. Each load adds to the knowledge, so each ranking is better informed than the last."""
        # If the search has come back to this plan, no other plan did better.
        if standby and came_up.count(standby.plan.id) > 1:
            return standby
        ranking = knowledge.ranking(knowledge.config.budget_ms * self.share_of_budget)
        if opening := self.opening:
            ranking.sort(key=lambda candidate: not candidate.plan.shares_download_with(opening))
        usable = [c for c in ranking if c.status != "rejected" and c.plan.id not in failed]
        if not usable:
            return knowledge.failures.blaming_a_file(no_plan(ranking), knowledge.now_ms)
        best, tolerance = usable[0], knowledge.config.quality_tolerance
        for life in filter(None, (serving, standby)):
            own = next((candidate for candidate in usable if candidate.plan == life.plan), None)
            if own is None:
                continue
            # A plan that was just loaded gives way only to a plan that shares its session, and so
            # needs no second load.
            is_cheap = life is serving or best.plan.shares_session_with(own.plan)
            would_yield = is_cheap and best.quality > own.quality + tolerance
            if own is best or (own.status == "fits" and not would_yield):
                return life
        return best


def second_opinion(knowledge: Knowledge, plan: Plan) -> Candidate | None:
    """Chooses another plan to try a frame on, after a working plan has failed on that frame. If the
    other plan fails too, the frame is to blame. None means that it can be blamed at once."""

    def is_exact(other: Plan) -> bool:
        return other.is_on_cpu and other.variant.precision != "fp16"

    if knowledge.has_blamed_a_frame or is_exact(plan):
        return None
    choices = [
        candidate
        for candidate in knowledge.usable()
        if is_exact(candidate.plan) and knowledge.has_room_for(candidate.plan, beside=plan)
    ]
    # Rounding to eight bits can hide a NaN, so fp32 is the better witness.
    preferred = (c for c in choices if c.plan.variant.precision == "fp32")
    return next((c for c in preferred if knowledge.may_fetch(c.plan)), next(iter(choices), None))
