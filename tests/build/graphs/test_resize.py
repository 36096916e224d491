"""A graph that is made smaller answers as an export at that size does, or is refused by name."""

import re

import numpy as np
import onnx
import pytest

from tests.support import exports
from tests.support.exports import Export
from tests.support.models import random
from tierwise.build.graphs.candidates import CandidateVariants
from tierwise.build.graphs.graph import image_input
from tierwise.build.graphs.resize import tables
from tierwise.build.graphs.resize.sizes import advice, resized, sizes_allowed
from tierwise.build.project import ModelEntry
from tierwise.formats.model_input import InputSpec
from tierwise.native.runtime.cpu import CpuModel

OWN, SMALL = (64, 64), (48, 48)


def picture(size):
    return {"image": random(1, 3, *size[::-1]) / 2}


def answers(model, size):
    return list(CpuModel(model.SerializeToString())(picture(size)).values())


def made_smaller(model, *sizes, task="detect"):
    image = image_input(model)
    own = (image.width, image.height)
    return resized(model, image, [own, *sizes], task, picture(own))


@pytest.mark.parametrize(
    ("export", "sizes"),
    [
        (exports.yolov8, [OWN, SMALL, (64, 32), (16, 48)]),
        (exports.yolo_in_shares, [(96, 64), (64, 48), (48, 48)]),
        (exports.yolo_with_folded_shares, [OWN, SMALL]),
        (exports.end_to_end, [(96, 96), OWN, SMALL]),
        (exports.yolov5, [OWN, SMALL, (32, 64)]),
        (exports.ultraface, [(96, 64), (48, 32), (64, 48)]),
        (exports.blazeface, [OWN, SMALL, (32, 32)]),
        (exports.centernet, [(80, 64), (48, 40)]),
        (exports.segmenter, [OWN, SMALL, (32, 56)]),
        (exports.focus, [OWN, SMALL, (20, 34)]),
        (exports.rt_detr_encoder, [OWN, (48, 32)]),
        (exports.rt_detr_queries, [(512, 64), (448, 48), OWN]),
        (exports.detr_encoder, [OWN, (48, 32)]),
    ],
)
def test_one_file_answers_as_an_export_at_each_size_does(export, sizes):
    result = made_smaller(export(sizes[0]), *sizes[1:], task="classify")
    assert result.refusals == {}
    [model] = {id(model): model for model in result.files.values()}.values()
    onnx.checker.check_model(model)
    for size in sizes:
        for found, expected in zip(answers(model, size), answers(export(size), size), strict=True):
            np.testing.assert_allclose(found, expected, atol=2e-4, rtol=1e-4)


def test_a_file_of_several_sizes_fails_at_any_other():
    model = made_smaller(exports.yolov8(OWN), SMALL).files[SMALL]
    for size in ((32, 32), (64, 48), (96, 96)):
        with pytest.raises(Exception, match="out of data bounds"):
            answers(model, size)


def test_lengths_in_attributes_get_a_file_for_each_size():
    def export(size):
        g = Export(size, opset=11)
        levels = [g.Reshape(g.features(2, stride), [1, 2, -1]) for stride in exports.STRIDES]
        lengths = [int(np.prod(g.grid(stride))) for stride in exports.STRIDES]
        return g.model(*g.Split(g.Concat(*levels, axis=2), split=lengths, axis=2, outputs=2))

    source = export(OWN)
    files = made_smaller(source, SMALL).files
    assert files[OWN] is source
    np.testing.assert_equal(answers(files[SMALL], SMALL), answers(export(SMALL), SMALL))


def test_a_learnt_position_embedding_is_interpolated():
    def smooth(cells):
        x, y = np.moveaxis((cells + 0.5) / (cells[-1, -1] + 1), -1, 0)
        return np.cos(np.pi * x * y)[..., None] * np.linspace(0.2, 1, 8)

    model = made_smaller(exports.transformer((128, 128), smooth), OWN).files[OWN]
    expected = answers(exports.transformer(OWN, smooth), OWN)
    np.testing.assert_allclose(answers(model, OWN), expected, atol=0.01)


def with_tail(tail):
    g = Export(OWN)
    return g.model(tail(g, g.features(4, 8)))


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (exports.dense_classifier(OWN), r"its Gemm node \S+ is a dense layer"),
        (with_tail(lambda g, x: g.Conv(x, random(9, 4, 8, 8))), "its Conv node .* dense layer"),
        (exports.pooled_landmarks(OWN), "output0 is learnt from the whole picture"),
        (with_tail(lambda g, x: g.Mul(x, random(1, 4, 8, 8))), "follows no known rule"),
        (with_tail(lambda g, x: g.Slice(x, [4], [8], [2])), "cuts a grid at a fixed place"),
        (with_tail(lambda g, x: g.Gather(x, [1, 5], axis=3)), "picks cells at fixed places"),
        (with_tail(lambda g, x: g.Mul(g.Sigmoid(x), 64.0)), "may or may not be the picture's side"),
        (with_tail(lambda g, x: g.Reshape(x, [1, 4, 2, 4, 2, 4])), "divides by 4, and would get 6"),
        (with_tail(lambda g, x: g.Trilu(x)), "Trilu node .* cannot be resized"),
        (with_tail(lambda g, _: g.Resize("image", "", "", [1, 3, 40, 40])), "a size of its own"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_fixes_the_size_is_named(model, cause):
    result = made_smaller(model, SMALL)
    assert list(result.files) == [OWN]
    assert re.search(cause, result.refusals[SMALL])


def test_a_side_that_may_be_the_width_or_the_height_is_not_guessed():
    refusals = made_smaller(exports.yolo_in_shares(OWN), (64, 32), (96, 96)).refusals
    assert "may be a width or a height" in refusals[64, 32]
    assert "only ever made smaller" in refusals[96, 96]


@pytest.mark.parametrize(
    ("name", "fault", "cause"),
    [
        ("_respanned", lambda _, block, factors: tables.top_left(block, factors), "not cover"),
        ("_shrinkage_by_column", lambda *_: 1, "anchor sizes of the larger picture"),
    ],
)
def test_the_check_catches_priors_that_are_rewritten_wrongly(monkeypatch, name, fault, cause):
    monkeypatch.setattr(tables, name, fault)
    assert cause in made_smaller(exports.ultraface(OWN), SMALL).refusals[SMALL]


def test_the_sizes_that_are_allowed_fit_the_strides():
    model, dense = exports.yolov8(OWN), exports.dense_classifier(OWN)
    wanted = [OWN, (60, 60), (45, 45), SMALL, (32, 32)]
    assert sizes_allowed(model, image_input(model), wanted) == [OWN, SMALL, (32, 32)]
    assert sizes_allowed(dense, image_input(dense), wanted, "classify") == [OWN]


def test_the_advice_names_the_cause_or_the_size_to_add():
    model, dense = exports.yolov8(OWN), exports.dense_classifier(OWN)
    assert "`sizes = [64, 48]`" in advice(model, image_input(model), OWN, "detect", False)
    said = advice(dense, image_input(dense), OWN, "classify", False)
    assert "is a dense layer" in said
    assert said.endswith('[[more_models]]\nname = "small"\nsource = "small.onnx"\nsizes = [48]\n')


@pytest.mark.parametrize(
    ("producer", "author", "cure"),
    [("pytorch", "Ultralytics", "dynamic=True"), ("tierwise", "", "If its makers offer")],
)
def test_the_advice_suits_whoever_made_the_file(producer, author, cure):
    model = exports.dense_classifier(OWN)
    model.producer_name = producer
    model.metadata_props.add(key="author", value=author)
    said = advice(model, image_input(model), OWN, "classify", False)
    assert cure in said and ("Export it" in said) == bool(author)


def test_an_export_that_only_names_its_sides_is_made_smaller_too():
    model = exports.yolov8(OWN)
    for dimension, name in zip(
        model.graph.input[0].type.tensor_type.shape.dim[2:], "hw", strict=True
    ):
        dimension.dim_param = name
    entry = ModelEntry("model.onnx", (64, 48, 40), task="detect", precisions=("fp32",))
    _, small, odd = CandidateVariants(entry, model, InputSpec(), lambda _: (), pytest.fail)
    expected = answers(exports.yolov8(SMALL), SMALL)
    np.testing.assert_allclose(answers(small.make(), SMALL), expected, atol=1e-4)
    with pytest.raises(ValueError, match="divides by 16, and would get 40"):
        odd.make()
