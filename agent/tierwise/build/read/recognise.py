"""Gathers the evidence on a model, and lets each task read it."""

from typing import Any

import onnx

from tierwise.build.read.sidecars import Sidecars
from tierwise.errors import TierwiseError
from tierwise.formats.model import Tensors
from tierwise.vision.tasks import TASKS
from tierwise.vision.tasks.reading import Evidence, Fit


def evidence_on(model: onnx.ModelProto, outputs: Tensors, sidecars: Sidecars) -> Evidence:
    return Evidence(
        outputs,
        last_operators={name: n.op_type for n in model.graph.node for name in n.output},
        metadata={entry.key: entry.value for entry in model.metadata_props},
        label_count=len(sidecars.labels),
        model_type=sidecars.model_type,
    )


def guess_task(evidence: Evidence) -> str:
    fits = {name: task.read(evidence).fit for name, task in TASKS.items()}
    best = max(fits, key=fits.__getitem__)
    if fits[best] is Fit.NONE:
        listed = ", ".join(f"{name} {list(t.shape)}" for name, t in evidence.outputs.items())
        problem = f"The task cannot be told from the outputs ({listed})."
        raise TierwiseError("bad_model", f"{problem} Pass --task {' or '.join(TASKS)}.")
    return best


def guess_constant(value: onnx.ValueInfoProto) -> tuple[Any, str] | None:
    if "mask" in value.name.lower():
        return 1, "assumed; every pixel counts"
    if "size" in value.name.lower() or "shape" in value.name.lower():
        return "width_height", 'assumed; or "height_width"'
    return None
