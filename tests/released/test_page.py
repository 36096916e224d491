"""A released page script and today's work with each other's releases, and share one storage."""

import json
import shutil
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from tests.released.comparing import lost, shape
from tests.released.projects import WRONG, assert_finds_the_red_square, with_a_wrong_plan
from tests.support.fleet import wait_until
from tests.support.hosting import Hosting
from tierwise import TierwiseError
from tierwise.published import current_id

# Plain calls of the JavaScript API, so that no driver of today's stands between.
START = """async (options) => {
  window.canvas = Object.assign(document.createElement("canvas"), { width: 256, height: 256 });
  const pen = canvas.getContext("2d");
  const paint = () => {
    for (const [colour, side] of [["black", 256], ["red", 64]]) {
      pen.fillStyle = colour;
      pen.fillRect(0, 0, side, side);
    }
  };
  paint();
  setInterval(paint, 100);
  window.stages = new Set();
  window.agent = await Tierwise.start({ ...options, onProgress: ({ stage }) => stages.add(stage) });
  record(agent);
  return agent.explain();
}"""
WATCH = """async () => {
  const video = document.body.appendChild(document.createElement("video"));
  Object.assign(video, { srcObject: canvas.captureStream(), muted: true });
  await video.play();
  await agent.watch(video, { overlay: true });
  await moreResults(3);
}"""
OVERLAY = """() => {
  const layer = document.querySelector(".tierwise-overlay"), drawn = layer.querySelector("canvas");
  const { data } = drawn.getContext("2d").getImageData(0, 0, 80, 80);
  return { caption: layer.textContent, isDrawn: data.some(Boolean) };
}"""
API = """async () => {
  const members = (object) => Object.fromEntries(
    Object.getOwnPropertyNames(Object.getPrototypeOf(object)).concat(Object.keys(object))
      .map((name) => [name, typeof object[name]]));
  const { plan, capabilities, state } = agent;
  return {
    members: { Tierwise: members(Tierwise), agent: members(agent) },
    values: { plan, capabilities, state, explain: await agent.explain(), infer: await agent.infer(canvas),
      result: seen.result.at(-1), event: seen.event[0] },
  };
}"""
UNPLUG = (
    "document.querySelector('video').srcObject.getTracks()[0].dispatchEvent(new Event('ended'))"
)
QUEUED = "() => Object.keys(localStorage).filter((key) => key.startsWith('tierwise:batch:'))"


class Site(Hosting):
    """A page whose script, and whose config file, can be changed between visits."""

    def publish(self, **config):
        self.origin.answers["config.json"] = json.dumps(config).encode()

    def visit(self, script, **options):
        tag = f'<script src="{self.cdn.url}/dist/{script}" data-config="/config.json"></script>'
        self.origin.answers["/page"] = f"<!doctype html><body>{tag}".encode()
        page = self.open()
        return page, page.evaluate(START, {"configPollS": 0.5, **options})


def pinned_script(project):
    """The name in the tag that `build` printed. Later builds leave that file in place."""
    [script] = project.glob("dist/tierwise.*.js")
    return script.name


def api_of(page):
    api = page.evaluate(API)
    explanation = api["values"]["explain"]
    explanation["candidates"].sort(key=lambda row: not row["serving"])
    explanation["config"] = dict.fromkeys(explanation["config"], "set")  # each visit has its own
    explanation["p95Ms"] = explanation["p95Ms"] or 0  # it is null for the first few frames
    return {"members": api["members"], "values": shape(api["values"])}


def frames_by(collector, cohort, dimension):
    rows = collector.report(f"cohort,{dimension}")
    return {row[dimension]: row["count"] for row in rows if row["cohort"] == cohort}


@pytest.fixture(scope="module")
def past_visit(browsers, project, upgraded, collector, tmp_path_factory):
    """The released script ran its own release here, and could not reach the collector."""
    dist = tmp_path_factory.mktemp("site") / "dist"
    with_a_wrong_plan(project / "dist", dist, without_model="twin")  # so that one plan is left
    shutil.copy(upgraded / "dist/tierwise.js", dist / "today.js")
    with Site(browsers(), dist) as site:
        release = current_id(dist)
        site.publish(release=release, canary={"release": "0" * 64, "share": 0}, max_detections=7)
        site.context.route(f"{collector.url}/**", lambda route: route.abort())
        page, _ = site.visit(pinned_script(project), collector=collector.url, cohort="queued")
        page.evaluate(WATCH)
        api = api_of(page)
        page.evaluate("async () => { navigator.sendBeacon = () => false; await agent.stop(); }")
        frames = page.evaluate("() => seen.result.length + 1")
        lot = page.evaluate("() => JSON.parse(localStorage['tierwise:lot']).lot")
        assert page.evaluate(QUEUED)
        page.page.close()
        site.context.unroute_all()
        yield SimpleNamespace(site=site, release=release, api=api, frames=frames, lot=lot)


@pytest.mark.parametrize("script", ["released", "today"])
def test_a_script_serves_the_others_release_and_follows_a_rollback_both_ways(
    browsers, released, project, upgraded, collector, past_visit, script
):
    old, new = (current_id(folder / "dist") for folder in (project, upgraded))
    name, own, other = (pinned_script(project), old, new)
    if script == "today":
        name, own, other = ("tierwise.js", new, old)
    cohort = f"{script}-{released.name}"
    with Site(browsers(), upgraded / "dist") as site:
        site.publish(release=other)
        page, explanation = site.visit(name, collector=collector.url, cohort=cohort)
        assert explanation["release"] == other
        assert {"python", "model"} <= set(page.evaluate("() => [...stages]"))
        page.evaluate(WATCH)
        assert page.evaluate("() => seen.event[0].name") == "any-red"

        page.evaluate("() => agent.configure({ thresholds: { red: 1 }, variant: 'fp32-256' })")
        assert page.evaluate("() => agent.infer(canvas)")["predictions"] == []
        page.evaluate("() => agent.configure({ thresholds: { red: 0.6 } })")
        page.evaluate("async () => { await agent.pause(); await agent.resume(); }")
        page.evaluate("() => until(() => agent.plan.variant === 'fp32-256')")

        for release in (other, own, other):
            site.publish(release=release)
            page.evaluate(
                "(id) => until(async () => seen.error.length || (await agent.explain()).release === id)",
                release,
            )
            assert page.evaluate("() => seen.error") == []
            page.evaluate("() => until(async () => (await agent.explain()).config.thresholds.red)")
            page.evaluate("() => until(() => agent.plan.variant === 'fp32-256')")
            page.evaluate("() => moreResults(3)")
            assert_finds_the_red_square(page.evaluate("() => seen.result.at(-1)"))
            assert_finds_the_red_square(page.evaluate("() => agent.infer(canvas)"))
            overlay = page.evaluate(OVERLAY)
            backend = "compiled" if release == new else "wasm"
            assert overlay["isDrawn"] and overlay["caption"].startswith(f"fp32-256 on {backend}")
            assert lost(past_visit.api, api_of(page)) == []

        assert page.evaluate("() => seen.plan.filter((p) => p.reason === 'release').length") == 2
        assert page.evaluate("() => seen.state.map(({ state }) => state)") == ["paused", "serving"]
        page.evaluate("() => agent.stop()")
        frames = page.evaluate("() => seen.result.length") + 7  # and the calls of infer()
        wait_until(lambda: sum(frames_by(collector, cohort, "release").values()) >= frames, 20)
    counted = frames_by(collector, cohort, "release")
    assert (counted.keys(), sum(counted.values())) == ({old, new}, frames)


def test_todays_script_takes_up_all_that_the_released_one_stored(past_visit, collector):
    site, release = past_visit.site, past_visit.release
    site.context.route("**/config.json", lambda route: route.abort())
    page, explanation = site.visit("today.js", collector=collector.url, cohort="later")
    assert (explanation["release"], explanation["config"]["maxDetections"]) == (release, 7)

    candidates = {row["id"]: row for row in explanation["candidates"]}
    assert [row["source"] for row in candidates.values() if row["serving"]] == ["remembered"]
    assert "on an earlier visit" in candidates[f"{WRONG}@wasm"]["reason"]

    queued = wait_until(lambda: frames_by(collector, "queued", "release").get(release), 20)
    assert queued == past_visit.frames

    # The canary's release is missing, so an error shows that the lot fell within its share.
    site.context.unroute_all()
    canary = {"release": "0" * 64, "share": past_visit.lot}
    site.publish(release=release, canary=canary, max_detections=8)
    page.evaluate("() => until(async () => (await agent.explain()).config.maxDetections === 8)")
    site.publish(release=release, canary={**canary, "share": past_visit.lot + 1e-9})
    page.evaluate("() => until(() => seen.error.some(({ message }) => message.includes('000000')))")
    page.page.close()


@pytest.mark.parametrize("script", ["released", "today"])
def test_a_tag_alone_draws_with_the_others_release(browsers, camera, project, upgraded, script):
    name, other, caption = (pinned_script(project), upgraded, "on compiled")
    if script == "today":
        name, other, caption = ("tierwise.js", project, "on wasm")
    with Site(browsers(camera), upgraded / "dist") as site:
        site.publish(release=current_id(other / "dist"))
        site.origin.answers["/page"] = f"""<!doctype html><video></video>
            <script src="{site.cdn.url}/dist/{name}" data-config="/config.json" data-watch="video"
              data-overlay data-status-retry="Again"></script>""".encode()
        page = site.open().page
        overlay = page.locator(".tierwise-overlay")
        expect(overlay).to_contain_text(caption, timeout=60_000)
        expect(page.locator(".tierwise-status")).to_have_count(0)

        page.evaluate(UNPLUG)
        expect(overlay).to_have_count(0)
        if script == "today":
            page.get_by_role("button", name="Again").click()
        else:
            page.evaluate("navigator.mediaDevices.dispatchEvent(new Event('devicechange'))")
        expect(overlay).to_contain_text(caption, timeout=60_000)


def test_a_release_without_the_compositor_says_so(browsers, project, upgraded):
    with Site(browsers(), upgraded / "dist") as site:
        site.publish(release=current_id(project / "dist"))
        page, _ = site.visit("tierwise.js")
        with pytest.raises(TierwiseError, match=r"too old for background.*Build it") as refusal:
            page.evaluate("() => agent.background(canvas.captureStream().getTracks()[0])")
    assert refusal.value.code == "bad_release"
