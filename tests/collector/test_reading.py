import csv
import json
import time
from datetime import datetime

import pytest

from tests.support.fleet import (
    DEVICE,
    RELEASE_ID,
    batch,
    failed_start,
    idle_visit,
    write,
)
from tests.support.projects import tierwise_in_process
from tests.support.simulation import World
from tests.support.typical import OFFICE_LAPTOP, RELEASE
from tierwise.collector.fleet import baseline_from_fleet
from tierwise.collector.report import Selection
from tierwise.core.choose.facts import BaselineRead
from tierwise.published import current_id

MARKUP = "=<img src=x onerror=alert(1)>"


@pytest.fixture
def db(tmp_path):
    return str(tmp_path / "tierwise.db")


def test_report_gives_json_and_csv_and_can_fail_on_a_missed_budget(store, tmp_path):
    write(store, batch(1, [100] * 9, cohort=MARKUP), batch(2, [300], cohort="slow"))
    first, _ = json.loads(tierwise_in_process("report", "--json", cwd=tmp_path).stdout)
    assert (first["tier"], first["cohort"], first["count"]) == ("mid", MARKUP, 9)
    assert first["p50_ms"] == first["p95_ms"] == pytest.approx(100, rel=0.011)
    rows = list(
        csv.DictReader(tierwise_in_process("report", "--csv", cwd=tmp_path).stdout.splitlines())
    )
    assert [row["cohort"] for row in rows] == [f"'{MARKUP}", "slow"]
    outcomes = [
        tierwise_in_process("report", "--fail-over-budget", "--where", f"cohort={c}", cwd=tmp_path)
        for c in (MARKUP, "slow")
    ]
    assert [outcome.returncode for outcome in outcomes] == [0, 1]


@pytest.mark.parametrize(
    ("ci_score", "status", "advice"), [(0.2, 0, ""), (0.5, 1, "cpu_slowdown = 8")]
)
def test_parity_names_the_slow_down_that_would_match_the_fleet(
    store, tmp_path, ci_score, status, advice
):
    write(
        store,
        *(batch(n, device={**DEVICE, "cpu_score": s}) for n, s in enumerate((0.12, 0.25, 0.25, 2))),
    )
    tiers = [("fast", 2, 1), ("phone", ci_score, 4), ("skipped", None, 1)]
    data = [
        dict(zip(("name", "cpu_score", "slowdown_at_start"), tier, strict=True)) for tier in tiers
    ]
    (tmp_path / "matrix.json").write_text(json.dumps({"tiers": data}))
    outcome = tierwise_in_process("parity", "--matrix", "matrix.json", cwd=tmp_path)
    assert (outcome.returncode, advice in outcome.stderr) == (status, True)


def test_the_fleets_baseline_ignores_small_classes_wild_reports_and_lucky_survivors(store):
    gave_up = {
        "plan": {"variant": "int8-224", "backend": "wasm"},
        "kind": "gave_up",
        "reason": "overrun",
    }
    write(
        store,
        *(batch(n, [120], variant="int8-160", incidents=[gave_up]) for n in range(20)),
        *(batch(n, [150]) for n in range(20, 25)),
        *(batch(n, [0.1] * 5000, variant="int8-160") for n in range(25, 28)),
        batch(99, device={**DEVICE, "cores": 64}),
    )
    baseline = baseline_from_fleet(store, Selection(), {RELEASE_ID: RELEASE}, least_visits=20)
    figures = {entry.plan: entry.sustained_p95_ms for entry in baseline.entries}
    assert figures == pytest.approx({"int8-160@wasm": 120, "int8-224@wasm": 300}, rel=0.011)
    knowledge = World(OFFICE_LAPTOP).knowledge.after(BaselineRead(baseline))
    assert knowledge.ranking()[0].plan.id == "int8-160@wasm"


def test_making_a_fleet_baseline_twice_counts_no_visit_twice(store, db, tiny, tmp_path):
    write(store, *(batch(n, variant="int8-64", release=current_id(tiny)) for n in range(20)))
    for _ in range(2):
        tierwise_in_process(
            "baseline", "--from-fleet", "--db", db, "--out", tmp_path / "b.json", cwd=tiny.parent
        )
    assert [
        entry["runs"] for entry in json.loads((tmp_path / "b.json").read_text())["entries"]
    ] == [20]


def test_report_shows_each_budget_each_kind_of_visit_and_releases_by_first_sight(store, tmp_path):
    write(store, batch(1, [100] * 3, budget_ms=125), batch(2, [350], budget_ms=400))
    write(
        store, idle_visit(3), batch(4, [300], release="0" * 64), failed_start(5, release="0" * 64)
    )
    text = tierwise_in_process("report", "--by", "release", cwd=tmp_path).stdout
    old, new, old_visits, new_visits = (line.split() for line in text.splitlines() if "." in line)
    assert (old[0], old[-2:], new[0], new[-2:]) == (
        "a" * 12,
        ["125-400", "0.0"],
        "0" * 12,
        ["200.0", "1.0"],
    )
    assert old_visits[2:] == ["3", "2", "0", "0", "1", "1.0"]
    assert new_visits[2:] == ["2", "0", "1", "1", "0", "0.0"]
    assert time.time() - datetime.fromisoformat(new_visits[1]).timestamp() < 600
