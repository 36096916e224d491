"""Checks [model.output] against the tensors that a model really gives."""

from dataclasses import replace
from typing import Any

import tomlkit

from tierwise.build.labels import fit_to_classes
from tierwise.build.project import Size
from tierwise.build.recognise.candidates import Candidate, candidates, fitting, weigh
from tierwise.build.recognise.readings.reading import Evidence
from tierwise.errors import TierwiseError
from tierwise.formats.model import ModelSpec, OutputSpec, Tensors
from tierwise.vision.tasks import TASKS

# In fewer trials, boxes may seem to follow the picture by chance.
CONVINCING_MOVES = 2


def with_output_names(spec: ModelSpec, outputs: Tensors, size: Size) -> ModelSpec:
    outputs = spec.without_state(outputs)
    task, output = (
        TASKS[spec.task],
        replace(spec.output, name=spec.output.name or next(iter(outputs))),
    )
    if task.needs_a_layout and output.layout not in task.layouts:
        raise _ask(f"Set model.output.layout to one of {', '.join(task.layouts)}", outputs)
    for key, name in output.tensor_names(task.tensor_keys(output)).items():
        if name not in outputs:
            raise _ask(f"Set model.output.{key} to the name of an output", outputs)
    try:
        count = task.class_count(outputs, output, size)
    except (ValueError, IndexError) as error:
        raise _ask(
            f"The outputs cannot be read as [model.output] says: {error}. Check its layout", outputs
        ) from None
    spec = replace(spec, labels=fit_to_classes(spec.labels, count))
    if spec.labels and count not in (
        None,
        len(spec.labels),
        len(spec.labels) - (output.background == "last"),
    ):
        raise _ask(
            f"There are {len(spec.labels)} labels for {count} classes. Give one label a line, in "
            "the model's order, and check model.output",
            outputs,
        )
    return replace(spec, output=output)


def check_against_values(spec: ModelSpec, evidence: Evidence) -> str:
    """Refuses a [model.output] that the model's values rule out, or that fits them far worse than
    another reading. Returns a warning if a doubt remains, and otherwise ""."""
    verdict = weigh(spec.task, spec.output, evidence)
    if not verdict.objection and not verdict.doubt and verdict.moves >= CONVINCING_MOVES:
        return ""
    rivals = [c for c in fitting(candidates(lambda *_: evidence, spec.task)) if not c.reservation]
    is_still = not verdict.moves and any(c.verdict.moves >= CONVINCING_MOVES for c in rivals)
    problem = verdict.objection or ("its boxes would not move with the picture" if is_still else "")
    is_declared = any(c.reading.declared_by and _is_same(c, spec.output) for c in rivals)
    if (
        verdict.doubt
        and any(c.verdict.moves >= max(1, verdict.moves) for c in rivals)
        and not is_declared
    ):
        problem = problem or verdict.doubt
    if not problem:
        return "" if is_declared or not verdict.doubt else f"Check [model.output]: {verdict.doubt}."
    ways = "".join(f"\n  {c.reading.about}: {_inline(c.reading.output)}" for c in rivals)
    cure = f"These fit:{ways}\nCorrect it" if rivals else "Correct it"
    raise TierwiseError(
        "bad_config",
        f"[model.output] does not fit the model's values: {problem}. {cure}, or set "
        "check_output = false under [model] if you are sure.",
    )


def _is_same(candidate: Candidate, output: OutputSpec) -> bool:
    return replace(candidate.reading.spec, name="") == replace(output, name="")


def _inline(keys: dict[str, Any]) -> str:
    return ", ".join(
        tomlkit.dumps({k: v for k, v in keys.items() if k != "keypoint_names"}).splitlines()
    )


def _ask(request: str, outputs: Tensors) -> TierwiseError:
    listed = ", ".join(f"{name} {list(tensor.shape)}" for name, tensor in outputs.items())
    return TierwiseError("bad_config", f"{request} in tierwise.toml. The outputs are {listed}.")
