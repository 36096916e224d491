"""Writes the page that says whether a build is fit to ship, and shows a misread model."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from tierwise.assets import WEB
from tierwise.build.cache.entries import cached
from tierwise.build.judge.verdicts import Verdict
from tierwise.build.publish.dist import id_of
from tierwise.build.report.chart import Chart, Point, chart_of, run_ms
from tierwise.build.report.findings import Findings
from tierwise.build.report.gallery import Figure, Gallery, Skeletons
from tierwise.build.report.reading import reading_of
from tierwise.build.report.summary import Summary, milliseconds
from tierwise.build.report.whole_results import whole_results
from tierwise.build.toolchain.node import NPM_PINS, node_tool
from tierwise.formats.release import PinnedFile, Release
from tierwise.formats.stages import FIRST_STAGE
from tierwise.textfiles import write_text
from tierwise.vision.pipeline.pipeline import Wiring

# Git ignores this folder and `serve` hides it, as the page holds the user's samples.
PAGE = Path(".tierwise/report.html")
SOURCES = WEB / "report"


@dataclass(frozen=True)
class _Section:
    """One stage's part of the page. `figures` and `times` go by variant."""

    name: str
    findings: Findings
    readings: list[dict[str, Any]]
    figures: dict[str, list[Figure]]
    times: dict[str, float]
    chart: Chart | None


def write_page(
    folder: Path,
    findings: Mapping[str, Findings],
    release: Release,
    summary: Summary,
    path_of: Callable[[PinnedFile], Path],
) -> Path:
    """`findings` goes by stage, and `path_of` says where the release's files are."""
    gallery = Gallery()
    sections = [
        _section(name, own, _skeleton_of(name, release), gallery) for name, own in findings.items()
    ]
    wholes = whole_results(release, summary, findings, path_of, gallery) if release.stages else ()
    shipped = {"summary": summary, "release_id": id_of(release), "wholes": list(wholes)}
    return _write(folder, sections, gallery, **shipped)


def write_failure(folder: Path, findings: Mapping[str, Findings], problem: str) -> Path:
    """The page of a build that stopped, with the stages that it had judged by then."""
    gallery = Gallery()
    sections = [_section(name, own, {}, gallery) for name, own in findings.items()]
    return _write(folder, sections, gallery, summary=None, problem=problem, wholes=[])


def _write(folder: Path, sections: list[_Section], gallery: Gallery, **outcome: Any) -> Path:
    environment = Environment(
        loader=FileSystemLoader(SOURCES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    environment.filters["ms"] = milliseconds
    page = environment.get_template("page.html.jinja").render(
        title=folder.resolve().name,
        sections=sections,
        data=gallery.data(),
        style=(SOURCES / "report.css").read_text(encoding="utf-8"),
        script=_script(),
        **outcome,
    )
    # A file's name may hold bytes that are no text.
    write_text(folder / PAGE, page.encode(errors="replace").decode())
    return folder / PAGE


def _section(name: str, findings: Findings, skeletons: Skeletons, gallery: Gallery) -> _Section:
    def figures(verdict: Verdict) -> list[Figure]:
        shown = zip(findings.previews.frames.items(), verdict.shown or (), strict=False)
        return [
            gallery.add(verdict.name, path.name, frame.image, result, skeletons)
            for (path, frame), result in shown
        ]

    points = [
        Point(verdict.variant, ms, is_kept=not verdict.reason)
        for verdict in findings.verdicts
        if verdict.variant and (ms := run_ms(verdict.variant))
    ]
    return _Section(
        name,
        findings,
        [reading_of(model, findings, name, gallery) for model in findings.stages],
        {verdict.name: figures(verdict) for verdict in findings.verdicts if verdict.shown},
        {point.variant.id: point.ms for point in points},
        None if findings.basis.unknown_because else chart_of(points),
    )


def _skeleton_of(stage: str, release: Release) -> Skeletons:
    """For a stage's own results. A skeleton joins the keypoints of the last stage to give any."""
    wiring = Wiring(release.stages)
    anatomy = None if wiring.refiner(stage) else release.anatomy.get(wiring.owner(stage))
    return {FIRST_STAGE: anatomy.skeleton} if anatomy and anatomy.skeleton else {}


def _script() -> str:
    """With the overlay's own drawing in it."""

    def bundle(folder: Path) -> None:
        job = {"entry": str(SOURCES / "report.js"), "out": str(folder / "report.js")}
        node_tool("bundle.mjs", json.dumps([{**job, "format": "esm", "alias": {}}]))

    sources = [*NPM_PINS, SOURCES / "report.js", *sorted((WEB / "src/page/overlay").glob("*.js"))]
    return (cached("report", sources, bundle) / "report.js").read_text(encoding="utf-8")
