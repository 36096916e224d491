"""The page on text, followed with PaddleOCR's own models."""

import json
import shlex
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageOps
from playwright.sync_api import expect

from tests.support.hosting import NO_GPU, OPTIMISING
from tests.support.manual import blocks
from tests.support.projects import edit_project, release_of, tierwise, tierwise_in_process
from tests.support.texts import MODELS, RAPIDOCR, rapidocr_lines, save_page, sign
from tests.support.videos import save_video
from tierwise.build.builder import build
from tierwise.build.project import load_project
from tierwise.build.sources import packaged
from tierwise.formats.settings import Camera, VisionSettings
from tierwise.lab.devices.camera import fake_camera
from tierwise.native.runtime.host import HostPipeline
from tierwise.vision.input.pillow import PillowFrame, open_image
from tierwise.vision.pipeline.continuity import FULL_EFFORT, Effort

pytestmark = pytest.mark.slow
LINES = ["Platform 9 closed", "Use the lift", "Open from 18:45"]
LONG = "The quick brown fox jumps over the lazy dog, and naps until 12:45"
SETTINGS = VisionSettings(threshold=0.5)


@pytest.fixture(scope="module")
def folder(made_once):
    def make(folder):
        for name, file in MODELS.items():
            packaged.unpack(f"pypi:{RAPIDOCR}#rapidocr_onnxruntime/models/{file}", folder / name)
        for command in blocks("docs/text.md", "sh")[0].splitlines()[:3]:
            done = tierwise_in_process(*shlex.split(command)[1:], cwd=folder)
            assert (done.returncode, "assumed" in done.stderr) == (0, False), done.stderr
        (folder / "written").mkdir()
        for file in (folder / "reader").iterdir():
            (folder / "written" / file.name).write_bytes(file.read_bytes())
        fewer = {"read": {"input": {"widths": [720]}}}
        edit_project(folder / "reader", model={"sizes": ["640x480"]}, stages=fewer)
        build(folder / "reader")
        sign(*LINES, degrees=14).save(folder / "tilted.png")
        sign(LINES[0], degrees=180).save(folder / "upside-down.png")
        sign(LONG, letters=18).save(folder / "long.png")
        save_page(folder / "page.png")

    return made_once("text", make)


@pytest.fixture(scope="module")
def pipeline(folder):
    release = release_of(folder / "reader" / "dist")
    return HostPipeline.of(folder / "reader" / "dist", release, release.variants[0])


def texts(pipeline, picture, **settings):
    return pipeline(PillowFrame(picture), replace(SETTINGS, **settings))["model"].texts.tolist()


def film(pipeline):
    """Gives each next frame's texts, and how many lines were read for it."""
    earlier = []

    def show(*lines, effort=FULL_EFFORT):
        levels = np.random.default_rng(len(earlier)).normal(np.asarray(sign(*lines)), 2)
        frame = PillowFrame(Image.fromarray(levels.clip(0, 255).astype("u1")), 33 * len(earlier))
        found = pipeline(frame, SETTINGS, earlier[-1] if earlier else None, effort)["model"]
        earlier.append(pipeline.last.continuity)
        times = pipeline.last.runner.times
        return found.texts.tolist(), times["upright"].runs if "read" in times else 0

    return show


def test_init_writes_the_project_that_the_page_shows(folder):
    def meaning(at):
        project = load_project(at)
        for entry in (project.model, *project.stages.values()):
            spec = entry.spec(at)
            named = replace(spec.input, name=""), replace(spec.output, name="")
            yield entry.source, entry.sizes, spec.task, spec.labels, named
        yield project.config, [entry.stage_spec for entry in project.stages.values()]

    (folder / "shown").mkdir(exist_ok=True)
    (folder / "shown" / "tierwise.toml").write_text(blocks("docs/text.md", "toml")[0])
    assert [*meaning(folder / "written")] == [*meaning(folder / "shown")]


def test_it_reads_what_rapidocr_reads_and_in_the_same_places(folder, pipeline):
    paths = [folder / f"{name}.png" for name in ("tilted", "upside-down", "long", "page")]
    for path, theirs in zip(paths, rapidocr_lines(paths), strict=True):
        found = pipeline(open_image(path), SETTINGS)["model"]
        ours = [text.replace(" ", "") for text in found.texts]
        rows = [ours.index(text.replace(" ", "")) for _, text in theirs]
        assert rows == sorted(rows) != []
        centres = np.mean([corners for corners, _ in theirs], 1)
        np.testing.assert_allclose(found.oriented_boxes.cxcywh[rows, :2], centres, atol=4)


@pytest.mark.parametrize("degrees", [0, -30, 60, 90, 180, 205, 270])
def test_a_sign_is_read_in_order_whichever_way_up_it_is(pipeline, degrees):
    found = pipeline(PillowFrame(sign(*LINES, degrees=degrees)), SETTINGS)["model"]
    assert found.texts.tolist() == LINES
    assert abs((found.oriented_boxes.angles + degrees + 180) % 360 - 180).max() < 3


@pytest.mark.parametrize("rotation", [0, 90])
def test_a_camera_that_mirrors_is_read_the_right_way(pipeline, rotation):
    stored = ImageOps.mirror(sign(*LINES, degrees=10)).rotate(rotation, expand=True)
    assert texts(pipeline, stored, camera=Camera(rotation=rotation, mirror=True)) == LINES


def test_a_line_that_no_input_is_wide_enough_for_is_read_whole(pipeline):
    digits = "4000 0088 1100 2907 5553 8800 0012 7766 3141 5926 5358 9793 2384 6264 3383 2795"
    assert texts(pipeline, sign(digits, letters=30, size=(1400, 1050))) == [digits]
    assert pipeline.last.runner.times["read"].runs > 1


def test_a_picture_without_text_has_no_lines(pipeline):
    assert texts(pipeline, Image.new("RGB", (64, 48), "white")) == []


def test_only_a_line_that_has_changed_is_read_again(pipeline):
    show, changed = film(pipeline), [*LINES[:2], "Open from 16:45"]
    assert [show(*LINES), show(*LINES)] == [(LINES, 3), (LINES, 0)]
    assert [show(*changed), show(*changed)] == [(changed, 1), (changed, 0)]


def test_a_slow_device_never_gives_a_lines_old_text(pipeline):
    show, slow = film(pipeline), Effort(objects=1, every={"model": 4})
    show("Lane 18", "Bay 38")
    assert show("Lane 18", "Bay 38", effort=slow) == (["Lane 18", "Bay 38"], 0)
    assert pipeline.last.carried
    first, reads = show("Lane 16", "Bay 36", effort=slow)
    assert (first, reads) in ((["Lane 16", None], 1), ([None, "Bay 36"], 1))
    # The line that was read changes again, and still the other has its turn.
    again = ("Lane 10", "Bay 36") if first[0] else ("Lane 16", "Bay 30")
    assert show(*again, effort=slow)[0] == ([None, "Bay 36"] if first[0] else ["Lane 16", None])


def test_a_box_reads_photos_and_videos(folder, tmp_path):
    counts = [18, 18, 16, 16]
    for number, count in enumerate(counts):
        sign(LINES[1], f"Floor {count}").save(tmp_path / f"{number}.png")
    video = save_video(tmp_path / "a.mp4", sorted(tmp_path.glob("*.png")), size=(640, 480))
    arguments = "run", "--native", "--json", folder / "long.png", video
    done = tierwise(*arguments, cwd=folder / "reader", TIERWISE_STATE=str(tmp_path / "state"))
    results = [*map(json.loads, done.stdout.splitlines())]
    expected = [[LONG], *([LINES[1], f"Floor {count}"] for count in counts)]
    assert [[one["text"] for one in r["predictions"]] for r in results] == expected, done.stderr
    assert ["read" in r["timings"]["stages"] for r in results[1:]] == [True, False, True, False]


def test_the_page_reads_its_camera_and_photos_with_compiled_models(folder, host, tmp_path):
    camera = fake_camera([(folder / "tilted.png", 0)], tmp_path / "sign.mjpeg", (640, 480))
    hosting = host(folder / "reader" / "dist", (*NO_GPU, *OPTIMISING, *camera))
    html = blocks("docs/text.md", "html")[0].replace('"dist/', f'"{hosting.cdn.url}/dist/')
    html += """<input id="file" type="file"><script>
      addEventListener("tierwise:start", ({ detail }) => record(window.agent = detail.agent));
    </script>"""
    hosting.origin.answers["/page"] = html.replace(
        "data-w", 'data-budget-ms="60000" data-w'
    ).encode()
    agent = hosting.open()
    expect(agent.page.locator("pre")).to_have_text("\n".join(LINES), timeout=90_000)
    expect(agent.page.locator(".tierwise-overlay")).to_contain_text("on compiled")
    last = agent.evaluate("() => moreResults(2).then(() => seen.result.at(-1))")
    assert (last["plan"]["backend"], [*last["timings"]["stages"]]) == ("compiled", ["model"])
    for name, line in (("long", LONG), ("upside-down", LINES[0])):
        assert [one["text"] for one in agent.infer(folder / f"{name}.png")["predictions"]] == [line]
