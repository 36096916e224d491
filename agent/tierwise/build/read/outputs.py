"""Checks [model.output] against the tensors that a model really gives."""

from dataclasses import replace

from tierwise.build.labels import fit_to_classes
from tierwise.errors import TierwiseError
from tierwise.formats.model import ModelSpec, Tensors
from tierwise.vision.tasks import TASKS


def with_output_names(spec: ModelSpec, outputs: Tensors) -> ModelSpec:
    task, output = (
        TASKS[spec.task],
        replace(spec.output, name=spec.output.name or next(iter(outputs))),
    )
    if task.needs_a_layout and output.layout not in task.layouts:
        raise _ask(f"Set model.output.layout to one of {', '.join(task.layouts)}", outputs)
    for key in task.tensor_keys(output):
        if getattr(output, key) not in outputs:
            raise _ask(f"Set model.output.{key} to the name of an output", outputs)
    count = task.class_count(outputs, output)
    spec = replace(spec, labels=fit_to_classes(spec.labels, count))
    if spec.labels and count not in (None, len(spec.labels)):
        raise _ask(
            f"There are {len(spec.labels)} labels for {count} classes. Give one label a line, in "
            "the model's order, and check model.output",
            outputs,
        )
    return replace(spec, output=output)


def _ask(request: str, outputs: Tensors) -> TierwiseError:
    listed = ", ".join(f"{name} {list(tensor.shape)}" for name, tensor in outputs.items())
    return TierwiseError("bad_config", f"{request} in tierwise.toml. The outputs are {listed}.")
