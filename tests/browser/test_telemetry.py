from collections import defaultdict

import numpy as np
import pytest

from tests.support.fleet import Collector, wait_until
from tests.support.hosting import NO_GPU, PATIENT, SOFTWARE_WEBGPU
from tierwise import TierwiseError

INFER = """async (count) => {
  const cat = await createImageBitmap(await photo("cat")), results = [];
  while (results.length < count) results.push(await agent.infer(cat));
  return results.map(({ latencyMs }) => latencyMs);
}"""
QUEUED = "() => Object.keys(localStorage).filter((key) => key.includes(':batch:')).map((key) => JSON.parse(localStorage[key]).body)"
DEVICES = {
    "high": (
        SOFTWARE_WEBGPU,
        {
            "cores": 8,
            "cpu_score": 2,
            "memory_mb": 8192,
            "backends": {"webgpu": {"software": False}},
        },
    ),
    "mid": (NO_GPU, {"cpu_score": 1, "memory_mb": 8192}),
    "low": (NO_GPU, {"cpu_score": 1, "memory_mb": 1024}),
}


@pytest.fixture
def collector(tmp_path):
    with Collector(tmp_path / "fleet.db") as running:
        yield running


def test_counts_are_exact_through_every_mishap(host, tiny, collector):
    seen = defaultdict(list)
    hostings = {tier: host(tiny, flags) for tier, (flags, _) in DEVICES.items()}

    def visit(tier, cohort, interval_s=0.2, page=None):
        agent = page or hostings[tier].open()
        descriptor = {**DEVICES[tier][1], "thermal": "nominal"}
        settings = {
            "collector": collector.url,
            "cohort": cohort,
            "telemetry_interval_s": interval_s,
        }
        agent.start({**PATIENT, **settings, "backends": ["wasm"], "descriptor": descriptor})

        def work(count=25):
            seen[tier, cohort] += agent.evaluate(INFER, count)

        work()
        return agent, work

    # A page that closes long before its first periodic batch.
    closing, _ = visit("high", "beta", interval_s=3600)
    closing.page.close(run_before_unload=True)

    # An offline spell, with a reload in it, and two tabs that then both send the queue.
    (tab, work), (other_tab, other_work) = visit("mid", "beta"), visit("mid", "stable")
    hostings["mid"].context.set_offline(True)
    other_tab.evaluate("async () => { const cat = new ImageData(9, 9); window.photo = () => cat; }")
    other_work()
    tab.evaluate(f"() => until(() => ({QUEUED})().length)")
    duplicates = tab.evaluate(QUEUED)
    hostings["mid"].context.set_offline(False)
    work()

    # A collector that is killed, and a reload while it is down.
    last, last_work = visit("low", "stable")
    collector.kill()
    last_work()
    last.page.reload()
    visit("low", "stable", page=last)
    collector.start()
    assert {collector.post(body.encode()) for body in duplicates * 2} == {204}

    def counted():
        return {(row["tier"], row["cohort"]): row for row in collector.report()}

    expected = {key: len(latencies) for key, latencies in seen.items()}
    wait_until(lambda: sum(row["count"] for row in counted().values()) >= sum(expected.values()))
    assert {key: row["count"] for key, row in counted().items()} == expected
    for key, row in counted().items():
        assert row["p95_ms"] == pytest.approx(
            np.percentile(seen[key], 95, method="inverted_cdf"), rel=0.02
        )
    assert counted()["low", "stable"]["visits"] == 2


def test_the_app_can_wait_for_consent_see_and_veto(host, tiny, collector):
    agent = host(tiny).open()
    shown = agent.evaluate(
        f"""async (collector) => {{
          const shown = [], infer = {INFER};
          const onTelemetry = (batch) => shown.push(batch) !== 2;
          const options = {{ collector, onTelemetry, telemetryIntervalS: 3600, deviceId: "kiosk-7" }};
          const leave = () => dispatchEvent(new Event("pagehide"));
          window.agent = await Tierwise.start({{ ...options, telemetryConsent: false }});
          await infer(3);
          leave();
          if (shown.length || ({QUEUED})().length) throw Error("it did not wait");
          await agent.configure({{ telemetryConsent: true }});
          for (const count of [0, 5, 7]) {{ await infer(count); leave(); }}
          await agent.configure({{ telemetrySample: 0 }});
          await infer(1);
          await agent.stop();
          return shown;
        }}""",
        collector.url,
    )
    assert len(shown) == 3
    assert "class " not in str(shown)
    [row] = wait_until(lambda: [row for row in collector.report("device_id") if row["count"] >= 10])
    assert (row["device_id"], row["count"]) == ("kiosk-7", 10)
    assert row["startup_p50_ms"] > 0 < row["stage_p50_ms"]["preprocess"]


def test_a_kiosk_begins_a_new_visit_each_day(host, tiny, collector):
    agent = host(tiny).start(collector=collector.url)
    agent.evaluate(
        """async () => {
          const today = Date.now();
          for (const hours of [0, 23, 25, 26]) {
            Date.now = () => today + hours * 3_600_000;
            await agent.infer(new ImageData(9, 9));
            dispatchEvent(new Event("pagehide"));
          }
        }"""
    )
    [row] = wait_until(lambda: [row for row in collector.report("") if row["count"] == 4])
    assert row["visits"] == 2


def test_the_queue_is_bounded_and_what_it_drops_is_counted(host, tiny, tmp_path):
    collector = Collector(tmp_path / "fleet.db", "--rate", "9999")
    agent = host(tiny).start(collector=collector.url, telemetry_interval_s=3600)
    agent.evaluate(
        """async () => {
          navigator.sendBeacon = () => false;
          for (let i = 0; i < 210; i++) {
            await agent.infer(new ImageData(9, 9));
            dispatchEvent(new Event("pagehide"));
          }
        }"""
    )
    assert len(agent.evaluate(QUEUED)) == 200
    with collector:
        # Emptied first: a batch that met a full queue would push out one more.
        agent.evaluate(
            f"""async () => {{
              await until(() => dispatchEvent(new Event("online")) && !({QUEUED})().length);
              await agent.infer(new ImageData(9, 9));
              dispatchEvent(new Event("pagehide"));
            }}"""
        )
        [row] = wait_until(
            lambda: [r for r in collector.report("") if r["count"] + r["lost_batches"] >= 211]
        )
    assert (row["count"], row["lost_batches"]) == (201, 10)


def test_a_start_that_fails_before_python_is_reported(host, tiny, collector):
    policy = f"script-src CDN; worker-src blob:; connect-src CDN {collector.url}"
    hosting = host(
        tiny, csp=policy, attributes=f'data-collector="{collector.url}" data-cohort="strict"'
    )
    with pytest.raises(TierwiseError, match="wasm-unsafe-eval"):
        hosting.start()
    [row] = wait_until(collector.report)
    assert (row["cohort"], row["failed_visits"], row["incidents"]) == (
        "strict",
        1,
        {"error:blocked_by_csp": 1},
    )
