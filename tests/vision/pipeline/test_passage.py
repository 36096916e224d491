"""Pipelines on painted scenes, where the right answer is known. The models are a few lines of numpy."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from tierwise import TierwiseError
from tierwise.formats.model import ModelSpec, OutputSpec
from tierwise.formats.model_input import InputSpec
from tierwise.formats.settings import Camera, VisionSettings
from tierwise.formats.stages import CropSpec, Region, StageSpec
from tierwise.native.runtime import host
from tierwise.native.runtime.host import HostPipeline
from tierwise.vision.decide.hooks import Script
from tierwise.vision.input.pillow import PillowFrame
from tierwise.vision.pipeline.continuity import FULL_EFFORT, Effort
from tierwise.vision.pipeline.pipeline import Pipeline, Wiring
from tierwise.vision.stage import Stage

SIDE = 64
PIXELS = InputSpec("x", "NHWC", resize="stretch", interpolation="linear")
POINTS = {"keypoints": 2, "keypoint_values": ("x", "y"), "keypoint_names": ("red", "green")}
DETECTOR = ModelSpec(
    "detect", PIXELS, OutputSpec("y", layout="yolov10", **POINTS), ("pair", "other")
)
LANDMARKS = ModelSpec(
    "detect", PIXELS, OutputSpec("y", "none", "landmarks", scores="seen", world="metres", **POINTS)
)
COLOURS = ModelSpec("classify", PIXELS, OutputSpec("y", "none"), ("red", "green", "blue"))
AROUND = {"around": "circle", "points": (0, 1), "turn": (0, 1), "turn_to": "up", "scale": 1.6}
TRACKING = StageSpec(CropSpec(**AROUND), True, Region(**AROUND))


def centre_of(plane):
    rows, columns = np.indices(plane.shape) + 0.5
    return np.array([(columns * plane).sum(), (rows * plane).sum()]) / max(plane.sum(), 1e-9)


class Rig:
    """A subject is a red and a green dot. The detector is told where they are, and is a little off."""

    def __init__(self, script="", **specs):
        self.specs, self.crops, self.time, self.passage = specs, [], 0, None
        models = {"model": DETECTOR} | {
            n: LANDMARKS if s.refines else COLOURS for n, s in specs.items()
        }
        hooks = Script(script)
        stages = {n: Stage(m, SIDE, SIDE, hooks).named(n, specs) for n, m in models.items()}
        runs = {n: self._locate if s.refines else self._name for n, s in specs.items()}
        self.host = HostPipeline(Pipeline(Wiring(specs), stages), {"model": self._detect, **runs})

    def show(self, *subjects, effort=FULL_EFFORT, classes=(), is_detected=True, **settings):
        image, self.classes = Image.new("RGB", (640, 640)), classes
        self.subjects = subjects if is_detected else ()
        for subject in subjects:
            for point, colour in zip(subject, ("#f00", "#0f0"), strict=True):
                ImageDraw.Draw(image).circle(point, 5, colour)
        self.time += 33
        earlier = self.passage and self.passage.continuity
        results = self.host(
            PillowFrame(image, self.time), VisionSettings(**settings), earlier, effort
        )
        self.passage, self.results = self.host.last, results
        self.runs = {name: times.runs for name, times in self.passage.runner.times.items()}
        return results["model"]

    def _detect(self, _):
        rows = [
            [*(points.min(0) - 8), *(points.max(0) + 8), 0.9, 0, *(points + 2).ravel()]
            for points in np.array(self.subjects, float).reshape(-1, 2, 2)
        ]
        table = np.array(rows, np.float32).reshape(1, -1, 10)
        table[..., [0, 1, 2, 3, 6, 7, 8, 9]] /= 10
        table[0, : len(self.classes), 5] = self.classes
        return {"y": table}

    def _locate(self, feeds):
        self.crops.append(pixels := feeds["x"][0])
        points = [centre_of(pixels[..., channel]) for channel in (0, 1)]
        seen, metres = pixels.max((0, 1))[:2].min(), [[0, 0, 0], [*(points[1] - points[0]) / 20, 3]]
        return {"y": np.float32([points]), "seen": np.float32([seen]), "metres": np.float32(metres)}

    def _name(self, feeds):
        return {"y": feeds["x"].max((1, 2)) * np.float32([0.9, 0.8, 0.7])}


def pair(x, y, dx=0, dy=-40):
    return (x, y), (x + dx, y + dy)


@given(st.integers(0, 359), st.integers(15, 600), st.sampled_from([0, 90, 180, 270]), st.booleans())
def test_a_turned_crop_is_upright_and_its_points_map_back(degrees, x, rotation, mirror):
    reach = np.rint(40 * np.array([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))]))
    subject = pair(x, 300, *reach) if 10 < x + reach[0] < 630 else pair(x, 300)
    rig = Rig(points=TRACKING)
    rig.show(subject)  # the detector is told of the frame, so it must see that as it is
    camera = Camera(rotation=rotation, mirror=mirror)
    rig.passage.continuity.view = (640, 640, camera)
    for _ in range(2):
        found = rig.show(subject, camera=camera, is_detected=False)
    np.testing.assert_allclose(found.keypoints.xy[0], np.add(subject, 0.5), atol=0.5)
    np.testing.assert_allclose(centre_of(rig.crops[-1][..., 1]), (32, 12), atol=1)
    direction = np.subtract(*subject[::-1]) / math.dist(*subject)
    np.testing.assert_allclose(found.keypoints.world[0], [[0, 0, 0], [*direction, 3]], atol=0.05)


def test_the_detector_rests_and_wakes_for_a_loss_and_for_newcomers():
    rig, first, second = Rig(points=TRACKING), pair(100, 100), pair(400, 400)

    def seen(*subjects):
        return len(rig.show(*subjects, detect_every=4)), "model" in rig.runs

    assert [seen(), seen(), seen(first)] == [(0, True), (0, True), (1, True)]
    assert [seen(first, second) for _ in range(4)] == [(1, False)] * 3 + [(2, True)]
    assert rig.runs["points"] == 2  # the known one was not cropped twice
    assert [seen(second) for _ in range(4)] == [(1, False)] + [(1, True)] * 3
    assert [seen(first, second) for _ in range(2)] == [(2, True), (2, False)]


@pytest.mark.parametrize(("least", "searches"), [(0, False), (0.7, False), (0.99, True)])
def test_the_detector_wakes_when_a_crop_overlaps_the_last_too_little(least, searches):
    rig = Rig(points=TRACKING)
    for x in (100, 100, 100, 105, 105):
        rig.show(pair(x, 100), detect_every=100, tracking_threshold=least)
    assert ("model" in rig.runs) == searches


def test_the_search_for_a_lost_subject_ends_with_its_id():
    rig, searched = Rig(points=TRACKING), []
    rig.show(pair(100, 100), pair(400, 400))
    for _ in range(15):
        rig.show(pair(400, 400), detect_every=100, track_timeout_ms=300)
        searched.append("model" in rig.runs)
    assert searched == [False] + [True] * 9 + [False] * 5


@pytest.mark.parametrize(("budget_ms", "frames"), [(math.inf, 7), (0, 25)])
def test_a_newcomer_is_found_within_300_ms_if_the_budget_allows(monkeypatch, budget_ms, frames):
    monkeypatch.setattr(host, "Passage", partial(host.Passage, budget_ms=budget_ms))
    rig = Rig(points=TRACKING)
    rig.show(pair(100, 100))
    counts = [len(rig.show(pair(100, 100), pair(400, 400))) for _ in range(frames)]
    assert counts == [1] * (frames - 1) + [2]


@pytest.mark.parametrize("spec", [TRACKING, StageSpec(CropSpec(**AROUND), True)])
def test_the_objects_that_there_is_no_room_for_are_noted(spec):
    rig, subjects = Rig(points=spec), (pair(100, 100, 20, -20), pair(400, 400, 50, -50))
    rig.show(*subjects)
    assert rig.results.skipped == {}
    rig.show(*subjects, effort=Effort(objects=1))
    np.testing.assert_allclose(rig.results.skipped["model"], [[100, 80, 120, 100]], atol=9)


@pytest.mark.parametrize(("gap_ms", "wakes"), [(2_000, False), (10_000, True)])
def test_a_pause_wakes_the_detector_and_a_slow_device_does_not(gap_ms, wakes):
    rig = Rig(points=TRACKING)
    rig.show(pair(100, 100))
    rig.time += gap_ms
    assert len(rig.show(pair(100, 100), detect_every=25)) == 1
    assert ("model" in rig.runs) == wakes


def test_a_subject_is_followed_as_it_moves():
    rig = Rig(points=TRACKING)
    for step in range(20):
        found = rig.show(subject := pair(100 + 10 * step, 200, 2 * step, -40))
    np.testing.assert_allclose(found.keypoints.xy[0], np.add(subject, 0.5), atol=0.5)
    assert "model" not in rig.runs


def test_the_most_prominent_objects_stay_when_there_is_room_for_fewer():
    rig, subjects = Rig(points=TRACKING), (pair(100, 100, 20, -20), pair(400, 400, 50, -50))
    assert len(rig.show(*subjects)) == 2
    found = rig.show(*subjects, effort=Effort(objects=1))
    assert found.keypoints.xy[:, 0].round().tolist() in (
        [[400, 400]],
        [[401, 401]],
        [[400, 401]],
        [[401, 400]],
    )


def test_a_carried_result_says_how_old_it_is():
    rig, ages = Rig(points=TRACKING), []
    for _ in range(5):
        rig.show(pair(100, 100), effort=Effort(every={"model": 3}))
        ages.append(rig.results.to_plain()["model"]["predictions"][0].get("ageMs"))
        assert bool(rig.runs) != bool(rig.passage.carried)
    assert ages == [None, 33, 66, None, 33]


def test_a_later_stages_result_is_carried_with_its_object():
    rig, effort = Rig(colour=StageSpec(CropSpec())), Effort(every={"colour": 2})
    rig.show(pair(100, 100), effort=effort)
    old, new = rig.show(pair(102, 100), pair(400, 400), effort=effort).to_plain()["predictions"]
    assert old["stages"]["colour"]["ageMs"] == 33 and "ageMs" not in old and "stages" not in new
    assert rig.runs == {"model": 1}


def test_objects_of_other_labels_stay_without_keypoints():
    rig = Rig(points=StageSpec(CropSpec(label="pair", **AROUND), True))
    found = rig.show(pair(100, 100), pair(400, 400), classes=[1, 0]).to_plain()["predictions"]
    assert {p["label"]: "keypoints" in p for p in found} == {"pair": True, "other": False}


def test_a_hook_stands_between_stages():
    script = """
import tierwise
@tierwise.before_stage("colour")
def on_the_left(objects, frame):
    return objects[objects.xyxy[:, 0] < frame.width / 2]
@tierwise.decode(stage="colour")
def brightest(outputs):
    return {"level": round(float(outputs["y"].max()), 1)}
"""
    found = Rig(script, colour=StageSpec(CropSpec())).show(pair(100, 100), pair(400, 400))
    assert [dict(stages) for stages in found.stages] == [{"colour": {"level": 0.9}}]


def test_a_hook_that_returns_nothing_is_named():
    script = 'import tierwise\n@tierwise.before_stage("colour")\ndef forgetful(objects): pass'
    with pytest.raises(TierwiseError, match=r"forgetful returned a NoneType.*Return Detections"):
        Rig(script, colour=StageSpec(CropSpec())).show(pair(100, 100))
    with pytest.raises(TierwiseError, match='Did you mean "color"'):
        Script(script).require_stages(["model", "color"], ["color"])


@pytest.mark.parametrize("mirror", [False, True])
@pytest.mark.parametrize("rotation", [0, 90])
@pytest.mark.parametrize("turns", range(4))
def test_a_stage_with_turns_makes_later_crops_upright(turns, rotation, mirror):
    """The red corner is the top left of an upright object."""
    specs = {"up": StageSpec(CropSpec(), turns=(0, 90, 180, 270)), "later": StageSpec(CropSpec())}
    corners, seen = replace(COLOURS, labels=()), []

    def red_corner(feeds):
        seen.append(feeds["x"][0, [4, 4, -4, -4], [4, -4, -4, 4], 0])
        return {"y": seen[-1][None]}

    stages = {n: Stage(corners if n in specs else DETECTOR, SIDE, SIDE) for n in ("model", *specs)}
    whole = {"y": np.float32([[[0, 0, SIDE, SIDE, 0.9, 0, 0, 0, 0, 0]]])}
    runs = {"model": lambda _: whole, "up": red_corner, "later": red_corner}
    pipeline = Pipeline(Wiring(specs), {n: stage.named(n, specs) for n, stage in stages.items()})
    image = Image.new("RGB", (200, 100))
    image.paste("red", (0, 0, 40, 40))
    settings = VisionSettings(camera=Camera(rotation=rotation, mirror=mirror))
    frame = PillowFrame(image.rotate(90 * turns, expand=True))
    found = HostPipeline(pipeline, runs)(frame, settings)["model"]
    assert seen[1].tolist() == [1, 0, 0, 0] and [*found.stages[0]] == ["later"]
