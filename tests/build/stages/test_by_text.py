"""The stages before a text stage are judged by the words that are then read."""

import pytest

from tests.support.typical import RELEASE
from tierwise.build.judge.verdicts import Verdict
from tierwise.build.stages.by_text import Read, judged_by_text

BEST, LIGHTER = RELEASE.variants[:2]
PAGE = [Read("Gate 47 is open", 0.99), Read("Keep left", 0.99)]


def judged(pages, best_pages=(PAGE,) * 4):
    verdicts = [Verdict(variant.id, variant=variant) for variant in (BEST, LIGHTER)]
    return judged_by_text(verdicts, BEST, best_pages, lambda _: pages, lambda _: 0.8)


def test_a_line_that_is_cut_in_two_is_read_as_well():
    _, lighter = judged([[Read("Gate 47", 0.9), Read("is open", 0.9), PAGE[1]]] * 4)
    assert (lighter.reason, lighter.variant.quality) == ("", BEST.quality)


@pytest.mark.parametrize(
    ("pages", "reason"),
    [
        ([PAGE] * 3 + [[Read("Gate 4 is open", 0.99), PAGE[1]]], "1 of 8 lines are misread"),
        ([[]] * 4, "0.0% of the words"),
    ],
)
def test_a_variant_that_misreads_is_left_out(pages, reason):
    best, lighter = judged(pages)
    assert not best.reason and reason in lighter.reason and lighter.variant.quality < BEST.quality


def test_reading_nothing_is_no_agreement():
    best, lighter = judged([[]] * 4, [[]] * 4)
    assert lighter.doubt and not best.reason
    assert not best.variant.is_quality_known and best.variant.quality <= 0.5
