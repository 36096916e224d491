"""The one project that every version builds: a detector of red, green and blue squares."""

import json

from tests.support import models
from tests.support.projects import edit_project, painted, republish
from tierwise.build.builder import build

RED_BOX = {"x": 0, "y": 0, "width": 64, "height": 64}
WRONG = "int8-256"
CHANGES = {
    "samples": "samples",
    "verify_images": ["samples/red.png", "samples/blue.png"],
    "min_agreement": 0.3,
    "more_models": [{"name": "twin", "source": "model.onnx", "precisions": ["fp32"]}],
    "config": {
        "budget_ms": 60_000,
        "probe_timeout_ms": 60_000,
        "threads": 1,
        "rules": {"any-red": {"when": "count", "label": "red", "at_least": 1}},
    },
}


def build_project(version, folder):
    """What the version's `init` writes, with what a user would add."""
    model = models.save(models.colour_yolo(), folder / "model.onnx")
    for index, colour in enumerate(("red", "blue", "lime", "red", "blue", "lime")):
        box = (64 * (index % 4), 0, 64 * (index % 4 + 1), 64)
        name = colour if index < 3 else index
        painted(folder / f"samples/{name}.png", (colour, box), size=(256, 256))
    version.tierwise("init", ".", "--model", model.name, cwd=folder)
    edit_project(folder, **CHANGES)
    version.tierwise("build", cwd=folder)
    return folder


def said_by_a_build(folder):
    said = []
    build(folder, said.append)
    return said


def with_a_wrong_plan(dist, target, without_model=None):
    """A copy in which the plan that is tried first fails its verification."""

    def swap_references(release):
        [variant] = [variant for variant in release["variants"] if variant["id"] == WRONG]
        variant["references"]["signatures"].reverse()
        release["variants"] = [v for v in release["variants"] if v["model"] != without_model]

    return republish(dist, target, swap_references)


def assert_finds_the_red_square(result):
    [found] = result["predictions"]
    assert found["label"] == "red", json.dumps(result)
    assert all(abs(found["box"][key] - value) < 3 for key, value in RED_BOX.items()), found
