"""A project of two recipes, whose second gives `background()` its matte and its close-up."""

import base64
from io import BytesIO

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.support.canvases import PAINTED_SHARE
from tests.support.films import cut_out, staged, subject
from tests.support.hosting import NO_GPU, OPTIMISING, Hosting, typed
from tests.support.people import GREY
from tierwise.assets import PHOTOS
from tierwise.build.builder import build
from tierwise.build.recipes import init_recipe
from tierwise.lab.devices.camera import fake_camera
from tierwise.vision.tasks import TASKS

pytestmark = pytest.mark.slow
# Gives a frame of the track as a PNG, with the room in magenta, and the keys of the last matte.
BACKGROUND = """async () => {
  const picture = await createImageBitmap(await (await fetch("/scene")).blob());
  const canvas = Object.assign(document.createElement("canvas"), { width: 640, height: 480 });
  const pen = canvas.getContext("2d", { willReadFrequently: true });
  const painting = setInterval(() => pen.drawImage(picture, 0, 0), 50);
  const image = new ImageData(Uint8ClampedArray.of(255, 0, 255, 255), 1);
  const { track, stop } = await agent.background(canvas.captureStream().getTracks()[0], { image });
  await moreResults(3);
  const reader = new MediaStreamTrackProcessor({ track }).readable.getReader();
  const { value: frame } = await reader.read();
  clearInterval(painting);
  pen.drawImage(frame, 0, 0);
  frame.close();
  stop();
  return [canvas.toDataURL().split(",")[1], Object.keys(seen.result.at(-1).stages.selfie.mask)];
}"""


@pytest.fixture(scope="module")
def dist(made_once):
    def make(folder):
        init_recipe(folder, "face-mesh,selfie")
        build(folder)

    return made_once("recipe-face-mesh,selfie", make) / "dist"


@pytest.fixture(scope="module")
def hosting(dist, browsers):
    with Hosting(browsers(NO_GPU + OPTIMISING), dist) as hosted:
        yield hosted


@pytest.fixture(scope="module")
def agent(hosting):
    return hosting.start(budget_ms=60_000)


def test_one_result_has_what_each_recipe_gives(agent, tmp_path):
    staged((subject("face"), 320)).save(tmp_path / "face.png")
    result = agent.infer(tmp_path / "face.png")
    [face], selfie = result["predictions"], result["stages"]["selfie"]
    assert abs(face["headPose"]["yaw"]) < 10 and face["measures"]["eyes_open"] > 0.2
    nose, matte = face["keypoints"][1], TASKS["segment"].from_plain(selfie)
    assert (matte.at(np.array([[nose["x"], nose["y"]], [9, 9]])) > 127).tolist() == [True, False]
    assert "closeUp" not in selfie["mask"]


def test_the_projects_page_blurs_the_room_and_draws_the_face_alone(dist, host, tmp_path):
    camera = fake_camera([(PHOTOS / "astronaut.jpg", 0)], tmp_path / "film.mjpeg", (512, 512))
    hosting = host(dist, NO_GPU + OPTIMISING + camera)
    hosting.origin.site.mounts.update({"/dist/": dist, "/": dist.parent})
    page = hosting.open(f"{hosting.origin.url}/").page
    expect(page.locator("#status")).to_have_text(
        "The room behind you is blurred. Found: face", timeout=90_000
    )
    assert 0.002 < page.locator("canvas").evaluate(PAINTED_SHARE) < 0.15, "no matte is drawn"


def test_a_close_up_keeps_a_distant_person_and_shows_no_more_of_the_room(agent, hosting):
    scene, png = staged((cut_out("messi5.jpg", 110), 160)), BytesIO()
    scene.save(png, "PNG")
    hosting.origin.answers["/scene"] = lambda _: typed(png.getvalue(), "image/png")
    is_person = np.abs(np.subtract(scene, GREY)).sum(2) > 20
    kept, room = {}, {}
    for close_up in (False, True):
        agent.configure({"close_up": close_up})
        frame, keys = agent.evaluate(BACKGROUND)
        pixels = np.asarray(Image.open(BytesIO(base64.b64decode(frame))).convert("RGB"), int)
        is_shown = np.abs(pixels - scene).sum(2) < 100
        kept[close_up], room[close_up] = is_shown[is_person].mean(), is_shown[~is_person].mean()
        assert ("closeUp" in keys) == close_up
    print(f"person {kept}, room {room}")
    assert kept[False] < 0.3 < 0.6 < kept[True] and room[True] < room[False] + 0.002
