from dataclasses import replace

from tests.support.fleet import staged_result
from tests.support.typical import RELEASE
from tierwise.formats.schema import Reader, to_data
from tierwise.lab.measuring.envelope import EnvelopeFile, Triple, envelope_of, verdicts_on
from tierwise.lab.stage_figures import StageFigures, stage_figures


def test_a_stage_is_timed_on_the_frames_on_which_it_ran():
    results = [staged_result(50, model=(1, 8), mesh=(2, 32)), staged_result(30, mesh=(3, 32))]
    results.append(staged_result(1, ["mesh", "matte"]))
    assert stage_figures(results) == (
        StageFigures("model", 1, 1, 0, 8, 8),
        StageFigures("mesh", 2, 5, 1, 32, 32),
        StageFigures("matte", 0, 0, 1, None, None),
    )
    assert stage_figures([staged_result(5)]) == ()


def test_stored_envelopes_name_the_stage_that_slowed():
    def recorded(mesh_ms):
        results = [staged_result(8 + mesh_ms, model=(1, 8), mesh=(2, mesh_ms))] * 9
        envelope = envelope_of("plan", Triple("m", "r", "d"), RELEASE.variants[0], results)
        return Reader("file").read(EnvelopeFile, to_data(EnvelopeFile("id", "tier", (envelope,))))

    [verdict] = verdicts_on(old := recorded(16), recorded(32), 0.1, is_paired=True)
    assert (verdict.outcome, verdict.stage_ratios) == ("slower", {"model": 1, "mesh": 2})
    unstaged = replace(old, envelopes=(replace(old.envelopes[0], stages=()),))
    assert next(verdicts_on(unstaged, old, 0.1, is_paired=True)).stage_ratios == {}
