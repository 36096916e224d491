"""The matrix's results as JSON, JUnit XML, Markdown and one HTML page."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from xml.etree import ElementTree

from jinja2 import Environment

from tierwise.assets import WEB
from tierwise.formats.schema import snake_keys, to_data
from tierwise.lab.checks.matrix import TierResult

COLUMNS = (
    *("device", "result", "tier", "plan", "changes", "agreement", "slowed"),
    *("budget ms", "late", "p50 ms", "p95 ms", "p99 ms"),
    *("first result", "download", "peak memory", "took"),
)
# A p95 holds if no more than this share of frames misses it.
MISSES_ALLOWED = 0.05
SOFTWARE_NOTE = "* On a software GPU. This predicts nothing about real GPUs, and is not gated."


def table_row(result: TierResult) -> tuple[str, ...]:
    if result.plan is None or result.p50_ms is None:
        return (result.name, result.status, *["-"] * (len(COLUMNS) - 3), _took(result.seconds))
    plans = dict.fromkeys(
        f"{p['variant']}@{p['backend']}" for p in (result.plan, *result.plan_changes[-1:])
    )
    mark = "*" if result.software_gpu else ""
    return (
        result.name,
        result.status,
        result.plan["tier"],
        " → ".join(plans),
        str(len(result.plan_changes)),
        "verified only" if result.agreement is None else f"{result.agreement:.3f}",
        f"{result.slowdown}x" if result.slowdown else "-",
        _budgets(result),
        f"{result.late_frames}/{len(result.latencies_ms)}",
        *(f"{ms:.0f}{mark}" for ms in (result.p50_ms, result.p95_ms, result.p99_ms)),
        f"{(result.first_result_ms or 0) / 1000:.1f} s",
        f"{(result.bytes or 0) / 1e6:.1f} MB",
        f"{result.peak_memory_mb} MB",
        _took(result.seconds),
    )


def narrow_tables(results: list[TierResult]) -> list[list[tuple[str, ...]]]:
    """Splits the table into two, each with a heading row, because the whole table is too wide for a
    terminal."""
    rows, half = [COLUMNS, *map(table_row, results)], COLUMNS.index("budget ms")
    return [[row[:half] for row in rows], [(row[0], *row[half:]) for row in rows]]


def verdict(results: list[TierResult]) -> str:
    statuses = {result.status for result in results}
    return next((status for status in ("failed", "passed") if status in statuses), "skipped")


def headline(results: list[TierResult]) -> str:
    counts = Counter(result.status for result in results)
    tally = ", ".join(f"{counts[status]} {status}" for status in ("passed", "failed", "skipped"))
    word = {"passed": "Passed", "failed": "Failed", "skipped": "No test device ran"}[
        verdict(results)
    ]
    return f"{word}: {tally}."


def _timing(results: list[TierResult]) -> str:
    if not results:
        return ""
    start = results[0].started_at.replace("T", " ").replace("Z", " UTC")
    return f"It began at {start} and took {_took(sum(result.seconds for result in results))}."


def _took(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes else f"{rest} s"


def _budgets(result: TierResult) -> str:
    return " → ".join(f"{ms:g}" for ms, _ in groupby(result.budgets_ms))


def _why_it_passed(result: TierResult) -> str:
    """Explains why a tier passed despite late frames. It is empty for any other tier."""
    late, frames = result.late_frames, len(result.latencies_ms)
    if result.status != "passed" or not late:
        return ""
    if late <= MISSES_ALLOWED * frames:
        reason = "The budget is for the p95, so one frame in twenty may miss it."
    elif result.software_gpu:
        reason = "Latency on a software GPU is not gated."
    elif result.max_p95_ms:
        limit = f"max_p95_ms of {result.max_p95_ms:g} ms"
        reason = f"Its p95 of {result.p95_ms} ms is within its {limit}."
    elif result.must_step_down:
        reason = "It is meant to overrun, and then to step down or say that it is over budget."
    else:
        reason = "Its latency is not gated. To gate it, set expect.max_p95_ms in tiers.toml."
    return f"{result.name} passed with {late} of {frames} frames over budget. {reason}"


def notes(results: list[TierResult]) -> list[str]:
    lines = [f"{r.name} {r.status}: {problem}" for r in results for problem in r.problems]
    lines += filter(None, map(_why_it_passed, results))
    lines += [line for result in results for line in _stage_notes(result)]
    return lines + [SOFTWARE_NOTE] * any(result.software_gpu for result in results)


def _stage_notes(result: TierResult) -> Iterator[str]:
    served = len(result.latencies_ms) + result.carried_frames
    if result.carried_frames:
        yield (
            f"{result.name}: {result.carried_frames} of {served} frames were carried, with a "
            f"p95 of {result.carried_p95_ms} ms. They are left out of the table."
        )
    if result.idle_stages:
        yield (
            f"{result.name}: the times leave out {', '.join(result.idle_stages)}, which never ran. "
            "Set the test device's `picture` to one that shows what the model looks for."
        )
    for stage in (stage for stage in result.stages.values() if stage.frames):
        yield (
            f"{result.name}: {stage.name} ran on {stage.frames} of {served} frames, with a p50 of "
            f"{stage.p50_ms} ms and a p95 of {stage.p95_ms} ms."
        )


def write_reports(folder: Path, release_id: str, results: list[TierResult]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    data = {
        "format": 1,
        "release": release_id,
        "verdict": verdict(results),
        "started_at": min((result.started_at for result in results), default=None),
        "seconds": round(sum(result.seconds for result in results), 1),
        "tiers": snake_keys(to_data(results)),
    }
    template = (WEB / "lab" / "report.html.jinja").read_text(encoding="utf-8")
    page = Environment(autoescape=True).from_string(template)
    rows = list(map(table_row, results))
    for name, text in {
        "matrix.json": json.dumps(data, indent=1),
        "junit.xml": _junit(results),
        "matrix.md": _markdown(release_id, results),
        "matrix.html": page.render(
            release=release_id,
            results=results,
            columns=COLUMNS,
            rows=rows,
            stage_notes=_stage_notes,
            software_note=SOFTWARE_NOTE,
            verdict=verdict(results),
            headline=headline(results),
            timing=_timing(results),
            budgets=_budgets,
            why_it_passed=_why_it_passed,
        ),
    }.items():
        (folder / name).write_text(text, encoding="utf-8")


def _junit(results: list[TierResult]) -> str:
    def count(status: str) -> str:
        return str(sum(result.status == status for result in results))

    totals = {"tests": str(len(results)), "failures": count("failed"), "skipped": count("skipped")}
    suite = ElementTree.Element("testsuite", totals, name="tierwise matrix")
    for result in results:
        case = ElementTree.SubElement(
            suite, "testcase", classname="tierwise", name=result.name, time=str(result.seconds)
        )
        if kind := {"failed": "failure", "skipped": "skipped"}.get(result.status):
            message = re.sub(r"[\x00-\x08\x0b-\x1f]", "", "\n".join(result.problems))
            ElementTree.SubElement(case, kind, message=message)
    return ElementTree.tostring(suite, encoding="unicode", xml_declaration=True)


def _markdown(release_id: str, results: list[TierResult]) -> str:
    def text(cell: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|&#!]", r"\\\g<0>", " ".join(cell.split()))

    rows = [COLUMNS, ("---",) * len(COLUMNS), *map(table_row, results)]
    table = "".join(f"| {' | '.join(map(text, row))} |\n" for row in rows)
    footer = "".join(f"\n{text(note)}\n" for note in notes(results))
    summary = f"**{headline(results)}** {_timing(results)}"
    return f"### Tierwise matrix for release {release_id[:12]}\n\n{summary}\n\n{table}{footer}"
