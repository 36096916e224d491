import json

import pytest

from tests.support import models
from tests.support.anatomy import declared_in
from tests.support.families import FAMILIES
from tests.support.models import save
from tierwise import TierwiseError
from tierwise.build.labels import read_labels
from tierwise.build.project import load_project
from tierwise.build.scaffold import init
from tierwise.lab.devices.server import Server, Site


def scaffold(folder, model):
    assumed, *_ = init(
        folder / "project",
        str(models.save(model, folder / "model.onnx")),
        None,
        None,
        preprocess="usual",
    )
    return load_project(folder / "project").model, assumed


def test_a_model_with_cocos_joints_gets_their_skeleton_and_measures(tmp_path):
    init(tmp_path, str(save(FAMILIES["pose"].model(), tmp_path / "model.onnx")), None, None)
    anatomy = declared_in(tmp_path).anatomy()
    assert anatomy.skeleton["left_leg"]["bones"] == [[11, 13], [13, 15]]
    assert (anatomy.measures[1].name, anatomy.measures[1].ends) == (
        "right_knee",
        ((14,), (12,), (14,), (16,)),
    )


def test_a_fixed_graph_gets_the_sizes_that_it_allows_and_named_assumptions(tmp_path):
    entry, assumed = scaffold(tmp_path, models.plain_classifier((1, 3, 32, 48), tail="Softmax"))
    assert (entry.source, entry.sizes, entry.input.name) == (
        "../model.onnx",
        ("48x32", 32),
        "pixels",
    )
    assert entry.output.activation == "none"
    assert {"mean", "std", "resize"} <= set(assumed)


def test_a_dynamic_graph_gets_several_sizes(tmp_path):
    entry, _ = scaffold(tmp_path, models.plain_classifier(("batch", 3, "h", "w")))
    assert entry.sizes == (224, 192, 160, 128)


def test_a_transformers_config_gives_preprocessing_and_labels(tmp_path):
    processor = {
        "size": {"shortest_edge": 256},
        "do_center_crop": True,
        "crop_size": {"height": 224, "width": 224},
        "image_mean": [0.5] * 3,
        "image_std": [0.25] * 3,
        "resample": 2,
    }
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(processor))
    (tmp_path / "config.json").write_text(json.dumps({"id2label": {"1": "b\nb", "0": "a"}}))
    entry, assumed = scaffold(tmp_path, models.plain_classifier((1, 3, "h", "w")))
    assert (entry.input.crop_fraction, entry.input.interpolation) == (0.875, "bilinear")
    assert (entry.input.mean, entry.input.std) == ((0.5,) * 3, (0.25,) * 3)
    assert read_labels(tmp_path / "project" / entry.labels) == ("a", "b b")
    assert "mean" not in assumed


def test_a_url_is_pinned_by_hash_and_then_needs_no_network(tmp_path, monkeypatch):
    from tierwise.build.sources.fetch import fetch_source, hash_file

    monkeypatch.setenv("TIERWISE_CACHE", str(tmp_path / "cache"))
    path = models.save(models.plain_classifier(), tmp_path / "model.onnx")
    with Server(Site({"/": tmp_path})).running() as server:
        init(tmp_path / "project", f"{server.url}/model.onnx", None, None, preprocess="usual")
        entry = load_project(tmp_path / "project").model
        with pytest.raises(TierwiseError, match="pins 0000"):
            fetch_source(entry.source, tmp_path, "0" * 64)
    assert fetch_source(entry.source, tmp_path, entry.sha256).sha256 == hash_file(path)


def test_an_existing_project_is_left_alone(tmp_path):
    (tmp_path / "tierwise.toml").write_text("mine")
    with pytest.raises(TierwiseError, match="already exists"):
        init(tmp_path, "model.onnx", None, None)
    assert (tmp_path / "tierwise.toml").read_text() == "mine"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_files_are_read_as_editors_save_them(tmp_path, encoding, newline):
    clean, _ = scaffold(tmp_path, models.plain_classifier())
    path = tmp_path / "project/tierwise.toml"
    path.write_text(path.read_text(), encoding, newline=newline)
    assert load_project(path.parent).model == clean
    (tmp_path / "labels.txt").write_text("café \nthé\n\n", encoding, newline=newline)
    assert read_labels(tmp_path / "labels.txt") == ("café", "thé")


def test_a_blank_line_among_the_labels_is_not_guessed_at(tmp_path):
    (tmp_path / "labels.txt").write_text("cat\n\ndog\n")
    with pytest.raises(TierwiseError, match=r"Line 2 of .* is blank"):
        read_labels(tmp_path / "labels.txt")
