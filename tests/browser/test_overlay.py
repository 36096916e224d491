"""The overlay alone, with one fixed result, over a video that shows where each shape belongs."""

import re
from io import BytesIO

import numpy as np
import pytest
from PIL import Image

from tests.support.fleet import wait_until
from tests.support.hosting import Hosting
from tierwise.assets import WEB

# The video is green, with red under the box, blue under the mask and magenta under the keypoint.
RED, BLUE, MAGENTA = (255, 0, 0), (0, 0, 255), (255, 0, 255)
PAGE, LABEL, KEYPOINT = (255, 255, 0), (79, 209, 197), (255, 176, 59)
MASK_ON_BLUE, MASK_ON_GREEN = (128, 61, 208), (128, 96, 81)
HTML = """<!doctype html><body style="background:#ff0"><h1>&nbsp;</h1>
<div><video muted></video></div><p style="height:900px"></p>"""
SET_UP = """async (url) => {
  const canvas = Object.assign(document.createElement("canvas"), { width: 640, height: 480 });
  const pen = canvas.getContext("2d");
  const parts = { "#004600": [0, 0, 640, 480], red: [230, 240, 80, 70], blue: [340, 250, 80, 60], magenta: [364, 324, 12, 12] };
  window.video = document.querySelector("video");
  video.srcObject = canvas.captureStream();
  for (const colour in parts) {
    pen.fillStyle = colour;
    pen.fillRect(...parts[colour]);
  }
  await video.play();
  video.pause();
  const { show } = await import((window.overlayUrl = url));
  const outOfSight = { label: "", score: 1, box: { x: -99, y: -99, width: 9, height: 9 } };
  const mask = { kind: "matte", data: new Uint8Array(4800).fill(255), width: 80, height: 60, transform: [1, 0, 0, 1, 340, 250] };
  window.draw = (label = "Wm.........ll", plan = { variant: "v", backend: "wasm" }) => {
    window.watch?.abort();
    window.watch = new AbortController();
    const agent = new EventTarget();
    show(agent, video, watch.signal);
    agent.dispatchEvent(new CustomEvent("result", { detail: {
      task: "detect",
      predictions: [
        { index: 3, label: "a", score: 1, box: { x: 230, y: 240, width: 80, height: 70 } },
        { index: 1, ...outOfSight, keypoints: [{ x: 370, y: 330 }] },
        { index: 2, ...outOfSight, mask },
      ],
      stages: { scene: { task: "classify", predictions: [{ label, score: 1 }] } },
      frame: { width: 640, height: 480 },
      plan,
      latencyMs: 123,
    } }));
  };
}"""
RESTYLE = "([own, outer]) => { video.style = own; video.parentNode.style = outer; }"
SMALL = "width:480px;"
LAYOUTS = {
    "letterboxed": ("width:760px;height:360px", ""),
    "cover, wide": ("width:700px;height:260px;object-fit:cover", ""),
    "cover, tall": ("width:260px;height:460px;object-fit:cover", ""),
    "fill": ("width:760px;height:340px;object-fit:fill", ""),
    "none": ("width:420px;height:300px;object-fit:none", ""),
    "scale-down": ("width:780px;height:500px;object-fit:scale-down", ""),
    "position": ("width:700px;height:330px;object-position:right 30px top 0", ""),
    "cover, position": ("width:700px;height:340px;object-fit:cover;object-position:0 90%", ""),
    "mirrored": (SMALL + "transform:scaleX(-1)", ""),
    "mirrored by a turn": (SMALL + "transform:rotateY(180deg)", ""),
    "mirrored parent": (SMALL, "transform:scaleX(-1)"),
    "mirrored cover": ("width:260px;height:460px;object-fit:cover;scale:-1 1", ""),
    "transform": ("transform:translate(90px,20px) scale(.7);transform-origin:0 0", ""),
    "centred": (SMALL + "position:fixed;left:50%;top:50%;transform:translate(-50%,-50%)", ""),
    "translate, scale": ("translate:10% -30px;scale:.7", ""),
    "quarter turn": (SMALL + "margin:50px;rotate:90deg", ""),
    "tilted": (SMALL + "margin:40px 130px;rotate:20deg", ""),
    "turned parent": (SMALL + "rotate:y 180deg", "rotate:180deg;scale:.9"),
    "zoomed parent": ("", "zoom:.7"),
    "z-index": (SMALL + "position:relative;z-index:7", ""),
    "border, padding": (SMALL + "border:solid #ff0;border-width:9px 0 0 31px;padding:8px 40px", ""),
    "right to left": (SMALL, "direction:rtl"),
    "clipped": ("scale:1.4", "width:560px;height:400px;margin:40px;overflow:hidden"),
}


def open_page(hosting):
    hosting.origin.answers["/page"] = HTML.encode()
    agent = hosting.open()
    agent.evaluate(SET_UP, f"{hosting.cdn.url}/dist/page/overlay/overlay.js")
    return agent.page


@pytest.fixture(scope="module")
def shared(browsers):
    with Hosting(browsers(), WEB / "src", viewport={"width": 800, "height": 640}) as hosting:
        yield open_page(hosting)


@pytest.fixture
def page(shared):
    shared.evaluate(RESTYLE, [SMALL, ""])
    return shared


@pytest.fixture(scope="module")
def plain_label(shared):
    shared.evaluate(RESTYLE, ["", ""])
    shared.evaluate("draw()")
    return label_in(screenshot(shared))


def screenshot(page, style=None):
    png = page.screenshot(style=style, timeout=30_000)
    return np.asarray(Image.open(BytesIO(png)).convert("RGB")).astype(np.int16)


def where(pixels, colour):
    return np.all([np.abs(pixels[..., i] - colour[i]) < 24 for i in range(3)], axis=0)


def grown(region, steps=2):
    for _ in range(steps):
        region = region | np.any([np.roll(region, s, a) for s in (-1, 1) for a in (0, 1)], axis=0)
    return region


def label_in(pixels):
    rows, columns = np.nonzero(where(pixels, LABEL))
    return pixels[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1, 1]


def likeness(label, other):
    label = Image.fromarray(label.astype(np.uint8)).resize((24, 5), Image.Resampling.BOX)
    other = Image.fromarray(other.astype(np.uint8)).resize((24, 5), Image.Resampling.BOX)
    return np.corrcoef(np.ravel(label), np.ravel(other))[0, 1]


def faults(page, plain_label):
    bare, drawn = screenshot(page, ".tierwise-overlay { opacity: 0 }"), screenshot(page)
    if not (where(drawn, LABEL).any() and where(drawn, KEYPOINT).any()):
        return ["nothing shows"]
    changed = ~where(drawn - bare, (0, 0, 0))
    red, blue, label = where(bare, RED), where(bare, BLUE), label_in(drawn)
    stroke = changed & (drawn[..., 2] > 120) & ~grown(blue, 3)
    tinted = changed & where(drawn, MASK_ON_BLUE)
    dot, magenta = (
        np.argwhere(at).mean(axis=0) for at in (where(drawn, KEYPOINT), where(bare, MAGENTA))
    )
    checks = {
        "box": grown(stroke)[red & grown(~red, 1)].all() and not changed[~grown(~red, 5)].any(),
        "mask": not (blue & ~grown(tinted)).any() and where(drawn, MASK_ON_GREEN).sum() < 150,
        "keypoint": np.abs(dot - magenta).max() < 1.5,
        "text size": np.abs(np.subtract(label.shape, plain_label.shape)).max() <= 2,
        "text direction": likeness(label, plain_label) > 0.8,
        "off the picture": not changed[~grown(~where(bare, PAGE))].any(),
    }
    return [name for name, holds in checks.items() if not holds]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_shapes_lie_on_the_picture_and_text_is_upright_and_whole(plain_label, page, layout):
    page.evaluate(RESTYLE, LAYOUTS[layout])
    page.evaluate("draw()")
    assert faults(page, plain_label) == []


def test_the_check_of_direction_knows_mirrored_text(plain_label):
    assert max(likeness(np.flip(plain_label, axis), plain_label) for axis in (0, 1, None)) < 0.8


@pytest.mark.parametrize("style", ["width:700px", SMALL + "margin-left:200px;scale:-1 1"])
def test_it_follows_a_paused_video_that_is_resized_or_moved(plain_label, page, style):
    page.evaluate("draw()")
    page.evaluate(RESTYLE, [style, ""])
    wait_until(lambda: not faults(page, plain_label), 20)


@pytest.mark.parametrize("element", ["video", "video.parentNode"])
def test_it_follows_a_video_into_full_screen_and_back(plain_label, page, element):
    page.evaluate(RESTYLE, [SMALL + "background:#ff0", "scale:.8;background:#ff0"])
    page.evaluate("draw()")
    page.evaluate(f"{element}.requestFullscreen()")
    try:
        wait_until(lambda: not faults(page, plain_label), 20)
    finally:
        page.evaluate("document.exitFullscreen()")
    wait_until(lambda: not faults(page, plain_label), 20)


# Draws on a bare canvas. It gives the colours at some points, and the area of each label.
ON_A_CANVAS = """async ([url, predictions, skeleton, points]) => {
  const pen = new OffscreenCanvas(375, 280).getContext("2d"), { fillRect } = pen, labels = [];
  pen.fillRect = (...area) => (labels.push(area), fillRect.apply(pen, area));
  const result = { task: "detect", predictions, frame: { width: 375, height: 280 } };
  (await import(url)).drawResult(pen, result, undefined, skeleton ? { model: skeleton } : {});
  return [points.map((at) => [...pen.getImageData(...at, 1, 1).data]), labels];
}"""
SKELETON = {
    "face": {"points": [0, 1], "bones": [[0, 1]], "side": None},
    "left_arm": {"points": [2, 3, 4], "bones": [[2, 3], [3, 4]], "side": "left"},
    "right_arm": {"points": [5, 6], "bones": [[5, 6]], "side": "right"},
}


def on_a_canvas(page, predictions, skeleton=None, points=()):
    url = page.evaluate("overlayUrl").replace("overlay.js", "draw.js")
    return page.evaluate(ON_A_CANVAS, [url, predictions, skeleton, points])


def thing(label, x, y, width, height):
    box = {"x": x, "y": y, "width": width, "height": height}
    return {"index": 0, "label": label, "score": 1, "box": box}


def person(top):
    points = [(170, 0, 1), (200, 0, 1), (220, 40, 1), (220, 110, 1), (220, 180, 0.1)]
    points += [(150, 40, 1), (150, 110, 1)]
    keypoints = [{"x": x, "y": top + y, "score": score} for x, y, score in points]
    return {**thing("person", 150, top, 70, 180), "keypoints": keypoints}


def test_bones_have_the_colour_of_their_side_and_are_faint_where_hidden(page):
    points = [(220, 140), (150, 140), (220, 210), (185, 140)]
    (left, right, hidden, between), _ = on_a_canvas(page, [person(60)], SKELETON, points)
    assert (left, right) == ([255, 159, 46, 255], [64, 200, 255, 255])
    assert 30 < hidden[3] < 100 and between[3] == 0


@pytest.mark.parametrize(
    ("predictions", "face"),
    [
        ([person(60)], (165, 0, 205, 85)),
        ([person(10)], (165, 0, 205, 35)),
        ([thing("face", 120, 0, 130, 150)], (120, 0, 250, 150)),
        ([thing("face", 120, 40, 130, 150), thing("hand", 130, 180, 60, 60)], (120, 40, 250, 190)),
    ],
)
def test_no_label_covers_a_face(page, predictions, face):
    _, labels = on_a_canvas(page, predictions, SKELETON)
    assert len(labels) == len(predictions)
    for x, y, width, height in np.round(labels):
        assert x >= face[2] or y >= face[3] or x + width <= face[0] or y + height <= face[1]
        assert x >= 0 and y >= 0 and x + width <= 375 and y + height <= 280


def test_a_long_label_is_shortened_to_the_picture(page):
    page.evaluate("draw('a very long name '.repeat(20))")
    drawn = screenshot(page)
    assert 440 < label_in(drawn).shape[1] <= 480
    # Its ground goes on past the last letter.
    assert (label_in(drawn)[2:-2, -4] == LABEL[1]).all()


WRITTEN = """(width) => {
  const { prototype } = CanvasRenderingContext2D, { fillText } = prototype, lines = [];
  prototype.fillText = (text) => lines.push(text);
  video.style.width = `${width}px`;
  draw("route 1234", { variant: "int8-160", backend: "compiled", overBudget: true });
  prototype.fillText = fillText;
  return lines;
}"""


def test_names_are_shortened_for_a_narrow_picture_and_numbers_never(page):
    drawn = {width: page.evaluate(WRITTEN, width) for width in range(30, 420, 6)}
    numbers = {n for lines in drawn.values() for n in re.findall(r"\d+", " ".join(lines))}
    assert numbers == {"8", "160", "123", "1234", "100"}
    assert all("123 ms" in lines[-1] for width, lines in drawn.items() if width > 70)
    assert re.fullmatch("int8.*…, 123 ms, over budget", drawn[240][-1])
    assert drawn[414][-1] == "int8-160 on compiled, 123 ms, over budget"


def test_a_video_that_leaves_the_page_and_returns_raises_no_error(plain_label, page):
    page.evaluate("window.holder = video.parentNode; holder.remove(); draw()")
    page.evaluate("document.querySelector('h1').after(holder)")
    wait_until(lambda: not faults(page, plain_label), 20)
    assert page.page_errors() == []


def test_text_keeps_its_size_on_a_phone_that_shrinks_the_page(browsers, plain_label):
    phone = {"viewport": {"width": 390, "height": 700}, "is_mobile": True}
    with Hosting(browsers(), WEB / "src", **phone) as hosting:
        page = open_page(hosting)
        page.evaluate(RESTYLE, ["width:100%", ""])
        page.evaluate("draw()")
        assert page.evaluate("visualViewport.scale") < 0.5
        assert faults(page, plain_label) == []
