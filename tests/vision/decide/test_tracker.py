from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest

from tierwise.formats.settings import Rule, VisionSettings
from tierwise.testing import detections
from tierwise.vision.decide.scene import Scene

EVERYWHERE = ((0, 0), (1, 0), (1, 1), (0, 1))


def box(x):
    return (x - 40, 100, x + 40, 400)


class Street:
    def __init__(self, is_video=True, **rules):
        self.scene, self.settings = Scene(count(1), is_video), VisionSettings(rules=rules)
        self.events = []

    def ids(self, now_ms, *xs, took_ms=0, skipped=()):
        found = detections(*(("person", 0.9, box(x)) for x in xs))
        frame = SimpleNamespace(width=1280, height=480, timestamp=now_ms)
        left_out = np.array([box(x) for x in skipped]).reshape(-1, 4)
        self.events += self.scene.update(found, frame, self.settings, 0, took_ms, left_out)
        return self.scene.result.track_ids.tolist()


@pytest.mark.parametrize("is_video", [True, False])
@pytest.mark.parametrize("frame_ms", [1_200, 8_000])
def test_a_device_that_is_slower_than_the_timeout_gives_one_id(is_video, frame_ms):
    street = Street(is_video)
    assert [street.ids(step * frame_ms, 300, took_ms=frame_ms - 50) for step in range(4)] == [
        [1]
    ] * 4


def test_a_low_frame_rate_keeps_an_id_and_a_pause_does_not():
    street = Street()
    assert [street.ids(now_ms, 300) for now_ms in (0, 2_000, 4_000, 60_000)] == [[1], [1], [1], [2]]


@pytest.mark.parametrize("frame_ms", [33, 125])
@pytest.mark.parametrize(("speed", "other_speed"), [(300, -300), (60, -60), (100, 0), (300, 150)])
def test_ids_outlast_the_time_in_which_two_people_are_seen_as_one(frame_ms, speed, other_speed):
    street, noise = Street(), np.random.default_rng(0)
    for now_ms in range(-2_000, 2_000, frame_ms):
        one, other = 640 + np.array([speed, other_speed]) * now_ms / 1000 + noise.normal(0, 2, 2)
        ids = street.ids(now_ms, *([(one + other) / 2] if abs(one - other) < 70 else [one, other]))
    assert ids == [1, 2]


def test_people_who_meet_and_turn_back_in_sight_keep_their_ids():
    street = Street()
    for now_ms in range(-1_500, 1_500, 33):
        apart = 30 + abs(now_ms) / 5
        assert street.ids(now_ms, 640 - apart, 640 + apart) == [1, 2]


def test_a_double_detection_neither_takes_an_id_nor_lasts():
    street, noise = Street(), np.random.default_rng(0)
    for step in range(150):
        xs = (300, 320) if 5 <= step < 10 else (300 + noise.normal(0, 4),)
        assert street.ids(33 * step, *xs)[0] == 1
    assert street.ids(5_000, 300, 320) == [1, 3]


def test_an_object_goes_while_a_decode_hook_returns_something_else():
    street = Street()
    street.ids(0, 300)
    for now_ms in range(100, 1_500, 100):
        street.scene.update({}, SimpleNamespace(timestamp=now_ms), street.settings, 0)
    assert street.ids(1_500, 300) == [2]


def test_no_line_is_crossed_by_a_jump_in_time():
    street = Street(line=Rule("cross", line=((0.5, 0), (0.5, 1))))
    street.ids(0, 610)
    street.scene.note_jump()
    assert street.ids(33, 670) == [2] and street.events == []


def test_a_skipped_object_stays_wherever_it_goes_and_vouches_for_no_other():
    street = Street(left=Rule("leave", zone=EVERYWHERE))
    assert street.ids(0, 100, 400, 700) == [1, 2, 3]
    for step in range(1, 30):  # the first walks out, and the third walks on unwatched
        street.ids(100 * step, 400, skipped=[700 + 15 * step])
    assert street.ids(3_000, 400, 1150) == [2, 3]
    assert [data["trackId"] for _, data in street.events] == [1]
