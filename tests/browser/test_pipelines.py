"""A user's own detector, a classifier on its crops, and a stage with state beside them."""

import json

import numpy as np
import pytest

from tests.support import models
from tests.support.hosting import Hosting
from tests.support.models import make_model, node
from tests.support.projects import make_project, painted, release_of, republish, tierwise
from tests.support.recurrent import frame_counter
from tierwise import TierwiseError
from tierwise.assets import WEB

PATCHES = (
    ("#c00000", (0, 0, 128, 128)),
    ("#ff0000", (384, 256, 512, 384)),
    ("blue", (128, 384, 256, 512)),
)


def shade_classifier(bias=17):
    """Tells dark red from bright red, for any number of pictures at once."""
    nodes = [
        node("Conv", "crop same", "copy", kernel_shape=[1, 1]),  # so that its size costs
        node("GlobalAveragePool", "copy", "pooled"),
        node("Flatten", "pooled", "colour"),
        node("Gemm", "colour dense bias", "logits"),
    ]
    constants = {
        "dense": np.float32([[-20, 20], [3, -3], [1, -2]]),
        "bias": np.float32([bias, -bias]),
    }
    constants["same"] = np.eye(3, dtype=np.float32)[..., None, None]
    return make_model(nodes, {"crop": ["n", 3, "h", "w"]}, {"logits": ["n", 2]}, constants)


@pytest.fixture(scope="module")
def project(made_once):
    def make(folder):
        models.save(shade_classifier(), folder / "shade.onnx")
        models.save(frame_counter(), folder / "counter.onnx")
        plain = {"sizes": [16], "precisions": ["fp32"], "check_output": False}
        stages = {
            "redShade": {
                **plain,
                "source": "shade.onnx",
                "sizes": [320],
                "labels": ["dark", "bright"],
                "crop": {"of": "model", "label": "red", "scale": 0.8},
            },
            "counter": {
                **plain,
                "source": "counter.onnx",
                "output": {"name": "scores"},
                "state": [{"input": "count_in", "output": "count_out"}],
            },
        }
        model_keys = {"sizes": [256], "precisions": ["fp32"], "webgl_sizes": []}
        models.save(shade_classifier(bias=13), folder / "lenient.onnx")
        lenient = [{"stage": "redShade", "name": "lenient", "source": "lenient.onnx", "sizes": [8]}]
        make_project(
            folder,
            models.colour_yolo(),
            model=model_keys,
            stages=stages,
            more_models=lenient,
            min_agreement=0,
        )
        painted(folder / "patches.png", *PATCHES)

    return made_once("pipeline", make)


@pytest.fixture(scope="module")
def agent(project, browsers, camera):
    with Hosting(browsers(camera), project / "dist") as hosting:
        yield hosting.start(
            budget_ms=60_000, quality_tolerance=0, camera={"width": 320, "height": 180}
        )


def shades(result):
    return {
        round(p["box"]["x"] / 128): p["stages"]["redShade"]["predictions"][0]["label"]
        if "stages" in p
        else None
        for p in result["predictions"]
    }


def test_crops_of_one_label_are_classified_in_a_batch(agent, project):
    assert [part.takes_batches for part in release_of(project / "dist").variants[0].stages] == [
        False,
        True,
        False,
    ]
    result = agent.infer(project / "patches.png")
    assert shades(result) == {0: "dark", 3: "bright", 1: None}
    runs = {name: times["runs"] for name, times in result["timings"]["stages"].items()}
    assert runs == {"model": 1, "redShade": 2, "counter": 1}
    assert len(agent.page.workers) == 2


def test_another_model_for_a_later_stage_loads_into_the_same_worker(agent, project):
    best, lenient = (variant.id for variant in release_of(project / "dist").variants)
    workers = agent.page.workers
    for variant, shade in (
        (lenient, "bright"),
        (best, "dark"),
        (lenient, "bright"),
        (best, "dark"),
    ):
        agent.configure({"variant": variant})
        assert shades(agent.infer(project / "patches.png"))[0] == shade
    assert agent.page.workers == workers


def test_a_box_gives_the_same_and_keeps_the_stages_names(project):
    done = tierwise("run", "patches.png", "--native", "--json", cwd=project)
    [result] = [r for r in map(json.loads, done.stdout.splitlines()) if "predictions" in r]
    assert shades(result) == {0: "dark", 3: "bright", 1: None}


def test_state_belongs_to_one_watch_and_starts_afresh_with_the_view(agent):
    counts = agent.evaluate(
        """async () => {
          const count = (result) => result.stages.counter.predictions[0].index;
          const next = async (n) => {
            seen.result.length = 0;
            await moreResults(n);
            return seen.result.slice(0, n).map(count);
          };
          await agent.watch();
          const first = await next(3);
          const still = count(await agent.infer(await photo("cat")));
          const [later] = await next(1);
          await agent.pause();
          await agent.configure({ camera: { mirror: true } });
          await agent.resume();
          const mirrored = await next(3);
          agent.unwatch();
          await agent.infer(await photo("cat"));
          await agent.watch();
          const again = await next(2);
          agent.unwatch();
          return { first, still, goesOn: later > 3, mirrored: mirrored.includes(1), again };
        }"""
    )
    assert counts == {
        "first": [1, 2, 3],
        "still": 1,
        "goesOn": True,
        "mirrored": True,
        "again": [1, 2],
    }


def test_a_later_stage_that_answers_wrongly_bars_the_plan(project, host, tmp_path):
    def spoil(release):
        for variant in release["variants"]:
            variant["stages"][1]["references"]["signatures"].reverse()

    with pytest.raises(TierwiseError, match=r'failed verification.*in the stage "redShade"'):
        host(republish(project / "dist", tmp_path / "dist", spoil)).start()


def test_the_overlay_draws_what_every_stage_said(project, host):
    hosting = host(project / "dist")
    hosting.origin.site.mounts["/drawing/"] = WEB / "src" / "page" / "overlay"

    def said(task, *predictions):
        return {"task": task, "predictions": [{"index": 0, "score": 1, **p} for p in predictions]}

    def box(x, y, side):
        return {"x": x, "y": y, "width": side, "height": side}

    eye = {"label": "eye", "box": box(150, 200, 60), "keypoints": [{"x": 180, "y": 230}]}
    later = {
        "breed": said("classify", {"label": "pug"}, {"label": "boxer"}),
        "eyes": said("detect", {**eye, "stages": {"lid": said("classify", {"label": "open"})}}),
    }
    matte = {"kind": "matte", "data": [255], "width": 1, "height": 1}
    result = {
        **said("detect", {"label": "dog", "box": box(100, 100, 300), "stages": later}),
        "stages": {
            "scene": said("classify", {"label": "park"}),
            "matte": {"task": "segment", "mask": {**matte, "transform": [50, 0, 0, 50, 500, 400]}},
        },
        "frame": {"width": 640, "height": 480},
    }
    # The eye's keypoint, its box, the matte, and a place where nothing is.
    places = [(180, 230), (210, 240), (525, 425), (300, 350)]
    texts, drawn = hosting.open().page.evaluate(
        """async ([result, places]) => {
          const [pen, texts] = [new OffscreenCanvas(640, 480).getContext("2d"), []];
          pen.fillText = (text) => texts.push(text);
          (await import("/drawing/draw.js")).drawResult(pen, result);
          return [texts, places.map((at) => pen.getImageData(...at, 1, 1).data[3] > 0)];
        }""",
        [result, places],
    )
    assert texts == [f"{label} 100%" for label in ("dog", "pug", "eye", "open", "park")]
    assert drawn == [True, True, True, False]
