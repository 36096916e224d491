"""Rollback, canaries and history: all by the config file alone."""

import json
import shutil

import pytest

from tests.support import models
from tests.support.hosting import drop_connection
from tests.support.projects import CAT, edit_project, make_project, tierwise
from tierwise.build.builder import build
from tierwise.published import current_id, load_release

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


def test_the_last_good_config_serves_when_its_release_is_mistyped_and_offline(host, deployed):
    dist, old, new = deployed
    hosting = host(dist, attributes='data-config="/config.json"')
    publish(hosting, release=old, canary={"release": new, "share": 1}, top_k=2)
    assert hosting.start().explain()["release"] == new

    publish(hosting, release=old[:12])
    mistaken = hosting.open()
    refusal = mistaken.evaluate(
        """async () => {
          const agent = await Tierwise.start();
          return new Promise((heard) => agent.addEventListener("error", ({ detail }) => heard([detail.code, detail.message])));
        }"""
    )
    assert refusal[0] == "update_failed" and "answered 404" in refusal[1]

    offline = hosting.open()
    hosting.origin.answers["config.json"] = hosting.cdn.answers["/"] = drop_connection
    offline.start({})
    assert (offline.explain()["release"], len(offline.infer(CAT)["predictions"])) == (new, 2)


@pytest.mark.slow
def test_pruning_removes_only_what_no_kept_release_needs(deployed, tmp_path):
    built, old, new = deployed
    dist = shutil.copytree(built.parent, tmp_path, dirs_exist_ok=True) / built.name

    def listed(*options):
        return [
            row["id"]
            for row in json.loads(tierwise("releases", "--json", *options, cwd=tmp_path).stdout)
        ]

    assert listed("--prune", "1", "--protect", old[:8]) == [new, old]
    assert listed("--prune", "1") == [new]
    on_disk = {
        f"files/{path.name}".removesuffix(".gz").removesuffix(".br")
        for path in dist.glob("files/*")
    }
    assert on_disk == {file.uri for file in load_release(dist).files}
