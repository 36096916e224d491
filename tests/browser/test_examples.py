"""The starter, the recipes' page and the examples show only what is true now."""

import numpy as np
import pytest
from PIL import Image, ImageChops, ImageOps
from playwright.sync_api import expect

from tests.support.canvases import PAINTED_SHARE
from tests.support.hosting import typed
from tests.support.projects import CAT, COFFEE, run_on_host, with_script
from tierwise import TierwiseError
from tierwise.assets import PHOTOS, WEB
from tierwise.testing import Harness

SCENE_CHANGE = "examples/scene-change"
# A canvas is the camera. `film` shows a photo, or black, for long enough to be reported.
STUDIO = """{
  const canvas = Object.assign(document.createElement("canvas"), { width: 640, height: 480 });
  const pen = canvas.getContext("2d"), { start } = Tierwise;
  let image, shake = 0, frames = 0;
  setInterval(() => {
    pen.fillRect(0, 0, 640, 480);
    const by = shake * (Math.floor(frames++ / 10) % 2);
    if (image) pen.drawImage(image, by - 10, by - 10, 660, 500);
  }, 50);
  navigator.mediaDevices.getUserMedia = async () => canvas.captureStream();
  window.Tierwise = { start: async () => {
    record((window.agent = await start()));
    return agent;
  } };
  window.film = async (name, pixels = 0) => {
    [image, shake] = [name && (await createImageBitmap(await photo(name))), pixels];
    await moreResults(3);
    const since = seen.result.at(-1).frame.timestamp;
    await until(() => seen.result.at(-1).frame.timestamp > since + 1000);
    return [...document.querySelectorAll("li")].map((item) => item.textContent);
  };
}"""


@pytest.mark.parametrize(
    "folder",
    [
        "demo",
        "starter",
        "recipes",
        SCENE_CHANGE,
        *(
            f"examples/{name}"
            for name in ("background-blur", "gesture-control", "offline", "squat-counter")
        ),
    ],
)
def test_a_missing_script_is_named_with_its_cure(show, tmp_path, folder):
    body = show(folder, tmp_path).locator("body")
    expect(body).to_contain_text("dist/tierwise.js did not load. Run `tierwise build`")
    expect(body).not_to_contain_text("Starting")


def test_the_starter_drops_its_predictions_for_a_refused_file_and_takes_a_photo_twice(show, tiny):
    page = show("starter", tiny)
    status, predictions = page.get_by_role("status"), page.locator("li")
    expect(status).to_contain_text("Ready", timeout=60_000)
    for _ in range(2):
        page.evaluate("document.querySelector('ol').replaceChildren()")
        page.set_input_files("#photo", CAT)
        expect(predictions).to_have_count(5, timeout=30_000)
    expect(page.get_by_alt_text("cat.jpg")).to_be_visible()
    page.set_input_files("#photo", __file__)
    expect(status).to_contain_text("test_examples.py")
    expect(status).not_to_contain_text("Reading")
    expect(predictions).to_have_count(0)
    expect(page.locator("img")).to_be_hidden()


@pytest.mark.parametrize(("name", "least", "most"), [("face", 0.001, 0.1), ("selfie", 0.2, 0.7)])
def test_the_starter_draws_its_results_over_the_photo(show, recipe, name, least, most):
    page = show("starter", recipe(name) / "dist", viewport={"width": 375, "height": 700})
    status, canvas = page.get_by_role("status"), page.locator("canvas")
    expect(status).to_contain_text("Ready", timeout=60_000)
    page.set_input_files("#photo", PHOTOS / "astronaut.jpg")
    expect(status).to_contain_text(" ms", timeout=30_000)
    assert canvas.bounding_box() == page.locator("img").bounding_box()
    assert least < canvas.evaluate(PAINTED_SHARE) < most
    if name == "face":
        page.set_input_files("#photo", COFFEE)
        expect(status).to_contain_text("Nothing found", timeout=30_000)
        assert canvas.evaluate(PAINTED_SHARE) == 0


def test_an_overlay_for_a_photo_must_be_a_canvas(host, stubs):
    with pytest.raises(TierwiseError, match="Pass a <canvas>"):
        host(stubs).start().evaluate("() => agent.infer(new ImageData(8, 8), { overlay: true })")


def test_the_starter_can_try_a_failed_download_again(show, stubs):
    page = show("starter", stubs)
    page.route("**/release.json", lambda route: route.abort())
    page.evaluate("localStorage.clear()")
    page.reload()
    expect(page.get_by_role("status")).to_contain_text("release.json", timeout=30_000)
    page.unroute("**/release.json")
    page.get_by_role("button", name="Try again").click()
    expect(page.get_by_role("status")).to_contain_text("Ready", timeout=30_000)
    expect(page.get_by_role("button", name="Try again")).to_be_hidden()


@pytest.mark.parametrize(("folder", "label"), [("recipes", "Found: "), (SCENE_CHANGE, "Seeing: ")])
def test_a_lost_camera_takes_its_label_along_until_it_is_back(show, tiny, camera, folder, label):
    page = show(folder, tiny, camera)
    status = page.locator("p").first
    expect(status).to_contain_text(label, timeout=60_000)
    page.evaluate("unplug()")
    expect(status).to_contain_text("camera")
    expect(status).not_to_contain_text(label)
    expect(page.locator("canvas")).to_have_count(0)
    page.get_by_role("button", name="Try again").click()
    expect(status).to_contain_text(label, timeout=30_000)
    expect(page.get_by_role("button")).to_have_count(0)


@pytest.mark.parametrize(
    ("folder", "name", "text"),
    [
        ("recipes", "selfie", "The room behind you is blurred."),
        ("examples/squat-counter", "pose", "Step back until your legs are in view."),
        ("examples/gesture-control", "hands", "Show a hand to the camera."),
    ],
)
def test_a_page_suits_its_recipe_and_a_phone(show, recipe, camera, folder, name, text):
    page = show(folder, recipe(name) / "dist", camera, viewport={"width": 375, "height": 700})
    expect(page.locator("p").first).to_have_text(text, timeout=120_000)
    page.wait_for_function("document.querySelector('video').videoWidth")
    assert page.evaluate("document.documentElement.scrollWidth") == 375


def test_the_scene_example_reports_cuts_and_neither_a_new_plan_nor_a_shake(host, resnet, tmp_path):
    config = {"budget_ms": 60_000, "variant": "int8-96"}
    dist = with_script(resnet, tmp_path, WEB / SCENE_CHANGE / "decide.py", config=config)
    hosting = host(dist)
    hosting.origin.site.mounts.update({"/dist/": dist, "/": WEB / SCENE_CHANGE})
    script = f"{(dist / 'tierwise.js').read_text()};\n{STUDIO}"
    hosting.origin.answers["/tierwise.js"] = lambda _: typed(script, "text/javascript")
    example = hosting.open(f"{hosting.origin.url}/")
    expect(example.page.get_by_role("status")).to_contain_text("Seeing", timeout=60_000)

    def film(name, shake=0):
        return example.evaluate("(shot) => film(...shot)", [name, shake])

    assert film(None) == []
    for count, name in enumerate(["cat", "astronaut", "cat", None, "rocket"], 1):
        lines = film(name)
        assert len(lines) == count, lines
    assert ["cat → " in line for line in lines] == [False, True, False, True, False]
    # Of the photos, this is the one that these two variants see most differently.
    example.evaluate("() => agent.configure({ variant: 'int8-224' })")
    assert film("rocket") == lines
    assert example.evaluate("() => seen.result.at(-1).plan.variant") == "int8-224"
    example.evaluate("() => agent.configure({ variant: 'int8-96' })")
    assert film("rocket") == lines
    lines = film("bricks")
    assert (len(lines), film("bricks", shake=2)) == (6, lines)


def fade(old, new):
    return [Image.blend(old, new, share / 30) for share in range(30)]


def slow_fade(old, new):
    return [Image.blend(old, new, share / 200) for share in range(200)]


def pan(old, new):
    both = Image.fromarray(np.hstack([old, new]))
    return [both.crop((x, 0, x + 320, 240)) for x in range(0, 320, 8)]


@pytest.mark.parametrize(
    ("passage", "shakes", "later_variant"),
    [
        (fade, 0, "int8-96"),
        (slow_fade, 0, "int8-96"),
        (pan, 0, "int8-96"),
        (None, 4, "int8-96"),
        (None, 0, "int8-224"),
    ],
    ids=[
        "a fade",
        "a slow fade",
        "a pan",
        "a cut to a shaking camera",
        "a cut as the plan changes",
    ],
)
def test_the_scene_example_reports_once_when_the_scene_has_settled(
    resnet, tmp_path, passage, shakes, later_variant
):
    old, new = (ImageOps.fit(Image.open(photo), (320, 240)) for photo in (CAT, COFFEE))
    before = [old] * 10 + (passage(old, new) if passage else [])
    after = [ImageChops.offset(new, shakes * (-1) ** number) for number in range(25)]
    film = [(one, "int8-96") for one in before] + [(one, later_variant) for one in after]
    harness, file, events = Harness(WEB / SCENE_CHANGE / "decide.py"), tmp_path / "frame.bmp", []
    for number, (picture, variant) in enumerate(film):
        picture.save(file)
        events += harness.feed(run_on_host(resnet, variant, file), 100 * number, file, variant)
    [event] = events
    assert "cat" in event["data"]["before"] and event["timestamp"] >= 100 * len(before)
