from dataclasses import replace

import pytest

from tests.support.typical import RELEASE
from tierwise.build.report.summary import Evidence, summarise
from tierwise.formats.release import QualityBasis

SEEN = QualityBasis("top-1 accuracy", 40, 40)
LABELLED = Evidence(SEEN, is_labelled=True)


def summary(evidence=LABELLED, release=RELEASE, **config):
    stages = evidence if isinstance(evidence, dict) else {"model": evidence}
    return summarise(replace(release, config=config), stages)


def chosen(found, device):
    return [row.variant for row in found.rows if device in row.chosen_by]


@pytest.mark.parametrize(
    ("evidence", "fitness", "words"),
    [
        (LABELLED, "fit", "labels of 40 of your samples"),
        (replace(LABELLED, basis=replace(SEEN, found=5)), "fit_if_right", "too few"),
        (Evidence(SEEN), "fit_if_right", "no labels"),
        (Evidence(SEEN, is_bundled=True), "unproven", "photos that come with Tierwise"),
        (replace(LABELLED, basis=replace(SEEN, found=3)), "unproven", "3 of the 40"),
        (Evidence(replace(SEEN, unknown_because="it is blind")), "unproven", "it is blind"),
        (Evidence(SEEN, unfit_because="no crop"), "unproven", "no crop"),
        (
            {"model": LABELLED, "hand": Evidence(replace(SEEN, found=1))},
            "unproven",
            'The stage "hand" finds something in 1 of',
        ),
    ],
)
def test_the_verdict_is_no_better_than_the_weakest_evidence(evidence, fitness, words):
    found = summary(evidence, min_quality=0.8)
    assert found.fitness == fitness and words in found.reasons[0].text


def test_each_device_gets_the_plan_that_its_agent_would_choose_under_its_own_budget():
    found = summary(budget_ms=150, tier_overrides={"low": {"budget_ms": 130}})
    assert found.budgets_ms == {"laptop": 150, "slow phone": 130}
    assert (chosen(found, "laptop"), chosen(found, "slow phone")) == (["int8-224"], ["int8-128"])
    rows = {row.variant: row for row in found.rows}
    assert len(rows) == len(RELEASE.variants)
    assert [time.fits for time in rows["int8-224"].times.values()] == [True, False]
    assert (rows["fp16-224"].backend, rows["fp16-224"].times) == ("webgpu", {})


@pytest.mark.parametrize(
    ("config", "fitness", "words"),
    [
        ({"budget_ms": 5}, "unfit", "A laptop is likely to miss the budget of 5 ms"),
        ({"budget_ms": 30}, "fit", "A slow phone is likely to miss the budget of 30 ms"),
        ({"variant": "fp32-225"}, "unfit", 'no variant "fp32-225"'),
        ({"variant": "fp16-224"}, "unproven", "No plan is for a browser's CPU"),
        ({"backends": ["webgpu"]}, "unproven", "No plan is for a browser's CPU"),
        ({"min_quality": 0.99, "budget_ms": 100}, "unfit", "quickest plan should take 179 ms"),
    ],
)
def test_the_verdict_follows_the_config(config, fitness, words):
    found = summary(**config)
    assert found.fitness == fitness and any(words in reason.text for reason in found.reasons)


def test_a_poor_quality_is_unfit_unless_the_project_accepts_it():
    poor = replace(RELEASE, variants=tuple(replace(v, quality=0.3) for v in RELEASE.variants))
    assert summary(release=poor).fitness == "unfit"
    assert summary(release=poor, min_quality=0.25).fitness == "fit"
    refused = summary(release=poor, min_quality=0.4)
    assert refused.fitness == "unfit" and "below the minimum" in refused.rows[0].ruled_out


def test_a_much_worse_plan_is_named_even_if_neither_device_chooses_it():
    def caveats(**config):
        return [r.text for r in summary(budget_ms=9000, **config).reasons if r.is_caveat]

    assert "int8-96, whose quality is 0.660" in caveats()[0]
    assert caveats(min_quality=0.8) == []
