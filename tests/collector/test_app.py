import base64
import json
import shutil
import subprocess

import pytest

from tests.support.fleet import Collector, batch, free_port, pipeline_batch, request, wait_until
from tests.support.projects import tierwise, tierwise_in_process

pytestmark = pytest.mark.slow
GOOD = batch(1)
FRAMES = GOOD["frames"][0]
STAGED = pipeline_batch(1, fresh=1, carried=2)
PIPELINE = STAGED["pipelines"][0]
STAGE = PIPELINE["stages"]["model"]


@pytest.fixture(scope="module")
def collector(tmp_path_factory):
    with Collector(tmp_path_factory.mktemp("fleet") / "fleet.db") as running:
        yield running


@pytest.mark.parametrize(
    ("body", "status"),
    [
        (b"{", 400),
        (b"\xff\xfe", 400),
        (b"[" * 60_000, 400),
        (b" " * 70_000, 413),
        ({**GOOD, "format": 3}, 400),
        ({**STAGED, "format": 1}, 400),
        ({**STAGED, "pipelines": [{**PIPELINE, "carried_late": 3}]}, 400),
        ({**STAGED, "pipelines": [{**PIPELINE, "stages": {"<b>": STAGE}}]}, 400),
        ({**STAGED, "pipelines": [{**PIPELINE, "stages": dict.fromkeys("abcdefghi", STAGE)}]}, 400),
        ({**GOOD, "predictions": []}, 400),
        ({**GOOD, "cohort": "x" * 65}, 400),
        ({**GOOD, "cohort": "a\0b"}, 400),
        ({**GOOD, "cohort": "\ud800"}, 400),
        ({**GOOD, "frames": [{**FRAMES, "stages": {"total": {"9999": 1}}}]}, 400),
        ({**GOOD, "frames": [{**FRAMES, "stages": {"total": {"100": -1}}}]}, 400),
        ({**GOOD, "frames": [{**FRAMES, "stages": {"total": {"100": 10**12}}}]}, 400),
        ({**GOOD, "frames": [{**FRAMES, "budget_ms": float("nan")}]}, 400),
        ({**GOOD, "frames": [{**FRAMES, "late": 2}]}, 400),
    ],
    ids=range(18),
)
def test_what_is_malformed_or_absurd_changes_nothing(collector, body, status):
    assert collector.post(body) == status
    assert collector.report() == []


def test_by_default_only_this_machines_pages_send_and_read(collector):
    assert collector.post(GOOD, Origin="https://elsewhere.example") == 403
    assert request(f"{collector.url}/v1/report", Host="elsewhere.example")[0] == 403
    assert 'Did you mean "tier"' in request(f"{collector.url}/v1/report?by=teir")[1]


def test_the_url_gives_a_batchs_age_and_takes_short_ids(tmp_path):
    with Collector(tmp_path / "fleet.db") as collector:
        sent = [request(f"{collector.url}/v1/batches?age_s={s}", GOOD)[0] for s in (-1, 200_000)]
        assert sent == [400, 204]
        asked = f"{collector.url}/v1/report?release={GOOD['release'][:12]}&hours="
        assert [len(json.loads(request(f"{asked}{hours}")[1])) for hours in (24, 72)] == [0, 1]
    for start, rows in (("a" * 12, 1), ("b" * 12, 0)):
        options = ("--db", "fleet.db", "--where", f"release={start}", "--json")
        assert len(json.loads(tierwise_in_process("report", *options, cwd=tmp_path).stdout)) == rows


def test_origins_token_rate_and_a_clean_shutdown(tmp_path):
    options = ("--origin", "https://App.example/", "--token", "s3cret", "--rate", "3")
    with Collector(tmp_path / "fleet.db", *options) as collector:
        assert collector.post(GOOD, Origin="http://localhost") == 403
        assert collector.post(GOOD, Origin="https://app.example") == 204
        assert 429 in {collector.post(GOOD) for _ in range(60)}
        basic = "Basic " + base64.b64encode(b"anyone:s3cret").decode()
        for path in ("/", "/metrics", "/v1/report"):
            statuses = [
                request(collector.url + path, Authorization=a)[0]
                for a in ("", "Bearer no", "Bearer s3cret", basic)
            ]
            assert statuses == [401, 401, 200, 200]
        collector.process.terminate()
        log, _ = collector.process.communicate()
    assert (collector.process.returncode, "shutdown complete" in log) == (0, True)
    assert b"127.0.0.1" not in (tmp_path / "fleet.db").read_bytes()


def test_beyond_loopback_it_does_not_start_without_a_token(tmp_path):
    outcome = tierwise("collect", cwd=tmp_path, TIERWISE_HOST="127.0.0.2")
    assert (outcome.returncode, "Set TIERWISE_TOKEN" in outcome.stderr) == (1, True)


@pytest.mark.skipif(not shutil.which("prometheus"), reason="Prometheus is not installed")
def test_a_real_prometheus_reads_the_metrics(tmp_path):
    cohort, address = 'a "quoted\\" one', f"127.0.0.1:{free_port()}"
    with Collector(tmp_path / "fleet.db") as collector:
        collector.post(batch(1, [40] * 90 + [250] * 10, cohort=cohort))
        job = {
            "job_name": "t",
            "scrape_interval": "1s",
            "static_configs": [{"targets": [collector.url[7:]]}],
        }
        (tmp_path / "prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))
        command = [
            "prometheus",
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=data",
            f"--web.listen-address={address}",
        ]
        with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL) as prometheus:

            def query():
                status, text = request(
                    f"http://{address}/api/v1/query?query=histogram_quantile(0.95,tierwise_frame_seconds_bucket)"
                )
                return status == 200 and json.loads(text)["data"]["result"]

            try:
                [series] = wait_until(query)
            finally:
                prometheus.kill()
    assert (series["metric"]["cohort"], float(series["value"][1])) == (cohort, pytest.approx(0.25))
