import pytest

from tests.support.projects import in_a_thread, release_of
from tierwise.assets import PHOTOS
from tierwise.lab.checks import matrix, reports
from tierwise.lab.checks.busiest_photo import busiest_photo
from tierwise.lab.devices.tiers import Emulation, Expectation

pytestmark = pytest.mark.slow


def test_a_pipeline_is_shown_a_photo_on_which_its_later_stage_runs(recipe):
    dist = recipe("face-mesh") / "dist"
    assert busiest_photo(dist, release_of(dist)).name == "astronaut.jpg"


def test_a_limit_on_latency_is_not_met_by_a_stage_that_never_ran(recipe):
    blank, limit = str(PHOTOS / "bricks.jpg"), Expectation(max_p95_ms=1e6)
    tier = Emulation(seconds=0, picture=blank, expect=limit)
    result = in_a_thread(matrix.run_tier, recipe("face-mesh") / "dist", "wall", tier, {})
    [problem] = result.problems
    assert result.idle_stages == ["mesh"] and "cannot be checked" in problem
    assert any("leave out mesh, which never ran" in note for note in reports.notes([result]))
