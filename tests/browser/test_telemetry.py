"""Telemetry from a real page to a real collector. Its logic is tested in web/test/."""

from collections import defaultdict

import numpy as np
import pytest

from tests.support.fleet import Collector, wait_until
from tests.support.hosting import PATIENT
from tierwise import TierwiseError

INFER = """async (count) => {
  const cat = await createImageBitmap(await photo("cat")), results = [];
  while (results.length < count) results.push(await agent.infer(cat));
  return results.map(({ latencyMs }) => latencyMs);
}"""
QUEUED = "() => Object.keys(localStorage).filter((key) => key.includes(':batch:')).map((key) => JSON.parse(localStorage[key]).body)"


@pytest.fixture
def collector(tmp_path):
    with Collector(tmp_path / "fleet.db") as running:
        yield running


def chrome(browsers):
    return f"Chrome {browsers().version.partition('.')[0]}"


def test_counts_are_exact_through_every_mishap(host, stubs, collector):
    seen, hosting = defaultdict(list), host(stubs)

    def visit(agent, tier, cohort, **more):
        settings = {"collector": collector.url, "cohort": cohort, "telemetry_interval_s": 0.2}
        agent.start({**settings, "descriptor": {"tier": tier}, **more})

        def work():
            seen[tier, cohort] += agent.evaluate(INFER, 25)

        work()
        return work

    def counted():
        return {(row["tier"], row["cohort"]): row for row in collector.report()}

    def wait_for(count):
        wait_until(lambda: sum(row["count"] for row in counted().values()) >= count)

    # An offline spell, and two tabs that then both send the queue.
    tab, other_tab = hosting.open(), hosting.open()
    work, other_work = visit(tab, "mid", "beta"), visit(other_tab, "low", "stable")
    hosting.context.set_offline(True)
    other_tab.evaluate("async () => { const cat = new ImageData(9, 9); window.photo = () => cat; }")
    other_work()
    tab.evaluate(f"() => until(() => ({QUEUED})().length)")
    duplicates = tab.evaluate(QUEUED)
    hosting.context.set_offline(False)
    work()

    # A collector that is killed, and a reload while it is down. The new visit waits for consent.
    collector.kill()
    other_work()
    other_tab.page.reload()
    late = {"telemetry_interval_s": 3600, "telemetry_consent": False, "device_id": "kiosk-7"}
    visit(other_tab, "low", "stable", **late)
    collector.start()
    assert "red" not in str(duplicates)
    assert {collector.post(body.encode()) for body in duplicates * 2} == {204}
    other_tab.configure({"telemetry_consent": True})
    expected = {key: len(latencies) for key, latencies in seen.items()}
    wait_for(sum(expected.values()) - 25)

    # A page that closes long before its first periodic batch, with no other left to send it.
    tab.page.close()
    other_tab.page.close(run_before_unload=True)
    wait_for(sum(expected.values()))

    assert {key: row["count"] for key, row in counted().items()} == expected
    for key, row in counted().items():
        assert row["p95_ms"] == pytest.approx(
            np.percentile(seen[key], 95, method="inverted_cdf"), rel=0.02
        )
    assert counted()["low", "stable"]["visits"] == 2
    [kiosk] = [row for row in collector.report("device_id") if row["device_id"] == "kiosk-7"]
    assert kiosk["count"] == 25
    assert kiosk["startup_p50_ms"] > 0 < kiosk["stage_p50_ms"]["preprocess"]


def test_a_real_agent_is_filed_under_its_device_whether_it_starts_or_not(
    host, tiny, collector, browsers
):
    page = host(tiny).open()
    descriptor = {"cpu_score": 1, "memory_mb": 1024, "thermal": "nominal"}
    settings = {**PATIENT, "collector": collector.url, "descriptor": descriptor}
    with pytest.raises(TierwiseError, match="No plan"):
        page.start({**settings, "backends": ["webgpu"], "cohort": "no plan"})
    page.start({**settings, "cohort": "serves"})
    page.evaluate(INFER, 3)
    page.evaluate("() => agent.stop()")
    wait_until(lambda: len(collector.report("cohort")) == 2)
    rows = collector.report("cohort,tier,browser")
    assert {(row["tier"], row["browser"]) for row in rows} == {("low", chrome(browsers))}
    assert [(row["visits"], row["failed_visits"], row["count"]) for row in rows] == [
        (1, 1, 0),
        (1, 0, 3),
    ]


def test_a_start_that_fails_before_python_is_reported(host, tiny, collector, browsers):
    policy = f"script-src CDN; worker-src blob:; connect-src CDN {collector.url}"
    hosting = host(
        tiny, csp=policy, attributes=f'data-collector="{collector.url}" data-cohort="strict"'
    )
    with pytest.raises(TierwiseError, match="wasm-unsafe-eval"):
        hosting.start()
    [row] = wait_until(lambda: collector.report("cohort,browser"))
    assert row["browser"] == chrome(browsers)
    assert (row["cohort"], row["failed_visits"], row["incidents"]) == (
        "strict",
        1,
        {"error:blocked_by_csp": 1},
    )
