"""A recogniser's characters, and what `init` and `build` say when text is set up wrongly."""

import onnx
import pytest

from tests.support import models
from tests.support.projects import edit_project
from tests.support.real_models import real_model
from tierwise import TierwiseError
from tierwise.build.builder import build
from tierwise.build.labels.characters import as_classes, read_characters, stated_characters
from tierwise.build.project import load_project
from tierwise.build.scaffold import init

AWKWARD = ("\N{IDEOGRAPHIC SPACE}", "0", "1", ",", '"', "#", "\N{LINE SEPARATOR}", " ")


def test_a_dictionary_is_taken_as_it_is_written(tmp_path):
    (tmp_path / "dict.txt").write_bytes("\r\n".join([*AWKWARD, ""]).encode())
    (tmp_path / "inference.yml").write_text(
        "PostProcess:\n  character_dict:\n  - '0'\n  - 1\n  - a"
    )
    assert read_characters(tmp_path / "dict.txt") == AWKWARD
    assert read_characters(tmp_path / "inference.yml") == ("0", "1", "a")


def test_the_number_of_classes_tells_whether_there_is_a_space():
    found = [as_classes(("a", "b"), count) for count in (2, 3, 4, 5)]
    assert found == [(), ("", "a", "b"), ("", "a", "b", " "), ()]
    assert as_classes(("a", "b"), 3, "last") == ("a", "b", "")


@pytest.mark.slow
def test_a_recogniser_without_its_characters_takes_the_dictionary_that_it_spells_by(tmp_path):
    model = onnx.load(real_model("ch_PP-OCRv4_rec_infer"))
    characters = stated_characters(model)
    del model.metadata_props[:]
    source = str(models.save(model, tmp_path / "rec.onnx"))
    (tmp_path / "a_dict.txt").write_text("\n".join(characters[::-1]))
    assert init(tmp_path / "lacking", source, None, None).missing == ["labels"]
    with pytest.raises(TierwiseError, match="6624 characters apart, and its file does not list"):
        build(tmp_path / "lacking")
    (tmp_path / "ppocr_keys_v1.txt").write_text("\n".join(characters))
    init(tmp_path, source, None, None)
    assert load_project(tmp_path).model.spec(tmp_path).labels == characters
    edit_project(tmp_path, model={"output": {"activation": "softmax"}})
    with pytest.raises(TierwiseError, match='activation must be "none"'):
        build(tmp_path)


@pytest.mark.parametrize(
    ("stage", "problem"),
    [
        ({"task": "text", "crop": {}}, 'Set input.resize = "line"'),
        ({"input": {"widths": [640]}}, 'widths needs resize = "line"'),
        ({"task": "text", "input": {"resize": "line"}}, "would see the whole frame"),
        ({"turns": [0, 45], "crop": {}}, "45"),
        ({"turns": [0, 180], "labels": ["a", "b", "c"], "crop": {}}, "2 turns for 3 labels"),
    ],
)
def test_a_stage_that_would_misread_is_refused(tmp_path, stage, problem):
    (tmp_path / "tierwise.toml").touch()
    file = {"source": "none.onnx", "sizes": [32]}
    detector = {**file, "task": "detect", "output": {"layout": "regions"}}
    edit_project(tmp_path, model=detector, stages={"later": file | stage})
    with pytest.raises(TierwiseError, match=problem):
        build(tmp_path)


def test_a_stage_is_added_once_and_a_refusal_changes_nothing(tmp_path):
    init(
        tmp_path,
        str(models.save(models.colour_yolo(), tmp_path / "a.onnx")),
        None,
        None,
        preprocess="rgb,0..1,letterbox",
    )
    source, file = str(models.save_timm_resnet(tmp_path)), tmp_path / "tierwise.toml"
    before = file.read_text()
    init(tmp_path, source, None, None, stage="kind")
    assert file.read_text().startswith(before) and load_project(tmp_path).stages["kind"].crop
    before = file.read_text()
    for name, problem in (("kind", "already has"), ("../up", "cannot be named"), ("", "named")):
        with pytest.raises(TierwiseError, match=problem):
            init(tmp_path, source, None, None, stage=name)
    assert file.read_text() == before
