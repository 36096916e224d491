"""The matrix's results as JSON, JUnit XML, Markdown and one HTML page."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

from jinja2 import Environment

from tierwise.assets import WEB
from tierwise.formats.schema import snake_keys, to_data
from tierwise.lab.checks.matrix import TierResult

COLUMNS = (
    *("device", "result", "tier", "plan", "changes", "agreement", "slowed"),
    *("p50 ms", "p95 ms", "p99 ms", "first result", "download", "peak memory"),
)
SOFTWARE_NOTE = "* On a software GPU. This predicts nothing about real GPUs, and is not gated."


def table_row(result: TierResult) -> tuple[str, ...]:
    if result.plan is None or result.p50_ms is None:
        return (result.name, result.status, *["-"] * (len(COLUMNS) - 2))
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
        *(f"{ms:.0f}{mark}" for ms in (result.p50_ms, result.p95_ms, result.p99_ms)),
        f"{(result.first_result_ms or 0) / 1000:.1f} s",
        f"{(result.bytes or 0) / 1e6:.1f} MB",
        f"{result.peak_memory_mb} MB",
    )


def notes(results: list[TierResult]) -> list[str]:
    lines = [f"{r.name} {r.status}: {problem}" for r in results for problem in r.problems]
    lines += [line for result in results for line in _stage_notes(result)]
    return lines + [SOFTWARE_NOTE] * any(result.software_gpu for result in results)


def _stage_notes(result: TierResult) -> Iterator[str]:
    served = len(result.latencies_ms) + result.carried_frames
    if result.carried_frames:
        yield (
            f"{result.name}: {result.carried_frames} of {served} frames were carried, with a "
            f"p95 of {result.carried_p95_ms} ms. They are left out of the table."
        )
    for stage in (stage for stage in result.stages.values() if stage.frames):
        yield (
            f"{result.name}: {stage.name} ran on {stage.frames} of {served} frames, with a p50 of "
            f"{stage.p50_ms} ms and a p95 of {stage.p95_ms} ms."
        )


def write_reports(folder: Path, release_id: str, results: list[TierResult]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    data = {"format": 1, "release": release_id, "tiers": snake_keys(to_data(results))}
    template = (WEB / "lab" / "report.html.jinja").read_text(encoding="utf-8")
    page = Environment(autoescape=True).from_string(template)
    rows = list(map(table_row, results))
    for name, text in {
        "matrix.json": json.dumps(data, indent=1),
        "junit.xml": _junit(results),
        "matrix.md": _markdown(release_id, results),
        "matrix.html": page.render(
            release=release_id, results=results, columns=COLUMNS, rows=rows, notes=notes(results)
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
    return f"### Tierwise matrix for release {release_id[:12]}\n\n{table}{footer}"
