"""Checks [model.output] against the tensors that a model really gives."""

from dataclasses import replace
from typing import Any

import tomlkit

from tierwise.build.labels import fit_to_classes
from tierwise.build.project import Size
from tierwise.build.recognise.candidates import Candidate, candidates, fitting, weigh
from tierwise.build.recognise.preprocessing.answers import Examiner
from tierwise.build.recognise.preprocessing.choosing import FEWEST_CLEAR, ways_from
from tierwise.build.recognise.readings.reading import FINDS_NOTHING
from tierwise.build.recognise.trials import Trials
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


def check_against_values(spec: ModelSpec, trials: Trials) -> str:
    """Refuses a [model.output] that the model's values rule out, or that fits them far worse than
    another reading. Returns a warning if a doubt remains, and otherwise ""."""
    evidence = trials.evidence(spec.input)
    verdict = weigh(spec.task, spec.output, evidence)
    if verdict.finds_nothing:  # the pictures may lack what it looks for
        verdict = verdict._replace(doubt="")
        if warning := _better_pixels(spec, trials):
            return warning
    if not verdict.objection and not verdict.doubt and verdict.moves >= CONVINCING_MOVES:
        return ""
    fits = fitting(candidates(lambda *_: evidence, spec.task))
    rivals = [c for c in fits if c.reservation in ("", FINDS_NOTHING)]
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


def _better_pixels(spec: ModelSpec, trials: Trials) -> str:
    """A warning if a detector that finds nothing does so clearly with pixels of the other
    magnitude."""
    if spec.task != "detect" or spec.input.dtype == "uint8":
        return ""
    examiner = Examiner(trials.run, replace(spec, state=()), trials.size, trials.samples)
    own, *others = ways_from(spec.input, ["scale"])
    word = "0..1" if own.words["scale"] in ("0..255", "caffe") else "0..255"
    [other] = (way for way in others if way.words["scale"] == word)
    if examiner.answers(other.spec).clear_count < FEWEST_CLEAR:
        return ""
    return (
        "Check [model.input]: the model finds nothing in the pictures, but it does with "
        f"{_inline(dict(other.keys))}."
    )


def _is_same(candidate: Candidate, output: OutputSpec) -> bool:
    return replace(candidate.reading.spec, name="") == replace(output, name="")


def _inline(keys: dict[str, Any]) -> str:
    table = tomlkit.inline_table()
    table.update({key: value for key, value in keys.items() if key != "keypoint_names"})
    return table.as_string()[1:-1]


def _ask(request: str, outputs: Tensors) -> TierwiseError:
    listed = ", ".join(f"{name} {list(tensor.shape)}" for name, tensor in outputs.items())
    return TierwiseError("bad_config", f"{request} in tierwise.toml. The outputs are {listed}.")
