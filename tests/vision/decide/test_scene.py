from itertools import count
from types import SimpleNamespace

import pytest

from tierwise.formats.settings import VisionSettings
from tierwise.testing import Harness, detections
from tierwise.vision.decide.scene import Scene


def person(x):
    return detections(("person", 0.9, (x - 40, 160, x + 40, 320)))


@pytest.mark.parametrize(("gap_ms", "crossings"), [(900, 1), (1100, 0), (60_000, 0)])
def test_a_track_expires_while_no_frames_come(gap_ms, crossings):
    harness = Harness(rules={"line": {"when": "cross", "line": [[0.5, 0], [0.5, 1]]}})
    assert harness.feed(person(290), 0) == []
    assert len(harness.feed(person(350), gap_ms)) == crossings


def test_frames_that_were_queued_at_one_moment_do_not_pile_up_tracks():
    scene, frame = Scene(count(1)), SimpleNamespace(width=100_000, height=480, timestamp=0)

    def track_id(x, queued_ms):
        scene.update(person(x), frame, VisionSettings(), queued_ms)
        return scene.result.track_ids[0]

    assert [track_id(x, queued_ms) for x, queued_ms in ((100, 0), (900, 400), (100, 800))] == [
        1,
        2,
        1,
    ]
    assert track_id(900, queued_ms=1500) == 3
