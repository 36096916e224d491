"""`background()`, judged by the pixels of its track. GL here is a software one."""

import base64
import json
import queue
from contextlib import closing
from io import BytesIO
from pathlib import Path

import numpy as np
import psutil
import pytest
from PIL import Image, ImageFilter
from playwright.sync_api import expect
from werkzeug import Response

from tests.support import models
from tests.support.hosting import OPTIMISING, PRELUDE, Hosting, ScriptedServer
from tests.support.manual import blocks
from tests.support.other_browsers import FIREFOX, PREFERENCES, running
from tests.support.projects import COFFEE, make_project, painted
from tests.support.real_models import real_model
from tests.support.unplugging import UNPLUGGABLE
from tierwise import TierwiseError
from tierwise.assets import PHOTOS, WEB
from tierwise.lab.devices.camera import fake_camera
from tierwise.lab.devices.chromium import (
    QUIET_FLAGS,
    crash_gpu,
    find_chromium,
    launch,
    renderer_pids,
)
from tierwise.lab.devices.server import Site

IN_THE_PAGE = Path(__file__).with_name("background.js").read_text()
WAYS = [("gl", "streams"), ("2d", "canvas"), ("gl", "canvas"), ("2d", "streams")]
ONE_PLAN = {"precisions": ["fp32"], "webgl_sizes": []}
PATIENT = {"backends": ["wasm"], "budget_ms": 60_000, "run_timeout_ms": 60_000}
# Parts of the astronaut's photo at 512 by 512, as rows and columns.
FACE, FLAG, SHUTTLE = np.s_[80:160, 190:260], np.s_[20:200, 0:90], np.s_[20:200, 380:470]
BORDERS = np.s_[:200, :4], np.s_[:4, :150], np.s_[:4, 330:], np.s_[:200, -4:]
PERSON, NOTHING = "#... ##.. ##.. ###.", ".... .... .... ...."
WALK = ["#... #... #... #...", "..#. ..#. ..#. ..#.", ".#.. .#.. .#.. .#.."]

each_way = pytest.mark.parametrize("way", WAYS, ids="-".join)
each_part = pytest.mark.parametrize("way", WAYS[:2], ids="-".join)


@pytest.fixture(scope="module")
def selfie(made_once):
    def make(folder):
        make_project(folder, real_model("selfie_segmentation"), model={**ONE_PLAN, "sizes": [256]})

    return made_once("selfie-background", make) / "dist"


@pytest.fixture(scope="module")
def bright(made_once):
    def make(folder):
        model = {**ONE_PLAN, "input": {"resize": "letterbox", "padding": 255}}
        make_project(folder, models.bright_matte(), model=model)

    return made_once("bright-background", make) / "dist"


@pytest.fixture(scope="module")
def astronaut(tmp_path_factory):
    film = tmp_path_factory.mktemp("camera") / "astronaut.mjpeg"
    return (*OPTIMISING, *fake_camera([(PHOTOS / "astronaut.jpg", 0)], film, (512, 512)))


def started(hosting):
    hosting.context.add_init_script(IN_THE_PAGE)
    return hosting.start(**PATIENT)


@pytest.fixture(scope="module")
def portrait(browsers, selfie, astronaut):
    with Hosting(browsers(astronaut), selfie) as hosting:
        yield started(hosting)


@pytest.fixture(scope="module")
def shared(browsers, bright, astronaut):
    with Hosting(browsers(astronaut), bright) as hosting:
        hosting.cdn.site.mounts["/photos/"] = PHOTOS
        yield started(hosting)


def open_scene(page, way):
    """Leaves `scene`, and `out` showing its person."""
    page.evaluate("(way) => takeWay(way)", way)
    page.evaluate(
        """async (person) => {
          window.scene = stripedCamera(person);
          window.out = await agent.background(scene.track);
          await shows(out.track, person);
        }""",
        PERSON,
    )
    assert page.evaluate("() => liveContexts()") == (way[0] == "gl")


@pytest.fixture
def page(shared, way):
    open_scene(shared, way)
    yield shared
    shared.evaluate(
        """async () => {
          out.stop();
          scene.track.stop();
          await agent.resume();
          await agent.configure({ maxFps: null, budgetMs: 60000, giveUp: [], background: "pause",
            camera: { region: [0, 0, 1, 1], rotation: 0, mirror: false } });
          seen.error.length = 0;
        }"""
    )


def decoded(png):
    return Image.open(BytesIO(base64.b64decode(png))).convert("RGB")


def distance(first, second, part=np.s_[:]):
    return np.abs(np.asarray(first, float) - np.asarray(second))[part].mean()


def pictures_of(portrait, way, options):
    """The camera's picture, and the track's: first without a matte, and then with one."""
    portrait.evaluate("(way) => takeWay(way)", way)
    contexts, *pictures = portrait.evaluate(
        f"""async () => {{
          const [camera] = (await navigator.mediaDevices.getUserMedia({{ video: {{ width: 512, height: 512 }} }})).getTracks();
          await agent.pause();
          const {{ track, stop }} = await agent.background(camera, {{ {options} }});
          const pictures = [await png(camera), await png(track)];
          await agent.resume();
          await moreResults(2);
          pictures.push(await png(track));
          const contexts = liveContexts();
          stop();
          camera.stop();
          return [contexts, ...pictures];
        }}"""
    )
    assert contexts == (way[0] == "gl")
    return map(decoded, pictures)


@each_way
def test_the_person_is_sharp_and_the_room_is_blurred_up_to_its_borders(portrait, way):
    camera, before, after = pictures_of(portrait, way, "blur: 12")
    blurred = camera.filter(ImageFilter.GaussianBlur(12))
    assert distance(before, blurred) < 3
    assert distance(after, camera, FACE) < 2 < 15 < distance(before, camera, FACE)
    for room in (FLAG, SHUTTLE, *BORDERS):
        assert distance(after, before, room) < 0.5
        assert distance(after, blurred, room) < distance(after, camera, room)


@each_part
def test_an_image_stands_in_for_the_room_and_for_everything_without_a_matte(portrait, way):
    camera, before, after = pictures_of(portrait, way, "image: await photo('coffee')")
    coffee = Image.open(COFFEE)
    left = (coffee.width - coffee.height) / 2
    coffee = coffee.resize((512, 512), box=(left, 0, left + coffee.height, coffee.height))
    assert distance(before, coffee) < 4
    assert distance(after, camera, FACE) < 2
    assert [distance(after, before, room) for room in (FLAG, SHUTTLE, *BORDERS)] == [0] * 6


@each_part
@pytest.mark.parametrize("blur", [4, 100])
def test_no_stripe_is_left_at_any_border(page, blur):
    contrast = page.evaluate(
        """async ([blur, nothing]) => {
          out.stop();
          scene.cells = nothing;
          out = await agent.background(scene.track, { blur });
          const [data] = await nextFrames(out.track, 1, (pen) => pen.getImageData(0, 0, 256, 144).data);
          const blue = data.filter((_, i) => i % 4 === 2);
          return Math.max(...blue.map((level, i) => (i % 256 < 2 ? 0 : Math.abs(level - blue[i - 2]))));
        }""",
        [blur, NOTHING],
    )
    assert contrast < 255 / 8


@each_part
def test_the_room_does_not_show_through_a_transparent_image(page):
    brightest = page.evaluate(
        """async (person) => {
          out.stop();
          out = await agent.background(scene.track, { image: new ImageData(8, 8) });
          await shows(out.track, person);
          return nextFrames(out.track, 1, (pen) =>
            Math.max(...pen.getImageData(140, 0, 116, 100).data.filter((_, i) => i % 4 < 3)));
        }""",
        PERSON,
    )
    assert brightest == [0]


@each_part
@pytest.mark.parametrize(
    ("camera", "expected"),
    [
        ({"mirror": True}, PERSON),
        ({"rotation": 90, "mirror": True}, PERSON),
        ({"region": [0, 0.5, 0.5, 0.5]}, ".... .... ##.. ##.."),
        # The white padding beside this strip is foreground to the model.
        ({"region": [0.25, 0, 0.25, 1]}, ".... .#.. .#.. .#.."),
    ],
)
def test_the_matte_follows_the_camera_settings_and_shows_only_what_the_model_saw(
    page, camera, expected
):
    assert page.evaluate(
        """async (camera) => {
          await agent.configure({ camera });
          await moreResults(3);
          return looks(out.track);
        }""",
        camera,
    ) == [expected]


def shown_and_present(page, count):
    """For each of the next frames, the cells that are sharp and the cells that the person is in."""
    look = "(pen) => [sharpCells(pen), brightCells(pen)]"
    frames = page.evaluate(f"(count) => nextFrames(out.track, count, {look})", count)
    return [sharp for sharp, _ in frames], [bright for _, bright in frames]


@each_way
def test_a_person_who_moves_leaves_no_trail_of_the_room(page):
    page.evaluate("(walk) => { scene.walk = walk; }", WALK)
    shown, present = shown_and_present(page, 20)
    assert shown == present and len(set(present)) > 1


@pytest.mark.parametrize("way", WAYS[3:], ids="-".join)
def test_the_person_stays_in_every_frame_of_a_slow_device_that_gives_up_frames(page):
    page.evaluate(
        """async (walk) => {
          scene.walk = walk;
          await agent.configure({ budgetMs: 1, giveUp: ["frames"] });
          await until(() => seen.result.at(-1).carried);
          await agent.configure({ maxFps: 6 });
          seen.result.length = 0;
        }""",
        WALK,
    )
    shown, present = shown_and_present(page, 3)
    assert shown == present and NOTHING not in shown


@each_part
def test_a_hidden_page_whose_videos_freeze_never_shows_the_room(page, way):
    frames = page.evaluate(
        """async ([cells, isLive]) => {
          const frames = [], thaw = hideAndFreeze();
          const looking = eachFrame(out.track, (pen) => {
            frames.push([sharpCells(pen), brightCells(pen)]);
            return sharpCells(pen) === cells;
          });
          await sleep(100);
          scene.cells = cells;
          await (isLive ? looking : sleep(700));
          thaw();
          await looking;
          return frames;
        }""",
        [WALK[1], way[1] == "streams"],
    )
    assert all(shown == present for shown, present in frames)


@each_part
def test_a_watch_answers_no_frame_twice_in_a_hidden_page_whose_video_freezes(page, way):
    times = page.evaluate(
        """async (isLive) => {
          const times = [], done = new AbortController();
          await agent.configure({ background: "continue" });
          await agent.watch(new MediaStream([scene.track]), { includeFrame: true });
          agent.addEventListener("result", ({ detail }) => times.push(detail.frame.image.timestamp), done);
          await moreResults(5);
          const thaw = hideAndFreeze();
          await (isLive ? moreResults(5) : sleep(700));
          thaw();
          await moreResults(3);
          agent.unwatch();
          done.abort();
          return times;
        }""",
        way[1] == "streams",
    )
    assert len(set(times)) == len(times) >= 8


@each_part
def test_a_bright_person_does_not_glow_in_a_dark_room(page):
    # The person ends at x = 128 in these rows, and the room has no red.
    reds = page.evaluate(
        """() => nextFrames(out.track, 1, (pen) =>
          [...pen.getImageData(134, 54, 24, 36).data.filter((_, i) => i % 4 === 0)])"""
    )
    assert np.max(reds) <= 3


@each_part
def test_update_changes_the_same_track_and_the_last_call_stands(page):
    outcome = page.evaluate(
        """async () => {
          const green = new ImageData(Uint8ClampedArray.of(0, 255, 0, 255), 1), looks = new Set();
          const shows = (isGreen) => eachFrame(out.track, (pen) => {
            looks.add(sharpCells(pen));
            return pen.getImageData(240, 10, 1, 1).data[1] > 200 === isGreen;
          });
          await Promise.all([shows(true), out.update({ blur: 30 }), out.update({ image: green })]);
          const refusal = await out.update({ blur: 1 }).catch(({ code }) => code);
          await shows(true);
          // The image takes longer to read than the later call does.
          await Promise.all([shows(false), out.update({ image: green }), out.update({ blur: 8 })]);
          const greens = await nextFrames(out.track, 3, (pen) => pen.getImageData(240, 10, 1, 1).data[1]);
          out.stop();
          return [[...looks], refusal, Math.max(...greens) < 9, await out.update({}).catch(({ code }) => code)];
        }"""
    )
    assert outcome == [[PERSON], "bad_config", True, "stopped"]


@each_part
def test_a_new_track_has_the_cameras_size_at_once_and_the_person_from_its_first_picture(page):
    assert page.evaluate(
        """async () => {
          out.stop();
          out = await agent.background(scene.track, { maxAgeMs: 10_000 });
          const { width, height } = out.track.getSettings();
          const isBlank = (pen) => !pen.getImageData(0, 0, 1, 1).data[0];
          return [width, height, await eachFrame(out.track, (pen) => !isBlank(pen) && sharpCells(pen))];
        }"""
    ) == [256, 144, PERSON]


@pytest.mark.parametrize("way", WAYS[1:2], ids="-".join)
def test_a_clone_that_cannot_be_ended_is_left_with_no_picture(page):
    assert page.evaluate(
        """async () => {
          const clone = MediaStreamTrack.prototype.clone.call(out.track);
          await nextFrames(clone, 1, () => 1);
          const blank = eachFrame(clone, (pen) => !brightCells(pen).includes("#"));
          out.stop();
          return blank.finally(() => clone.stop());
        }"""
    )


@pytest.mark.parametrize("way", WAYS[:1], ids="-".join)
def test_what_an_app_does_to_a_mask_changes_no_picture(page):
    assert page.evaluate(
        """async () => {
          const done = new AbortController();
          agent.addEventListener("result", ({ detail }) => detail.mask.data.fill(255), done);
          return looks(out.track).finally(() => done.abort());
        }"""
    ) == [PERSON]


@each_part
def test_clones_end_with_the_track(page):
    assert (
        page.evaluate(
            """async () => {
          const clone = out.track.clone();
          const clones = [clone, clone.clone(), ...new MediaStream([clone]).clone().getTracks()];
          const ended = clones.map((one) => new Promise((resolve) => (one.onended = resolve)));
          out.stop();
          await Promise.all(ended);
          return clones.map(({ readyState }) => readyState);
        }"""
        )
        == ["ended"] * 3
    )


@pytest.mark.parametrize("way", [WAYS[0], WAYS[3]], ids="-".join)
@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        ({"rotation": 90}, "#### ###. #... ...."),
        ({"rotation": 90, "flip": True}, "#### .### ...# ...."),
        ({"displayWidth": 320, "displayHeight": 144}, PERSON),
    ],
)
def test_a_frame_is_painted_as_it_is_shown_and_not_as_it_is_stored(page, stored, expected):
    assert page.evaluate(
        """async (stored) => {
          const bytes = () => scene.canvas.getContext("2d").getImageData(0, 0, 256, 144).data;
          const camera = rawCamera(bytes, { format: "RGBX", codedWidth: 256, codedHeight: 144, ...stored });
          out.stop();
          out = await agent.background(camera, { image: new ImageData(1, 1) });
          const looks = await nextFrames(out.track, 1, brightCells);
          camera.stop();
          return looks;
        }""",
        stored,
    ) == [expected]


@pytest.mark.parametrize("way", WAYS[3:], ids="-".join)
def test_the_canvas_painter_keeps_no_frames(page):
    def megabytes_after(frames):
        page.evaluate(
            """async (count) => {
              const reader = new MediaStreamTrackProcessor({ track: out.track }).readable.getReader();
              while (count--) (await reader.read()).value.close();
              reader.cancel();
            }""",
            frames,
        )
        renderers = map(psutil.Process, renderer_pids(page.page.context.browser))
        return sum(process.memory_info().rss for process in renderers) / 1e6

    page.evaluate(
        """async () => {
          out.stop();
          scene.track.stop();
          await agent.pause();
          const bytes = new Uint8Array(1.5 * 1280 * 720);
          scene.track = rawCamera(() => bytes, { format: "I420", codedWidth: 1280, codedHeight: 720 });
          out = await agent.background(scene.track);
        }"""
    )
    before = megabytes_after(5)
    assert megabytes_after(80) - before < 100  # the frames themselves come to 295


@each_part
@pytest.mark.parametrize(
    "fault",
    [
        """await agent.pause();
        await until(() => agent.state === "paused")""",
        "agent.unwatch()",
        # Its mattes are all foreground.
        """window.other = stripedCamera("#### #### #### ####");
        await agent.watch(new MediaStream([other.track]));
        await moreResults(2)""",
    ],
    ids=["pause", "unwatch", "another watch"],
)
def test_without_its_watch_the_whole_picture_is_hidden_at_once(page, fault):
    assert page.evaluate(f"async () => {{ {fault}; return looks(out.track); }}") == [NOTHING]
    # Stopping leaves a later watch alone.
    page.evaluate(
        """async () => {
          out.stop();
          if (window.other?.track.readyState === "live") await moreResults(2);
          window.other?.track.stop();
        }"""
    )


@pytest.mark.parametrize("way", WAYS[::2], ids="-".join)
def test_a_canvas_takes_over_from_a_lost_context_and_the_person_stays(page):
    assert page.evaluate(
        """async () => {
          const looking = nextFrames(out.track, 8, sharpCells);
          await nextFrames(out.track, 1, () => 1);
          contexts.at(-1).getExtension("WEBGL_lose_context").loseContext();
          return [[...new Set([...(await looking), ...(await looks(out.track))])], liveContexts()];
        }"""
    ) == [[PERSON], 0]


@pytest.mark.parametrize("way", WAYS[:1], ids="-".join)
def test_no_frame_of_the_track_is_on_the_gpu_whose_crash_would_leave_it_stuck(page):
    assert page.evaluate(
        """async () => {
          const Real = VideoFrame, sources = [];
          window.VideoFrame = new Proxy(Real, { construct: (_, given) => (sources.push(given[0]), new Real(...given)) });
          await looks(out.track);
          window.VideoFrame = Real;
          return [...new Set(sources.map((one) => one.getContext("2d")?.getContextAttributes().willReadFrequently))];
        }"""
    ) == [True]


@pytest.mark.parametrize("way", WAYS[1:2], ids="-".join)
def test_a_canvas_goes_on_without_frame_callbacks(page):
    assert (
        page.evaluate(
            """async () => {
          const { prototype } = HTMLVideoElement, real = prototype.requestVideoFrameCallback;
          prototype.requestVideoFrameCallback = () => 0;
          const frames = await nextFrames(out.track, 5, () => 1);
          prototype.requestVideoFrameCallback = real;
          return frames.length;
        }"""
        )
        == 5
    )


@each_part
def test_the_track_follows_a_change_of_size_and_the_person_stays(page, way):
    assert page.evaluate(
        """async () => {
          Object.assign(scene.canvas, { width: 288, height: 400 });
          const isNew = (pen) => pen.canvas.width === 288 && pen.canvas.height === 400;
          const first = await eachFrame(out.track, (pen) =>
            isNew(pen) && brightCells(pen).includes("#") && sharpCells(pen));
          return [first, liveContexts()];
        }"""
    ) == [PERSON, way[0] == "gl"]


@pytest.mark.parametrize("way", WAYS[::2], ids="-".join)
@pytest.mark.parametrize(
    ("ending", "camera", "ended_events", "errors"),
    [
        ("out.stop()", "live", 0, []),
        ("out.track.stop()", "live", 0, []),
        ("scene.track.stop()", "ended", 1, []),
        ("scene.track.dispatchEvent(new Event('ended'))", "live", 1, ["camera_lost"]),
    ],
)
def test_every_ending_releases_the_context_the_worker_and_the_watch(
    page, ending, camera, ended_events, errors
):
    assert page.evaluate(
        f"""async () => {{
          let events = 0;
          out.track.onended = () => events++;
          {ending};
          await until(() => !liveContexts());
          const count = seen.result.length;
          await sleep(300);
          return [out.track.readyState, scene.track.readyState, events,
            seen.error.map(({{ code }}) => code), seen.result.length - count];
        }}"""
    ) == ["ended", camera, ended_events, errors, 0]
    page.evaluate("() => until(() => !workers.has('tierwise-ticker'))")


@pytest.mark.parametrize("way", WAYS[:1], ids="-".join)
@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        ("new MediaStream([scene.track])", "bad_video", "getVideoTracks"),
        ("", "bad_video", "needs a video track"),
        ("((t) => (t.stop(), t))(scene.track.clone())", "bad_video", "has ended"),
        ("scene.track, 12", "bad_config", "as an object"),
        ("scene.track, { radius: 12 }", "bad_config", 'no option "radius"'),
        ("scene.track, { blur: 0 }", "bad_config", "from 4 to 100 as blur, not 0"),
        ("scene.track, { maxAgeMs: 0 }", "bad_config", "as maxAgeMs, not 0"),
        ("scene.track, { blur: NaN }", "bad_config", "not NaN"),
        ("scene.track, { blur: '12' }", "bad_config", "type string"),
        ("scene.track, { blur: 12, image: scene.canvas }", "bad_config", "either"),
        ("scene.track, { image: 'beach.jpg' }", "bad_image", "Pass a Blob"),
        ("scene.track, { image: new Blob(['text']) }", "bad_image", "cannot be read"),
        ("scene.track, { image: await foreignImage() }", "bad_image", "another origin"),
    ],
)
def test_bad_arguments_are_refused_and_the_present_background_goes_on(page, arguments, code, words):
    with pytest.raises(TierwiseError, match=words) as refusal:
        page.evaluate(f"async () => agent.background({arguments})")
    assert refusal.value.code == code
    assert page.evaluate("() => moreResults(1).then(() => looks(out.track))") == [PERSON]


@pytest.mark.parametrize("way", WAYS[:1], ids="-".join)
def test_of_two_calls_the_later_one_wins(page):
    assert (
        page.evaluate(
            """async (person) => {
          const image = await photo("cat"), earlier = out;
          const [first, second] = await Promise.allSettled(
            [{ image }, {}].map((options) => agent.background(scene.track, options)));
          out = second.value;
          earlier.stop();
          await shows(out.track, person);
          return first.reason.code;
        }""",
            PERSON,
        )
        == "stopped"
    )


def test_a_failed_or_stopped_agent_leaves_the_whole_picture_hidden(host, bright):
    hosting = host(bright)
    hosting.context.add_init_script(path=WEB / "lab/kill.js")
    page = started(hosting)
    page.evaluate("() => agent.configure({ runTimeoutMs: 500 })")
    page.evaluate("() => { window.takeWay = () => {}; }")  # there is no GPU to choose
    open_scene(page, ("2d", "streams"))
    assert page.evaluate(
        """async (person) => {
          const recovering = new Promise((resolve) => agent.addEventListener("state", resolve));
          killWorkers("tierwise-agent");
          await recovering;
          const down = await looks(out.track);
          await shows(out.track, person);
          await agent.stop();
          return [down, await looks(out.track)];
        }""",
        PERSON,
    ) == [[NOTHING], [NOTHING]]


@pytest.mark.slow
def test_the_track_outlives_a_crash_of_the_gpu_process(playwright, bright):
    with closing(launch(playwright)) as browser, Hosting(browser, bright) as hosting:
        page = started(hosting)
        open_scene(page, WAYS[0])
        crash_gpu(browser)
        assert page.evaluate(
            """async (person) => {
              await until(() => !liveContexts());
              await moreResults(2);
              await shows(out.track, person);
              return looks(out.track);
            }""",
            PERSON,
        ) == [PERSON]


def test_a_classifier_is_refused(host, tiny):
    with pytest.raises(TierwiseError, match=r'needs a matte.*"classify"') as refusal:
        started(host(tiny)).evaluate(
            "(cells) => agent.background(stripedCamera(cells).track)", PERSON
        )
    assert refusal.value.code == "no_matte"


def test_the_manuals_sample_plays(portrait):
    [sample] = blocks("docs/background.md", "js")
    assert portrait.evaluate(
        f"""async () => {{
          const video = document.createElement("video"), Tierwise = {{ start: async () => window.agent }};
          {sample}
          await until(() => video.videoWidth);
          stop();
          camera.stop();
          return video.videoWidth;
        }}"""
    )


def test_the_example_blurs_the_front_camera_and_takes_a_picture(host, selfie, astronaut, tmp_path):
    hosting = host(selfie, astronaut)
    hosting.origin.site.mounts.update({"/dist/": selfie, "/": WEB / "examples/background-blur"})
    hosting.context.add_init_script(
        f"""{IN_THE_PAGE}
        const open = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
        navigator.mediaDevices.getUserMedia = (wanted) => open((window.asked = wanted));
        {UNPLUGGABLE}"""
    )
    example = hosting.open(f"{hosting.origin.url}/")
    expect(example.page.get_by_role("status")).to_contain_text("ready for WebRTC", timeout=60_000)
    assert example.evaluate("() => asked.video.facingMode") == "user"
    example.page.set_input_files("#picture", painted(tmp_path / "green.png", background="lime"))
    example.evaluate(
        """() => until(() => {
          const pen = new OffscreenCanvas(64, 64).getContext("2d");
          pen.drawImage(document.querySelector("video"), 0, 0, 64, 64);
          const isGreen = (x, y) => {
            const [red, green] = pen.getImageData(x, y, 1, 1).data;
            return green - red > 200;
          };
          return isGreen(4, 4) && isGreen(60, 4);
        })"""
    )
    example.page.set_input_files("#picture", __file__)
    expect(example.page.get_by_role("status")).to_contain_text("background stays as it was")
    expect(example.page.locator("#picture")).to_have_value("")

    example.page.evaluate("unplug()")
    expect(example.page.get_by_role("status")).to_contain_text("camera was")
    expect(example.page.locator("video")).to_be_hidden()
    example.page.get_by_role("button", name="Try again").click()
    expect(example.page.get_by_role("status")).to_contain_text("ready for WebRTC", timeout=30_000)


REPORTING = """<!doctype html><script src="/dist/tierwise.js"></script>
<script>%s</script><script type="module">
  const outcome = {};
  try {
    window.agent = await Tierwise.start({ backends: ["wasm"], budgetMs: 60000, probeTimeoutMs: 60000 });
    %s
  } catch (error) {
    outcome.error = String(error);
  }
  fetch("/outcome", { method: "POST", body: JSON.stringify(outcome) });
</script>"""
HIDING = """
const [camera] = (await navigator.mediaDevices.getUserMedia({ video: true })).getTracks();
open("/other");
await until(() => document.hidden);
for (const way of %s) {
  await takeWay(way);
  const { track, stop } = await agent.background(camera);
  // The film cuts between two scenes, so both frames and mattes must keep coming.
  for (const cells of ["##.. ##.. ##.. ##..", "..## ..## ..## ..##", "##.. ##.. ##.. ##.."]) {
    await shows(track, cells);
  }
  outcome[way.join("-")] = [document.hidden, agent.state];
  stop();
}"""


def reported_by(browser_command, dist, script, home):
    """What a script leaves in `outcome`, in a browser that nothing drives."""
    server, posted = ScriptedServer(Site({"/dist/": dist})), queue.Queue()
    server.answers = {
        "/page": (REPORTING % (PRELUDE + IN_THE_PAGE, script)).encode(),
        "/other": b"<!doctype html>",
        "/outcome": lambda request: posted.put(json.loads(request.data)) or Response(),
    }
    with server.running(), running(*browser_command, f"{server.url}/page", home=home):
        return posted.get(timeout=120)


@pytest.mark.slow
def test_frames_and_mattes_keep_coming_in_a_tab_that_is_really_hidden(playwright, bright, tmp_path):
    """Playwright keeps its pages visible, so it is left out."""

    def scene(side):
        stripes = [
            ((255 * (x // 128 == side),) * 2 + (255 * (x % 4 == 0),), (x, 0, x + 2, 144))
            for x in range(0, 256, 2)
        ]
        return painted(tmp_path / f"{side}.png", *stripes, size=(256, 144)), 0.5

    flags = fake_camera([scene(0), scene(1)], tmp_path / "film.mjpeg", (256, 144))
    flags += (*QUIET_FLAGS, "--headless", "--no-sandbox", "--disable-popup-blocking")
    flags += ("--enable-unsafe-swiftshader", f"--user-data-dir={tmp_path / 'profile'}")
    # Whatever is not on loopback goes to a closed port there.
    flags += ("--proxy-server=127.0.0.1:9",)
    script = HIDING % json.dumps(WAYS)
    outcome = reported_by((find_chromium(playwright), *flags), bright, script, tmp_path)
    assert outcome == {"-".join(way): [True, "serving"] for way in WAYS}


@pytest.mark.slow
@pytest.mark.skipif(not FIREFOX, reason="Firefox is not installed")
def test_firefox_shows_the_person_and_hides_all_once_the_agent_stops(bright, tmp_path):
    lines = (f'user_pref("{name}", {json.dumps(value)});\n' for name, value in PREFERENCES.items())
    (tmp_path / "user.js").write_text("".join(lines))
    script = f"""
      const scene = stripedCamera("{PERSON}");
      const {{ track }} = await agent.background(scene.track);
      outcome.height = track.getSettings().height;
      const video = document.createElement("video");
      await Object.assign(video, {{ muted: true, srcObject: new MediaStream([track]) }}).play();
      const pen = new OffscreenCanvas(256, 144).getContext("2d");
      const shown = () => (pen.drawImage(video, 0, 0), sharpCells(pen));
      await until(() => shown() === "{PERSON}");
      // Its pictures have no times, so in a hidden tab only their pixels tell a new one.
      HTMLVideoElement.prototype.requestVideoFrameCallback = () => 0;
      Object.defineProperty(document, "hidden", {{ value: true }});
      for (const cells of {json.dumps(WALK)}) {{
        scene.cells = cells;
        await until(() => shown() === cells);
      }}
      await agent.stop();
      await until(() => shown() === "{NOTHING}");
      outcome.width = video.videoWidth;"""
    command = FIREFOX, "--headless", "--no-remote", "--profile", tmp_path
    assert reported_by(command, bright, script, tmp_path) == {"width": 256, "height": 144}


def test_a_painter_that_spoils_a_known_picture_is_not_used(shared):
    shared.evaluate('() => takeWay(["gl", "streams"])')
    contexts, code = shared.evaluate(
        """async (person) => {
          const gl = WebGL2RenderingContext.prototype, pen = OffscreenCanvasRenderingContext2D.prototype;
          const [{ texImage2D }, { putImageData }, scene] = [gl, pen, stripedCamera(person)];
          try {
            gl.texImage2D = function (...given) {
              this.pixelStorei(this.UNPACK_FLIP_Y_WEBGL, true);
              texImage2D.apply(this, given);
            };
            const out = await agent.background(scene.track);
            await shows(out.track, person);
            const contexts = liveContexts();
            out.stop();
            pen.putImageData = () => {};
            return [contexts, await agent.background(scene.track).catch(({ code }) => code)];
          } finally {
            Object.assign(gl, { texImage2D });
            Object.assign(pen, { putImageData });
            scene.track.stop();
          }
        }""",
        PERSON,
    )
    assert (contexts, code) == (0, "unsupported")
