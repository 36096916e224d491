"""`init` reads each family right, asks where the values leave a choice, and checks the user's own."""

import json
from dataclasses import replace

import numpy as np
import pytest

from ci.source_results import source_result
from tests.support.families import ANGLE, FAMILIES, JOINTS, POSE_UNITS, SCORE, Family
from tests.support.models import make_model, node, plain_classifier, random, save
from tests.support.projects import edit_project, painted, tierwise_in_process
from tierwise.build.builder import build
from tierwise.build.project import load_project
from tierwise.build.recognise.candidates import candidates, fitting
from tierwise.build.recognise.readings.reading import Evidence, Trial
from tierwise.build.scaffold import init
from tierwise.errors import TierwiseError

RED = (400, 80, 560, 200)


def started(folder, model, task=None, **options):
    init(folder, str(save(model, folder / "model.onnx")), task, None, preprocess="usual", **options)
    return load_project(folder).model


@pytest.mark.parametrize("name", FAMILIES)
def test_each_family_is_read_right_from_its_values(tmp_path, name):
    started(tmp_path, FAMILIES[name].model())
    found = source_result(tmp_path, painted(tmp_path / "red.png", ("red", RED), size=(640, 480)))
    assert found.scores.tolist() == pytest.approx([SCORE], abs=0.001)
    assert found.classes.tolist() == [0 if name.startswith("pose") else 1]
    extras = [found.keypoints, found.masks, found.oriented_boxes]
    assert list(map(bool, extras)) == [kind in name for kind in ("pose", "segment", "obb")]
    if "obb" in name:
        np.testing.assert_allclose(found.oriented_boxes.cxcywh, [[480, 140, 160, 120]], atol=4)
        np.testing.assert_allclose(found.oriented_boxes.angles, [np.degrees(ANGLE)], atol=0.01)
        return
    np.testing.assert_allclose(found.xyxy, [RED], atol=4)
    if "pose" in name:
        np.testing.assert_allclose(found.keypoints.xy[0], RED[:2] + JOINTS * (160, 120), atol=4)
        np.testing.assert_allclose(found.keypoints.scores, 0.8, atol=0.001)
    if "segment" in name:
        points = np.array([(410, 90), (550, 190), (385, 140), (480, 215)], float)
        assert found.masks.covers(0, points).tolist() == [True, True, False, False]


@pytest.mark.parametrize(
    ("name", "wrong", "problem"),
    [
        ("tensorflow without names", {"box_format": "xyxy"}, "would not move with the picture"),
        ("rt-detr without metadata", {"box_format": "xyxy"}, "negative sides|would not move"),
        ("end-to-end without metadata", {"normalized": True}, "outside the picture"),
        ("pose without metadata", {"keypoints": 0}, "scores would run from"),
        ("pose with only its boxes in shares", {"normalized": True}, "far from their boxes"),
        ("yolox", {"layout": "yolov5"}, "would not move|specks"),
        ("sigmoid queries", {"layout": "detr"}, "would not stand for nothing"),
    ],
)
def test_a_wrong_layout_by_hand_is_refused_with_the_right_one(tmp_path, name, wrong, problem):
    right = started(tmp_path, FAMILIES[name].model()).output
    edit_project(tmp_path, model={"output": wrong})
    with pytest.raises(TierwiseError, match=problem) as refusal:
        build(tmp_path, lambda _: None)
    assert f'layout = "{right.layout}"' in str(refusal.value)
    assert not (tmp_path / "dist" / "release.json").exists()


def test_an_exporters_word_that_the_values_rule_out_is_named_with_the_cause(tmp_path):
    model = FAMILIES["yolo"].model()
    model.graph.node[-1].output[0] = "positive"
    model.graph.node.append(node("Neg", "positive", "output0"))
    with pytest.raises(TierwiseError, match=r"files name yolov8 \(ruled out: its scores would run"):
        started(tmp_path, model)


def test_an_exporters_word_does_not_silence_values_that_speak_against_it(tmp_path):
    """Its keypoints are in shares, and its boxes in pixels."""
    pose, units = FAMILIES["pose"], np.array([1] * 4 + POSE_UNITS[4:])[:, None]
    model = replace(pose, outputs=lambda b: {"output0": pose.outputs(b)["output0"] / units}).model()
    with pytest.raises(TierwiseError, match=r"yolov8-pose .* would lie far from their boxes"):
        started(tmp_path, model)
    assert started(tmp_path, model, reading="yolov8-pose").output.keypoints == 17


def test_heatmaps_give_the_points_at_their_peaks(tmp_path):
    """One plane is the red of the picture, and the other its blue."""
    mix = np.array([[1, -1, 0], [0, -1, 1]], np.float32).reshape(2, 3, 1, 1)
    nodes = [
        node("Conv", "pixels mix", "excess", kernel_shape=[1, 1]),
        node("AveragePool", "excess", "pooled", kernel_shape=[4, 4], strides=[4, 4]),
        node("Clip", "pooled low high", "out"),
    ]
    constants = {"mix": mix / 5, "low": np.float32(0), "high": np.float32(1)}
    model = make_model(nodes, {"pixels": [1, 3, 128, 96]}, {"out": [1, 2, 32, 24]}, constants)
    started(tmp_path, model, reading="heatmaps")
    spots = ("red", (40, 80, 48, 88)), ("blue", (144, 200, 152, 208))
    found = source_result(tmp_path, painted(tmp_path / "spots.png", *spots, size=(192, 256)))
    np.testing.assert_allclose(found.keypoints.xy, [[(44, 84), (148, 204)]], atol=1)


def test_ssd_offsets_are_read_against_tensorflows_stock_anchors(tmp_path):
    """Row 1 is the first cell's second anchor: at (1, 1) / 38, 0.2 of a side and twice as wide as
    high. Offsets are in tenths of the anchor, and logarithms of sizes in fifths."""
    boxes, scores = random(1, 1917, 4), np.full((1, 1917, 3), -6.0)
    boxes[0, 1], scores[0, 1, 2] = (20, 10, 5 * np.log(2), 0), 3
    model = Family(lambda _: {"box_encodings": boxes, "scores": scores}, side=300).model()
    started(tmp_path, model, reading="ssd")
    found = source_result(tmp_path, painted(tmp_path / "grey.png", size=(300, 300)))
    width, height = 60 * 2**0.5, 60 / 2**0.5
    x, y = 300 / 38 + width, 300 / 38 + 2 * height
    assert found.classes.tolist() == [2]
    right = [x - width / 2, y - height, x + width / 2, y + height]
    np.testing.assert_allclose(found.xyxy, [right], atol=0.1)


def vector_model(length, first=()):
    nodes = [
        *first,
        node("GlobalAveragePool", "scaled" if first else "pixels", "pooled"),
        node("Flatten", "pooled", "features"),
        node("MatMul", "features dense", "out"),
    ]
    constants = {"dense": random(3, length), "level": np.float32(255), "half": np.float32(0.5)}
    used = {k: v for k, v in constants.items() if any(k in n.input for n in nodes)}
    return make_model(nodes, {"pixels": [1, 3, 32, 32]}, {"out": [1, length]}, used)


def test_readings_that_both_fit_are_named_and_nothing_is_built_until_one_is_chosen(tmp_path):
    start = ("init", "app", "--model", save(vector_model(512), tmp_path / "model.onnx"))
    for command, folder in ((start, tmp_path), (["build"], tmp_path / "app")):
        refused = tierwise_in_process(*command, cwd=folder)
        assert refused.returncode
        for part in ("classes (classify): out has a score", "embedding (embed)", "--reading NAME"):
            assert part in refused.stderr
    assert (
        "Choose one of: classes" in tierwise_in_process(*start, "--reading=x", cwd=tmp_path).stderr
    )
    start += ("--preprocess=usual",)
    assert not tierwise_in_process(*start, "--reading=embedding", cwd=tmp_path).returncode
    assert load_project(tmp_path / "app").model.task == "embed"
    again = tierwise_in_process(*start, "--reading=classes", cwd=tmp_path)
    assert "already exists" in again.stderr


@pytest.mark.parametrize(("reading", "is_shrunk"), [("classes", True), ("embedding", False)])
def test_only_results_that_can_be_compared_get_smaller_sizes(tmp_path, reading, is_shrunk):
    model = vector_model(512)
    for axis in model.graph.input[0].type.tensor_type.shape.dim[2:]:
        axis.dim_value = 224
    start = ("init", "app", "--model", save(model, tmp_path / "model.onnx"), "--preprocess=usual")
    assert not tierwise_in_process(*start, f"--reading={reading}", cwd=tmp_path).returncode
    assert (len(load_project(tmp_path / "app").model.sizes) > 1) == is_shrunk


@pytest.mark.parametrize(
    ("tail", "config", "activation"),
    [
        (None, {}, "softmax"),
        ("Softmax", {}, "none"),
        ("Sigmoid", {"problem_type": "multi_label_classification"}, "none"),
        (None, {"problem_type": "multi_label_classification"}, "sigmoid"),
    ],
)
def test_a_classifiers_activation_is_applied_once(tmp_path, tail, config, activation):
    (tmp_path / "config.json").write_text(json.dumps(config))
    entry = started(tmp_path, plain_classifier(tail=tail))
    assert (entry.task, entry.output.activation) == ("classify", activation)


def test_a_second_softmax_is_refused_unless_the_user_is_sure(tmp_path):
    started(tmp_path, plain_classifier(tail="Softmax"))
    edit_project(
        tmp_path,
        model={
            "output": {"activation": "softmax"},
            "precisions": ["fp32"],
            "webgl_sizes": [],
            "sizes": [32],
        },
    )
    with pytest.raises(TierwiseError, match="probabilities already"):
        build(tmp_path, lambda _: None)
    edit_project(tmp_path, model={"check_output": False})
    build(tmp_path, lambda _: None)
    assert (tmp_path / "dist" / "release.json").exists()


@pytest.mark.parametrize(
    ("operator", "operand", "scale"), [("Div", "level", 1), ("Sub", "half", 1 / 255)]
)
def test_a_graph_that_normalises_is_not_given_normalised_pixels(tmp_path, operator, operand, scale):
    spec = started(
        tmp_path, vector_model(10, [node(operator, f"pixels {operand}", "scaled")])
    ).input
    assert (spec.scale, spec.mean, spec.std) == (scale, (0,), (1,))


def test_a_free_side_takes_the_size_that_is_given(tmp_path):
    model = plain_classifier((1, 3, 48, "width"))
    with pytest.raises(TierwiseError, match=r"any width by 48\. Pass --size 200x48"):
        started(tmp_path, model, size=(200, 32))
    assert started(tmp_path, model, size=(200, 48)).sizes[0] == "200x48"


@pytest.mark.parametrize(
    ("name", "shape", "size", "task", "layout"),
    [
        ("y", (1, 1000), (224, 224), "classify", None),
        ("last_hidden_state", (1, 257, 384), (224, 224), "embed", None),
        ("embedding", (1, 7, 10, 1280), (320, 224), "embed", "NHWC"),
        ("embedding", (1, 1, 1, 1280), (224, 224), "embed", "NHWC"),
        ("embedding", (1, 64, 90, 120), (480, 360), "embed", "NCHW"),
        ("y", (1, 21, 128, 128), (512, 512), "segment", "NCHW"),
        ("y", (1, 150, 64, 64), (256, 256), "segment", "NCHW"),
        ("y", (1, 256, 256, 6), (256, 256), "segment", "NHWC"),
        ("y", (1, 144, 256, 1), (256, 144), "segment", "matte"),
    ],
)
def test_logits_and_features_are_told_apart(name, shape, size, task, layout):
    picture = np.zeros((*size[::-1], 3), np.uint8)
    trial = Trial(picture, {name: random(*shape)}, {name: random(*shape, seed=1)}, (0.25, 0))
    [fit] = fitting(candidates(lambda *_: Evidence(size, [trial]), None))
    assert (fit.task, fit.reading.spec.layout, fit.reservation) == (task, layout, "")
