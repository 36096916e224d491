"""Images as people have them give what Pillow's pipeline gives."""

import struct
from base64 import b64encode

import numpy as np
import pytest
from PIL import Image, ImageCms

from tests.support import models
from tests.support.hosting import Hosting
from tests.support.projects import CAT, COFFEE, make_project, run_on_host
from tierwise import TierwiseError
from tierwise.formats.settings import Camera, VisionSettings
from tierwise.vision.input.headers import declared_size

AS_IT_IS = {"region": [0, 0, 1, 1], "rotation": 0, "mirror": False}
TURNED = {"region": [0.2, 0.1, 0.5, 0.7], "rotation": 90, "mirror": True}


@pytest.fixture(scope="module")
def mirror(browsers, tmp_path_factory):
    """An agent whose model gives back its input."""
    shape = [1, 3, 32, 32]
    model = models.make_model([models.node("Identity", "x", "y")], {"x": shape}, {"y": shape})
    model_keys = {"precisions": ["fp32"], "input": {"mean": [0], "std": [1], "scale": 1}}
    corner = {"resize": "letterbox", "align": "top-left", "padding": [10, 20, 30]}
    others = [
        {"name": name, "source": "model.onnx", "input": {"interpolation": name, **corner}}
        for name in ("linear", "nearest", "bilinear", "bicubic")
    ]
    centred = {**corner, "align": "center", "interpolation": "warp"}
    others.append({"name": "warp", "source": "model.onnx", "input": centred})
    folder = tmp_path_factory.mktemp("mirror")
    dist = make_project(folder, model, "raw", model=model_keys, more_models=others, min_agreement=0)
    with Hosting(browsers(), dist) as hosting:
        yield hosting.start(budget_ms=60_000, variant="fp32-32"), dist


def oriented(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return {"exif": exif}


def half_clear(image):
    image.putalpha(Image.linear_gradient("L").resize(image.size))
    return image


def swapped_primaries():
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    return profile.replace(b"rXYZ", b"_XYZ").replace(b"bXYZ", b"rXYZ").replace(b"_XYZ", b"bXYZ")


def same(image):
    return image


FORMS = {
    **{f"orientation {n}.jpg": (same, oriented(n)) for n in range(1, 9)},
    **{f"orientation.{kind}": (same, oriented(6)) for kind in ("png", "avif")},
    **{f"orientation {n}.webp": (same, oriented(n)) for n in range(1, 9)},
    "transparent.png": (half_clear, {}),
    "grey.jpg": (lambda image: image.convert("L"), {}),
    "palette.png": (lambda image: image.convert("P"), {"transparency": 0}),
    "palette.gif": (lambda image: image.convert("P"), {}),
    "cmyk.jpg": (lambda image: image.convert("CMYK"), {}),
    "16 bit.png": (
        lambda image: Image.fromarray(np.asarray(image.convert("L"), np.uint16) * 257),
        {},
    ),
    "progressive.jpg": (same, {"progressive": True}),
    "profile.jpg": (same, {"icc_profile": swapped_primaries()}),
    "plain.webp": (same, {}),
    "lossless.webp": (same, {"lossless": True}),
    "plain.avif": (same, {}),
    "plain.bmp": (same, {}),
    "48 megapixels.jpg": (lambda image: image.resize((8000, 6000), 0), {}),
    "one pixel.png": (lambda image: image.resize((1, 1)), {}),
    "panorama.jpg": (
        lambda image: Image.fromarray(np.tile(image.resize((1350, 900)), (1, 15, 1))),
        {},
    ),
}


@pytest.mark.parametrize("name", FORMS)
def test_the_model_sees_what_it_would_on_the_host(mirror, tmp_path, name):
    (agent, dist), (change, options), path = mirror, FORMS[name], tmp_path / name
    change(Image.open(COFFEE)).save(path, **options)
    seen = np.reshape(agent.infer(path)["tensors"]["y"]["data"], (1, 3, 32, 32))
    assert np.abs(seen - run_on_host(dist, "fp32-32", path).tensors["y"]).mean() < 2
    assert sorted(declared_size(path.read_bytes())) == sorted(Image.open(path).size)


def test_a_picture_that_finds_no_memory_is_refused_for_that(mirror):
    agent, _ = mirror
    agent.infer(CAT)
    [worker] = agent.page.workers
    worker.evaluate(
        """() => {
          self.grow = WebAssembly.Memory.prototype.grow;
          WebAssembly.Memory.prototype.grow = function (pages) { return grow.call(this, pages > 3000 ? 1e6 : pages); };
        }"""
    )
    with pytest.raises(TierwiseError, match="no memory for 9000 by 9000") as refusal:
        agent.evaluate("() => agent.infer(new ImageData(9000, 9000))")
    worker.evaluate("void (WebAssembly.Memory.prototype.grow = grow)")
    assert refusal.value.code == "image_too_large"


def test_a_format_that_the_browser_lacks_and_a_huge_image_are_refused(mirror, tmp_path):
    agent, _ = mirror
    Image.open(CAT).save(tmp_path / "cat.tiff")
    with pytest.raises(TierwiseError, match="Use JPEG, PNG or WebP"):
        agent.infer(tmp_path / "cat.tiff")
    (tmp_path / "huge.png").write_bytes(
        b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", 30_000, 30_000)
    )
    with pytest.raises(TierwiseError, match=r"30000 by 30000.*120 megapixels"):
        agent.infer(tmp_path / "huge.png")


@pytest.fixture
def variant(mirror, request):
    mirror[0].configure({"variant": request.param})
    yield
    mirror[0].configure({"variant": "fp32-32"})


def colour_seen(agent, fill, source="canvas"):
    result = agent.evaluate(
        f"""async () => {{
          const canvas = new OffscreenCanvas(200, 200), context = canvas.getContext("2d");
          context.fillStyle = "{fill}";
          context.fillRect(0, 0, 200, 200);
          return agent.infer({source});
        }}"""
    )
    return np.reshape(*[tensor["data"] for tensor in result["tensors"].values()], (3, -1)).mean(1)


@pytest.mark.parametrize("variant", ["fp32-32", "linear-fp32-32"], indirect=True)
@pytest.mark.parametrize("source", ["canvas", "await createImageBitmap(canvas)"])
def test_a_translucent_canvas_or_bitmap_shows_white_through(mirror, variant, source):
    seen = colour_seen(mirror[0], "rgb(200 100 0 / 50%)", source)
    assert seen == pytest.approx([227, 177, 127], abs=2)


COUNT_READS = """() => {
  if (!self.reads) {
    const ways = [[VideoFrame, "copyTo"], [OffscreenCanvasRenderingContext2D, "drawImage"]];
    for (const [{ prototype }, name] of ways) {
      const read = prototype[name];
      prototype[name] = function (...given) {
        reads.push(given[1]?.format ?? name);
        return read.apply(this, given);
      };
    }
  }
  self.reads = [];
}"""


def reads_during(agent, work):
    work()  # the first picture of a kind is checked
    [worker] = agent.page.workers
    worker.evaluate(COUNT_READS)
    return work(), worker.evaluate("reads")


@pytest.mark.parametrize("variant", ["fp32-32", "linear-fp32-32"], indirect=True)
def test_an_opaque_picture_is_copied_once_whatever_the_filter(mirror, variant):
    seen, reads = reads_during(mirror[0], lambda: colour_seen(mirror[0], "rgb(200 100 0)"))
    assert (seen, reads) == (pytest.approx([200, 100, 0], abs=1), ["copyTo"])


@pytest.mark.parametrize("variant", ["fp32-32", "linear-fp32-32"], indirect=True)
def test_a_frame_with_no_colour_space_is_never_drawn(mirror, variant):
    """An MJPEG camera gives such frames, and Chromium keeps a copy of each that a canvas draws."""
    agent, _ = mirror
    infer = """async () => {
      const size = { codedWidth: 64, codedHeight: 48, timestamp: 0 };
      const frame = new VideoFrame(new Uint8Array(64 * 72).fill(128), { format: "I420", colorSpace: {}, ...size });
      return (await agent.infer(frame).finally(() => frame.close())).tensors.y.data[0];
    }"""
    assert reads_during(agent, lambda: agent.evaluate(infer)) == (
        pytest.approx(129, abs=3),
        ["copyTo"],
    )


@pytest.mark.parametrize("interpolation", ["linear", "warp", "nearest", "bilinear", "bicubic"])
@pytest.mark.parametrize("camera", [AS_IT_IS, TURNED], ids=["as it is", "turned"])
def test_every_filter_gives_the_hosts_pixels(mirror, tmp_path, interpolation, camera):
    """On noise, which shows any other filter. Pillow clips between its two passes, so the noise
    leaves room for the overshoot of "bicubic"."""
    (agent, dist), variant = mirror, f"{interpolation}-fp32-32"
    agent.configure({"variant": variant, "camera": camera})
    try:
        for width, height in ((333, 210), (20, 13)):
            noise = np.random.default_rng(0).integers(30, 226, (height, width, 3), np.uint8)
            Image.fromarray(noise).save(path := tmp_path / "noise.png")
            results = agent.evaluate(
                """async (png) => {
                  const blob = new Blob([Uint8Array.fromBase64(png)]), bitmap = await createImageBitmap(blob);
                  const frame = new VideoFrame(bitmap, { timestamp: 0 });
                  return { photo: await agent.infer(blob), frame: await agent.infer(frame) };
                }""",
                b64encode(path.read_bytes()).decode(),
            )
            expected = (
                run_on_host(dist, variant, path, VisionSettings(camera=Camera(**camera)))
                .tensors["y"]
                .ravel()
            )
            for kind, result in results.items():
                errors = np.abs(result["tensors"]["y"]["data"] - expected)
                assert errors.mean() < 0.5 and errors.max() <= 2, kind
    finally:
        agent.configure({"variant": "fp32-32", "camera": AS_IT_IS})


# Gives a frame in that format, and what the browser itself shows of it, as RGBA.
STORED_AS = """async ({ format, planes, colorSpace, extra }) => {
  const frame = new VideoFrame(Uint8Array.from(planes), {
    format, colorSpace, codedWidth: 96, codedHeight: 64, timestamp: 0, ...extra });
  const pen = new OffscreenCanvas(frame.displayWidth, frame.displayHeight).getContext("2d");
  pen.drawImage(frame, 0, 0);
  const shown = pen.getImageData(0, 0, pen.canvas.width, pen.canvas.height);
  const results = [await agent.infer(frame), await agent.infer(shown)];
  frame.close();
  return results.map(({ tensors }) => Object.values(tensors)[0].data);
}"""
SD, HD = ({"matrix": name, "fullRange": False} for name in ("smpte170m", "bt709"))


@pytest.mark.parametrize(
    ("layout", "colours", "extra"),
    [
        ("I420", SD, {}),
        ("I420", {**SD, "fullRange": True}, {}),
        ("NV12", HD, {"visibleRect": {"x": 10, "y": 6, "width": 71, "height": 51}}),
        ("I420", HD, {"rotation": 90}),
        ("I420", HD, {"displayWidth": 128, "displayHeight": 64}),
        ("NV12", HD, {"rotation": 270, "flip": True}),
        ("I420", {"matrix": None, "transfer": None, "primaries": None}, {}),
        ("I420", {**HD, "primaries": "smpte432"}, {}),
        ("I422", HD, {}),
        ("I444", HD, {}),
        ("BGRX", None, {}),
    ],
)
@pytest.mark.parametrize("variant", ["bicubic-fp32-32", "warp-fp32-32"], indirect=True)
def test_a_video_frames_own_bytes_are_read_as_the_browser_shows_them(
    mirror, layout, colours, extra, variant
):
    agent, (rows, columns) = mirror[0], np.indices((64, 96))
    luma = 70 + 100 * ((rows // 5 + columns // 7) % 2)
    if (
        "displayWidth" in extra
    ):  # the browser blurs a sharp edge as it scales, and Tierwise need not
        luma = (120 + 70 * np.sin(rows / 3) * np.sin(columns / 4)).astype(int)
    blue, red = 85 + columns, 165 - rows
    planes = {
        "I420": [luma, blue[::2, ::2], red[::2, ::2]],
        "NV12": [luma, np.dstack([blue, red])[::2, ::2]],
        "I422": [luma, blue[:, ::2], red[:, ::2]],
        "I444": [luma, blue, red],
        "BGRX": [np.dstack([blue, luma, red, np.full_like(red, 255)])],
    }[layout]
    frame = {"format": layout, "planes": np.concatenate([p.ravel() for p in planes]).tolist()}
    frame |= {"extra": extra} | (
        {"colorSpace": {"transfer": "iec61966-2-1", "primaries": "bt709", **colours}}
        if colours
        else {}
    )
    direct, shown = np.array(agent.evaluate(STORED_AS, frame))
    assert np.ptp(shown) > 0.5 * shown.max() and np.abs(direct - shown).mean() < shown.max() / 150
