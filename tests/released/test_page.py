"""Today's loader runs a released commit's release, and takes up what its script stored."""

import json
import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from tests.released.comparing import lost, shape
from tests.released.projects import WRONG, assert_finds_the_red_square, with_a_wrong_plan
from tests.released.versions import RETIRED
from tests.support.fleet import wait_until
from tests.support.hosting import Hosting, reasons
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
LOT = "() => JSON.parse(localStorage['tierwise:lot']).lot"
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
    del api["values"]["infer"]["events"]  # whether it has any depends on the frames before it
    for device in (api["values"]["capabilities"], explanation["descriptor"]):
        device["backends"] = {k: v for k, v in device["backends"].items() if k not in RETIRED}
    return {"members": api["members"], "values": shape(api["values"])}


def frames_by(collector, cohort, dimension):
    rows = collector.report(f"cohort,{dimension}")
    return {row[dimension]: row["count"] for row in rows if row["cohort"] == cohort}


@pytest.fixture(scope="module")
def past_visit(browsers, camera, project, upgraded, collector, tmp_path_factory):
    """The released script ran its own release here, and could not reach the collector. Then
    today's build was uploaded."""
    dist = tmp_path_factory.mktemp("site") / "dist"
    with_a_wrong_plan(project / "dist", dist, without_model="twin")  # so that one plan is left
    with Site(browsers(camera), dist) as site:
        release, cohort = current_id(dist), f"queued-{current_id(dist)[:8]}"
        site.publish(release=release, canary={"release": "0" * 64, "share": 0}, max_detections=7)
        site.context.route(f"{collector.url}/**", lambda route: route.abort())
        page, _ = site.visit(pinned_script(project), collector=collector.url, cohort=cohort)
        page.evaluate(WATCH)
        api = api_of(page)
        page.evaluate("async () => { navigator.sendBeacon = () => false; await agent.stop(); }")
        frames = page.evaluate("() => seen.result.length + 1")
        lot = page.evaluate(LOT)
        assert page.evaluate(QUEUED)
        page.page.close()
        site.context.unroute_all()

        def upload(source, target):
            Path(target).unlink(missing_ok=True)  # it may be a link to the original
            os.link(source, target)

        shutil.copytree(upgraded / "dist", dist, copy_function=upload, dirs_exist_ok=True)
        yield SimpleNamespace(
            site=site, release=release, api=api, cohort=cohort, frames=frames, lot=lot
        )


def test_its_tag_fails_by_name_on_todays_release_and_the_build_says_so(browsers, project, upgraded):
    assert f"A tag that pins {pinned_script(project)} cannot" in (upgraded / "said.txt").read_text()
    with Site(browsers(), upgraded / "dist") as site:
        site.publish()
        with pytest.raises(TierwiseError, match=r"Load the tierwise\.js built with it") as refusal:
            site.visit(pinned_script(project))
    assert refusal.value.code == "bad_release"


def test_a_tag_alone_draws_with_its_release_and_with_all_that_its_script_stored(past_visit):
    site, release = past_visit.site, past_visit.release
    site.context.route("**/config.json", lambda route: route.abort())
    site.origin.answers["/page"] = f"""<!doctype html><video></video>
        <script src="{site.cdn.url}/dist/tierwise.js" data-config="/config.json" data-watch="video"
          data-overlay data-status-retry="Again" data-config-poll-s="0.5"></script>
        <script>addEventListener("tierwise:start", ({{ detail }}) => record(window.agent = detail.agent))
        </script>""".encode()
    agent = site.open()
    page, overlay = agent.page, agent.page.locator(".tierwise-overlay")
    expect(overlay).to_contain_text("on wasm", timeout=60_000)
    expect(page.locator(".tierwise-status")).to_have_count(0)
    explanation = agent.explain()
    assert (explanation["release"], explanation["config"]["maxDetections"]) == (release, 7)
    assert "on an earlier visit" in reasons(explanation)[f"{WRONG}@wasm"]

    page.evaluate(UNPLUG)
    expect(overlay).to_have_count(0)
    page.get_by_role("button", name="Again").click()
    expect(overlay).to_contain_text("on wasm", timeout=60_000)

    # The canary's release is missing, so an error shows that the lot fell within its share.
    site.context.unroute_all()
    site.publish(release=release, canary={"release": "0" * 64, "share": past_visit.lot + 1e-9})
    agent.evaluate(
        "() => until(() => seen.error.some(({ message }) => message.includes('000000')))"
    )
    assert agent.evaluate(LOT) == past_visit.lot
    page.close()


def test_an_open_page_is_rolled_back_to_its_release_and_forward_again(
    released, project, upgraded, collector, past_visit
):
    old, new = (current_id(folder / "dist") for folder in (project, upgraded))
    site, cohort = past_visit.site, released.name
    site.publish(release=new)
    page, _ = site.visit("tierwise.js", collector=collector.url, cohort=cohort)
    assert {"python", "model"} <= set(page.evaluate("() => [...stages]"))
    queued = wait_until(lambda: frames_by(collector, past_visit.cohort, "release"), 20)
    assert queued == {past_visit.release: past_visit.frames}
    page.evaluate(WATCH)
    assert page.evaluate("() => seen.event[0].name") == "any-red"
    page.evaluate("() => agent.configure({ thresholds: { red: 1 }, variant: 'fp32-256' })")
    assert page.evaluate("() => agent.infer(canvas)")["predictions"] == []

    for release, backend, red in ((old, "wasm", 0.6), (new, "compiled", 0.7)):
        page.evaluate("(red) => agent.configure({ thresholds: { red } })", red)
        page.evaluate("async () => { await agent.pause(); await agent.resume(); }")
        site.publish(release=release)
        page.evaluate(
            "(id) => until(async () => seen.error.length || (await agent.explain()).release === id)",
            release,
        )
        assert page.evaluate("() => seen.error") == []
        assert page.explain()["config"]["thresholds"] == {"red": red}
        page.evaluate("() => moreResults(3)")
        assert lost(past_visit.api, api_of(page)) == []
        assert_finds_the_red_square(page.evaluate("() => seen.result.at(-1)"))
        assert_finds_the_red_square(page.evaluate("() => agent.infer(canvas)"))
        overlay = page.evaluate(OVERLAY)
        assert overlay["isDrawn"] and overlay["caption"].startswith(f"fp32-256 on {backend}")

    assert page.evaluate("() => seen.plan.filter((p) => p.reason === 'release').length") == 2
    assert page.evaluate("() => seen.state.map(({ state }) => state)") == ["paused", "serving"] * 2
    page.evaluate("() => agent.stop()")
    frames = page.evaluate("() => seen.result.length") + 5  # and the calls of infer()
    wait_until(lambda: sum(frames_by(collector, cohort, "release").values()) >= frames, 20)
    counted = frames_by(collector, cohort, "release")
    assert (counted.keys(), sum(counted.values())) == ({old, new}, frames)
    page.page.close()
