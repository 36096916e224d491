import pytest

from tierwise.core.govern.effort import effort_for, usual_runs
from tierwise.core.govern.window import Sample
from tierwise.formats.stages import CropSpec, StageSpec
from tierwise.vision.pipeline.continuity import FULL_EFFORT, Effort
from tierwise.vision.pipeline.pipeline import Wiring
from tierwise.vision.pipeline.runner import StageTimes

MESH = Wiring({"mesh": StageSpec(CropSpec(at_most=6), refines=True)})
BREED = Wiring({"breed": StageSpec(CropSpec(at_most=6)), "matte": StageSpec()})
USUAL = ("objects", "frames")


def frames(**stages):
    """Each stage is (runs, milliseconds for each). The rest of a frame takes 2 ms."""
    times = {name: StageTimes(runs, 0, runs * ms, 0) for name, (runs, ms) in stages.items()}
    return [Sample(0, 2 + sum(t.run_ms for t in times.values()), 0, times)] * 3


@pytest.mark.parametrize(
    ("order", "limit_ms", "expected"),
    [
        (USUAL, 130, FULL_EFFORT),
        (USUAL, 70, Effort(2)),
        (USUAL, 20, Effort(1, {"model": 2})),
        (USUAL, 1, Effort(1, {"model": 4})),
        (("frames", "objects"), 70, Effort(None, {"model": 2})),
        (("frames", "objects"), 20, Effort(2, {"model": 4})),
        (("objects",), 1, Effort(1)),
        ((), 1, FULL_EFFORT),
    ],
)
def test_no_more_is_given_up_than_is_needed_in_the_configs_order(order, limit_ms, expected):
    assert effort_for(frames(mesh=(4, 30)), MESH, order, limit_ms, FULL_EFFORT) == expected


def test_the_costliest_stage_is_skipped_first():
    samples = frames(model=(1, 10), breed=(1, 90), matte=(1, 20))
    assert effort_for(samples, BREED, USUAL, 65, FULL_EFFORT).every == {"breed": 3}
    assert effort_for(samples, BREED, USUAL, 40, FULL_EFFORT).every == {"breed": 4, "matte": 4}


@pytest.mark.parametrize(("each_ms", "objects"), [(60, 1), (30, 3), (10, None)])
def test_a_limit_rises_with_the_room_for_more(each_ms, objects):
    assert effort_for(frames(mesh=(1, each_ms)), MESH, USUAL, 100, Effort(1)) == Effort(objects)


def test_a_plan_is_priced_for_its_objects_and_never_for_none():
    assert usual_runs(frames(mesh=(3, 30)), MESH) == {"model": 0, "mesh": 3}
    assert usual_runs(frames(model=(1, 30)), MESH) == {"model": 1, "mesh": 1}
