"""`init` takes nothing that the evidence leaves open, and says how to answer."""

import re
import textwrap
from dataclasses import replace

import numpy as np
import pytest
from onnx import numpy_helper

from ci.source_results import source_result
from tests.support.families import CLASSES, FAMILIES, Family, columns, dense
from tests.support.models import node, plain_classifier, random, save
from tests.support.projects import CAT, RESNET18, painted, tierwise_in_process
from tests.support.tflite_models import Lite
from tierwise.build.project import load_project
from tierwise.build.scaffold import init
from tierwise.build.sources.fetch import fetch_source
from tierwise.errors import TierwiseError

SURE = np.float32([[0.75]])


def started(folder, model, **options):
    return init(folder, str(save(model, folder / "model.onnx")), None, None, **options)


def with_more(family):
    return replace(family, outputs=lambda box: {**family.outputs(box), "depth": np.ones((1, 9, 9))})


def test_an_output_that_the_exporters_reading_leaves_unread_is_named(tmp_path):
    source = save(with_more(FAMILIES["yolo"]).model(), tmp_path / "model.onnx")
    said = tierwise_in_process("init", ".", "--model", source, cwd=tmp_path).stderr
    assert "not read: depth ([1, 9, 9])" in said
    assert "# Not read: depth" in (tmp_path / "tierwise.toml").read_text()


def test_a_reading_that_leaves_an_output_unexplained_must_be_chosen(tmp_path):
    model = with_more(FAMILIES["scores apart"]).model()
    with pytest.raises(TierwiseError, match=r"scores-apart-xyxy .* would leave depth unread"):
        started(tmp_path, model)
    remarks = started(tmp_path, model, reading="scores-apart-xyxy", preprocess="usual")
    assert remarks.unread == ["depth ([1, 9, 9])"]


def test_a_reading_that_finds_nothing_must_be_chosen_and_so_must_its_pixels(tmp_path):
    faint = Family(lambda box: {"out": columns(dense(box, [0.02, 0.1]))}).model()
    with pytest.raises(TierwiseError, match=r"yolov8 .* finds nothing in any picture; --samples"):
        started(tmp_path, faint)
    with pytest.raises(TierwiseError, match=r"--preprocess rgb,0\.\.1"):
        started(tmp_path, faint, reading="yolov8")


def test_when_nothing_fits_the_outputs_are_described_and_the_hook_is_shown(tmp_path):
    shapes = {"heat": (1, 1, 80, 80), "sizes": (1, 2, 80, 80), "it's": (1, 7600, 10)}
    family = Family(lambda _: {name: np.abs(random(*s)).clip(0, 1) for name, s in shapes.items()})
    with pytest.raises(TierwiseError) as refusal:
        started(tmp_path, family.model())
    said = str(refusal.value)
    assert "sizes [1, 2, 80, 80], from " in said
    assert "matte" not in said
    compile(textwrap.dedent(said[said.index("    import tierwise") :]), "decide.py", "exec")
    with pytest.raises(TierwiseError, match=re.escape(said)):
        load_project(tmp_path)
    started(tmp_path, family.model(), reading="raw", preprocess="usual")
    assert load_project(tmp_path).model.task == "raw"


def test_one_unknown_table_is_not_merely_offered_as_an_embedding(tmp_path):
    with pytest.raises(TierwiseError, match=r"(?s)out \[1, 777, 23\].*tierwise.decode.*embedding"):
        started(tmp_path, Family(lambda _: {"out": random(1, 777, 23) * 9}).model())


def test_pixels_that_change_the_answers_are_asked_for_until_they_are_given(tmp_path):
    start = ("init", "app", "--model", save(plain_classifier(), tmp_path / "model.onnx"))
    for command, folder in ((start, tmp_path), (["build"], tmp_path / "app")):
        refused = tierwise_in_process(*command, cwd=folder)
        assert refused.returncode
        assert "`--preprocess rgb,imagenet`" in refused.stderr
    for words, problem in (("rgb,bgr", "has both rgb and bgr"), ("0-1", 'has no word "0-1"')):
        assert problem in tierwise_in_process(*start, "--preprocess", words, cwd=tmp_path).stderr
    assert not tierwise_in_process(*start, "--preprocess", "bgr,imagenet", cwd=tmp_path).returncode
    spec = load_project(tmp_path / "app").model.input
    assert (spec.color, spec.mean, spec.std) == (
        "BGR",
        (0.406, 0.456, 0.485),
        (0.225, 0.224, 0.229),
    )


def test_pixels_that_do_not_matter_are_written_with_the_reason(tmp_path):
    steady = Family(lambda _: {"out": np.float32([[1, 2, 3]])}, side=32)
    assert "mean" not in started(tmp_path, steady.model()).assumed
    assert "# the usual ways answer alike" in (tmp_path / "tierwise.toml").read_text()


def test_a_detector_that_needs_pixels_up_to_255_gets_them(tmp_path):
    """Its score is nothing until red exceeds green by 50."""
    model = Family(lambda box: {"plain": columns(dense(box, CLASSES))}).model()
    constants = {"bar50": np.float32(50), "off": np.float32([1, 1, 1, 1, 0.01, 0.01])[:, None]}
    model.graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in constants.items())
    model.graph.node.extend(
        [
            node("Greater", "peak bar50", "sees"),
            node("Reshape", "sees one", "sees_one"),
            node("Mul", "plain off", "blind"),
            node("Where", "sees_one plain blind", "out"),
        ]
    )
    model.graph.initializer.append(numpy_helper.from_array(np.array([1]), "one"))
    model.graph.output[0].name = "out"
    for place in range(4):
        box = (40 + 60 * place, 60, 160 + 60 * place, 200)
        painted(tmp_path / f"samples/{place}.png", ("red", box), size=(480, 360))
    init(tmp_path, str(save(model, tmp_path / "model.onnx")), None, tmp_path / "samples")
    assert (load_project(tmp_path).model.input.scale, len(source_result(tmp_path, CAT))) == (1, 1)
    assert load_project(tmp_path).model.input.color == "RGB"
    assert "# tried on 4 pictures" in (tmp_path / "tierwise.toml").read_text()


def test_several_vectors_and_a_presence_are_one_subjects_points(tmp_path):
    def outputs(box):
        points = box.joints.reshape(17, 3)[:, :2]
        return {"few": points[12:].reshape(1, -1), "many": points[:12].reshape(1, -1), "is": SURE}

    started(tmp_path, Family(outputs).model(), reading="landmarks-x-y", preprocess="usual")
    picture = painted(tmp_path / "red.png", ("red", (80, 40, 240, 200)), size=(320, 320))
    found = source_result(tmp_path, picture)
    np.testing.assert_allclose(found.keypoints.xy[0], np.linspace((80, 40), (240, 200), 17), atol=1)
    np.testing.assert_allclose(found.scores, SURE[0])


def test_steady_points_with_no_presence_do_not_vouch_for_their_pixels(tmp_path):
    """They follow the red box as surely in BGR, where that is the blue one."""
    model = Family(lambda box: {"out": box.joints.reshape(17, 3)[:, :2].reshape(1, -1)}).model()
    with pytest.raises(TierwiseError, match=r"do not settle it\.\n"):
        started(tmp_path, model, reading="landmarks-x-y")


@pytest.mark.parametrize("own", [1, 16])
def test_a_tflite_file_with_an_open_size_takes_the_size_that_is_given(tmp_path, own):
    lite = Lite()
    image = lite.input(1, own, own, 3, name="image")
    lite.graph.tensors[image].shapeSignature = [1, -1, -1, 3]
    plane = lite.op("LOGISTIC", lite.conv(image, random(1, 1, 1, 3) * 9), out={"name": "matte"})
    (tmp_path / "m.tflite").write_bytes(lite.content(plane))
    init(tmp_path, str(tmp_path / "m.tflite"), None, None, (384, 288), preprocess="usual")
    assert load_project(tmp_path).model.sizes[0] == "384x288"
    assert source_result(tmp_path, CAT).data.shape == (288, 384)


@pytest.mark.slow
def test_a_real_classifier_without_its_files_is_never_given_the_wrong_channel_order(tmp_path):
    model = fetch_source(RESNET18, tmp_path).load()
    started(tmp_path, model, size=(224, 224))
    spec = load_project(tmp_path).model.input
    assert (spec.color, spec.mean) == ("RGB", (0.485, 0.456, 0.406))
    first = next(n for n in model.graph.node if n.op_type == "Conv").input[1]
    [weights] = (weight for weight in model.graph.initializer if weight.name == first)
    weights.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(weights)[:, ::-1], first))
    (tmp_path / "tierwise.toml").unlink()
    with pytest.raises(TierwiseError, match="bgr,imagenet: clear on"):
        started(tmp_path, model, size=(224, 224))
