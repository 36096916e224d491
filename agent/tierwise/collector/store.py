"""Writes batches exactly once, reads their counts, and forgets what is old.

Collectors that share a PostgreSQL write side by side. A batch is marked as seen in the same
transaction that counts it, under a lock on its visit's row, so a duplicate or a crash cannot count
it twice. They cannot deadlock: a writer locks its visits and then its releases, each in the order
of their ids, its counts are in a shard of its own, and forgetting skips rows that are locked.
"""

import secrets
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any, Literal, NamedTuple

import msgspec
import sqlalchemy as sa

from tierwise.collector.batch import Batch
from tierwise.collector.database import (
    ROWS_A_STATEMENT,
    Database,
    labels,
    period_counts,
    releases,
    visits,
)
from tierwise.collector.labels import ESTABLISHED_DAYS, DailyLabels
from tierwise.collector.rollup import (
    DAY_S,
    HOUR_S,
    OTHER,
    STAGE_TIMES,
    Group,
    MetricCounts,
    Placements,
    Rollup,
    Visit,
    add,
    as_json,
    groups_of,
    names_of,
    stage_names,
)

Span = Literal["hour", "day", "all"]
HOURS_KEPT = 72
# Pages give up on a batch after 7 days, so no duplicate can come later than this.
VISIT_DAYS_KEPT = 8
ROWS_A_DELETION = 10_000
# The running totals, which are kept for ever, have these metrics and the times of stages. Visits
# are left out because they are recounted, and a total must never fall.
LASTING_METRICS = {
    "total",
    "incidents",
    "startup",
    "carried",
    "stage_runs",
    "stage_carried",
    "overflow",
}
LASTING_COUNTS = {"late", "dropped", "lost_batches", "carried_late"}

_read_counts = msgspec.json.Decoder(dict[str, dict[str, int]]).decode
_read_group = msgspec.json.Decoder(Group).decode
_read_visit = msgspec.json.Decoder(Visit).decode


class FirstSight(NamedTuple):
    microseconds: int
    only_day_is_known: bool


class Store:
    def __init__(self, database: Database) -> None:
        self.database = database
        self._lock_visits = database.upsert(visits, "day_s").returning(visits.c.id, visits.c.state)
        self._save_visits = database.upsert(visits, "day_s", "state")
        self._save_counts = database.upsert(period_counts, "counts")
        self._labels: DailyLabels | None = None
        self._labels_lock = threading.Lock()

    def write(self, batches: Sequence[Batch], now: float) -> None:
        """Counts the batches that are new, either all of them or none."""
        now_s = int(now)
        day_s, groups = now_s - now_s % DAY_S, [groups_of(batch) for batch in batches]
        placements = self._place(day_s, batches, (g for own in groups for g in own.values()))
        rollup, changed, named = Rollup(now_s, placements), {}, {}
        with self.database.writing() as connection:
            known = self._visits(connection, sorted({b.visit for b in batches}), now_s)
            for batch, own in zip(batches, groups, strict=True):
                visit = known.setdefault(batch.visit, Visit(now_s))
                if visit.seen_up_to < 0:
                    visit.began_s = now_s - batch.age_s
                if visit.admit(batch.sequence):
                    rollup.take(batch, visit, own)
                    changed[batch.visit] = visit
                    named[placements.groups[own[batch.summary.plan]].group.release] = True
            if changed:
                rows = [{"id": k, "day_s": day_s, "state": as_json(v)} for k, v in changed.items()]
                connection.execute(self._save_visits, rows)
                self._add(connection, rollup, placements)
                self._note_releases(connection, [id for id in named if id not in ("", OTHER)], now)

    def try_writing(self) -> None:
        """Commits a change that leaves nothing behind. It raises if the database refuses."""
        row = {"day_s": 0, "field": "health", "value": secrets.token_hex()}
        with self.database.writing() as connection:
            connection.execute(sa.insert(labels).values(row))
            connection.execute(sa.delete(labels).filter_by(**row))

    def read(
        self, span: Span, since_s: int = 0, before_s: int = 2**62
    ) -> Iterator[tuple[int, Group, MetricCounts]]:
        start_s = period_counts.c.start_s
        with self.database.engine.connect() as connection:
            is_wanted = (period_counts.c.span == span, start_s >= since_s, start_s < before_s)
            yield from _summed_shards(connection, *is_wanted)

    def totals(self, connection: sa.Connection, now_s: int) -> list[tuple[Group, MetricCounts]]:
        """The running totals of what was in use today or yesterday. The others stay in the
        database, so a series that comes back goes on from where it stopped."""
        recent = labels.c.day_s >= now_s - now_s % DAY_S - DAY_S
        names = sa.select(labels.c.field, labels.c.value).where(
            recent, labels.c.field.in_(("stage", "reason"))
        )
        in_use = {(field, value) for field, value in connection.execute(names)}
        in_use |= {("stage", OTHER), ("reason", OTHER)}
        series = sa.select(labels.c.value).where(recent, labels.c.field == "series")
        rows = _summed_shards(
            connection,
            period_counts.c.span == "all",
            period_counts.c.start_s == 0,
            period_counts.c.labels.in_(series),
        )
        return [(group, _only_names(metrics, in_use)) for _, group, metrics in rows]

    def first_sights(self) -> dict[str, FirstSight]:
        """By release. Empty if a report reads a database that no collector has migrated yet."""
        with self.database.engine.connect() as connection:
            if not sa.inspect(connection).has_table(releases.name):
                return {}
            return {id: FirstSight(*sight) for id, *sight in connection.execute(releases.select())}

    def forget(self, retention_days: int, now_s: int) -> None:
        today_s, oldest_s = now_s - now_s % DAY_S, now_s - retention_days * DAY_S
        is_old = sa.or_(
            sa.and_(period_counts.c.span == "day", period_counts.c.start_s + DAY_S <= oldest_s),
            sa.and_(
                period_counts.c.span == "hour",
                period_counts.c.start_s < max(oldest_s, now_s - HOURS_KEPT * HOUR_S),
            ),
        )
        self._delete(period_counts, is_old)
        self._delete(labels, labels.c.day_s < today_s - DAY_S)
        self._delete(visits, visits.c.day_s < today_s - VISIT_DAYS_KEPT * DAY_S)

    def _delete(self, table: sa.Table, is_old: sa.ColumnElement[bool]) -> None:
        """Uses many small transactions, so that batches can be written in between."""
        key = list(table.primary_key)
        some = sa.select(*key).where(is_old).limit(ROWS_A_DELETION)
        delete = sa.delete(table).where(sa.tuple_(*key).in_(some.with_for_update(skip_locked=True)))
        while True:
            with self.database.writing() as connection:
                if connection.execute(delete).rowcount < ROWS_A_DELETION:
                    return

    def _place(self, day_s: int, batches: Sequence[Batch], groups: Iterable[Group]) -> Placements:
        with self._labels_lock:
            # It is put back only on success, or it could remember labels that were rolled back.
            today, self._labels = self._labels, None
            if today is None or today.day_s != day_s:
                week = self.read("day", day_s - ESTABLISHED_DAYS * DAY_S, day_s)
                today = DailyLabels(self.database, day_s, ((g, counts) for _, g, counts in week))
            placements = today.place(groups, (name for one in batches for name in names_of(one)))
            self._labels = today
        return placements

    def _visits(self, connection: sa.Connection, ids: list[str], now_s: int) -> dict[str, Visit]:
        """No other collector can change these visits until the transaction ends."""
        if self.database.is_sqlite:
            query = sa.select(visits.c.id, visits.c.state).where(visits.c.id.in_(ids))
            rows = connection.execute(query)
        else:  # a row has to exist to be locked, so new visits are inserted here
            new = {"day_s": now_s - now_s % DAY_S, "state": as_json(Visit(now_s))}
            rows = connection.execute(self._lock_visits, [{"id": id, **new} for id in ids])
        return {row.id: _read_visit(row.state) for row in rows}

    def _add(self, connection: sa.Connection, rollup: Rollup, placements: Placements) -> None:
        series = {placed.group: placed.series for placed in placements.groups.values()}
        additions: dict[tuple[str, int], dict[str, list[MetricCounts]]] = defaultdict(
            lambda: defaultdict(list)
        )
        for (hour_s, group), metrics in rollup.additions.items():
            more, key = _with_text_keys(metrics), as_json(group)
            additions["hour", hour_s][key].append(more)
            additions["day", hour_s - hour_s % DAY_S][key].append(more)
            if group not in series:  # only a visit's earlier verdict is being taken back
                continue
            lasting: MetricCounts = {
                metric: counts
                for metric, counts in more.items()
                if metric in LASTING_METRICS or metric.startswith(STAGE_TIMES)
            }
            counts = {key: n for key, n in more.get("n", {}).items() if key in LASTING_COUNTS}
            additions["all", 0][as_json(series[group])].append({**lasting, "n": counts})
        rows, shard = [], self.database.take_shard(connection)
        for (span, start_s), by_labels in additions.items():
            where = {"span": span, "start_s": start_s, "shard": shard}
            stored = dict(_stored(connection, where, list(by_labels)))
            for key, pieces in by_labels.items():
                metrics = defaultdict(dict, _read_counts(stored.get(key, "{}")))
                for piece in pieces:
                    add(metrics, piece)
                # A negative count stays, since it takes back a visit that another shard counted.
                rows.append({**where, "labels": key, "counts": as_json(_keeping(metrics, bool))})
        connection.execute(self._save_counts, rows)

    def _note_releases(self, connection: sa.Connection, ids: list[str], now: float) -> None:
        known = set(connection.scalars(sa.select(releases.c.id).where(releases.c.id.in_(ids))))
        # A microsecond between the releases of one commit keeps them in the order of arrival.
        rows = [
            {
                "id": id,
                "first_seen_us": int(now * 10**6) + ids.index(id),
                "only_day_is_known": False,
            }
            for id in sorted(set(ids) - known)
        ]
        if rows:
            connection.execute(self.database.insert(releases).on_conflict_do_nothing(), rows)


def _stored(
    connection: sa.Connection, where: dict[str, Any], keys: list[str]
) -> Iterator[tuple[str, str]]:
    period = sa.select(period_counts.c.labels, period_counts.c.counts).filter_by(**where)
    for at in range(0, len(keys), ROWS_A_STATEMENT):
        some = period.where(period_counts.c.labels.in_(keys[at : at + ROWS_A_STATEMENT]))
        yield from connection.execute(some)


def _summed_shards(
    connection: sa.Connection, *conditions: sa.ColumnElement[bool]
) -> Iterator[tuple[int, Group, MetricCounts]]:
    key = (period_counts.c.start_s, period_counts.c.labels)
    rows = connection.execute(
        sa.select(*key, period_counts.c.counts).where(*conditions).order_by(*key)
    )
    for (start_s, group), (first, *others) in groupby(rows, lambda row: row[:2]):
        metrics = defaultdict(dict, _read_counts(first.counts))
        for shard in others:
            add(metrics, _read_counts(shard.counts))
        # A sum is negative if a visit was taken back from a period that has been forgotten.
        yield start_s, _read_group(group), dict(_keeping(metrics, lambda count: count > 0))


def _only_names(metrics: MetricCounts, in_use: set[tuple[str, str]]) -> MetricCounts:
    """Leaves out the stages and the incidents whose names are not in use."""
    for name in stage_names(metrics):
        if ("stage", name) not in in_use:
            del metrics[STAGE_TIMES + name]
    incidents = metrics.get("incidents", {}).items()
    metrics["incidents"] = {k: n for k, n in incidents if ("reason", k.split(":")[1]) in in_use}
    return metrics


def _with_text_keys(metrics: MetricCounts) -> MetricCounts:
    return {
        metric: {str(key): n for key, n in counts.items()} for metric, counts in metrics.items()
    }


def _keeping(metrics: MetricCounts, is_kept: Callable[[int], bool]) -> MetricCounts:
    for metric, counts in metrics.items():
        if min(counts.values(), default=1) <= 0:
            metrics[metric] = {key: n for key, n in counts.items() if is_kept(n)}
    return metrics
