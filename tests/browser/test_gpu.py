"""Frames that stay on the GPU, which here is Chromium's software adapter."""

from collections import Counter
from contextlib import suppress

import numpy as np
import pytest
from playwright.sync_api import Error

from tests.support.hosting import SHARING_WEBGPU, SOFTWARE_WEBGPU, Hosting
from tests.support.projects import CAT, make_project
from tests.support.tflite_models import Lite
from tierwise.lab.devices.camera import fake_camera

WIDTH, HEIGHT = 64, 36
ONE_MATTE = "mapAsync"
PATIENT = {"allow_software_gpu": True, "budget_ms": 60_000, "run_timeout_ms": 60_000}
AS_IT_IS = {"region": [0, 0, 1, 1], "rotation": 0, "mirror": False}
# Notes each way of getting pixels or tensors into main memory. `edit` spoils Tierwise's shaders.
SPY = """
self.reads = [];
const wrap = ({ prototype }, name, before) => {
  const real = prototype[name];
  prototype[name] = function (...given) { before.apply(this, given); return real.apply(this, given); };
};
wrap(GPUBuffer, "mapAsync", () => reads.push("mapAsync"));
wrap(VideoFrame, "copyTo", () => reads.push("copyTo"));
wrap(OffscreenCanvasRenderingContext2D, "getImageData", () => reads.push("getImageData"));
wrap(GPUDevice, "createShaderModule", (shader) => { if (self.edit) shader.code = shader.code.replace(...edit); });
wrap(GPU, "requestAdapter", (options) => (self.adapters ??= []).push(`${name} ${options?.powerPreference}`));
wrap(GPUDevice, "importExternalTexture", () => { if (self.refuses) throw new Error("no import"); });
"""
# The cat, as a VideoFrame that is stored in this way.
FRAMES = """
window.matteOf = async ({ format, ...init }) => {
  const [width, height] = [160, 120], count = width * height;
  window.cat ??= await (async () => {
    const pen = new OffscreenCanvas(width, height).getContext("2d", { willReadFrequently: true });
    pen.drawImage(await createImageBitmap(await photo("cat")), 0, 0, width, height);
    return pen.getImageData(0, 0, width, height).data;
  })();
  const stored = /^(RGB|BGR)/.test(format)
    ? cat.map((level, i) => (i % 4 === 3 && format[3] === "A" ? 255 - ((i >> 2) % width) : level))
    : Uint8Array.from({ length: 1.5 * count }, (_, i) => (i < count ? cat[4 * i] : 100 + (i - count) / 200));
  const frame = new VideoFrame(stored, { format, timestamp: 0, codedWidth: width, codedHeight: height, ...init });
  return [...(await agent.infer(frame).finally(() => frame.close())).mask.data];
};
"""
CAMERAS = [
    {},
    {"matrix": "smpte170m", "primaries": "smpte170m", "transfer": "smpte170m", "fullRange": False},
    {"matrix": "bt470bg", "primaries": "bt470bg", "transfer": "smpte170m", "fullRange": True},
]
CASES = [
    ({"format": "RGBX"}, {}),
    ({"format": "RGBX"}, {"region": [0.2, 0.1, 0.5, 0.7], "rotation": 90, "mirror": True}),
    ({"format": "RGBX", "visibleRect": {"x": 20, "y": 10, "width": 100, "height": 90}}, {}),
    ({"format": "BGRA"}, {}),
    ({"format": "I420"}, {}),
    # The GPU converts these to sRGB's primaries and gamma, and the CPU does not.
    *(({"format": "I420", "colorSpace": space}, {}) for space in CAMERAS),
    ({"format": "NV12", "rotation": 90, "flip": True}, {}),
]


@pytest.fixture(scope="module")
def matte(made_once):
    """The foreground is whatever is bright, red most of all. Nothing reads the second output."""

    def make(folder):
        m, plane = Lite(), {"shape": (1, HEIGHT, WIDTH, 1)}
        image = m.input(1, HEIGHT, WIDTH, 3, name="image")
        logits = m.conv(image, np.float32([[[[6, 3, 1]]]]), np.float32([-4]), out=plane)
        alpha = m.op("LOGISTIC", logits, out={"name": "alpha", **plane})
        spare = m.op("TANH", image, out={"name": "spare", "shape": (1, HEIGHT, WIDTH, 3)})
        (folder / "matte.tflite").write_bytes(m.content([alpha, spare]))
        model = {
            "precisions": ["fp32"],
            "webgl_sizes": [],
            "input": {"resize": "letterbox", "interpolation": "linear"},
            "output": {"name": "alpha", "layout": "matte", "activation": "none"},
        }
        make_project(folder, folder / "matte.tflite", "segment", reading="matte", model=model)

    return made_once("gpu-matte", make) / "dist"


def started(hosting, backend):
    hosting.context.add_init_script(f"{FRAMES}; {{ {SPY} }}")
    hosting.context.on("console", lambda message: print(message.text))  # it says why a check failed
    for name in ("agent", "runtime"):
        hosting.patch_workers(name, SPY)
    return hosting.start(**PATIENT, backends=[backend])


@pytest.fixture(scope="module")
def shared(browsers, matte, tmp_path_factory):
    film = tmp_path_factory.mktemp("camera") / "cat.mjpeg"
    flags = (*SHARING_WEBGPU, *fake_camera([(CAT, 0)], film, (320, 180)))
    with Hosting(browsers(flags), matte) as hosting:
        yield started(hosting, "wasm")


@pytest.fixture(scope="module")
def on_cpu(shared):
    shared.configure({"backends": ["wasm"]})
    return [matte_of(shared, *case) for case in CASES]


@pytest.fixture
def page(shared, on_cpu, backend):
    """Its runtime is new, so that no check of the model has been made."""
    shared.configure({"backends": ["wasm"]})
    backend, _, capture = backend.partition("+")
    shared.configure({"backends": [backend], "camera": AS_IT_IS, "graph_capture": bool(capture)})
    yield shared
    shared.evaluate("() => agent.unwatch()")
    assert shared.evaluate("() => [agent.plan.backend, seen.error]") == [backend, []]


def matte_of(page, frame, camera):
    page.configure({"camera": AS_IT_IS | camera})
    return np.array(page.evaluate("(frame) => matteOf(frame)", frame))


def in_workers(page, source, kind=""):
    found = []
    for worker in page.page.workers:
        with suppress(Error):  # it has just been ended
            if worker.evaluate("name").startswith(f"tierwise-{kind}"):
                found += worker.evaluate(source) or []
    return found


def read_backs(page):
    """On all threads, since the last call."""
    on_page = page.evaluate("() => reads.splice(0)")
    return Counter(on_page + in_workers(page, "self.reads?.splice(0)"))


def read_backs_of_a_frame(page, frame, camera):
    read_backs(page)
    return matte_of(page, frame, camera), read_backs(page)


def read_backs_of_a_watch(page):
    """For each result."""
    page.evaluate("() => agent.pause()")
    read_backs(page)
    count = page.evaluate(
        """async () => {
          const before = seen.result.length;
          await agent.resume();
          await moreResults(3);
          await agent.pause();
          return seen.result.length - before;
        }"""
    )
    counts = read_backs(page)
    page.evaluate("() => agent.resume()")
    return {name: total / count for name, total in counts.items()}


@pytest.mark.parametrize("backend", ["webgpu", "webgpu+capture"])
def test_a_frame_is_answered_as_on_the_cpu_and_only_its_answer_is_read_back(page, on_cpu):
    for case, expected in zip(CASES, on_cpu, strict=True):
        first = matte_of(page, *case)
        found, reads = read_backs_of_a_frame(page, *case)
        assert reads == {ONE_MATTE: 1}, case
        assert np.abs(found - expected).max() <= 5 < expected.std(), case
        assert np.array_equal(first, found)


@pytest.mark.parametrize("backend", ["webgpu"])
def test_a_cameras_frames_stay_on_the_gpu(page):
    page.evaluate("() => agent.watch().then(() => moreResults(2))")
    reads = read_backs_of_a_watch(page)
    assert reads == {ONE_MATTE: 1}


@pytest.mark.parametrize(
    ("backend", "fault"),
    [
        ("webgpu", "self.edit = ['= values.g;', '= values.b;']"),
        ("webgpu", "self.edit = ['fn onWhite', 'fn on White']"),
    ],
    ids=["wrong", "invalid"],
)
def test_a_shader_that_fails_beside_the_model_gives_way_to_the_cpu(page, on_cpu, fault):
    in_workers(page, f"void ({fault})", "runtime")
    first = matte_of(page, *CASES[0])
    assert np.abs(first - on_cpu[0]).max() <= 1
    assert read_backs_of_a_frame(page, *CASES[0])[1] == {"copyTo": 1, ONE_MATTE: 1}


@pytest.mark.parametrize("backend", ["webgpu"])
def test_a_shader_that_fails_its_trial_or_fails_later_gives_way_to_the_cpu(page, on_cpu):
    by_the_cpu = {"copyTo": 1, ONE_MATTE: 1}
    # This fault shows only between pixels, and the kind of frame is new.
    in_workers(page, "void (self.edit = ['low, share.x', 'low, share.y'])", "agent")
    matte_of(page, {"format": "BGRX"}, {})
    in_workers(page, "void (self.edit = undefined)", "agent")
    assert read_backs_of_a_frame(page, {"format": "BGRX"}, {})[1] == by_the_cpu

    matte_of(page, *CASES[0])
    assert read_backs_of_a_frame(page, *CASES[0])[1] == {ONE_MATTE: 1}
    in_workers(page, "void (self.refuses = true)", "runtime")
    assert np.abs(matte_of(page, *CASES[0]) - on_cpu[0]).max() <= 1
    assert read_backs_of_a_frame(page, *CASES[0])[1] == by_the_cpu


@pytest.mark.parametrize("backend", ["webgpu"])
def test_a_gpu_with_another_gamma_is_corrected(page, on_cpu):
    """As on macOS, where video has a gamma of its own. The kind of frame is new."""
    frame = {"format": "NV12", "rotation": 180}
    page.configure({"backends": ["wasm"]})
    expected = matte_of(page, frame, {})
    page.configure({"backends": ["webgpu"]})
    brighter = "shown = pow(saturate(pixel.rgb), vec3f(1 - 0.11 * hasAlpha))"  # but not for RGBX
    in_workers(page, f"void (self.edit = ['shown = pixel.rgb', '{brighter}'])")
    matte_of(page, frame, {})
    found, reads = read_backs_of_a_frame(page, frame, {})
    in_workers(page, "void (self.edit = undefined)")
    assert reads == {ONE_MATTE: 1} and np.abs(found - expected).max() <= 5


def test_a_gpu_that_cannot_import_frames_still_runs_the_model(host, matte, on_cpu):
    page = started(host(matte, SOFTWARE_WEBGPU), "webgpu")
    matte_of(page, *CASES[0])
    found, reads = read_backs_of_a_frame(page, *CASES[0])
    assert np.abs(found - on_cpu[0]).max() <= 1
    assert reads == {"copyTo": 1, ONE_MATTE: 1}
    assert page.evaluate("() => [agent.plan.backend, seen.error]") == ["webgpu", []]


@pytest.mark.parametrize("backend", ["webgpu"])
def test_the_probe_the_trial_and_the_runtime_ask_for_the_same_adapter(page):
    matte_of(page, *CASES[0])
    asked = Counter(in_workers(page, "self.adapters"))
    assert set(asked) == {f"tierwise-{kind} high-performance" for kind in ("agent", "runtime")}
    assert asked["tierwise-agent high-performance"] >= 2
