import json
from dataclasses import replace

import numpy as np
import pytest

from tests.support.projects import COFFEE, republish, tierwise
from tierwise.lab.measuring.envelope import Envelope, EnvelopeFile, Triple, verdicts_on

TRIPLE = Triple("model", "runtime", "device")


def runs(latencies, quality=0.9, **changed):
    envelope = Envelope("plan", replace(TRIPLE, **changed), quality, 0, 0, tuple(latencies))
    return EnvelopeFile("release", "tier", (envelope,))


def test_an_unknown_quality_is_compared_with_none():
    known = runs([10] * 9, 0.9)
    stand_in = replace(known.envelopes[0], quality=0.5, is_quality_known=False)
    [verdict] = verdicts_on(known, replace(known, envelopes=(stand_in,)), 0.1, is_paired=True)
    assert (verdict.outcome, verdict.quality_change) == ("same", None)


def noisy(seed):
    """Two series from a machine whose speed swings threefold."""
    rng = np.random.default_rng(seed)
    machine = np.repeat(rng.uniform(20, 60, 8), 5)
    return machine * rng.lognormal(0, 0.1, (2, 40))


@pytest.mark.parametrize("seed", range(10))
def test_taking_turns_tells_a_slower_model_from_a_noisy_machine(seed):
    old, new = noisy(seed)
    [same] = verdicts_on(runs(old), runs(new), 0.1, is_paired=True)
    [slower] = verdicts_on(runs(old), runs(1.3 * new, model="new"), 0.1, is_paired=True)
    assert (same.outcome, slower.outcome, slower.attribution) == (
        "same",
        "slower",
        "due to the model",
    )


@pytest.mark.parametrize(
    ("new", "outcome", "attribution"),
    [
        (runs([20] * 9, runtime="new"), "slower", "due to the runtime"),
        (runs([5] * 9, device="new"), "faster", "due to the device"),
        (
            runs([20] * 9, model="new", device="new"),
            "slower",
            "cannot attribute: model and device changed",
        ),
        (runs([10] * 9, 0.8, model="new"), "less accurate", "due to the model"),
        (EnvelopeFile("release", "tier", ()), "gone", "the new release cannot run this plan"),
    ],
)
def test_a_difference_is_attributed_only_to_a_single_change(new, outcome, attribution):
    [verdict] = verdicts_on(runs([10] * 9), new, 0.1, is_paired=False)
    assert (verdict.outcome, verdict.attribution) == (outcome, attribution)


def test_a_new_release_is_checked_against_the_stored_envelope(tiny, tmp_path):
    def lose_quality(release):
        release["variants"][0] |= {"quality": 0.5}

    stored = tmp_path / "envelope.json"
    options = ("--variant", "fp32-64", "--picture", COFFEE)
    assert tierwise("envelope", "record", stored, *options, cwd=tiny.parent).returncode == 0
    assert json.loads(stored.read_text())["picture"] == COFFEE.as_posix()
    republish(tiny, tmp_path / "dist", lose_quality)
    outcome = tierwise("envelope", "check", "--json", "--tolerance", "2", cwd=tmp_path)
    assert outcome.returncode == 1
    assert sorted((v["plan"], v["outcome"]) for v in json.loads(outcome.stdout)) == [
        ("fp32-64@compiled", "less accurate"),
        ("fp32-64@wasm", "less accurate"),
    ]
    assert "stored timings" not in outcome.stderr
