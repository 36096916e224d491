"""Decoders and NMS, against supervision's and against boxes that are known."""

import numpy as np
import pytest
import supervision as sv
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.special import expit, softmax

from tierwise.formats.model import ModelSpec, OutputSpec, Part
from tierwise.formats.model_input import InputSpec
from tierwise.formats.settings import Camera, Intrinsics, VisionSettings
from tierwise.vision.input.pillow import PillowFrame
from tierwise.vision.stage import Stage

SIDE = 640
FRAME = PillowFrame(Image.new("RGB", (SIDE, SIDE)))
NAMES = {"name": "out", "boxes": "boxes", "scores": "scores", "classes": "classes"}


def decode(outputs, layout, frame=FRAME, size=(SIDE, SIDE), output=None, **settings):
    spec = OutputSpec(layout=layout, **NAMES, **(output or {}))
    model = ModelSpec("detect", InputSpec(resize="letterbox"), spec, ("a", "b", "c"))
    stage, settings = Stage(model, *size), VisionSettings(**settings)
    outputs = {name: np.asarray(value, np.float32)[None] for name, value in outputs.items()}
    return stage.decode(outputs, stage.prepare(frame, settings)[1], settings)


def crowd(seed):
    """Centres and sizes of boxes that overlap a lot, and logits for three classes."""
    rng = np.random.default_rng(seed)
    return np.hstack([rng.uniform(200, 440, (80, 2)), rng.uniform(60, 200, (80, 2))]), rng.normal(
        size=(80, 4)
    )


def assert_same(ours, cxcywh, scores, nms):
    theirs = sv.Detections(
        sv.xcycwh_to_xyxy(cxcywh), confidence=scores.max(1), class_id=scores.argmax(1)
    )
    theirs = theirs[theirs.confidence >= 0.3]
    theirs = theirs.with_nms(0.45) if nms else theirs
    theirs = theirs[np.argsort(-theirs.confidence)]
    assert ours.classes.tolist() == theirs.class_id.tolist()
    np.testing.assert_allclose(ours.xyxy, theirs.xyxy, atol=1e-2)
    np.testing.assert_allclose(ours.scores, theirs.confidence, atol=1e-5)


@given(
    st.integers(0, 10_000),
    st.sampled_from(["detr", "rt-detr", "yolov5", "yolov8", "rows", "yolov10", "boxes"]),
)
def test_each_layout_agrees_with_supervision(seed, layout):
    boxes, logits = crowd(seed)
    scores, objectness, xyxy = expit(logits[:, :3]), expit(logits[:, 3:]), sv.xcycwh_to_xyxy(boxes)
    best, classes = scores.max(1), scores.argmax(1)
    outputs, expected, output = {
        "detr": ({"boxes": boxes / SIDE, "scores": logits}, softmax(logits, 1)[:, :3], None),
        "rt-detr": ({"boxes": boxes / SIDE, "scores": logits[:, :3]}, scores, None),
        "yolov5": ({"out": np.hstack([boxes, objectness, scores])}, scores * objectness, None),
        "yolov8": ({"out": np.hstack([boxes, scores]).T}, scores, None),
        "rows": ({"out": np.hstack([boxes / SIDE, scores])}, scores, {"normalized": True}),
        "yolov10": ({"out": np.column_stack([xyxy, best, classes])}, scores, None),
        "boxes": (
            {"boxes": xyxy[:, [1, 0, 3, 2]], "scores": best, "classes": classes},
            scores,
            {"box_format": "yxyx"},
        ),
    }[layout]
    assert_same(
        decode(outputs, layout, output=output),
        boxes,
        expected,
        layout in ("yolov5", "yolov8", "rows"),
    )


def test_each_class_can_have_its_own_threshold():
    rows = [[0, 0, 9, 9, 0.2, 0], [0, 0, 9, 9, 0.2, 1], [0, 0, 9, 9, 0.6, 2], [0, 0, 9, 9, 0.4, 1]]
    assert decode({"out": rows}, "yolov10", thresholds={"a": 0.1, "c": 0.7}).names == ["b", "a"]
    assert decode({"out": rows}, "yolov10", thresholds={"c": None}).names == ["c", "b"]


def test_nothing_found_is_an_empty_result():
    found = decode({"out": np.zeros((7, 10))}, "yolov8")
    assert (len(found), found.score_of("a"), found.to_plain()["predictions"]) == (0, 0, [])


@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
@pytest.mark.parametrize("mirror", [False, True])
@pytest.mark.parametrize("region", [(0, 0, 1, 1), (0.5, 0.1, 0.4, 0.8)])
def test_a_box_that_the_model_sees_comes_back_in_the_frames_pixels(rotation, mirror, region):
    image, patch = Image.new("RGB", (800, 400)), (440, 80, 600, 160)
    image.paste("white", patch)
    frame, camera = PillowFrame(image), Camera(region=region, rotation=rotation, mirror=mirror)
    model = ModelSpec("raw", InputSpec("x", resize="letterbox"), OutputSpec())
    seen = Stage(model, 400, 320).prepare(frame, VisionSettings(camera=camera))[0]["x"][0, 0]
    rows, columns = np.nonzero(seen > 0.6)
    box = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
    found = decode({"out": [[*box, 1, 0]]}, "yolov10", frame, (400, 320), camera=camera)
    np.testing.assert_allclose(found.xyxy[0], patch, atol=3)


def test_rotation_is_clockwise_and_comes_before_mirroring():
    image = Image.fromarray(np.arange(12, dtype=np.uint8).reshape(2, 2, 3))
    model = ModelSpec("raw", InputSpec("x", "NHWC", dtype="uint8"), OutputSpec())
    settings = VisionSettings(camera=Camera(rotation=90, mirror=True))
    seen = Stage(model, 2, 2).prepare(PillowFrame(image), settings)[0]["x"][0]
    expected = image.transpose(Image.Transpose.ROTATE_270).transpose(
        Image.Transpose.FLIP_LEFT_RIGHT
    )
    assert np.array_equal(seen, expected)


@pytest.mark.parametrize(("centre", "bearing"), [((480, 320), (45, 0)), ((320, 160), (0, 45))])
def test_intrinsics_give_a_bearing_at_any_resolution(centre, bearing):
    camera = Camera(intrinsics=Intrinsics(320, 320, 640, 640, 1280, 1280))
    x, y = centre
    found = decode({"out": [[x - 5, y - 5, x + 5, y + 5, 1, 0]]}, "yolov10", camera=camera)
    assert tuple(found.to_plain()["predictions"][0]["bearing"].values()) == pytest.approx(
        bearing, abs=1e-3
    )


def test_a_hand_whose_handedness_is_low_has_the_second_label_as_in_mediapipe():
    outputs = {"out": np.arange(63) + 100, "scores": [0.99], "classes": [0.152]}
    hand = {"keypoints": 21, "keypoint_values": ("x", "y", "z"), "activation": "none"}
    assert decode(outputs, "landmarks", output=hand).classes.tolist() == [1]


TWO_POINTS = {"keypoints": 2, "keypoint_values": ("x", "y", "z"), "activation": "none"}
FAINT = {"out": [1, 2, 3, 4, 5, 7], "scores": [0.6], "classes": [0.2]}


def test_a_side_has_a_score_of_its_own():
    [hand] = decode(FAINT, "landmarks", output=TWO_POINTS).to_plain()["predictions"]
    assert (hand["score"], hand["labelScore"]) == pytest.approx((0.6, 0.8))


@pytest.mark.parametrize(
    ("settings", "subjects", "boxes"),
    [
        ({"threshold": 0.7}, 0, 0),
        ({"threshold": 0.7, "presence_threshold": 0}, 1, 0),
        ({"threshold": 0.5, "presence_threshold": 0.7}, 0, 1),
    ],
)
def test_presence_has_a_threshold_of_its_own(settings, subjects, boxes):
    assert len(decode(FAINT, "landmarks", output=TWO_POINTS, **settings)) == subjects
    assert len(decode({"out": [[1, 1, 9, 9, 0.6, 0]]}, "yolov10", **settings)) == boxes


def test_parts_replace_some_points_and_add_others():
    parts = Part("finer", (1,)), Part("more", (2,), z_from=(0, 1))
    output = {**TWO_POINTS, "keypoints": 3, "parts": parts}
    outputs = {**FAINT, "finer": [40, 50], "more": [60, 70]}
    points = decode(outputs, "landmarks", output=output).keypoints
    assert np.dstack([points.xy, points.z]).tolist() == [[[1, 2, 3], [40, 50, 7], [60, 70, 5]]]
    assert decode({**outputs, "more": [1, 2, 9]}, "landmarks", output=output).keypoints.z[0, 2] == 9
    with pytest.raises(ValueError, match="more has 4 values"):
        decode({**outputs, "more": [1, 2, 3, 4]}, "landmarks", output=output)
    with pytest.raises(ValueError, match="do not give the rest"):
        decode(outputs, "landmarks", output={**output, "keypoints": 4})
    with pytest.raises(ValueError, match="from 0 to 1"):
        decode(outputs, "landmarks", output={**output, "keypoints": 2})
