"""Models as people export them."""

import numpy as np
import onnx
import pytest

from tests.support import models
from tests.support.projects import (
    CAT,
    colour_samples,
    edit_project,
    make_project,
    painted,
    release_of,
    run_on_host,
    tierwise,
)
from tierwise import TierwiseError
from tierwise.build.builder import build
from tierwise.build.graphs import precisions
from tierwise.build.scaffold import init

slow = pytest.mark.slow
RED_CELL = ("red", (128, 256, 256, 384))


@slow
def test_int8_keeps_a_yolos_head_in_float_and_a_fixed_size_is_pointed_out(tmp_path, monkeypatch):
    said = []
    dist = make_project(
        tmp_path, models.colour_yolo(), say=said.append, samples=colour_samples(tmp_path)
    )
    picture = painted(tmp_path / "dim.png", ((84, 0, 0), RED_CELL[1]))
    exact, quantised = (run_on_host(dist, name, picture) for name in ("fp32-256", "int8-256"))
    assert quantised.names == exact.names == ["red"]
    np.testing.assert_allclose(quantised.scores, exact.scores, atol=0.02)
    assert any("dynamic height and width" in line for line in said)

    monkeypatch.setattr(precisions, "_head", lambda graph: [])
    build(tmp_path, said.append)
    assert len(run_on_host(dist, "int8-256", picture)) == 0


@slow
def test_extra_inputs_are_asked_for_by_key_and_built_in(tmp_path):
    _, missing, _ = init(
        tmp_path,
        str(models.save(models.with_extra_inputs(), tmp_path / "m.onnx")),
        "raw",
        None,
        preprocess="usual",
    )
    assert missing == ["gain"]
    with pytest.raises(TierwiseError, match=r"Set model\.constants\.gain"):
        build(tmp_path)
    edit_project(
        tmp_path,
        model={"constants": {"gain": 0.25}, "sizes": ["8x4"]},
        verify_images=[
            str(painted(tmp_path / f"{colour}.png", background=colour))
            for colour in ("red", "blue")
        ],
    )
    build(tmp_path)
    tensors = run_on_host(tmp_path / "dist", "fp32-8x4", CAT).tensors
    assert [tensors[name].tolist() for name in ("area", "size", "same_gain")] == [
        32,
        [[8, 4]],
        [0.25],
    ]
    assert tensors["embedding"].dtype == np.float32


@slow
def test_weights_in_another_file_are_taken_along_or_missed_by_name(tmp_path):
    source = tmp_path / "model.onnx"
    onnx.save(
        models.plain_classifier(),
        source,
        save_as_external_data=True,
        location="weights.bin",
        size_threshold=0,
    )
    dist = make_project(tmp_path, source)
    (tmp_path / "weights.bin").unlink()
    assert run_on_host(dist, "fp32-32", CAT).scores.sum() == pytest.approx(1)
    with pytest.raises(TierwiseError, match=r"weights in another file.*weights\.bin"):
        build(tmp_path)


@slow
def test_a_release_mixes_models_and_the_users_own_variants(tmp_path):
    models.save(models.plain_classifier((1, 3, 16, 16)), tmp_path / "small.onnx")
    models.save(precisions.to_fp16(models.plain_classifier()), tmp_path / "half.onnx")
    more = [
        {
            "name": "small",
            "source": "small.onnx",
            "sizes": [16],
            "precisions": ["fp32"],
            "input": {"color": "BGR"},
        },
        {"name": "mine", "source": "half.onnx"},
    ]
    model_keys = {"precisions": ["fp32"], "webgl_sizes": []}
    release = release_of(
        make_project(tmp_path, models.plain_classifier(), model=model_keys, more_models=more)
    )
    qualities = {variant.id: variant.quality for variant in release.variants}
    assert list(qualities) == ["fp32-32", "small-fp32-16", "mine-fp16-32"]
    assert qualities["small-fp32-16"] < qualities["mine-fp16-32"] == pytest.approx(1, abs=0.01)
    assert (release.models["small"].input.color, release.models["main"].input.color) == (
        "BGR",
        "RGB",
    )


@slow
def test_with_labelled_classes_quality_is_accuracy(tmp_path):
    nodes = [models.node("GlobalAveragePool", "x", "y")]
    model = models.with_labels(
        models.make_model(nodes, {"x": [1, 3, 8, 8]}, {"y": [1, 3, 1, 1]}), ["r", "g", "b"]
    )
    for index in range(8):  # half are kept for judging, and one of those is mislabelled
        painted(
            tmp_path / f"samples/r/{index}.png",
            background="blue" if index == 1 else (200 + index, 0, 0),
        )
    assert release_of(make_project(tmp_path, model, samples="samples")).variants[0].quality == 0.75


@slow
def test_with_labelled_boxes_quality_is_f1(tmp_path):
    for index in range(2):
        painted(tmp_path / f"samples/images/{index}.png", RED_CELL)
    (tmp_path / "samples/labels").mkdir()
    (tmp_path / "samples/labels/1.txt").write_text("0 0.375 0.625 0.25 0.25\n2 0.9 0.9 0.1 0.1\n")
    dist = make_project(tmp_path, models.colour_yolo(), samples="samples")
    assert release_of(dist).variants[0].quality == pytest.approx(2 / 3, abs=0.001)
    (tmp_path / "samples/labels/1.txt").write_text("0 192 320 128 128\n")
    with pytest.raises(TierwiseError, match=r"1\.txt seems to be in pixels"):
        build(tmp_path)


@slow
def test_with_labelled_masks_quality_is_iou(tmp_path):
    for index in range(2):
        painted(tmp_path / f"samples/{index}.png", ("white", (0, 0, 128, 512)))
    painted(tmp_path / "samples/1.mask.png", ("white", (0, 0, 256, 512)))
    dist = make_project(tmp_path, models.bright_matte(), samples="samples")
    assert release_of(dist).variants[0].quality == pytest.approx(0.5, abs=0.02)


@slow
@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"packages": ["onnxruntime"]}, "pure-Python or pyemscripten wheel"),
        ({"script": "broken.py"}, "broken.py, line 1"),
        ({"config": {"thresholds": {"rde": 0.5}}}, 'Did you mean "red"'),
        ({"config": {"config": "/tierwise.json"}}, "data-config"),
        ({"model": {"output": {"layout": "detr"}}}, r"Set model\.output\.scores"),
    ],
)
def test_what_cannot_work_fails_the_build_with_its_cure(tmp_path, changes, expected):
    (tmp_path / "broken.py").write_text("def (")
    with pytest.raises(TierwiseError, match=expected):
        make_project(tmp_path, models.colour_yolo(), **changes)


def test_convert_names_its_extra(tmp_path):
    (tmp_path / "timm.py").write_text("raise ModuleNotFoundError(name='timm')")
    assert "the `convert` extra" in tierwise("convert", "hf://a/b", cwd=tmp_path).stderr
