"""The governor alone, on any run of timings."""

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.typical import OFFICE_LAPTOP, RELEASE
from tierwise.core.choose.facts import FilesCached, PlanCameUp
from tierwise.core.choose.knowledge import Knowledge
from tierwise.core.govern.decisions import Reselect, StepUp
from tierwise.core.govern.governor import Governor
from tierwise.core.govern.window import Sample
from tierwise.formats.config import Layers

BUDGET_MS = 200
FIRST = Knowledge.at_first(RELEASE, Layers(), OFFICE_LAPTOP).after(FilesCached(RELEASE.files))
[PLAN] = (plan for plan in FIRST.plans if plan.id == "int8-128@wasm")


def decisions(spells):
    """(ms since the start, latency, decision). Each spell is (frames, latency). Trials are lost."""
    governor, knowledge, now_ms = Governor(), FIRST.after(PlanCameUp(PLAN, 30, 30)), 0
    for frames, latency_ms in spells:
        for _ in range(frames):
            now_ms += max(latency_ms, 500)
            sample = Sample(now_ms, latency_ms, latency_ms - 1)
            for decision in governor.observe(knowledge, PLAN, sample):
                if isinstance(decision, Reselect | StepUp):
                    yield now_ms, latency_ms, decision
                if isinstance(decision, StepUp):
                    governor.trial_lost(decision, now_ms)
                elif not isinstance(decision, Reselect):
                    knowledge = knowledge.after(decision)


def spells(most_ms):
    return st.lists(st.tuples(st.integers(1, 25), st.floats(2, most_ms)), max_size=4)


@settings(max_examples=20)
@given(spells(1000))
def test_it_steps_down_only_on_a_late_frame_and_up_only_to_a_better_plan_with_pauses(timings):
    last_try_ms = 0
    for now_ms, latency_ms, decision in decisions(timings):
        if isinstance(decision, Reselect):
            assert latency_ms > BUDGET_MS and decision.share_of_budget < 1
        else:
            assert decision.candidate.quality > PLAN.variant.quality
            assert decision.limit_ms < BUDGET_MS and now_ms - last_try_ms >= 8_000
            last_try_ms = now_ms


@settings(max_examples=20)
@given(spells(BUDGET_MS), st.floats(BUDGET_MS + 1, 5000))
def test_one_late_frame_is_forgiven_and_six_in_a_row_never_are(calm, late_ms):
    def steps_down(late_frames):
        return any(isinstance(d, Reselect) for *_, d in decisions([*calm, (late_frames, late_ms)]))

    assert (steps_down(1), steps_down(6)) == (False, True)


def test_room_in_the_budget_earns_a_try():
    assert [d.candidate.plan.id for *_, d in decisions([(30, 30)])] == ["int8-224@wasm"]
