"""The face mesh on a camera that shows two people moving, and the recipe's own page."""

import json
import math
from io import BytesIO

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.support.films import SIZE, staged, subject
from tests.support.hosting import NO_GPU, OPTIMISING, Hosting, typed
from tests.support.people import subjects
from tests.support.projects import release_of, tierwise
from tests.support.videos import save_video
from tierwise.formats.config import Layers
from tierwise.lab.devices.server import Site
from tierwise.native.runtime.host import HostPipeline
from tierwise.vision.input.pillow import PillowFrame, open_image

pytestmark = pytest.mark.slow
EYES = ("left_eye", "right_eye")
FRAMES = """async (count) => {
  seen.result.length = 0;
  await moreResults(count);
  return seen.result.slice(0, count);
}"""


def two_people(step):
    frame, face = Image.new("RGB", (640, 480), "grey"), subjects("face")[0]
    # So little that no crop lurches, however many frames a slow machine misses.
    sway = round(3 * math.sin(step / 60 * 2 * math.pi))
    frame.paste(face.resize((260, 260)), (10 + sway, 100))
    frame.paste(face.resize((340, 340)), (285 + sway, 70))
    return frame


@pytest.fixture(scope="module")
def hosting(recipe, browsers, tmp_path_factory):
    film = tmp_path_factory.mktemp("camera") / "people.mjpeg"
    with film.open("wb") as file:
        for step in range(60):
            jpeg = BytesIO()
            two_people(step).save(jpeg, "JPEG", quality=90)
            file.write(jpeg.getvalue())
    camera = ("--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream")
    flags = (*NO_GPU, *OPTIMISING, *camera, f"--use-file-for-fake-video-capture={film}")
    with Hosting(browsers(flags), recipe("face-mesh") / "dist") as hosted:
        yield hosted


@pytest.fixture(scope="module")
def agent(hosting):
    agent = hosting.start(budget_ms=60_000, detect_every=25, camera={"width": 640, "height": 480})
    agent.evaluate("() => agent.watch().then(() => moreResults(2))")
    yield agent
    assert agent.evaluate("() => seen.error") == []
    agent.page.close()


def test_faces_keep_their_ids_while_the_detector_rests(agent, recipe):
    results = agent.evaluate(FRAMES, 50)
    assert [len(result["predictions"]) for result in results] == [2] * 50
    assert len({p["trackId"] for result in results for p in result["predictions"]}) == 2
    assert sum("model" in result["timings"]["stages"] for result in results) == 2
    assert all(result["timings"]["stages"]["mesh"]["runs"] == 2 for result in results)

    dist = recipe("face-mesh") / "dist"
    release = release_of(dist)
    on_host = HostPipeline.of(dist, release, release.variants[0])
    still = on_host(PillowFrame(two_people(0)), Layers((release.config,)).resolve())["model"]
    larger = max(results[-1]["predictions"], key=lambda p: p["box"]["x"])
    offsets = [(k["x"], k["y"]) for k in larger["keypoints"]] - still.keypoints.xy[
        still.xyxy[:, 0].argmax()
    ]
    assert abs(offsets[:, 0].mean()) < 5 and abs(offsets[:, 1].mean()) < 1.5
    assert offsets.std(0).max() < 1.5


def test_a_page_has_the_skeleton_once_and_the_measures_with_each_frame(agent):
    skeleton = agent.evaluate("() => agent.skeletons.model")
    assert (len(skeleton["lips"]["bones"]), skeleton["left_eye"]["side"]) == (40, "left")
    [result] = agent.evaluate(FRAMES, 1)
    assert "bones" not in json.dumps(result)
    for face in result["predictions"]:
        left, right = (face["keypoints"][skeleton[eye]["points"][0]] for eye in EYES)
        assert left["x"] > right["x"] and 0.25 < face["measures"]["eyes_open"] < 0.4


def test_objects_and_then_frames_are_given_up_and_come_back(agent):
    agent.configure({"budget_ms": 1})
    agent.evaluate("() => until(() => seen.result.at(-1).carried)")
    results = agent.evaluate(FRAMES, 16)[4:]  # the first carry what was found before
    assert all(result["objectLimit"] == 1 for result in results)
    assert min(p["box"]["x"] for result in results for p in result["predictions"]) > 280
    carried = [result for result in results if "carried" in result]
    assert len(carried) == 9 and all(
        r["ageMs"] == r["predictions"][0]["ageMs"] > 0 for r in carried
    )
    assert not any("ageMs" in result for result in results if "carried" not in result)
    agent.evaluate(FRAMES, 40)
    explanation = agent.explain()
    assert explanation["effort"] == {"objects": 1, "every": {"model": 4}}
    assert (
        explanation["p95Ms"] > min(r["timings"]["runMs"] for r in results if "carried" not in r) / 2
    )
    assert list(explanation["candidates"][0]["stages"]) == ["model", "mesh"]

    agent.configure({"budget_ms": 60_000})
    agent.evaluate("() => until(() => seen.result.at(-1).predictions.length === 2)")
    assert agent.explain()["effort"] == {"objects": None, "every": {}}


SEEKING = """async (url, times) => {
  const video = Object.assign(document.createElement("video"), { muted: true });
  video.src = URL.createObjectURL(await (await fetch(url)).blob());
  document.body.append(video);
  await new Promise((resolve) => (video.onloadeddata = resolve));
  await agent.watch(video);
  await until(() => seen.result.length);
  for (const time of times) {
    await sleep(200); // a picture that was answered twice would show in the list
    video.currentTime = time;
    await moreResults(1);
  }
  return seen.result.map(({ predictions }) => predictions.map(({ keypoints }) => keypoints[1].x));
}"""


def test_a_paused_video_gets_the_right_mesh_after_each_seek(hosting, tmp_path):
    places = (220, 330, 250, 250)  # a seek to the last frame would end the watch
    for x in places:
        staged((subject("face"), x)).save(tmp_path / f"{x}.png")
    film = save_video(tmp_path / "film.webm", [tmp_path / f"{x}.png" for x in places], 1, SIZE)
    hosting.origin.answers["/film"] = lambda _: typed(film.read_bytes(), "video/webm")
    agent = hosting.start(budget_ms=60_000)
    noses = agent.evaluate(f"(times) => ({SEEKING})('/film', times)", [1.5, 2.5, 0.5])
    agent.page.close()
    np.testing.assert_allclose(np.subtract(noses, noses[0]), [[0], [110], [30], [0]], atol=3)


def test_the_recipes_page_shows_what_it_finds(hosting, recipe):
    folder = recipe("face-mesh")
    server = hosting.serve(Site({"/dist/": folder / "dist", "/": folder}))
    page = hosting.open(f"{server.url}/").page
    page.get_by_text("Found: face").wait_for(timeout=120_000)
    assert page.locator("canvas").count() == 1
    expect(page.locator("dt").first).to_have_text("left eye open")
    expect(page.locator("#speed")).to_contain_text("the budget of 100 ms")
    expect(page.locator("video")).to_have_css("scale", "-1 1")
    page.close()


def test_a_box_gives_what_the_host_does(recipe):
    folder = recipe("face-mesh")
    picture, release = folder / "scenes/several.png", release_of(folder / "dist")
    done = tierwise("run", picture, "--native", "--json", cwd=folder)
    [result] = [r for r in map(json.loads, done.stdout.splitlines()) if "predictions" in r]
    on_host = HostPipeline.of(folder / "dist", release, release.variants[0])
    expected = on_host(open_image(picture), Layers((release.config,)).resolve())["model"]
    points = [[(k["x"], k["y"]) for k in p["keypoints"]] for p in result["predictions"]]
    np.testing.assert_allclose(points, expected.keypoints.xy, atol=0.01)
    assert all(0.25 < p["measures"]["left_eye_open"] < 0.4 for p in result["predictions"])
    assert result["timings"]["stages"]["mesh"].keys() == {
        "runs",
        "preprocess_ms",
        "run_ms",
        "decode_ms",
    }
