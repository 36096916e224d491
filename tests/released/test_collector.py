"""Today's collector takes over a released one's database, and answers on all of its routes."""

import json
import time
from urllib.request import urlopen

from tests.collector.conftest import db, postgres  # noqa: F401
from tests.released.comparing import lost
from tests.released.versions import TODAY
from tests.support.fleet import pipeline_batch, request, wait_until

ROUTES = """
import json
from tierwise.collector.app import Settings, make_app
routes = make_app(Settings(":memory:")).routes
print(json.dumps([route.path for route in routes if "GET" in route.methods]))
"""
EVERY_DIMENSION = "release,tier,cohort,variant,backend,browser,device_id"


def batch(visit, sequence=0, **more):
    """As the released page script sends it, with every field."""
    plan = {"variant": "int8-224", "backend": "wasm", "threads": 2}
    stages = dict.fromkeys(("total", "preprocess", "run", "decode", "decide"), {"180": 3, "250": 1})  # noqa: RUF024
    return {
        "format": 1,
        "visit": f"{visit:032x}",
        "sequence": sequence,
        "release": "a" * 64,
        "tier": "mid",
        "cohort": "béta",
        "browser": "Chrome",
        "device_id": f"gate-{visit}",
        "device": {"gpu": "none", "cores": 4, "memory_mb": 8192, "cpu_score": 100},
        "startup_bucket": None if sequence else 340,
        "summary": {"plan": plan, "p95_bucket": 250, "within_budget": bool(sequence)},
        "frames": [{"plan": plan, "budget_ms": 200, "late": 1, "dropped": 2, "stages": stages}],
        "incidents": [{"plan": plan, "kind": "plan_change", "reason": "overrun", "count": 2}],
        "lost_batches": 1,
        **more,
    }


def readings(collector):
    metrics = request(f"{collector.url}/metrics")[1].splitlines()
    samples = dict(line.rsplit(" ", 1) for line in metrics if not line.startswith("#"))
    return {"all": collector.report(""), "rows": collector.report(EVERY_DIMENSION), **samples}


def test_its_database_gives_the_same_reports_and_goes_on_counting(released, db):  # noqa: F811
    batches = [batch(1), batch(1, sequence=2), batch(2, tier="low"), batch(3, cohort="")]
    with released.collector(db) as collector:
        assert {collector.post(one) for one in batches} == {204}
        then = readings(collector)
    assert (then["all"][0]["count"], len(then["rows"])) == (16, 3) and len(then) > 10

    with TODAY.collector(db) as collector:
        assert lost(then, readings(collector)) == []
        assert {collector.post(one) for one in batches} == {204}
        assert lost(then, readings(collector)) == []
        assert {collector.post(one) for one in (batch(1, sequence=1), batch(4))} == {204}
        [row] = collector.report("")
    assert (row["count"], row["visits"]) == (24, 4)


def test_its_releases_are_put_in_the_order_in_which_they_came(released, db):  # noqa: F811
    with released.collector(db) as collector:
        assert collector.post(batch(1, release="f" * 64)) == 204
        second = int(time.time())  # it kept no finer time
        wait_until(lambda: int(time.time()) > second)
        assert collector.post(batch(2, release="e" * 64)) == 204
    with TODAY.collector(db) as collector:
        assert collector.post(batch(3, release="d" * 64)) == 204
        rows = collector.report("release")
    assert [row["release"][0] for row in rows] == list("fed")
    assert [sum(n for _, n in row["late_distribution"]) for row in rows] == [1, 1, 1]


def test_a_pipelines_two_batches_count_as_todays_one(collector):
    """A released script sends the stages in a batch of their own."""
    one = pipeline_batch(1, fresh=2, carried=6, cohort="one")
    two = pipeline_batch(2, fresh=2, carried=6, cohort="two")
    frames = {**two, "format": 1, "pipelines": []}
    stages = {**two, "sequence": 1, "frames": []}
    assert {collector.post(sent) for sent in (one, stages, frames)} == {204}
    rows = {row.pop("cohort"): row for row in collector.report("cohort")}
    assert (rows["two"]["count"], rows["two"]["carried_frames"]) == (2, 6)
    assert rows["two"] == rows["one"]


def test_each_of_its_routes_answers(released, collector):
    routes = json.loads(released.python("-c", ROUTES))
    pages = [path for path in routes if "." not in path]  # the dashboard's files are its own affair
    assert {"/", "/health", "/metrics", "/v1/report"} <= set(pages)
    for path in pages:
        with urlopen(collector.url + path) as answer:
            assert answer.status == 200


def test_its_matrix_report_is_held_against_the_fleet(released, tmp_path):
    report = released.reports / "matrix.json"
    [tier] = json.loads(report.read_text())["tiers"]
    with TODAY.collector(tmp_path / "fleet.db") as collector:
        assert collector.post(batch(1)) == 204
    arguments = ("parity", "--matrix", report, "--json")
    found = json.loads(TODAY.tierwise(*arguments, TIERWISE_DB=str(tmp_path / "fleet.db")))
    assert (found["slowest_tier"], found["ci_cpu_score"]) == ("kiosk", tier["cpu_score"])
