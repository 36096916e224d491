import numpy as np
import pytest
from playwright.sync_api import expect

from tests.support import models
from tests.support.families import FAMILIES
from tests.support.hosting import typed
from tests.support.projects import CAT, colour_samples, make_project, painted, run_on_host
from tierwise.assets import WEB

RED_CELL = (128, 256, 256, 384)
ONE_VARIANT = {"precisions": ["fp32"], "webgl_sizes": []}


@pytest.fixture(scope="module")
def yolo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("yolo")
    return make_project(folder, models.colour_yolo(), samples=colour_samples(folder))


@pytest.fixture(scope="module")
def matte(tmp_path_factory):
    folder = tmp_path_factory.mktemp("matte")
    return make_project(folder, models.bright_matte(), model=ONE_VARIANT, backends=["compiled"])


def test_detections_keep_their_ids_across_plans_and_rules_change_while_running(
    host, yolo, tmp_path
):
    picture = painted(tmp_path / "red.png", ("red", RED_CELL))
    agent = host(yolo).start(variant="fp32-256")
    [first] = agent.infer(picture)["predictions"]
    assert (first["label"], first["trackId"]) == ("red", 1)
    assert list(first["box"].values()) == pytest.approx([128, 256, 128, 128], abs=2)
    agent.evaluate(
        """() => agent.configure({
          variant: "int8-256",
          trackTimeoutMs: 60000,
          camera: { mirror: true, intrinsics: { fx: 64, fy: 64, cx: 256, cy: 320, width: 512, height: 512 } },
          rules: { door: { when: "enter", label: "red", threshold: 0.4, zone: [[0, 0], [0.5, 0], [0.5, 1], [0, 1]] } },
        })"""
    )
    [second] = agent.infer(picture)["predictions"]
    assert second["trackId"] == 1
    assert second["bearing"]["azimuth"] == pytest.approx(45, abs=1)
    [event] = agent.evaluate("() => seen.event")
    assert (event["name"], event["data"]["trackId"]) == ("door", 1)
    agent.evaluate("() => agent.configure({ thresholds: { red: 1 } })")
    assert agent.infer(picture)["predictions"] == []


def test_a_class_mask_comes_at_the_models_resolution_with_its_transform(host, tmp_path):
    dist = make_project(
        tmp_path,
        models.colour_segmenter(),
        model={**ONE_VARIANT, "sizes": ["32x16"]},
        backends=["compiled"],
    )
    picture = painted(
        tmp_path / "p.png", ("blue", (0, 0, 160, 320)), size=(640, 320), background="lime"
    )
    result = host(dist).start().infer(picture)
    mask = result["mask"]
    assert (mask["kind"], mask["transform"]) == ("classes", [20, 0, 0, 20, 0, 0])
    assert np.reshape(mask["data"], (16, 32)).tolist() == [[2] * 8 + [1] * 24] * 16
    assert [(p["label"], p["score"]) for p in result["predictions"]] == [
        ("green", 0.75),
        ("blue", 0.25),
    ]


@pytest.mark.parametrize("task", ["embed", "raw"])
def test_embeddings_and_raw_tensors_are_typed_arrays(host, tmp_path, task):
    dist = make_project(tmp_path, models.plain_classifier(), task)
    agent = host(dist).start(variant="fp32-32")
    is_typed, values = agent.evaluate(
        """async () => {
          const { embedding, tensors } = await agent.infer(await photo("cat"));
          const data = embedding ?? tensors.scores.data;
          return [data instanceof Float32Array, data];
        }"""
    )
    expected = run_on_host(dist, "fp32-32", CAT)
    expected = expected.vector if task == "embed" else expected.tensors["scores"][0]
    assert is_typed
    if task == "embed":
        spaces = agent.evaluate(
            """async () => {
              const spaceOf = async (name) => (await agent.infer(await photo(name))).embeddingSpace;
              const before = [await spaceOf("cat"), await spaceOf("coffee")];
              await agent.configure({ variant: "int8-32" });
              return [...before, await spaceOf("cat")];
            }"""
        )
        assert spaces[0] == spaces[1] != spaces[2]
    assert np.linalg.norm(values - expected) < 0.1 * np.linalg.norm(expected)


@pytest.mark.parametrize(("task", "point"), [("yolo", (129, 350)), ("matte", (200, 350))])
def test_the_demo_draws_boxes_and_masks(show, request, tmp_path, task, point):
    page = show("demo", request.getfixturevalue(task))
    expect(page.locator("#camera")).to_be_enabled(timeout=60_000)
    page.set_input_files(
        "#file",
        painted(tmp_path / "p.png", ((255, 150, 150) if task == "matte" else "red", RED_CELL)),
    )
    page.wait_for_selector("#picture")
    red, green, _, _ = page.evaluate(
        "([x, y]) => [...picture.getContext('2d').getImageData(x - 1, y, 1, 1).data]", point
    )
    assert red < 200 and green > 150, "the overlay's teal is missing"


@pytest.mark.parametrize("family", ["pose", "end-to-end obb", "segment"])
def test_keypoints_angles_and_masks_reach_the_page_and_are_drawn(host, tmp_path, family):
    only = {**ONE_VARIANT, "sizes": [320]}
    hosting = host(make_project(tmp_path, FAMILIES[family].model(), model=only))
    hosting.origin.site.mounts["/drawing/"] = WEB / "src" / "page" / "overlay"
    picture = painted(tmp_path / "red.png", ("red", (400, 80, 560, 200)), size=(640, 480))
    hosting.origin.answers["red.png"] = lambda _: typed(picture.read_bytes(), "image/png")
    # A joint, the turned box's top corner, and a pixel that only the mask covers.
    places = {"pose": (520, 170), "end-to-end obb": (439, 49), "segment": (440, 180)}
    found, drawn = hosting.start().evaluate(
        """async (places) => {
          const result = await agent.infer(await (await fetch("/red.png")).blob());
          const pen = new OffscreenCanvas(640, 480).getContext("2d");
          (await import("/drawing/draw.js")).drawResult(pen, result);
          return [result.predictions, places.map((at) => pen.getImageData(...at, 1, 1).data[3] > 0)];
        }""",
        list(places.values()),
    )
    key = {"pose": "keypoints", "end-to-end obb": "orientedBox", "segment": "mask"}[family]
    assert [key in prediction for prediction in found] == [True]
    # The joint lies on the mask too.
    assert drawn == [family != "end-to-end obb", family == "end-to-end obb", family == "segment"]
