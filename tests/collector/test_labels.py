"""Floods of label values. Each test runs on SQLite and on PostgreSQL."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.fleet import DEVICE, batch, recorded, staged_result, write
from tests.support.projects import tierwise_in_process
from tierwise.collector import labels
from tierwise.collector.fleet import parity
from tierwise.collector.metrics import FleetMetrics
from tierwise.collector.report import Selection, report
from tierwise.collector.store import Store

FLOODS = {
    "cohort": lambda n: {"cohort": f"c{n}"},
    "tier": lambda n: {"tier": f"t{n}"},
    "release": lambda n: {"release": f"{n:064x}"},
    "browser": lambda n: {"browser": f"Chrome {n}"},
    "device": lambda n: {"device": {**DEVICE, "cores": n + 1}},
    "device_id": lambda n: {"device_id": f"d{n}"},
    "variant": lambda n: {"variant": f"v{n}"},
}


def visits_by(store, field, hours=1):
    return {row[field]: row["visits"] for row in report(store, [field], Selection(hours))}


def whole(store):
    return report(store, [], Selection(1), detailed=True)[0]


def scraped(store, name="tierwise_frame_seconds_count", label="cohort"):
    families = text_string_to_metric_families(FleetMetrics(store).text().decode())
    samples = [sample for family in families for sample in family.samples if sample.name == name]
    return {
        value: sum(sample.value for sample in samples if sample.labels[label] == value)
        for value in {sample.labels[label] for sample in samples}
    }


def users(day, count=250):
    return [batch(1000 * day + n, cohort=f"user-{day}-{n}") for n in range(count)]


@pytest.fixture
def small_limits(monkeypatch):
    monkeypatch.setattr(labels, "USUAL_MOST_VALUES", 3)
    monkeypatch.setattr(labels, "MOST_VALUES", {"group": 99, "series": 99})


def test_a_daily_flood_shuts_out_neither_the_default_nor_an_established_cohort(store, db, tmp_path):
    write(store, *users(3), days_ago=3)
    write(store, batch(1, cohort="zeta"), batch(2, cohort="zeta"), *users(2), days_ago=2)
    write(store, *users(1), days_ago=1)
    write(store, *users(9), batch(3, cohort="zeta"), batch(4), batch(5, cohort="new"))
    store.forget(90, int(time.time()))
    write(Store(store.database), *users(9))  # duplicates, to a collector that has just started
    found = visits_by(store, "cohort")
    assert (len(found), found["zeta"], found[""], found["other"]) == (203, 1, 1, 51)
    assert whole(store)["overflow"] == {"cohort": 51}
    for flags in ((), ("--json",), ("--csv",)):
        said = tierwise_in_process("report", "--db", db, "--days", "0", *flags, cwd=tmp_path).stderr
        assert 'too many values of cohort. Batches counted as "other": 51.' in said
    assert scraped(store, "tierwise_overflow_batches_total", "label") == {
        "cohort": 50 + 51 + 50 + 51
    }
    counters = scraped(store)
    assert (len(counters), counters["zeta"]) == (403, 3)


@pytest.mark.parametrize("field", FLOODS)
def test_every_label_overflows_into_other(store, small_limits, field):
    write(store, batch(99, **FLOODS[field](99)), days_ago=1)
    write(store, *(batch(n, **FLOODS[field](n)) for n in range(5)), batch(98, **FLOODS[field](99)))
    found = visits_by(store, field)
    assert (found.pop("other"), list(found.values())) == (2, [1] * 4)
    assert (whole(store)["count"], whole(store)["overflow"]) == (6, {field: 2})
    assert parity(store, Selection(1), {"phone": (1, 1)}).visits == (4 if field == "device" else 6)


def test_stages_and_reasons_overflow_and_leave_the_metrics_when_idle(store, small_limits):
    def named(visit, names):
        staged = recorded(visit, [staged_result(9, **dict.fromkeys(names, (1, 5)))])
        return {**staged, "incidents": [{"plan": {}, "kind": "error", "reason": n} for n in names]}

    write(store, named(1, "xy"), days_ago=2)
    write(store, named(2, "abcde"))
    row, expected = whole(store), {"a": 1, "b": 1, "c": 1, "other": 2}
    assert {stage["name"]: stage["frames"] for stage in row["stages"]} == expected
    assert row["overflow"] == {"stage": 1, "reason": 1}
    assert scraped(store, "tierwise_stage_runs_total", "stage") == expected
    assert scraped(store, "tierwise_incidents_total", "reason") == expected


def test_too_many_combinations_lose_their_device_first_and_never_an_established_cohort(
    store, monkeypatch
):
    monkeypatch.setattr(labels, "MOST_VALUES", {"group": 1, "group_without_device": 1})
    write(store, batch(9, cohort="beta", tier="low"), days_ago=1)
    cohorts = ("a", "b", "c", "beta", "")
    write(store, *(batch(n, cohort=cohort) for n, cohort in enumerate(cohorts)))
    rows = report(store, ["cohort", "tier", "browser"], Selection(1))
    assert [(row["cohort"], row["tier"], row["browser"], row["visits"]) for row in rows] == [
        ("", "other", "other", 1),
        ("a", "mid", "unknown", 1),
        ("b", "mid", "other", 1),
        ("beta", "other", "other", 1),
        ("other", "other", "other", 1),
    ]
    assert whole(store)["overflow"] == {"group": 4}


def test_cohorts_on_many_tiers_do_not_multiply_the_metrics(store):
    write(store, *(batch(n, cohort=f"c{n // 5}", tier=f"t{n % 5}") for n in range(1000)))
    assert len(FleetMetrics(store).text()) < 1_500_000
    assert (sum(scraped(store).values()), scraped(store)["other"]) == (1000, 800)
    assert (len(visits_by(store, "cohort")), whole(store)["overflow"]) == (200, {})


def test_an_idle_cohort_loses_its_place_and_its_counters_go_on_when_it_returns(store, small_limits):
    write(store, batch(1, [50] * 7, cohort="back"), batch(2, cohort="gone"), days_ago=8)
    store.forget(1, int(time.time()))
    assert scraped(store) == {}
    write(store, *(batch(n, cohort=c) for n, c in enumerate(("back", "a", "b", "gone"), 3)))
    assert scraped(store) == {"back": 8, "a": 1, "b": 1, "other": 1}


def test_collectors_share_one_limit(store):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: write(Store(store.database), *users(n, 80)), range(4)))
    found = visits_by(store, "cohort")
    assert (len(found), found["other"]) == (201, 120)
