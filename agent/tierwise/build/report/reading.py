"""How a model is fed and read, in the words of tierwise.toml."""

import json
from typing import Any

from tierwise.build.project import for_stage
from tierwise.build.report.findings import Findings
from tierwise.build.report.gallery import Gallery
from tierwise.build.report.pictures import as_seen
from tierwise.errors import TierwiseError
from tierwise.formats.model import OutputSpec
from tierwise.formats.schema import to_data

MOST_LABELS, MOST_SEEN, LONGEST_TEXT = 12, 3, 200
ONLY_FOR_RESIZE = {
    "crop_fraction": ("crop",),
    "padding": ("letterbox", "line"),
    "widths": ("line",),
}


def reading_of(name: str, findings: Findings, stage_name: str, gallery: Gallery) -> dict[str, Any]:
    stage, previews = findings.stages[name], findings.previews
    model, usual = stage.model, to_data(OutputSpec())
    labels = [f"{index}: {label}" for index, label in enumerate(model.labels[:MOST_LABELS])]
    if len(model.labels) > MOST_LABELS:
        labels.append(f"and {len(model.labels) - MOST_LABELS} more")
    hooks = [kind for kind in ("preprocess", "decode") if stage.script.hooks(kind)]
    is_scored = model.task in ("classify", "text") or model.output.layout == "matte"
    output = {
        key: value
        for key, value in to_data(model.output).items()
        if value != usual[key] or (key == "activation" and is_scored)
    }
    unused = {key for key, modes in ONLY_FOR_RESIZE.items() if model.input.resize not in modes}
    preprocessing = {key: value for key, value in to_data(model.input).items() if key not in unused}
    seen = []
    for path, frame in list(previews.frames.items())[:MOST_SEEN]:
        try:
            tensor = stage.prepare(frame, previews.settings)[0][model.input.name]
        except TierwiseError:  # the captions tell of it
            continue
        image = as_seen(tensor, model.input, is_hooked="preprocess" in hooks)
        caption = f"Values from {tensor.min():.3g} to {tensor.max():.3g}"
        seen.append(gallery.add_bare(path.name, image, caption))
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
