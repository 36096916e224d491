"""Browsers that read frames wrongly. Each fault is faked in Chromium."""

from base64 import b64encode

import numpy as np
import pytest
from PIL import Image

from tests.support import models
from tests.support.projects import CAT, make_project
from tests.support.videos import save_turned_video
from tierwise import TierwiseError

# Each is switched on by its name in `faults`.
FAULTS = """
self.faults = %s;
const pen = OffscreenCanvasRenderingContext2D.prototype, { drawImage, getImageData } = pen;
pen.drawImage = function (image, ...place) {
  if (image instanceof VideoFrame && faults.includes("no frames")) return;
  const ignores = image instanceof VideoFrame && faults.includes("no rectangle");
  return drawImage.call(this, image, ...(ignores ? place.slice(-4) : place));
};
pen.getImageData = function (...area) {
  const image = getImageData.apply(this, area);
  if (faults.includes("noise")) image.data.forEach((_, i) => { image.data[i] = 256 * Math.random(); });
  return image;
};
const { copyTo } = VideoFrame.prototype;
VideoFrame.prototype.copyTo = function (bytes, options) {
  const copying = copyTo.call(this, bytes, options);
  return faults.includes("shifted copies") ? copying.finally(() => bytes.copyWithin(0, 20)) : copying;
};"""
ANSWERS = """async (png) => {
  const file = new Blob([Uint8Array.fromBase64(png)]), bitmap = await createImageBitmap(file);
  const { width, height } = bitmap, pen = new OffscreenCanvas(width, height).getContext("2d");
  pen.drawImage(bitmap, 0, 0);
  const rgba = pen.getImageData(0, 0, width, height).data, count = width * height;
  const yuv = Uint8Array.from({ length: 1.5 * count }, (_, i) => (i < count ? rgba[4 * i] : 120));
  const frame = (bytes, init) => new VideoFrame(bytes, { timestamp: 0, codedWidth: width, codedHeight: height, ...init });
  const sources = [
    file, bitmap, pen.canvas, frame(rgba, { format: "BGRX" }), frame(yuv, { format: "I420" }),
    frame(yuv, { format: "NV12", rotation: 90, flip: true }),
  ];
  const answers = [];
  for (const variant of ["fp32-32", "linear-fp32-32"]) {
    await agent.configure({ variant, camera: { region: [0.4, 0.3, 0.5, 0.6] } });
    for (const source of sources) answers.push(Object.values((await agent.infer(source)).tensors)[0].data);
  }
  return answers;
}"""


@pytest.fixture(scope="module")
def mirror(made_once):
    """Its models give back their input: one with a bicubic filter, and one with a linear one."""

    def make(folder):
        shape = [1, 3, 32, 32]
        model = models.make_model([models.node("Identity", "x", "y")], {"x": shape}, {"y": shape})
        levels = {"mean": [0], "std": [1], "scale": 1}
        model_keys = {"precisions": ["fp32"], "input": levels}
        linear = {"name": "linear", "source": "model.onnx", **model_keys}
        linear["input"] = {**levels, "interpolation": "linear"}
        make_project(folder, model, "raw", model=model_keys, more_models=[linear], min_agreement=0)

    return made_once("pixel-trial", make) / "dist"


@pytest.fixture
def answers(host, mirror, tmp_path):
    """Gives the inputs that a browser with these faults makes, and what it says in the console."""
    rows, columns = np.indices((600, 800))
    grain = np.random.default_rng(0).integers(0, 256, rows.shape)
    picture = np.dstack([columns * 255 // 800, rows * 255 // 600, grain]).astype(np.uint8)
    Image.fromarray(picture).save(tmp_path / "picture.png")

    def get(*faults):
        hosting, notes = host(mirror), []
        hosting.context.on("console", lambda message: notes.append(message.text))
        hosting.patch_workers("agent", FAULTS % list(faults))
        agent = hosting.start(budget_ms=60_000)
        found = agent.evaluate(ANSWERS, b64encode((tmp_path / "picture.png").read_bytes()).decode())
        return np.array(found), " ".join(note for note in notes if "Tierwise reads" in note)

    return get


def test_a_way_that_reads_a_known_picture_wrongly_gives_way_to_one_that_passes(answers):
    expected, notes = answers()
    assert notes == ""
    found, notes = answers("no rectangle", "shifted copies")
    assert np.abs(found - expected).mean(1).max() < 2
    assert "when it is copied" in notes and "when it is converted" in notes
    found, notes = answers("no frames", "shifted copies")
    assert np.abs(found - expected).mean(1).max() < 2
    assert "when it is drawn" in notes


def test_a_browser_with_no_sound_way_is_refused_by_name(answers):
    with pytest.raises(TierwiseError, match="wrong pixels when a known picture") as refusal:
        answers("noise", "shifted copies")
    assert refusal.value.code == "unsupported"


# As in WebKit, a video's frames come as they are stored, and do not say that they are turned.
UNTURNED_FRAMES = """
const { get } = Object.getOwnPropertyDescriptor(VideoFrame.prototype, "rotation");
delete VideoFrame.prototype.rotation;
window.drawings = 0;
const { transferToImageBitmap } = OffscreenCanvas.prototype;
OffscreenCanvas.prototype.transferToImageBitmap = function () { drawings++; return transferToImageBitmap.call(this); };
window.VideoFrame = new Proxy(VideoFrame, {
  construct(Real, given) {
    const frame = new Real(...given), stored = new Real(frame, { rotation: -get.call(frame) });
    frame.close();
    return stored;
  },
});"""
VIDEO_ANSWERS = """async (bytes) => {
  const video = Object.assign(document.createElement("video"), { muted: true });
  video.src = URL.createObjectURL(new Blob([Uint8Array.from(bytes)]));
  await new Promise((shown) => video.requestVideoFrameCallback(shown));
  await until(() => video.readyState > 1);
  const results = [await agent.infer(video)];
  for (const options of [{}, { everyFrame: true }]) {
    const next = new Promise((got) => agent.addEventListener("result", got, { once: true }));
    await agent.watch(video, options);
    results.push((await next).detail);
    agent.unwatch();
  }
  return results.map(({ frame, tensors }) => [frame.width, frame.height, ...tensors.y.data]);
}"""


def test_a_turned_video_is_upright_where_frames_carry_no_rotation(host, mirror, tmp_path):
    agent = host(mirror).start(budget_ms=60_000, variant="linear-fp32-32")
    clips = [list(save_turned_video(tmp_path / "a.mp4", CAT, by).read_bytes()) for by in (90, 180)]
    expected = np.array([agent.evaluate(VIDEO_ANSWERS, clip) for clip in clips])
    agent.evaluate(f"() => {{ {UNTURNED_FRAMES} }}")
    found = np.array([agent.evaluate(VIDEO_ANSWERS, clip) for clip in clips])
    assert (found[..., :2] == (240, 320)).all()
    assert np.abs(found - expected).mean(-1).max() < 3
    # Only the watch's frames come as they are stored.
    assert agent.evaluate("() => drawings") == 2 * len(clips)
