"""Writes the page on which a misread model is seen before it ships."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jinja2 import Environment, StrictUndefined

from tierwise.assets import WEB
from tierwise.build.judge.previews import Previews
from tierwise.build.judge.timing.records import usual_ms
from tierwise.build.judge.verdicts import Verdict
from tierwise.build.project import for_stage
from tierwise.build.report.chart import Point, chart_of
from tierwise.build.report.pictures import as_seen, data_url
from tierwise.build.report.results import caption_of, drawable
from tierwise.build.report.summary import Evidence
from tierwise.build.toolchain.node import NPM_PINS, cached, node_tool
from tierwise.errors import TierwiseError
from tierwise.formats.model import OutputSpec
from tierwise.formats.release import QualityBasis, Variant
from tierwise.formats.schema import to_data
from tierwise.formats.stages import FIRST_STAGE
from tierwise.textfiles import write_text
from tierwise.vision.stage import Stage

# Git ignores this folder and `serve` hides it, as the page holds the user's samples.
PAGE = Path(".tierwise/report.html")
SOURCES = WEB / "report"
# What all results together may add to the page.
RESULTS_BYTES = 3_000_000
MOST_LABELS, MOST_SEEN, LONGEST_TEXT = 12, 3, 200
ONLY_FOR_RESIZE = {"crop_fraction": "crop", "padding": "letterbox"}


@dataclass(frozen=True)
class Findings:
    """`sources` and `stages` go by model, and a stage is at its model's largest size."""

    sources: dict[str, str]
    stages: dict[str, Stage]
    verdicts: list[Verdict]
    evidence: Evidence
    previews: Previews
    notes: list[str]

    @property
    def basis(self) -> QualityBasis:
        return self.evidence.basis

    @property
    def variants(self) -> list[Variant]:
        return [v.variant for v in self.verdicts if v.variant and not v.reason]


def write_page(folder: Path, findings: Findings, stage: str = FIRST_STAGE) -> Path:
    is_first = stage == FIRST_STAGE
    path = folder / (PAGE if is_first else PAGE.with_stem(f"{PAGE.stem}-{stage}"))
    frames = findings.previews.frames
    shown = {verdict.name: verdict.shown.results for verdict in findings.verdicts if verdict.shown}
    allowance = RESULTS_BYTES // max(1, len(shown) * len(frames))
    data = {
        "pictures": [
            {"url": data_url(frame.image), "width": frame.width, "height": frame.height}
            for frame in frames.values()
        ],
        "results": {name: [drawable(r, allowance) for r in shown[name]] for name in shown},
    }
    is_timed = any(v.variant and "wasm" in v.variant.timed_gflops for v in findings.verdicts)
    times = {verdict.name: _time(verdict, is_timed) for verdict in findings.verdicts}
    points = [
        Point(verdict.variant, ms, is_kept=not verdict.reason)
        for verdict in findings.verdicts
        if verdict.variant and (ms := times[verdict.name])
    ]
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    template = environment.from_string((SOURCES / "page.html.jinja").read_text(encoding="utf-8"))
    page = template.render(
        title=folder.resolve().name + ("" if is_first else f", stage {stage}"),
        findings=findings,
        readings=[_reading(name, findings, stage) for name in findings.stages],
        pictures=[(path.name, frame) for path, frame in frames.items()],
        captions={name: list(map(caption_of, results)) for name, results in shown.items()},
        times=times,
        is_timed=is_timed,
        chart=chart_of(points),
        data=data,
        style=(SOURCES / "report.css").read_text(encoding="utf-8"),
        script=_script(),
    )
    # A file's name may hold bytes that are no text.
    write_text(path, page.encode(errors="replace").decode())
    return path


def _time(verdict: Verdict, is_timed: bool) -> float | None:
    variant = verdict.variant
    if not variant or not verdict.shown or {"wasm", "compiled"}.isdisjoint(variant.backends):
        return None
    if not is_timed:
        return verdict.shown.run_ms
    return usual_ms(variant)


def _reading(name: str, findings: Findings, stage_name: str) -> dict[str, Any]:
    stage, previews = findings.stages[name], findings.previews
    model, usual = stage.model, to_data(OutputSpec())
    labels = [f"{index}: {label}" for index, label in enumerate(model.labels[:MOST_LABELS])]
    if len(model.labels) > MOST_LABELS:
        labels.append(f"and {len(model.labels) - MOST_LABELS} more")
    hooks = [kind for kind in ("preprocess", "decode") if stage.script.hooks(kind)]
    is_scored = model.task == "classify" or model.output.layout == "matte"
    output = {
        key: value
        for key, value in to_data(model.output).items()
        if value != usual[key] or (key == "activation" and is_scored)
    }
    unused = {key for key, resize in ONLY_FOR_RESIZE.items() if resize != model.input.resize}
    preprocessing = {key: value for key, value in to_data(model.input).items() if key not in unused}
    seen = []
    for frame in list(previews.frames.values())[:MOST_SEEN]:
        try:
            tensor = stage.prepare(frame, previews.settings)[0][model.input.name]
        except TierwiseError:  # the captions tell of it
            continue
        image = as_seen(tensor, model.input, is_hooked="preprocess" in hooks)
        seen.append({"url": data_url(image), "low": tensor.min(), "high": tensor.max()})
    carried = ", ".join(f"{spec.output} feeds {spec.input}" for spec in model.state)
    general = {
        "task": model.task,
        "size": f"{stage.width} \N{MULTIPLICATION SIGN} {stage.height}",
        "labels": ", ".join(label[:LONGEST_TEXT] for label in labels) or "none",
        **({"state": carried} if carried else {}),
        **({"hooks": ", ".join(hooks)} if hooks else {}),
    }
    return {
        "source": findings.sources[name],
        "tables": {
            for_stage(stage_name, "[model]"): general,
            for_stage(stage_name, "[model.input]"): _worded(preprocessing),
            for_stage(stage_name, "[model.output]"): _worded(output),
        },
        "seen": seen,
    }


def _worded(table: dict[str, Any]) -> dict[str, str]:
    def worded(value: Any) -> str:
        if isinstance(value, list):
            return ", ".join(map(worded, value))
        if isinstance(value, float):
            return f"{value:.5g}"
        return value if isinstance(value, str) else json.dumps(value)

    return {key: worded(value)[:LONGEST_TEXT] for key, value in table.items()}


def _script() -> str:
    """With the overlay's own drawing in it."""

    def bundle(folder: Path) -> None:
        job = {"entry": str(SOURCES / "report.js"), "out": str(folder / "report.js")}
        node_tool("bundle.mjs", json.dumps([{**job, "format": "esm", "alias": {}}]))

    sources = [*NPM_PINS, SOURCES / "report.js", *sorted((WEB / "src/page/overlay").glob("*.js"))]
    return (cached("report", sources, bundle) / "report.js").read_text(encoding="utf-8")
