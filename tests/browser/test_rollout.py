"""Rollback, canaries and history: all by the config file alone."""

import hashlib
import json
import shutil
from pathlib import Path

import pytest
from werkzeug import Response

from tests.support import models
from tests.support.fleet import wait_until
from tests.support.hosting import drop_connection
from tests.support.projects import (
    CAT,
    edit_project,
    make_project,
    republish,
    tierwise_in_process,
    with_script,
)
from tierwise.build.builder import build
from tierwise.lab.checks.matrix import TierResult
from tierwise.lab.checks.reports import write_reports
from tierwise.published import current_id, load_release
from tierwise.textfiles import write_text

WATCH_AND_KEEP_BATCHES = """async (options) => {
  window.batches = [];
  const onTelemetry = (batch) => { batches.push(batch); return false; };
  record((window.agent = await Tierwise.start({ ...options, onTelemetry })));
  await agent.watch();
  await moreResults(1);
}"""


def two_releases(folder):
    ladder = {"precisions": ["fp32"], "webgl_sizes": []}
    dist = make_project(folder, models.plain_classifier(), model=ladder)
    old = current_id(dist)
    edit_project(folder, model={"precisions": ["int8"]})
    return dist, old, build(folder)


@pytest.fixture(scope="module")
def deployed(tmp_path_factory):
    return two_releases(tmp_path_factory.mktemp("deployed"))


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
    host, deployed, camera
):
    dist, old, new = deployed
    hosting = host(dist, camera, attributes='data-config="/config.json" data-config-poll-s="0.5"')
    roomy, cramped = (
        {"cpu_score": 1, "memory_mb": mb, "thermal": "nominal"} for mb in (8192, 1024)
    )
    publish(hosting, descriptor=roomy)
    agent = hosting.open()
    agent.evaluate(WATCH_AND_KEEP_BATCHES, {"maxFps": 5, "collector": hosting.origin.url})

    for outages in (1, 2):
        hosting.origin.answers["config.json"] = b"<!doctype html>"
        agent.evaluate(f"() => until(() => seen.error.length === {outages})")
        publish(hosting, descriptor=roomy, top_k=outages)
        agent.evaluate(f"() => until(() => seen.result.at(-1).predictions.length === {outages})")
    assert (
        agent.evaluate("() => seen.error.splice(0).map(({ code }) => code)")
        == ["update_failed"] * 2
    )

    hosting.cdn.answers["fp32."] = b"not the model"
    publish(hosting, release=old)
    agent.evaluate("() => until(() => seen.error.length)")
    assert agent.evaluate("() => seen.error[0].code") == "update_failed"
    assert agent.explain()["release"] == new

    hosting.cdn.answers.clear()
    publish(hosting, release=old, descriptor=cramped)
    agent.evaluate("() => until(() => seen.result.at(-1).plan.variant === 'fp32-32')")
    assert agent.explain()["release"] == old
    assert agent.evaluate("() => [seen.plan.at(-1).reason, seen.state]") == ["release", []]
    batches = agent.evaluate("() => agent.stop().then(() => batches)")
    assert {(batch["release"], batch["tier"]) for batch in batches} == {(new, "mid"), (old, "low")}


def test_the_last_good_config_serves_when_the_latest_is_broken_and_offline(host, deployed):
    dist, old, new = deployed
    hosting = host(dist, attributes='data-config="/config.json"')
    publish(hosting, release=old[:12], canary={"release": new[:12], "share": 1}, top_k=2)
    page = hosting.start()
    assert page.explain()["release"] == new

    for broken, cause in (
        (b'{"top_k": 3,}', "should be JSON"),
        (b'{"release": "0123456789ab"}', 'starts with "0123456789ab"'),
        (b'{"top_kk": 3}', 'Did you mean "top_k"'),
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


LAST_GOOD = """() => Object.keys(localStorage).filter((key) => key.startsWith("tierwise:last:"))
  .map((key) => JSON.parse(localStorage[key]).config)"""


def test_only_what_answers_frames_is_good_and_the_rest_gives_way_to_it(
    host, tiny, tmp_path, camera
):
    (script := tmp_path / "d.py").write_text("import tierwise\n@tierwise.on_result\ndef f(): 1 / 0")
    dist = with_script(tiny, tmp_path, script)
    tag = 'data-config="/config.json" data-config-poll-s="0.5" data-watch="video" data-max-fps="10"'
    hosting = host(dist, camera, attributes=tag)
    hosting.origin.answers["/page"] += b"""<video></video><script>
      addEventListener("tierwise:start", ({ detail }) => record((window.agent = detail.agent)));
      addEventListener("tierwise:error", ({ detail }) => (window.code = detail.code));</script>"""
    good = {"release": current_id(tiny)}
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

    publish(hosting, release=current_id(dist))
    goes_back("ZeroDivisionError")

    # The camera that is open goes on, and its frames must not count for the wrong one.
    publish(hosting, **wrong_camera)
    page.evaluate("() => until(async () => (await agent.explain()).config.camera.device)")
    page.evaluate("() => moreResults(3)")
    page.page.reload()
    goes_back("camera.device")


def test_a_half_uploaded_release_waits_until_it_is_repaired_and_can_be_rolled_back(
    host, tiny, tmp_path
):
    def add_files(release):
        for file in (
            release["agent"]["parts"]["overlay"],
            release["variants"][0]["compiled"]["relaxed"],
        ):
            content = (tiny / file["uri"]).read_bytes()
            # A comment to a script, and an empty section to a module.
            content += b"//" if file["uri"].endswith(".js") else b"\x00\x01\x00"
            sha256 = hashlib.sha256(content).hexdigest()
            uri = f"files/new.{sha256[:16]}{Path(file['uri']).suffix}"
            (tmp_path / "dist" / uri).write_bytes(content)
            file.update(uri=uri, sha256=sha256, size=len(content))
            added.append(uri)
        # Its other plans are whole, but worse, so it could make do with one of those.
        for variant in release["variants"][1:]:
            variant["quality"] = 0.1

    added, old = [], current_id(tiny)
    dist = republish(tiny, tmp_path / "dist", add_files)
    (script, model), new = added, current_id(dist)
    hosting = host(dist, attributes='data-config="/config.json"')
    publish(hosting, release=old[:12], config_poll_s=0.5)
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
    hosting.cdn.answers[model] = wrong
    publish(hosting, budget_ms=60_000)
    assert f"{script} answered 404" in return_to(page)
    assert page.explain()["release"] == old

    del hosting.cdn.answers[script]
    wait_until(lambda: downloads.count(False) >= 2, 60)
    polls(1)
    before = sum(downloads)
    polls(3)
    assert sum(downloads) == before and page.explain()["release"] == old

    # The second poll begins only when the first has taken the release up.
    del hosting.cdn.answers[model]
    polls(2)
    assert page.explain()["release"] == new

    # The config that it runs under now has no config_poll_s.
    publish(hosting, release=old[:12])
    page.evaluate("(id) => until(async () => (await agent.explain()).release === id)", old)
    assert page.evaluate("() => seen.error.map(({ code }) => code)") == ["update_failed"]


@pytest.mark.slow
def test_pruning_removes_only_what_no_kept_release_needs(deployed, tmp_path):
    built, old, new = deployed
    dist = shutil.copytree(built.parent, tmp_path, dirs_exist_ok=True) / built.name

    def listed(*options):
        return [
            row["id"]
            for row in json.loads(
                tierwise_in_process("releases", "--json", *options, cwd=tmp_path).stdout
            )
        ]

    assert listed("--prune", "1", "--protect", old[:8]) == [new, old]
    for name, text in (
        ("etc/box.json", json.dumps({"canary": {"release": old[:12], "share": 0.1}})),
        ("dist/tierwise.json", json.dumps({"release": f"releases/{old}.json"})),
        ("kiosk.html", f'<script src="dist/tierwise.js" data-release="{old}"></script>'),
    ):
        write_text(tmp_path / name, text)
        assert listed("--prune", "1") == [new, old]
        (tmp_path / name).unlink()
    # Reports, and copies of dist/, only tell of a release.
    write_text(tmp_path / "envelope.json", json.dumps({"release": old, "envelopes": []}))
    write_reports(tmp_path / "matrix-report", old, [TierResult("wasm", "", "skipped")])
    shutil.copytree(dist, tmp_path / "public/dist", ignore=shutil.ignore_patterns("files"))
    assert listed("--prune", "1") == [new]
    on_disk = {
        f"files/{path.name}".removesuffix(".gz").removesuffix(".br")
        for path in dist.glob("files/*")
    }
    assert [path.stem for path in dist.glob("ids/*")] == [new[:12]]
    assert on_disk == {file.uri for file in load_release(dist).files}
