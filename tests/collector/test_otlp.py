"""Forwarding to VictoriaMetrics, a real metrics system with an OTLP receiver."""

import json
import re
import shutil
import subprocess
from contextlib import ExitStack, contextmanager
from itertools import pairwise
from urllib.parse import urlencode

import pytest

from tests.support.fleet import Collector, batch, free_port, pipeline_batch, request, wait_until
from tests.support.manual import ROOT
from tests.support.projects import tierwise_in_process
from tierwise.collector.totals import INSTRUMENTS

pytestmark = pytest.mark.slow
COHORT = 'a "quoted\\" one'


class Receiver:
    def __init__(self, folder):
        self._folder, self._address = folder, f"127.0.0.1:{free_port()}"
        self.environment = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://{self._address}/opentelemetry",
            "OTEL_EXPORTER_OTLP_HEADERS": "Authorization=Basic%20dXNlcjpzM2NyZXQ%3D",
            "OTEL_EXPORTER_OTLP_COMPRESSION": "gzip",
            "OTEL_EXPORTER_OTLP_TIMEOUT": "1",
            "OTEL_METRIC_EXPORT_INTERVAL": "200",
            "OTEL_RESOURCE_ATTRIBUTES": "fleet=shops",
        }

    @contextmanager
    def running(self):
        command = [
            "victoria-metrics",
            f"-httpListenAddr={self._address}",
            f"-storageDataPath={self._folder}",
            "-httpAuth.username=user",
            "-httpAuth.password=s3cret",
            "-search.disableCache",
        ]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
            try:
                yield
            finally:
                process.terminate()

    def series(self, name):
        """Every sample that it has stored, in the order of their times."""
        self._get("internal/force_flush")
        lines = self._get(f"api/v1/export?{urlencode({'match[]': f'tierwise.{name}'})}")
        return [json.loads(line) for line in lines.splitlines()]

    def latest(self, name, label="cohort"):
        return {one["metric"][label]: one["values"][-1] for one in self.series(name)}

    def _get(self, path):
        status, text = request(
            f"http://{self._address}/{path}", Authorization="Basic dXNlcjpzM2NyZXQ="
        )
        assert status == 200, text
        return text


@pytest.mark.skipif(not shutil.which("victoria-metrics"), reason="VictoriaMetrics is not installed")
def test_the_receiver_gets_exact_totals_through_duplicates_restarts_and_an_outage(db, tmp_path):
    def frames_reach(count):
        wait_until(lambda: receiver.latest("frame.duration_count") == {COHORT: count})

    receiver = Receiver(tmp_path / "receiver")
    with ExitStack() as stack:
        first, second = (
            stack.enter_context(Collector(db, "--otlp", **receiver.environment)) for _ in range(2)
        )
        with receiver.running():
            for collector in (first, second):
                assert collector.post(batch(1, [40] * 90 + [250] * 10, cohort=COHORT)) == 204
            frames_reach(100)
            buckets = receiver.latest("frame.duration_bucket", "vmrange")
            (low, high), (slow_low, slow_high) = (
                map(float, key.split("..."))
                for key in sorted(buckets, key=buckets.get, reverse=True)
            )
            assert sorted(buckets.values()) == [10, 90]
            assert low < 40 <= high < 1.023 * low
            assert slow_low < 250 <= slow_high < 1.023 * slow_low
            assert receiver.latest("frame.duration_sum") == {COHORT: pytest.approx(6100, rel=0.011)}

        assert second.post(pipeline_batch(2, fresh=2, carried=5, cohort=COHORT)) == 204
        next(line for line in second.process.stdout if "Could not forward" in line)
        assert request(f"{second.url}/health")[0] == 200
        first.kill(), second.kill()
        first.start()
        with receiver.running():
            frames_reach(102)
            assert receiver.latest("late_frames") == {COHORT: 12}
            assert receiver.latest("carried_frame.duration_count") == {COHORT: 5}
            assert receiver.latest("stage_runs", "stage") == {"model": 7, "mesh": 6}
            [frames] = receiver.series("frame.duration_count")
    assert frames["values"] == sorted(frames["values"]) and set(frames["values"]) == {100, 102}
    # The collectors took turns: together they sent no more often than one would.
    times = frames["timestamps"]
    assert min(later - earlier for earlier, later in pairwise(times)) >= 200
    assert (frames["metric"]["service.name"], frames["metric"]["fleet"]) == (
        "tierwise-collector",
        "shops",
    )


@pytest.mark.parametrize(
    ("name", "value"),
    [("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"), ("OTEL_METRIC_EXPORT_INTERVAL", "1s")],
)
def test_a_setting_that_cannot_work_is_refused_by_name(tmp_path, monkeypatch, name, value):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv(name, value)
    outcome = tierwise_in_process("collect", "--otlp", "--port", str(free_port()), cwd=tmp_path)
    assert (outcome.returncode, f'{name} is "{value}"' in outcome.stderr) == (1, True)


def test_the_manual_names_every_total():
    manual = (ROOT / "docs/telemetry.md").read_text()
    documented = re.findall(r"`tierwise\.((?!js`|db`)[a-z_.]+)`", manual)
    assert documented == [instrument.name for instrument in INSTRUMENTS]
