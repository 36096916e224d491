import pytest

from tests.support.fleet import wait_until
from tests.support.hosting import NO_GPU, Hosting
from tests.support.projects import CAT, COFFEE, run_on_host
from tests.support.videos import save_video
from tierwise import TierwiseError

SET_HIDDEN = """(hidden) => {
  Object.defineProperty(document, "hidden", { value: hidden, configurable: true });
  document.dispatchEvent(new Event("visibilitychange"));
}"""
PAINTED_STREAM = """
  const canvas = Object.assign(document.createElement("canvas"), { width: 320, height: 240 });
  const painting = setInterval(() => canvas.getContext("2d").fillRect(0, 0, 9, 9), 20);
  const stream = canvas.captureStream();
"""


@pytest.fixture(scope="module")
def shared(browsers, tiny, camera):
    with Hosting(browsers(camera), tiny) as hosting:
        hosting.context.add_init_script("delete window.MediaStreamTrackProcessor")
        yield hosting.start(variant="fp32-64", camera={"width": 640, "height": 360})


@pytest.fixture
def agent(shared):
    yield shared
    shared.evaluate(SET_HIDDEN, False)
    shared.evaluate(
        """async () => {
          agent.unwatch();
          await agent.resume();
          await agent.configure({ maxFps: null, background: "pause", camera: { device: null } });
          for (const list of Object.values(seen)) list.length = 0;
        }"""
    )


def test_the_camera_gives_timed_results_and_drops_what_it_cannot_take(agent):
    results = agent.evaluate(
        """async () => {
          await agent.configure({ maxFps: 4 });
          await agent.watch();
          await moreResults(10);
          return seen.result;
        }"""
    )
    frames = [result["frame"] for result in results]
    assert (frames[0]["width"], frames[0]["height"]) == (640, 360)
    assert frames[9]["timestamp"] - frames[1]["timestamp"] > 1800
    assert sum(frame["dropped"] for frame in frames) > 0
    assert set(results[0]["timings"]) == {
        "queueMs",
        "preprocessMs",
        "runMs",
        "decodeMs",
        "decideMs",
    }


def test_a_result_can_carry_its_frame_for_the_length_of_the_event(agent):
    widths = agent.evaluate(
        """async () => {
          await agent.watch(undefined, { includeFrame: true });
          const during = await new Promise((resolve) => agent.addEventListener("result",
            ({ detail }) => resolve(detail.frame.image.displayWidth), { once: true }));
          await moreResults(2);
          return [during, seen.result[0].frame.image.displayWidth];
        }"""
    )
    assert widths == [640, 0]


def test_pause_holds_results_back_until_resume(agent):
    assert agent.evaluate(
        """async () => {
          await agent.watch();
          await moreResults(2);
          await agent.pause();
          const count = seen.result.length;
          await sleep(400);
          const during = [agent.state, seen.result.length - count];
          await agent.resume();
          await moreResults(2);
          return [...during, agent.state];
        }"""
    ) == ["paused", 0, "serving"]


def test_a_hidden_tab_pauses_unless_the_config_says_to_go_on(agent):
    agent.evaluate("async () => { await agent.watch(); await moreResults(2); }")
    agent.evaluate(SET_HIDDEN, True)
    assert agent.evaluate(
        """async () => {
          await until(() => agent.state === "paused");
          await agent.explain();
          await sleep(300);
          const count = seen.result.length;
          await sleep(400);
          return seen.result.length === count;
        }"""
    )
    agent.evaluate(SET_HIDDEN, False)
    agent.evaluate("() => moreResults(2)")
    agent.evaluate(SET_HIDDEN, True)
    assert agent.evaluate(
        """async () => {
          const real = HTMLVideoElement.prototype.requestVideoFrameCallback;
          HTMLVideoElement.prototype.requestVideoFrameCallback = () => {}; // as in a hidden tab
          await agent.configure({ background: "continue" });
          await moreResults(5);
          HTMLVideoElement.prototype.requestVideoFrameCallback = real;
          return agent.state === "serving";
        }"""
    )


def test_a_stream_may_change_its_resolution_and_its_end_is_reported(agent):
    outcome = agent.evaluate(
        f"""async () => {{
          {PAINTED_STREAM}
          await agent.watch(stream);
          await moreResults(1);
          canvas.width = 200;
          await until(() => seen.result.at(-1).frame.width === 200);
          stream.getVideoTracks()[0].dispatchEvent(new Event("ended"));
          clearInterval(painting);
          return [seen.result[0].frame.width, seen.error[0].code, seen.end.length, stream.active];
        }}"""
    )
    assert outcome == [320, "camera_lost", 1, True]


def test_a_playing_video_ends_the_watch_without_an_error(agent, tmp_path):
    agent.page.set_input_files("#file", save_video(tmp_path / "clip.mp4", [CAT] * 20))
    assert agent.evaluate(
        """async () => {
          const video = Object.assign(document.createElement("video"), { muted: true });
          video.src = URL.createObjectURL(file.files[0]);
          await agent.watch(video);
          await video.play();
          await until(() => seen.end.length);
          return seen.result.length > 0 && seen.error.length === 0 && agent.state === "serving";
        }"""
    )


def test_a_paused_video_that_is_moved_to_its_last_frame_is_still_watched(host, stubs, tmp_path):
    agent = host(stubs).start()
    agent.page.set_input_files("#file", save_video(tmp_path / "clip.webm", [CAT] * 3 + [COFFEE]))
    (first, last, back), ends = agent.evaluate(
        """async () => {
          const video = Object.assign(document.createElement("video"), { muted: true });
          video.src = URL.createObjectURL(file.files[0]);
          await agent.watch(video);
          const score = () => seen.result.at(-1)?.predictions[0].score, scores = [];
          for (const time of [0, 99, 0]) {
            video.currentTime = time;
            await until(() => seen.end.length || score() !== scores.at(-1));
            scores.push(score());
            await sleep(100); // the next frame is asked for
          }
          const ends = seen.end.length;
          await video.play();
          await until(() => seen.end.length);
          return [scores, ends];
        }"""
    )
    assert ends == 0 and first == back != last


@pytest.mark.parametrize("options", [{"overlay": True}, {"everyFrame": True}])
def test_no_camera_is_opened_for_a_watch_that_is_refused(host, stubs, options):
    assert host(stubs).start().evaluate(
        """async (options) => {
          let asked = 0;
          navigator.mediaDevices.getUserMedia = () => Promise.reject(++asked);
          return [await agent.watch(undefined, options).catch(({ code }) => code), asked];
        }""",
        options,
    ) == ["bad_video", 0]


@pytest.mark.parametrize("work", ["watch(stream)", "infer(given)"])
def test_a_frame_that_is_on_its_way_when_the_agent_stops_is_closed(host, stubs, work):
    assert host(stubs).start().evaluate(
        f"""async () => {{
          {PAINTED_STREAM}
          const given = new VideoFrame(await createImageBitmap(new ImageData(8, 8)), {{ timestamp: 0 }});
          const {{ clone }} = VideoFrame.prototype, frames = [];
          VideoFrame.prototype.clone = function () {{
            queueMicrotask(() => agent.stop());
            return frames[frames.push(this, clone.call(this)) - 1];
          }};
          await agent.{work}.catch(() => {{}});
          await until(() => agent.state === "stopped");
          await sleep(0);
          return frames.map((frame) => frame.codedWidth);
        }}"""
    ) == [0, 0]


@pytest.mark.parametrize(("name", "fps"), [("clip.mp4", 25), ("clip.webm", 60)])
def test_every_frame_of_a_file_is_taken_on_its_own_clock(agent, tiny, tmp_path, name, fps):
    photos = [CAT, CAT, COFFEE] * 7
    results = list(agent.watch_file(save_video(tmp_path / name, photos, fps)))
    times = [result["frame"]["timestamp"] for result in results]
    assert times == pytest.approx([1000 * index / fps for index in range(21)], abs=1)
    scores = {photo: run_on_host(tiny, "fp32-64", photo).scores for photo in (CAT, COFFEE)}
    for photo, result in zip(photos, results, strict=True):
        best = result["predictions"][0]
        assert min(scores, key=lambda p: abs(scores[p][best["index"]] - best["score"])) == photo


def test_a_file_that_is_no_video_is_refused(agent, tmp_path):
    (tmp_path / "clip.mp4").write_text("not a video")
    with pytest.raises(TierwiseError, match="cannot play this video"):
        list(agent.watch_file(tmp_path / "clip.mp4"))


def test_a_camera_that_is_not_there_is_named(agent):
    agent.evaluate("() => agent.configure({ camera: { device: 'no such camera' } })")
    with pytest.raises(TierwiseError, match=r"camera\.device") as refusal:
        agent.evaluate("() => agent.watch()")
    assert refusal.value.code == "camera_missing"


def test_a_denied_camera_is_named(host, tiny):
    flags = (*NO_GPU, "--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream=deny")
    with pytest.raises(TierwiseError, match="Allow the camera") as refusal:
        host(tiny, flags).start().evaluate("() => agent.watch()")
    assert refusal.value.code == "camera_denied"


def test_configure_acts_at_once_and_stop_frees_everything(host, tiny, camera):
    agent = host(tiny, camera).start(variant="fp32-64")
    outcome = agent.evaluate(
        """async () => {
          const { stream } = await agent.watch();
          await moreResults(2);
          const refusal = await agent.configure({ budget: 1 }).catch((error) => error.code);
          await agent.configure({ variant: "int8-32" });
          const { variant, previous, reason } = seen.plan[0];
          await moreResults(2);
          const pending = agent.infer(await photo("cat")).catch((error) => error.code);
          await agent.stop();
          const late = await agent.watch().catch((error) => error.code);
          return [refusal, previous.variant, variant, reason, await pending, late, stream.active, agent.state];
        }"""
    )
    assert outcome == [
        "bad_config",
        "fp32-64",
        "int8-32",
        "config",
        "stopped",
        "stopped",
        False,
        "stopped",
    ]
    wait_until(lambda: agent.evaluate("() => true") and not agent.page.workers)


def test_compute_pressure_reaches_the_descriptor(host, tiny):
    hosting = host(tiny)
    agent = hosting.open()
    session = hosting.context.new_cdp_session(agent.page)
    session.send("Emulation.setPressureSourceOverrideEnabled", {"enabled": True, "source": "cpu"})
    agent.start({})
    session.send("Emulation.setPressureStateOverride", {"source": "cpu", "state": "critical"})
    agent.evaluate("() => until(() => agent.capabilities.thermal === 'critical')")
    assert agent.evaluate("() => agent.capabilities.tier") == "low"


def test_the_governors_p95_is_that_of_the_latencies_that_the_page_sees(host, tiny, camera):
    agent = host(tiny, camera).start(variant="fp32-32", budget_ms=60_000, threads=1)
    latencies, p95_ms = agent.evaluate(
        """async () => {
          // A busy page takes its results late, which Python cannot see.
          const busy = setInterval(() => { for (const end = performance.now() + 60; performance.now() < end; ); });
          await agent.watch();
          await moreResults(30);
          clearInterval(busy);
          await agent.pause();
          return [seen.result.map(({ latencyMs }) => latencyMs), (await agent.explain()).p95Ms];
        }"""
    )
    # The two slowest frames never count, and the first is judged before the page has reported.
    assert sorted(latencies)[-8] - 5 <= p95_ms <= max(latencies)
