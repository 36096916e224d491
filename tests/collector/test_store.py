"""Each test runs on SQLite and on PostgreSQL."""

import random
import time

import numpy as np
import pytest
import sqlalchemy as sa
from hypothesis import given
from hypothesis import strategies as st

from tests.support.fleet import batch, write
from tierwise.collector import database
from tierwise.collector.report import Selection, report
from tierwise.collector.rollup import Visit


def whole(store, hours=24 * 365):
    [row] = report(store, [], Selection(hours))
    return row


@given(st.lists(st.integers(0, 30)))
def test_a_visit_admits_each_batch_once_in_any_order(sequences):
    visit = Visit(0)
    assert [n for n in sequences if visit.admit(n)] == list(dict.fromkeys(sequences))


def test_shuffled_and_repeated_batches_give_exact_counts_and_close_quantiles(store):
    latencies = np.random.default_rng(0).lognormal(4, 0.6, (20, 5, 30))
    batches = [batch(v, latencies[v, n].tolist(), n) for v in range(20) for n in range(5)] * 2
    random.Random(0).shuffle(batches)
    for at in range(0, 200, 7):
        write(store, *batches[at : at + 7])
    for row in (whole(store), whole(store, hours=2)):
        assert (row["count"], row["visits"]) == (3000, 20)
        for rank in (50, 95, 99):
            exact = np.percentile(latencies, rank, method="inverted_cdf")
            assert row[f"p{rank}_ms"] == pytest.approx(exact, rel=0.012)


def test_one_long_visit_cannot_hide_many_slow_ones(store):
    write(
        store,
        *(batch(0, [20] * 1000, n) for n in range(9)),
        *(batch(v, [400]) for v in range(1, 10)),
    )
    row = whole(store)
    assert row["p95_ms"] < 21 < 390 < row["visit_p95_ms"]
    assert row["visits_within_budget"] == 0.1


def test_a_visit_is_counted_by_its_latest_summary(store):
    write(store, batch(1, [50], 0), days_ago=1)
    write(store, batch(1, [300], 2, variant="int8-96"), batch(1, [50], 1))
    rows = report(store, ["variant"], Selection())
    assert [(r["variant"], r["count"], r["visits"], r["visits_within_budget"]) for r in rows] == [
        ("int8-224", 2, 0, None),
        ("int8-96", 1, 1, 0),
    ]


def test_releases_keep_the_order_of_first_sight_within_a_commit_and_after_a_rollback(store):
    write(store, batch(0, release="d" * 64), days_ago=40)
    write(store, batch(1, release="c" * 64), batch(2, release="b" * 64), batch(3, release="d" * 64))
    store.forget(30, int(time.time()))
    assert [row["release"][0] for row in report(store, ["release"], Selection(1))] == list("dcb")


def test_old_data_is_forgotten_but_prometheus_counters_do_not_fall(store):
    write(store, batch(1), days_ago=40)
    write(store, batch(2))
    store.forget(30, int(time.time()))
    assert whole(store)["count"] == 1
    assert [sum(metrics["total"].values()) for _, _, metrics in store.read("all")] == [2]
    with store.database.engine.connect() as connection:
        assert len(connection.execute(sa.select(database.visits)).all()) == 1


def test_a_batch_that_waited_on_its_device_counts_when_it_was_made(store):
    write(store, batch(1, [300] * 5, age_s=2 * 86_400), batch(2, [50]))
    write(store, batch(1, [50] * 2, sequence=1))
    day, week = (report(store, [], Selection(hours))[0] for hours in (24, 168))
    assert (day["count"], day["late_share"], day["visits"]) == (3, 0, 1)
    assert (week["count"], week["visits"]) == (8, 2)
