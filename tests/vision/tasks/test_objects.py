"""Keypoints, oriented boxes and instance masks: their measures, their labels, rules and hooks."""

from dataclasses import replace

import numpy as np
import pytest
import supervision as sv
from hypothesis import given
from hypothesis import strategies as st

from tierwise import (
    InstanceMasks,
    Keypoints,
    OrientedBoxes,
    TierwiseError,
    anchor_grid,
    weighted_nms,
)
from tierwise.formats.model import ModelSpec, OutputSpec
from tierwise.formats.model_input import InputSpec
from tierwise.formats.settings import Rule, VisionSettings
from tierwise.testing import Harness, detections
from tierwise.vision.decide.rules import require_fit
from tierwise.vision.tasks.objects.comparing import labelled, weighted_f1
from tierwise.vision.tasks.objects.masks import polygon_matte
from tierwise.vision.tasks.objects.oriented import rotated_iou

RIGHT_HALF = [[0.5, 0], [1, 0], [1, 1], [0.5, 1]]
SQUARE = detections(("thing", 1, (100, 100, 200, 200)))


def turned(*box, angle):
    return OrientedBoxes(np.float32([box]), np.float32([angle]))


def masked(found, *corners):
    return replace(found, masks=InstanceMasks((polygon_matte(np.array(corners, float)),)))


def posed(found, *points, score=1):
    return replace(
        found,
        keypoints=Keypoints(
            np.float32([points]), np.full((1, len(points)), score, np.float32), names=("wrist",)
        ),
    )


def test_rotated_iou_of_a_square_and_its_diamond_is_that_of_the_octagon():
    a, b = (turned(0, 0, 10, 10, angle=angle).corners for angle in (0, 45))
    assert rotated_iou(a, b) == pytest.approx([2**-0.5])
    assert rotated_iou(a, a) == pytest.approx([1])
    assert rotated_iou(a, a + 11) == pytest.approx([0])


@given(st.integers(0, 1000))
def test_rotated_iou_is_supervisions(seed):
    random = np.random.default_rng(seed)
    a, b = (
        turned(
            *random.uniform(400, 500, 2),
            *random.uniform(200, 400, 2),
            angle=random.uniform(-180, 180),
        ).corners
        for _ in "ab"
    )
    assert rotated_iou(a, b) == pytest.approx(sv.oriented_box_iou_batch(a, b)[0], abs=0.02)


def test_objects_with_the_same_box_agree_only_as_far_as_their_shapes_do():
    whole = masked(SQUARE, (100, 100), (200, 100), (200, 200), (100, 200))
    half = masked(SQUARE, (100, 100), (150, 100), (150, 200), (100, 200))
    assert weighted_f1([half], [whole]) == pytest.approx(0.5, abs=0.02)
    flat, tilted = (
        replace(SQUARE, oriented_boxes=turned(150, 150, 100, 100, angle=a)) for a in (0, 45)
    )
    assert weighted_f1([tilted], [flat]) == pytest.approx(2**-0.5)
    oks = np.exp(-(10**2) / (2 * 0.53 * 100**2 * (2 * 0.05) ** 2))
    assert weighted_f1([posed(SQUARE, (160, 150))], [posed(SQUARE, (150, 150))]) == pytest.approx(
        oks
    )


@pytest.mark.parametrize(
    ("numbers", "output", "kind"),
    [
        ("0.5 0.5 0.5 0.5", {}, None),
        ("0.5 0.5 0.5 0.5 0.4 0.4 2", {"keypoints": 1}, "keypoints"),
        ("0.25 0.25 0.75 0.25 0.5 0.75", {"prototypes": "p"}, "masks"),
        ("0.5 0.25 0.75 0.5 0.5 0.75 0.25 0.5", {"oriented": True}, "oriented_boxes"),
    ],
)
def test_each_of_yolos_label_forms_is_an_object(numbers, output, kind):
    found = labelled([(3, np.float32(numbers.split()))], (80, 80), OutputSpec(**output))
    np.testing.assert_allclose(found.xyxy, [[20, 20, 60, 60]], atol=1e-4)
    assert [k for k in ("keypoints", "masks", "oriented_boxes") if getattr(found, k)] == [
        kind
    ] * bool(kind)


def fired(rule, *scenes):
    harness = Harness(rules={"rule": {"when": "enter", "zone": RIGHT_HALF, **rule}})
    return [bool(harness.feed(scene, 100 * index)) for index, scene in enumerate(scenes)]


def test_a_rule_follows_a_keypoint_while_it_is_visible():
    scenes = (
        posed(SQUARE, (150, 150)),
        posed(SQUARE, (400, 150), score=0.1),
        posed(SQUARE, (400, 150)),
    )
    assert (
        fired({"keypoint": "wrist"}, *scenes)
        == fired({"keypoint": 0}, *scenes)
        == [False, False, True]
    )
    assert not any(fired({}, *scenes))


def test_a_rule_goes_by_the_share_of_a_mask_in_its_zone():
    box = detections(("thing", 1, (220, 100, 420, 300)))
    to_the_left = masked(box, (220, 100), (420, 200), (220, 300))
    to_the_right = masked(box, (420, 100), (220, 200), (420, 300))
    assert fired({"overlap": 0.6}, to_the_left, box, to_the_right) == [False, False, True]


def test_a_rule_about_a_keypoint_that_the_model_lacks_is_refused():
    model = ModelSpec("detect", InputSpec(), OutputSpec(keypoints=1, keypoint_names=("wrist",)))
    rules = {"wave": Rule("count", at_least=1, keypoint="wirst")}
    with pytest.raises(TierwiseError, match='Did you mean "wrist"'):
        require_fit(VisionSettings(rules=rules), model)


def test_weighted_nms_averages_a_cluster_by_score():
    boxes = np.float32([[0, 0, 10, 10], [2, 0, 12, 10], [50, 50, 60, 60]])
    rows, weights = weighted_nms(boxes, [0.75, 0.25, 0.5])
    assert rows.tolist() == [0, 2]
    np.testing.assert_allclose(weights @ boxes, [[0.5, 0, 10.5, 10], boxes[2]])


def test_anchors_run_by_row_then_cell_then_anchor():
    assert anchor_grid((16, 8), (8, 16), (2, 1)).tolist() == [
        [4, 4, 8],
        [4, 4, 8],
        [12, 4, 8],
        [12, 4, 8],
        [8, 4, 16],
    ]


def test_a_small_objects_mask_ends_at_its_box_and_between_the_prototypes_cells():
    """The logit falls through 0 at x = 13, a quarter into a cell of 4 pixels."""
    ramp = np.broadcast_to(13 - (np.arange(16) * 4 + 2.0), (1, 16, 16))
    boxes = np.array([[7, 21, 19, 27], [70, 70, 80, 80]], np.float32)
    masks = InstanceMasks.from_prototypes(np.ones((2, 1)), ramp, boxes, (64, 64))
    pixels = np.stack(np.meshgrid(np.arange(64), np.arange(64)), -1) + 0.5
    right = np.zeros((64, 64), bool)
    right[21:27, 7:13] = True
    np.testing.assert_array_equal(masks.covers(0, pixels), right)
    assert not masks.covers(1, pixels).any()
