"""Rollback and canaries, all by the config file alone. Only the last test starts Python."""

import hashlib
import json
from pathlib import Path

import pytest
from werkzeug import Response

from tests.support.fleet import wait_until
from tests.support.hosting import drop_connection
from tests.support.projects import CAT, republish
from tests.support.stubs import stub_releases
from tierwise import TierwiseError
from tierwise.published import current_id

POLLING = 'data-config="/config.json" data-config-poll-s="0.05"'
WATCH_AND_KEEP_BATCHES = """async (options) => {
  window.batches = [];
  const onTelemetry = (batch) => { batches.push(batch); return false; };
  record((window.agent = await Tierwise.start({ ...options, onTelemetry })));
  window.stream = (await agent.watch()).stream;
  await moreResults(1);
}"""
LAST_GOOD = """() => Object.keys(localStorage).filter((key) => key.startsWith("tierwise:last:"))
  .map((key) => JSON.parse(localStorage[key]).config)"""
RUNS = "(id) => until(async () => (await agent.explain()).release === id)"


@pytest.fixture
def ids(stubs):
    return {name: release["id"] for name, release in stub_releases(stubs).items()}


def publish(hosting, **config):
    hosting.origin.answers["config.json"] = json.dumps(config).encode()


def return_to(page):
    """Starts an agent in another visit, and gives the message of its `update_failed`."""
    page.page.reload()
    page.evaluate("async () => { window.agent = await Tierwise.start(); }")
    page.evaluate("() => record(agent)")  # late, as the tag listens
    [error] = page.evaluate("() => seen.error")
    assert error["code"] == "update_failed"
    return error["message"]


def test_a_running_agent_follows_its_config_and_keeps_its_release_if_the_next_fails(
    host, stubs, ids, camera
):
    hosting, old, new = host(stubs, camera, attributes=POLLING), ids["old"], ids["new"]
    publish(hosting)
    agent = hosting.open()
    agent.evaluate(WATCH_AND_KEEP_BATCHES, {"collector": hosting.origin.url})

    for outages in (1, 2):
        hosting.origin.answers["config.json"] = b"<!doctype html>"
        agent.evaluate(f"() => until(() => seen.error.length === {outages})")
        publish(hosting, top_k=outages)
        agent.evaluate(f"() => until(() => seen.result.at(-1).predictions.length === {outages})")
    assert (
        agent.evaluate("() => seen.error.splice(0).map(({ code }) => code)")
        == ["update_failed"] * 2
    )

    hosting.cdn.answers["model."] = b"not the model"
    publish(hosting, release=old, descriptor={"tier": "high"})
    agent.evaluate("() => until(() => seen.error.length)")
    assert agent.evaluate("() => seen.error[0].code") == "update_failed"
    assert agent.explain()["release"] == new

    publish(hosting, release=old, descriptor={"tier": "low"})
    agent.evaluate("() => until(() => seen.error.length === 2)")
    hosting.cdn.answers.clear()
    agent.evaluate("() => until(() => seen.result.at(-1).plan.variant === 'old')")
    assert agent.explain()["release"] == old
    assert agent.evaluate("() => [seen.plan.at(-1).reason, seen.state]") == ["release", []]
    assert agent.evaluate("() => seen.result.every(({ frame }, n) => frame.id === n + 1)")
    assert agent.evaluate("() => stream.active")
    batches = agent.evaluate("() => agent.stop().then(() => batches)")
    assert {(batch["release"], batch["tier"]) for batch in batches} == {(new, "mid"), (old, "low")}
    assert not agent.evaluate("() => stream.active")


def test_what_the_app_has_asked_for_outlasts_a_release(host, stubs, ids, camera):
    hosting = host(stubs, camera, attributes=POLLING)
    publish(hosting)
    page = hosting.start()
    page.evaluate(
        """async () => {
          const [camera] = (await navigator.mediaDevices.getUserMedia({ video: true })).getTracks();
          window.out = await agent.background(camera);
          await agent.pause();
          await agent.configure({ topK: 2, settings: { delayMs: 1000 } });
          const picture = await createImageBitmap(await photo("cat"));
          window.pending = agent.infer(picture);
        }"""
    )
    publish(hosting, release=ids["old"])
    page.evaluate(RUNS, ids["old"])
    assert page.evaluate("async () => (await pending).plan.variant") == "new"
    assert page.evaluate("() => agent.state") == "paused"
    wait_until(lambda: page.evaluate("() => true") and len(page.page.workers) == 1)

    page.evaluate("async () => { await agent.resume(); await moreResults(2); }")
    last = page.evaluate("() => seen.result.at(-1)")
    assert (last["plan"]["variant"], len(last["predictions"])) == ("old", 2)
    assert (
        page.evaluate(
            """async () => {
          await out.update({ blur: 20 });
          const reader = new MediaStreamTrackProcessor(out).readable.getReader();
          for (let n = 0; n < 3; n++) (await reader.read()).value.close();
          return seen.error;
        }"""
        )
        == []
    )


def test_the_last_good_config_serves_when_the_latest_is_broken_and_offline(host, stubs, ids):
    hosting, old, new = host(stubs, attributes='data-config="/config.json"'), ids["old"], ids["new"]
    publish(hosting, release=old[:12], canary={"release": new[:12], "share": 1}, top_k=2)
    page = hosting.start()
    assert page.explain()["release"] == new

    for broken, cause in (
        (b'{"top_k": 3,}', "should be JSON"),
        (b'{"release": "0123456789ab"}', 'starts with "0123456789ab"'),
        (b'{"top_kk": 3}', '"top_kk"'),
        (json.dumps({"release": ids["from the future"]}).encode(), "tierwise.js is too old"),
    ):
        hosting.origin.answers["config.json"] = broken
        assert cause in return_to(page)
        explanation = page.explain()
        assert (explanation["release"], explanation["config"]["topK"]) == (new, 2)

    page.page.reload()
    hosting.origin.answers["config.json"] = hosting.cdn.answers["/"] = drop_connection
    page.start({})
    assert (page.explain()["release"], len(page.infer(CAT)["predictions"])) == (new, 2)
    page.raise_reported()


@pytest.mark.parametrize("policy", [None, "script-src CDN; worker-src blob:"])
def test_page_code_that_is_not_the_pinned_one_never_runs(host, stubs, policy):
    """Without blob: in the policy, the script is fetched again, and is only then swapped."""
    hosting = host(stubs, csp=policy)
    script = stub_releases(stubs)["new"]["page"]["script"]["uri"]

    def swap(request):
        is_honest = policy and request.headers["Sec-Fetch-Dest"] != "script"
        body = (stubs / script).read_bytes() if is_honest else "window.hasRun = true"
        return Response(body, content_type="text/javascript")

    hosting.cdn.answers[script] = swap
    hosting.cdn.site.headers["Cache-Control"] = "no-store"
    page = hosting.open()
    with pytest.raises(TierwiseError, match=script):
        page.start({})
    assert not page.evaluate("() => window.hasRun")
    hosting.cdn.answers.clear()
    page.start({})


def test_the_worker_is_fetched_beside_the_page_code(host, stubs):
    hosting = host(stubs)
    hosting.cdn.answers["/page."] = lambda _: (
        wait_until(lambda: hosting.fetched("/agent.")) and None
    )
    hosting.start()
    assert len(hosting.fetched("/agent.")) == 1


def test_only_what_answers_frames_is_good_and_the_rest_gives_way_to_it(host, stubs, ids, camera):
    hosting = host(stubs, camera, attributes=f'{POLLING} data-watch="video"')
    hosting.origin.answers["/page"] += b"""<video></video><script>
      addEventListener("tierwise:start", ({ detail }) => record((window.agent = detail.agent)));
      addEventListener("tierwise:error", ({ detail }) => (window.code = detail.code));</script>"""
    good = {"release": ids["old"]}
    wrong_camera = {**good, "camera": {"device": "none"}}

    def goes_back(cause):
        failure = "seen.error.find(({ code }) => code === 'update_failed')"
        assert cause in page.evaluate(
            f"() => until(() => window.seen && {failure}).then(() => {failure}.message)"
        )
        assert page.evaluate("() => (seen.error = [], moreResults(3)).then(() => seen.error)") == []
        assert (page.explain()["release"], page.evaluate(LAST_GOOD)) == (good["release"], [good])

    publish(hosting, **wrong_camera)
    page = hosting.open()
    page.evaluate("() => until(() => window.code === 'camera_missing')")
    assert page.evaluate(LAST_GOOD) == []
    publish(hosting, **good)
    page.evaluate("() => moreResults(1)")

    publish(hosting, release=ids["failing"])
    goes_back("1 / 0")

    # The camera that is open goes on, and its frames must not count for the wrong one.
    publish(hosting, **wrong_camera)
    page.evaluate("() => until(async () => (await agent.explain()).config.camera.device)")
    page.evaluate("() => moreResults(3)")
    page.page.reload()
    goes_back("camera.device")


def test_a_half_uploaded_release_waits_until_it_is_repaired_and_can_be_rolled_back(
    host, stubs, ids
):
    old, new = ids["old"], stub_releases(stubs)["new"]
    script, model = new["agent"]["parts"]["overlay"]["uri"], new["stub"]["model"]["uri"]
    hosting = host(stubs, attributes='data-config="/config.json"')
    publish(hosting, release=old[:12], config_poll_s=0.3)
    page = hosting.start()

    def polls(count):
        goal = hosting.origin.requests.count("/config.json") + count
        wait_until(lambda: hosting.origin.requests.count("/config.json") >= goal)

    def wrong(request):
        downloads.append(request.method == "GET")
        return Response(b"cut short")

    downloads = []
    page.evaluate("() => agent.stop()")
    hosting.cdn.answers[script] = lambda _: Response(status=404)
    publish(hosting, budget_ms=60_000)
    assert f"{script} answered 404" in return_to(page)
    assert page.explain()["release"] == old

    page.evaluate("() => caches.delete('tierwise-files-v1')")
    hosting.context.new_cdp_session(page.page).send("Network.clearBrowserCache")
    hosting.cdn.answers[model] = wrong
    del hosting.cdn.answers[script]
    wait_until(lambda: downloads.count(False) >= 2, 60)
    before = sum(downloads)
    polls(2)
    assert sum(downloads) == before and page.explain()["release"] == old

    # The second poll begins only when the first has taken the release up.
    del hosting.cdn.answers[model]
    polls(2)
    assert page.explain()["release"] == new["id"]

    # The config that it runs under now has no config_poll_s.
    publish(hosting, release=old[:12])
    page.evaluate(RUNS, old)
    assert page.evaluate("() => seen.error.map(({ code }) => code)") == ["update_failed"]


def test_python_refuses_a_config_blames_a_file_and_takes_over(host, tiny, tmp_path):
    def add_a_module(release):
        file = release["variants"][0]["compiled"]["relaxed"]
        content = (tiny / file["uri"]).read_bytes() + b"\x00\x01\x00"  # an empty section
        sha256 = hashlib.sha256(content).hexdigest()
        uri = f"files/new.{sha256[:16]}{Path(file['uri']).suffix}"
        (tmp_path / "dist" / uri).write_bytes(content)
        file.update(uri=uri, sha256=sha256, size=len(content))
        # Its other plans are whole, but worse, so it could make do with one of those.
        for variant in release["variants"][1:]:
            variant["quality"] = 0.1

    dist = republish(tiny, tmp_path / "dist", add_a_module)
    hosting = host(dist, attributes='data-config="/config.json" data-config-poll-s="0.5"')
    publish(hosting, release=current_id(tiny))
    page = hosting.start(budget_ms=60_000)
    page.configure({"top_k": 2})

    def failure():
        return page.evaluate("() => until(() => seen.error.length).then(() => seen.error.pop())")

    publish(hosting, release=current_id(tiny), top_kk=3)
    assert 'Did you mean "top_k"' in failure()["message"]
    hosting.cdn.answers["/new."] = lambda _: Response(status=404)
    publish(hosting)
    assert "answered 404" in failure()["message"]
    assert page.explain()["release"] == current_id(tiny)
    hosting.cdn.answers.clear()
    page.evaluate(RUNS, current_id(dist))
    assert len(page.infer(CAT)["predictions"]) == 2
