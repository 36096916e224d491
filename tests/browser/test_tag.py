"""A page with a tag and no JavaScript of its own. Its release starts no Python."""

import threading

import pytest
from playwright.sync_api import expect
from werkzeug import Response

from tests.support.fleet import wait_until
from tests.support.hosting import MINIMAL_POLICY, NO_GPU, drop_connection, typed
from tests.support.projects import CAT, COFFEE
from tests.support.videos import save_video

PATIENTLY = {"timeout": 60_000}
NO_DOWNLOAD = "A download failed. Check your connection."
NO_VIDEO, WENT_WRONG = "The video cannot be played.", "Something went wrong."
PHONE = {"viewport": {"width": 390, "height": 700}, "is_mobile": True}
RECORD = """
window.heard = { result: [], end: [], error: [] };
for (const name in heard) addEventListener(`tierwise:${name}`, ({ detail }) => heard[name].push(detail));
addEventListener("tierwise:start", ({ detail }) => (window.agent = detail.agent));
window.violations = [];
addEventListener("securitypolicyviolation", (event) => violations.push(event.violatedDirective));
"""


def visit(hosting, body, attributes="", selector="#camera"):
    tag = f'<script src="{hosting.cdn.url}/dist/tierwise.js" data-watch="{selector}" {attributes}>'
    hosting.origin.answers["/page"] = f"<!doctype html>{body}{tag}</script>".encode()
    hosting.context.add_init_script(RECORD)
    return hosting.open()


def expect_failure(page, for_visitors, for_developers):
    expect(page.get_by_role("alert")).to_have_text(for_visitors, **PATIENTLY)
    wait_until(lambda: any(for_developers in line.text for line in page.console_messages()))


def next_result(agent, action=""):
    """Of a frame that is taken after the action."""
    return agent.evaluate(
        f"""async () => {{
          const video = document.querySelector("video"), since = performance.now();
          {action};
          await until(() => heard.result.at(-1)?.frame.timestamp > since);
          return heard.result.at(-1);
        }}"""
    )


def test_a_camera_that_is_refused_withdrawn_or_unplugged_is_named_and_taken_up_again(host, stubs):
    flags = (*NO_GPU, "--use-fake-device-for-media-stream", "--deny-permission-prompts")
    hosting, may_load = host(stubs, flags, csp=MINIMAL_POLICY, **PHONE), threading.Event()
    hosting.cdn.answers["release.json"] = lambda _: may_load.wait(60) and None
    may_finish = threading.Event()
    hosting.cdn.answers["model."] = lambda _: may_finish.wait(60) and None
    agent = visit(hosting, '<video id="camera"></video>', "data-overlay")
    page, status = agent.page, agent.page.locator(".tierwise-status")
    expect(page.get_by_role("status")).to_have_text("Loading…")
    expect(page.get_by_role("progressbar", name="Loading…")).to_be_visible()
    expect(status).to_have_css("color", "rgb(255, 255, 255)")
    may_load.set()
    page.wait_for_selector("progress[value]", **PATIENTLY)
    may_finish.set()
    expect(page.get_by_role("alert")).to_contain_text("Allow the camera", **PATIENTLY)
    page.get_by_role("button", name="Try again").click()
    agent.evaluate("() => until(() => heard.error.length === 2)")

    hosting.context.grant_permissions(["camera"])
    assert next_result(agent)["frame"]["width"] == 1280
    expect(status).to_have_count(0)
    assert page.evaluate("document.documentElement.scrollWidth") == 980  # a phone's default

    page.evaluate("camera.srcObject.getTracks()[0].dispatchEvent(new Event('ended'))")
    expect(page.get_by_role("alert")).to_contain_text("Connect it, or allow it again")
    expect(page.locator(".tierwise-overlay")).to_have_count(0)
    next_result(agent, "navigator.mediaDevices.dispatchEvent(new Event('devicechange'))")
    expect(status).to_have_count(0)

    hosting.context.clear_permissions()
    expect(page.get_by_role("alert")).to_be_visible()
    hosting.context.grant_permissions(["camera"])
    next_result(agent)
    expect(page.locator(".tierwise-overlay")).to_contain_text("on wasm")
    assert [name for name in page.evaluate("violations") if "style" in name] == []
    assert len(hosting.fetched("release.json")) == 1, "one agent served throughout"


COUNT_CAMERAS = """{
  window.opened = [];
  const { getUserMedia } = MediaDevices.prototype;
  MediaDevices.prototype.getUserMedia = async function (wishes) {
    opened.push(await getUserMedia.call(this, wishes));
    return opened.at(-1);
  };
}"""


@pytest.mark.parametrize(
    ("meanwhile", "active", "width"),
    [
        ("0", [True], 1280),
        ("opened[0].getTracks()[0].stop()", [False, True], 1280),
        ("camera.src = '/clips/own.webm'; camera.loop = camera.autoplay = true", [False], 160),
    ],
    ids=["kept", "unplugged", "the page brings a source"],
)
def test_the_camera_shows_during_the_download(host, stubs, tmp_path, meanwhile, active, width):
    save_video(tmp_path / "own.webm", [CAT, COFFEE] * 2, size=(160, 120))
    flags = (*NO_GPU, "--use-fake-device-for-media-stream", "--deny-permission-prompts")
    hosting, may_finish = host(stubs, flags, permissions=["camera"]), threading.Event()
    hosting.origin.site.mounts["/clips/"] = tmp_path
    hosting.cdn.answers["model."] = lambda _: may_finish.wait(60) and None
    hosting.context.add_init_script(COUNT_CAMERAS)
    agent = visit(hosting, '<video id="camera"></video>')
    agent.evaluate("() => until(() => camera.videoWidth === 1280 && camera.currentTime > 0)")
    agent.page.evaluate(meanwhile)
    may_finish.set()
    assert next_result(agent)["frame"]["width"] == width
    assert agent.page.evaluate("opened.map((stream) => stream.active)") == active
    assert not agent.evaluate("async () => (await agent.stop(), opened.at(-1).active)")


@pytest.mark.parametrize("moment", ["during the download", "during the watch"])
def test_the_camera_goes_with_its_video_and_the_next_video_is_followed(host, stubs, camera, moment):
    hosting, may_finish = host(stubs, camera), threading.Event()
    hosting.cdn.answers["model."] = lambda _: may_finish.wait(60) and None
    hosting.context.add_init_script(COUNT_CAMERAS)
    agent = visit(hosting, '<main id="route"><video id="camera"></video></main>', "data-overlay")
    page = agent.page

    def leave():
        page.evaluate("window.left = route; route.remove()")
        agent.evaluate("() => until(() => !opened.some((stream) => stream.active))")
        assert page.evaluate("left.children.length") == 1, "nothing of Tierwise's stays"

    agent.evaluate("() => until(() => camera.videoWidth)")
    if moment == "during the watch":
        may_finish.set()
        next_result(agent)
    leave()
    may_finish.set()
    next_result(agent, "document.body.innerHTML = '<main id=route><video id=camera></main>'")
    fetched = len(hosting.fetched("release.json"))
    leave()
    next_result(agent, "document.body.append(left)")  # as a framework that keeps its routes alive
    page.evaluate("camera.replaceWith(Object.assign(camera.cloneNode(), { title: 'new' }))")
    next_result(agent)
    expect(page.locator("[title=new] + .tierwise-overlay")).to_contain_text("on wasm")
    assert page.evaluate("opened.map((stream) => stream.active)") == [False, False, False, True]
    assert len(hosting.fetched("release.json")) == fetched, "the agent was kept"
    assert (page.page_errors(), page.evaluate("heard.error")) == ([], [])


@pytest.mark.parametrize("failure", ["download", "camera"])
def test_a_failure_fits_a_small_video(host, stubs, camera, failure):
    hosting = host(stubs, camera)
    if failure == "download":
        hosting.cdn.answers["release.json"] = drop_connection
    agent = visit(hosting, '<video id="camera" width="160" height="90"></video>')
    if failure == "download":
        expect_failure(agent.page, NO_DOWNLOAD, "Access-Control-Allow-Origin")
    else:
        next_result(agent)
        agent.page.evaluate("camera.srcObject.getTracks()[0].dispatchEvent(new Event('ended'))")
        expect_failure(
            agent.page, "The camera is gone. Connect it, or allow it again.", "unplugged"
        )
    panel, video = (agent.page.locator(one) for one in (".tierwise-status", "video"))
    inner, outer = panel.bounding_box(), video.bounding_box()
    for start, size in (("x", "width"), ("y", "height")):
        assert 0 <= inner[start] - outer[start] <= outer[size] - inner[size]
    assert panel.evaluate("(it) => it.scrollHeight <= it.clientHeight"), "all of it shows"


def test_an_agent_that_is_left_without_a_plan_says_so_and_can_start_afresh(host, stubs, camera):
    hosting = host(stubs, camera)
    agent = visit(hosting, '<video id="camera"></video>', "data-overlay")
    page, overlay = agent.page, agent.page.locator(".tierwise-overlay")
    expect(overlay).to_contain_text("on wasm", **PATIENTLY)
    hosting.context.new_cdp_session(page).send("Network.clearBrowserCache")
    page.evaluate("caches.delete('tierwise-files-v1')")
    hosting.cdn.answers["/"] = drop_connection
    [worker] = [w for w in page.workers if w.evaluate("name") == "tierwise-agent"]
    worker.evaluate("losePlans('Could not fetch the model.')")
    expect_failure(page, WENT_WRONG, "Could not fetch the model.")
    expect(overlay).to_have_text("")
    page.get_by_role("button", name="Try again").click()
    expect(overlay).to_have_count(0)
    expect(page.get_by_role("alert")).to_be_visible(**PATIENTLY)
    hosting.cdn.answers.clear()
    next_result(agent, "dispatchEvent(new Event('online'))")
    expect(page.locator(".tierwise-status")).to_have_count(0)


def test_a_file_is_labelled_whenever_it_shows_a_new_frame(host, stubs, tmp_path):
    save_video(tmp_path / "first.webm", [CAT] * 3 + [COFFEE] * 3)
    save_video(tmp_path / "second.webm", [CAT] * 3, size=(160, 120))
    hosting, may_load = host(stubs), threading.Event()
    hosting.origin.site.mounts["/clips/"] = tmp_path
    hosting.cdn.answers["release.json"] = lambda _: may_load.wait(60) and None
    video = '<video id="camera" src="/clips/first.webm" muted autoplay></video>'
    agent = visit(hosting, video, "data-overlay")
    agent.evaluate("() => until(() => camera.ended)")
    may_load.set()
    agent.evaluate("() => until(() => heard.result.length && heard.end.length === 1)")
    overlay = agent.page.locator(".tierwise-overlay")
    expect(overlay).to_contain_text("on wasm")

    def score(action=""):
        return next_result(agent, action)["predictions"][0]["score"]

    coffee = agent.page.evaluate("heard.result[0].predictions[0].score")
    assert score("video.currentTime = 0.01") != pytest.approx(coffee, abs=1e-4)
    next_result(agent, "await video.play()")
    agent.evaluate("() => until(() => heard.end.length === 2)")
    wait_until(
        lambda: (
            agent.page.evaluate("heard.result.at(-1).predictions[0].score")
            == pytest.approx(coffee, abs=1e-4)
        )
    )

    agent.page.evaluate("camera.autoplay = false; camera.src = '/clips/none.webm'")
    expect_failure(agent.page, NO_VIDEO, "none.webm answered 404")
    assert next_result(agent, "video.src = '/clips/second.webm'")["frame"]["width"] == 160
    expect(agent.page.locator(".tierwise-status")).to_have_count(0)
    assert next_result(agent, "video.src = '/clips/first.webm'")["frame"]["width"] == 320
    expect(overlay).to_contain_text("on wasm")


@pytest.mark.parametrize(
    ("body", "selector", "cause"),
    [
        ("<p>Hello", "#camera", "names no video element. The page has none, so add a <video>."),
        ('<video id="cam"></video>', "#camera", 'use data-watch="#cam".'),
        ("<video></video>", "#nothing[", 'use data-watch="video".'),
        ('<div id="camera"></div>', "#camera", "names a <div>, and no video element."),
        ('<video src="/none.mp4"></video>', "video", "none.mp4 answered 404. Check its address."),
        ('<video><source src="/a.mp4"><source src="/b.mp4"></video>', "video", "b.mp4 answered"),
        ('<video src="/page"></video>', "video", "is an HTML page"),
        ('<video src="/photos/CREDITS.md"></video>', "video", "Use H.264 or VP9."),
    ],
)
def test_a_missing_video_is_reported_before_anything_is_downloaded(
    host, stubs, body, selector, cause
):
    hosting = host(stubs)
    page = visit(hosting, body, selector=selector).page
    expect_failure(page, NO_VIDEO, cause)
    expect(page.get_by_role("alert")).to_be_in_viewport()
    assert page.evaluate("heard.error.map(({ code }) => code)") == ["bad_video"]
    assert hosting.cdn.requests == ["/dist/tierwise.js"]


def test_a_video_that_comes_late_is_taken_up_and_a_failed_start_can_be_tried_again(host, stubs):
    hosting = host(stubs)
    hosting.cdn.answers["release.json"] = lambda _: Response(status=503)
    page = visit(hosting, "<p>Hello").page
    expect_failure(page, NO_VIDEO, "no video element")
    page.evaluate("document.body.insertAdjacentHTML('beforeend', '<video id=camera></video>')")
    expect_failure(page, NO_DOWNLOAD, "release.json answered 503")
    hosting.cdn.answers["release.json"] = lambda _: typed("[", "application/json")
    page.get_by_role("button", name="Try again").click()
    expect_failure(page, WENT_WRONG, "should be JSON")


def test_the_texts_and_looks_can_be_replaced_or_turned_off(host, stubs):
    hosting = host(stubs)
    hosting.cdn.answers["release.json"] = lambda _: Response(status=503)
    body = '<style>.tierwise-status { color: red }</style><video id="camera"></video>'
    texts = 'data-status-error="Fehler" data-status-retry="Nochmal"'
    page = visit(hosting, body, f'{texts} data-status-fetch-failed="&lt;b>Kein Netz"').page
    expect(page.get_by_role("alert")).to_have_text("<b>Kein Netz")
    expect(page.get_by_role("alert")).to_have_css("color", "rgb(255, 0, 0)")
    expect(page.get_by_role("button")).to_have_text("Nochmal")
    expect(visit(hosting, body, texts).page.get_by_role("alert")).to_have_text("Fehler")
    silent = visit(hosting, body, 'data-status="false"')
    silent.evaluate("() => until(() => heard.error.length)")
    expect(silent.page.locator(".tierwise-status")).to_have_count(0)


@pytest.mark.parametrize(
    ("rules", "width"),
    [
        ("", 374),
        ("video { width: 500px }", 500),
        ("video { max-width: none }", 640),
        ("@layer own { video { max-width: 200px } }", 200),
    ],
)
def test_a_video_fits_a_phone_unless_the_page_sizes_it(host, stubs, tmp_path, rules, width):
    hosting = host(stubs, **PHONE)
    hosting.cdn.answers["release.json"] = lambda _: Response(status=503)
    hosting.origin.site.mounts["/clips/"] = tmp_path
    save_video(tmp_path / "wide.webm", [CAT], size=(640, 360))
    head = f'<meta name="viewport" content="width=device-width"><style>{rules}</style>'
    agent = visit(hosting, f'{head}<video id="camera" src="/clips/wide.webm"></video>')
    agent.evaluate("() => until(() => heard.error.length && camera.readyState > 1)")
    assert agent.page.evaluate("camera.offsetWidth") == width


@pytest.mark.parametrize("script", ["on disk", "on a server"])
def test_a_page_that_is_opened_as_a_file_is_told_to_use_a_server(host, stubs, tmp_path, script):
    hosting, file = host(stubs), tmp_path / "index.html"
    dist = stubs.as_uri() if script == "on disk" else f"{hosting.cdn.url}/dist"
    file.write_text(f'<video></video><script src="{dist}/tierwise.js" data-watch="video"></script>')
    page = hosting.open(file.as_uri()).page
    expect(page.get_by_role("alert")).to_be_visible(**PATIENTLY)
    [error] = [line.text for line in page.console_messages() if "TierwiseError" in line.text]
    assert "such as `tierwise serve`" in error and "Access-Control" not in error
