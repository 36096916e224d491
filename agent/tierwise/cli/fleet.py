"""Commands that receive and read the fleet's telemetry."""

import csv
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option

from tierwise.cli.console import say, show, show_json, show_table
from tierwise.cli.options import AsJson, needing_extra
from tierwise.errors import TierwiseError
from tierwise.formats.schema import NonNegative, Reader, to_data
from tierwise.textfiles import read_json

if TYPE_CHECKING:
    from tierwise.collector.report import Selection
    from tierwise.collector.store import Store

DEFAULT_DB = "tierwise.db"
Db = Annotated[str, Option(envvar="TIERWISE_DB", help="A SQLite file, or postgresql://…")]
Days = Annotated[float, Option(min=0, max=10_000, help="How far back to look.")]
Where = Annotated[list[str] | None, Option(metavar="KEY=VALUE", help="Such as cohort=beta.")]
SHOWN = ("count", "p50_ms", "p95_ms", "p99_ms", "budget_ms", "late_share")
OF_VISITS = ("visits", "within", "over", "failed", "idle", "visits_within_budget")
CARRIED = ("carried_frames", "carried_p95_ms")
OF_A_STAGE = ("stage", "frames", "runs", "carried_frames", "p50_ms", "p95_ms")
# A p95 holds if no more than this share of frames, or of visits, misses it.
MISSES_ALLOWED = 0.05


def collect(
    db: Db = DEFAULT_DB,
    host: Annotated[str, Option(envvar="TIERWISE_HOST")] = "127.0.0.1",
    port: Annotated[int, Option(envvar=["TIERWISE_PORT", "PORT"])] = 8100,
    origin: Annotated[
        list[str] | None,
        Option(envvar="TIERWISE_ORIGINS", help="Pages that may send. Default: this machine's."),
    ] = None,
    token: Annotated[str | None, Option(envvar="TIERWISE_TOKEN", help="Needed to read.")] = None,
    rate: Annotated[
        int, Option(min=1, envvar="TIERWISE_RATE", help="Batches a second from one address.")
    ] = 200,
    retention_days: Annotated[int, Option(min=1, envvar="TIERWISE_RETENTION_DAYS")] = 90,
    otlp: Annotated[
        bool,
        Option("--otlp", envvar="TIERWISE_OTLP", help="Forward to OTEL_EXPORTER_OTLP_ENDPOINT."),
    ] = False,
) -> None:
    """Receive telemetry, and serve the dashboard and /metrics."""
    with needing_extra("collector"):
        from tierwise.collector.app import Settings, make_app, serve
    origins = tuple(name for names in origin or () for name in names.split(",") if name)
    settings = Settings(db, host, port, origins, token, rate, retention_days, otlp)
    serve(make_app(settings), settings)


def report(
    db: Db = DEFAULT_DB,
    by: Annotated[str, Option(help="What to group by, with commas.")] = "tier,cohort",
    days: Days = 7,
    where: Where = None,
    as_json: AsJson = False,
    as_csv: Annotated[bool, Option("--csv", help="Print CSV.")] = False,
    fail_over_budget: Annotated[
        bool, Option("--fail-over-budget", help="Exit with 1 if a row misses its budget.")
    ] = False,
) -> None:
    """Print the fleet's latency."""
    store, selection = open_fleet(db, days, where)
    from tierwise.collector import report

    dimensions = [name.strip() for name in by.split(",") if name.strip()]
    rows = report.report(store, dimensions, selection, detailed=not as_csv)
    if as_json:
        show_json(rows)
    elif as_csv:
        csv.writer(sys.stdout).writerows([*rows[:1], *(map(_inert, row.values()) for row in rows)])
    else:
        _show_report(dimensions, [_for_reading(row) for row in rows])
    _warn_of_overflow(report.report(store, [], selection, detailed=True) if as_csv else rows)
    if not rows:
        say("No telemetry was reported in this period.")
    missed = [row for row in rows if _misses_budget(row)]
    if fail_over_budget and (missed or not rows):
        for row in missed:
            say(f"Over budget: {', '.join(f'{name}={row[name]}' for name in dimensions)}")
        raise Exit(1)


@dataclass(frozen=True)
class _TierScore:
    name: str
    cpu_score: NonNegative | None = None
    slowdown_at_start: NonNegative = 1


@dataclass(frozen=True)
class _MatrixReport:
    tiers: tuple[_TierScore, ...] = ()


def parity(
    db: Db = DEFAULT_DB,
    matrix: Annotated[Path, Option(help="From `tierwise matrix`.")] = Path(
        "matrix-report/matrix.json"
    ),
    days: Days = 7,
    where: Where = None,
    as_json: AsJson = False,
) -> None:
    """Fail if even the matrix's slowest device is faster than the fleet's median."""
    store, selection = open_fleet(db, days, where)
    from tierwise.collector import fleet

    reader = Reader(str(matrix), code="bad_file", skips_unknown_keys=True)
    results = reader.read(_MatrixReport, read_json(matrix)).tiers
    tiers = {t.name: (t.cpu_score, t.slowdown_at_start) for t in results if t.cpu_score}
    if not tiers:
        raise TierwiseError(
            "bad_file", f"{matrix} has no test device that ran. Run `tierwise matrix`."
        )
    found = fleet.parity(store, selection, tiers)
    if as_json:
        show_json({**to_data(found), "holds": found.holds})
    else:
        show(f"The matrix's slowest device, {found.slowest_tier}, scores {found.ci_cpu_score}.")
        show(f"The median of {found.visits} visits scores {found.fleet_cpu_score}.")
    if not found.holds:
        cure = f"cpu_slowdown = {found.needed_slowdown:g} for {found.slowest_tier} in tiers.toml"
        say(f"CI is faster than the fleet. Set {cure}.")
        raise Exit(1)


def open_fleet(db: str, days: float, where: list[str] | None) -> "tuple[Store, Selection]":
    with needing_extra("collector"):
        from tierwise.collector.database import Database
        from tierwise.collector.report import Selection
        from tierwise.collector.store import Store
    filters = {key: value for key, _, value in (pair.partition("=") for pair in where or ())}
    return Store(Database(db, only_reads=True)), Selection(round(24 * days), filters)


def _warn_of_overflow(rows: list[dict[str, Any]]) -> None:
    batches: Counter[str] = Counter()
    for row in rows:
        batches.update(row["overflow"])
    for field, count in sorted(batches.items()):
        what = "combinations of labels" if field == "group" else f"values of {field}"
        say(f'There were too many {what}. Batches counted as "other": {count:,}.')


def _for_reading(row: dict[str, Any]) -> dict[str, Any]:
    least, most = row["min_budget_ms"], row["max_budget_ms"]
    return {
        **row,
        "release": row.get("release", "")[:12],
        "budget_ms": row["budget_ms"] if least == most else f"{least:g}-{most:g}",
        "within": row["within_budget_visits"],
        "over": row["over_budget_visits"],
        "failed": row["failed_visits"],
        "idle": row["idle_visits"],
    }


def _show_report(dimensions: list[str], rows: list[dict[str, Any]]) -> None:
    is_any_carried = any(row["carried_frames"] for row in rows)
    _show_rows((*dimensions, *SHOWN, *(CARRIED if is_any_carried else ())), rows)
    show("")
    date = ["first_seen"] if "release" in dimensions else []
    _show_rows((*dimensions, *date, *OF_VISITS), rows)
    if stages := [{**row, **s, "stage": s["name"]} for row in rows for s in row["stages"]]:
        show("")
        _show_rows((*dimensions, *OF_A_STAGE), stages)


def _show_rows(columns: tuple[str, ...], rows: list[dict[str, Any]]) -> None:
    show_table(
        columns, (("-" if row[c] in (None, "") else row[c] for c in columns) for row in rows)
    )


def _misses_budget(row: dict[str, Any]) -> bool:
    """Frames whose result was carried forward can make a row miss its budget, but they cannot make
    it pass. A row with no other frames therefore misses."""
    within = row["visits_within_budget"]
    return (
        max(row["late_share"] or 0, row["carried_late_share"] or 0) > MISSES_ALLOWED
        or (within is not None and within < 1 - MISSES_ALLOWED)
        or row["carried_frames"] > row["count"] == 0
    )


def _inert(cell: object) -> object:
    """Escapes a label that starts like a formula, because a spreadsheet would run it."""
    return (
        f"'{cell}"
        if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
        else cell
    )
