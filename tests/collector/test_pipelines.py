"""From a recorder's batches to the report, /metrics and the dashboard."""

import json

import pytest
from playwright.sync_api import expect
from prometheus_client.parser import text_string_to_metric_families

from tests.support.fleet import Collector, batch, pipeline_batch, write
from tests.support.projects import tierwise_in_process
from tierwise.collector.metrics import FleetMetrics
from tierwise.collector.report import Selection, report


def about(ms):
    return pytest.approx(ms, rel=0.011)


def test_carried_frames_are_counted_apart_and_each_stage_has_its_times(store):
    staged = pipeline_batch(1, fresh=2, carried=98)
    write(store, staged, staged)
    [row] = report(store, [], Selection(), detailed=True)
    assert (row["count"], row["p50_ms"], row["late_share"]) == (2, about(300), 1)
    assert (row["visits"], row["visits_within_budget"], row["visit_p95_ms"]) == (1, 0, about(300))
    carried = [row[f"carried_{key}"] for key in ("frames", "share", "p95_ms", "late_share")]
    assert carried == [98, 0.98, about(20), 0]
    assert [list(stage.values()) for stage in row["stages"]] == [
        ["model", 100, 100, 0, about(16), about(16)],
        ["mesh", 2, 6, 98, about(256), about(256)],
    ]


def test_prometheus_gets_stages_and_carried_frames_apart(store):
    write(store, pipeline_batch(1, fresh=2, carried=5, carried_ms=250))
    families = text_string_to_metric_families(FleetMetrics(store).text().decode())
    found = {(s.name, s.labels.get("stage")): s.value for f in families for s in f.samples}
    assert {
        ("tierwise_frame_seconds_count", None): 2,
        ("tierwise_late_frames_total", None): 2,
        ("tierwise_carried_frame_seconds_count", None): 5,
        ("tierwise_late_carried_frames_total", None): 5,
        ("tierwise_stage_seconds_count", "model"): 7,
        ("tierwise_stage_runs_total", "mesh"): 6,
        ("tierwise_stage_carried_frames_total", "mesh"): 5,
    }.items() <= found.items()
    assert found["tierwise_stage_seconds_sum", "mesh"] == about(0.512)


@pytest.mark.parametrize("db", ["sqlite"], indirect=True)
@pytest.mark.parametrize(
    ("fresh", "fresh_ms", "carried_ms", "status"),
    [(1, 100, 20, 0), (1, 300, 20, 1), (1, 100, 300, 1), (0, 100, 20, 1)],
)
def test_carried_frames_can_fail_a_report_but_never_pass_it(
    store, db, tmp_path, fresh, fresh_ms, carried_ms, status
):
    write(store, pipeline_batch(1, fresh, 99, fresh_ms, carried_ms))
    outcome = tierwise_in_process("report", "--db", db, "--fail-over-budget", cwd=tmp_path)
    assert outcome.returncode == status
    assert "mesh" in outcome.stdout
    [row] = json.loads(tierwise_in_process("report", "--db", db, "--json", cwd=tmp_path).stdout)
    assert (row["count"], row["carried_frames"]) == (fresh, 99)


@pytest.mark.parametrize("db", ["sqlite"], indirect=True)
def test_the_dashboard_shows_stages_only_where_there_are_any(store, db, browsers):
    write(store, pipeline_batch(1, fresh=1, carried=3, cohort="faces"), batch(2, cohort="plain"))
    with Collector(db) as collector, browsers().new_context() as context:
        page = context.new_page()
        page.goto(collector.url)
        page.select_option("[name=cohort]", label="faces")
        expect(page.locator("#headline")).to_contain_text("carried frames75.0%")
        first = page.locator("#stages tr").nth(1).locator("td")
        expect(first).to_contain_text(["mid", "faces", "model"])
        page.select_option("[name=by]", "variant")
        expect(first).to_contain_text(["int8-224", "model"])
        mesh = ["", "mesh", "25.0%", "75.0%", "3.0", "253 ms", "253 ms"]
        expect(page.locator("#stages tr").last.locator("td")).to_have_text(mesh)
        page.select_option("[name=cohort]", label="plain")
        expect(page.locator("#pipelines")).to_be_hidden()
        expect(page.locator("#headline")).not_to_contain_text("carried")
