import copy

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.typical import RELEASE, WITH_GPU
from tierwise import TierwiseError
from tierwise.core.choose import facts
from tierwise.core.choose.knowledge import Knowledge
from tierwise.formats.config import Layers
from tierwise.formats.schema import to_data

FIRST = Knowledge.at_first(RELEASE, Layers(), WITH_GPU)
PLANS, MS = st.sampled_from(FIRST.plans), st.floats(0, 1e5)
ERRORS = st.builds(TierwiseError, st.sampled_from(["gpu_lost", "wrong_answer"]), st.just("why"))
FACTS = st.one_of(
    st.builds(facts.TimePassed, MS),
    st.builds(facts.PressureReported, st.sampled_from(["nominal", "critical"])),
    st.builds(facts.PlanCameUp, PLANS, MS, st.just(50)),
    st.builds(facts.PaceMeasured, PLANS, MS, st.just(3)),
    st.builds(facts.PlanFailed, PLANS, ERRORS),
    st.builds(facts.OptionsSettled, PLANS),
    st.just(facts.Pardoned()),
)


def contents(knowledge):
    learned = (knowledge.heat, knowledge.timings, knowledge.failures, knowledge.tuning)
    return copy.deepcopy(to_data([*learned, knowledge.device]))


@settings(max_examples=30)
@given(st.lists(FACTS, max_size=6))
def test_neither_a_fact_nor_a_query_changes_what_was_known(learned):
    history = [(FIRST, contents(FIRST))]
    for fact in learned:
        knowledge = history[-1][0].after(fact)
        history.append((knowledge, contents(knowledge)))
        knowledge.ranking(), knowledge.ranking_at_best(), knowledge.for_the_next_visit(0)
    assert all(contents(knowledge) == as_it_was for knowledge, as_it_was in history)
    assert FIRST.after(*learned).ranking() == history[-1][0].ranking()
