import itertools
from dataclasses import replace

from tests.support.typical import RELEASE
from tierwise.build.stages.combining import LONGEST_ID, MOST_STEPS, combined
from tierwise.core.choose.estimates import work_gflops


def stages(count):
    names = ["model", *(f"stage{n}" for n in range(1, count))]
    return {name: [replace(v, stage=name) for v in RELEASE.variants] for name in names}


def test_each_step_down_is_quicker_and_every_part_runs_on_its_backends():
    variants = combined(stages(2))
    assert all(set(v.backends) <= set(part.backends) for v in variants for part in v.stages)
    steps = [v for v in variants if v.backends == ("wasm",)]
    assert 2 < len(steps) <= MOST_STEPS
    for better, quicker in itertools.pairwise(steps):
        assert better.quality > quicker.quality
        assert work_gflops(better, "wasm") > work_gflops(quicker, "wasm")
    assert max(v.quality for v in variants) == 1


def test_stages_that_each_agree_enough_are_not_combined_if_together_they_do_not():
    def agreeing(variants):
        return [replace(v, agreement=v.quality) for v in variants if v.quality > 0.8]

    variants = combined({name: agreeing(own) for name, own in stages(2).items()}, 0.8)
    widths = {tuple(sorted(part.width for part in v.stages)) for v in variants}
    assert widths == {(224, 224), (160, 224)}


def test_many_stages_give_few_combinations_with_ids_of_their_own():
    variants = combined(stages(8))
    assert len({v.id for v in variants}) == len(variants) <= 4 * MOST_STEPS
    assert max(len(v.id) for v in variants) <= LONGEST_ID
