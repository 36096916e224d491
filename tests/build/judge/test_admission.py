"""A derived variant ships only if samples show that it answers as its source does."""

import numpy as np
import pytest

from tests.support import models
from tests.support.projects import judged, painted
from tests.support.real_models import real_model
from tierwise.build.project import load_project
from tierwise.build.recipes import init_recipe
from tierwise.build.sources.fetch import fetch_source
from tierwise.formats.settings import VisionSettings
from tierwise.vision.tasks import TASKS
from tierwise.vision.tasks.classify import Classification
from tierwise.vision.tasks.objects.detections import Detections

LARGE, SMALL = (16, 16, 112, 112), (48, 48, 66, 66)


def blob_matte():
    """Foreground is what is bright for 7 pixels around, so a smaller size loses a small square."""
    nodes = [
        models.node("Conv", "x kernel shift", "logits", pads=[3] * 4),
        models.node("MaxPool", "logits", "grown", kernel_shape=[7, 7], pads=[3] * 4),
        models.node("Sigmoid", "grown", "y"),
    ]
    constants = {
        "kernel": np.full((1, 3, 7, 7), 100 / 147, np.float32),
        "shift": np.float32([-90]),
    }
    return models.make_model(nodes, {"x": [1, 3, "h", "w"]}, {"y": [1, 1, "h", "w"]}, constants)


def squares(folder, boxes, model_keys=None, **keys):
    """The reason for each variant, and what the build said. Every second picture judges."""
    for index, box in enumerate(boxes):
        for twin in "ab":
            painted(folder / f"samples/{index:02}{twin}.png", ("white", box), size=(128, 128))
    published = [
        painted(folder / f"{c}.png", background=c, size=(8, 8)) for c in ("black", "white")
    ]
    output = {"layout": "matte", "activation": "none"}
    model = {"task": "segment", "sizes": [128, 32], "precisions": ["fp32"], "output": output}
    model, said = model | {"check_output": False} | (model_keys or {}), []
    keys |= {"samples": "samples", "verify_images": [path.name for path in published]}
    findings = judged(folder, blob_matte(), model, said.append, **keys)
    return {verdict.name: verdict.reason for verdict in findings.verdicts}, said


def test_a_smaller_size_ships_if_enough_samples_show_that_it_agrees(tmp_path):
    assert squares(tmp_path, [LARGE] * 4)[0] == {"fp32-128": "", "fp32-32": ""}


def test_a_size_that_agrees_on_average_is_left_out_if_it_loses_distant_subjects(tmp_path):
    reasons, _ = squares(tmp_path, [LARGE] * 14 + [SMALL] * 2)
    assert reasons["fp32-32"] == "it loses its source's subject in 2 of 16 pictures"


def test_too_few_samples_with_a_subject_give_no_lighter_variant_and_one_line(tmp_path):
    model_keys = {"precisions": ["fp32", "fp16", "int8"]}
    reasons, said = squares(tmp_path, [LARGE] * 3 + [(0, 0, 1, 1)] * 3, model_keys)
    assert [name for name, reason in reasons.items() if not reason] == ["fp32-128"]
    [line] = [line for line in said if "left out" in line or "`samples`" in line]
    assert "something in 3 of the 6 samples" in line and "to more pictures" in line


@pytest.mark.parametrize(
    ("keys", "kept"),
    [
        ({"min_agreement": 0}, "fp32-32"),
        ({"config": {"variant": "fp32-32"}}, "fp32-32"),
        ({"more_models": [{"name": "my", "source": "model.onnx", "sizes": [32]}]}, "my-fp32-32"),
    ],
)
def test_what_the_project_asks_for_itself_ships_without_evidence(tmp_path, keys, kept):
    reasons, _ = squares(tmp_path, [SMALL], **keys)
    assert [name for name, reason in reasons.items() if not reason] == ["fp32-128", kept]


def test_the_source_ships_if_nothing_that_was_asked_for_can(tmp_path):
    reasons, _ = squares(tmp_path, [LARGE], {"precisions": ["int8"]})
    assert [name for name, reason in reasons.items() if not reason] == ["fp32-128"]


@pytest.mark.slow
def test_the_bundled_samples_show_that_the_selfie_matte_allows_no_smaller_size(tmp_path):
    init_recipe(tmp_path, "selfie")
    assert load_project(tmp_path).model.sizes == (256,)
    source = fetch_source(str(real_model("selfie_segmentation")), tmp_path).load()
    model = {"task": "segment", "sizes": [256, 192, 160], "precisions": ["fp32"]}
    model["input"] = {"layout": "NHWC", "resize": "stretch", "interpolation": "warp"}
    findings = judged(
        tmp_path, source, model | {"output": {"layout": "matte", "activation": "none"}}
    )
    assert [variant.id for variant in findings.variants] == ["fp32-256"]
    assert findings.basis.found >= 20


def found(*objects):
    """Each object is (left, score, class)."""
    left, scores, classes = np.reshape(objects, (-1, 3)).T
    boxes = np.stack([left, left * 0, left + 10, left * 0 + 10], 1).astype(np.float32)
    return Detections(boxes, scores.astype(np.float32), classes.astype(np.intp))


@pytest.mark.parametrize(
    ("second", "in_variant", "is_lost"),
    [
        (0.8, [(50, 0.4, 0)], False),
        (0.8, [], True),
        (0.8, [(50, 0.2, 0)], True),
        (0.8, [(50, 0.8, 1)], True),
        (0.8, [(57, 0.8, 0)], True),
        (0.32, [], False),
    ],
)
def test_a_clear_object_that_is_gone_moved_or_renamed_is_lost(second, in_variant, is_lost):
    source, variant = found((0, 0.9, 0), (50, second, 0)), found((0, 0.9, 0), *in_variant)
    assert TASKS["detect"].loses_subject(variant, source, VisionSettings()) == is_lost


def test_a_detectors_noise_does_not_outweigh_its_objects():
    source, variant = (
        found((0, 0.9, 0), *((start + 20 * n, 0.08, 0) for n in range(200))) for start in (20, 30)
    )
    assert TASKS["detect"].agreement([variant], [source]) == 1


@pytest.mark.parametrize(("scores", "is_lost"), [((0.9, 0.1, 0), True), ((0.4, 0.1, 0.3), False)])
def test_only_a_clear_class_can_be_lost(scores, is_lost):
    source, variant = (
        Classification(np.float32(s), np.argsort(s)[::-1], ()) for s in (scores, (0, 1, 0))
    )
    assert TASKS["classify"].loses_subject(variant, source, VisionSettings()) == is_lost


def test_the_source_ships_even_if_its_hook_never_answers_alike_twice(tmp_path):
    hook = "import random, tierwise\n@tierwise.decode\ndef f(): return str(random.random())"
    (tmp_path / "luck.py").write_text(hook)
    model = {"sizes": [32], "precisions": ["fp32", "int8"]}
    findings = judged(tmp_path, models.plain_classifier(), model, script="luck.py")
    assert [verdict.name for verdict in findings.verdicts if not verdict.reason] == ["fp32-32"]
