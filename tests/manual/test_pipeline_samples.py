"""The samples of the pages on pipelines and recipes, run as they are written."""

import json

import numpy as np
import pytest
from onnx import numpy_helper

from tests.support import models
from tests.support.hosting import NO_GPU, OPTIMISING
from tests.support.manual import blocks
from tests.support.people import subjects
from tests.support.projects import edit_project, painted, tierwise
from tierwise import TierwiseError
from tierwise.build.builder import build
from tierwise.lab.devices.camera import fake_camera

pytestmark = pytest.mark.slow


def detector():
    """The detector of coloured cells, for 640 pixels."""
    model = models.colour_yolo()
    for side in model.graph.input[0].type.tensor_type.shape.dim[2:]:
        side.dim_value = 640
    for attribute in model.graph.node[0].attribute:
        attribute.ints[:] = [20, 20]
    [anchors] = [tensor for tensor in model.graph.initializer if tensor.name == "anchors"]
    anchors.CopyFrom(numpy_helper.from_array(2.5 * numpy_helper.to_array(anchors), "anchors"))
    return model


@pytest.fixture
def dogs(tmp_path):
    """Red cells are dogs, and the dark ones are poodles."""
    nodes = [
        models.node("GlobalAveragePool", "crop", "pooled"),
        models.node("Flatten", "pooled", "colour"),
        models.node("Gemm", "colour dense bias", "logits"),
    ]
    weights = {"dense": np.float32([[-9, 9], [3, -3], [1, -2]]), "bias": np.float32([6, -6])}
    shapes = {"crop": ["n", 3, 224, 224]}, {"logits": ["n", 2]}
    models.save(models.make_model(nodes, *shapes, weights), tmp_path / "classifier.onnx")
    models.save(detector(), tmp_path / "detector.onnx")
    (tmp_path / "labels.txt").write_text("dog\ncat\nbird\n")
    (tmp_path / "breeds.txt").write_text("poodle\nsetter\n")
    (tmp_path / "tierwise.toml").write_text(blocks("docs/pipelines.md", "toml")[0])
    return tmp_path


def test_the_breed_of_each_large_dog_is_named(dogs):
    (dogs / "decide.py").write_text(blocks("docs/pipelines.md", "python")[0])
    edit_project(dogs, script="decide.py")
    build(dogs)
    cells = ("#c00000", (0, 0, 128, 128)), ("blue", (128, 384, 256, 512))
    painted(dogs / "dogs.png", *cells)
    done = tierwise("run", "dogs.png", "--native", "--json", cwd=dogs)
    [result] = [r for r in map(json.loads, done.stdout.splitlines()) if "predictions" in r]
    assert {p["label"]: "stages" in p for p in result["predictions"]} == {
        "dog": True,
        "bird": False,
    }
    assert [(e["name"], e["data"]) for e in result["events"]] == [("dog", {"breed": "poodle"})]
    assert "[stages.breed.input]" in (dogs / ".tierwise/report.html").read_text()


def test_a_later_stages_error_names_its_own_table(dogs):
    quick = {"precisions": ["fp32"], "webgl_sizes": []}
    wrong = {"task": "detect", "output": {"layout": "yolov8"}}
    edit_project(dogs, model=quick, stages={"breed": wrong})
    with pytest.raises(TierwiseError, match=r'In the stage "breed".*\[stages\.breed\.output\]'):
        build(dogs)


def test_the_hands_sample_says_where_a_finger_points(host, recipe, tmp_path):
    subjects("hands")[0].save(tmp_path / "hand.png")
    camera = fake_camera([(tmp_path / "hand.png", 0)], tmp_path / "hand.mjpeg", (512, 512))
    page = host(recipe("hands") / "dist", (*NO_GPU, *OPTIMISING, *camera)).open().page
    [sample] = [text for text in blocks("docs/recipes.md", "js") if "points at" in text]
    with page.expect_console_message(lambda m: "points at" in m.text, timeout=120_000) as said:
        page.add_script_tag(content=sample, type="module")
    side, _, track_id, _, _, x, y = said.value.text.replace(",", "").split()
    assert side in ("left", "right") and track_id.isdigit()
    assert 0 < float(x) < 512 and 0 < float(y) < 512
