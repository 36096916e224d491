"""The table of tasks. A task says what a model's outputs mean."""

from typing import TYPE_CHECKING, Any, Literal

from tierwise.errors import TierwiseError
from tierwise.formats.model import ModelSpec
from tierwise.vision.tasks import classify, detect, embed, raw, segment, text
from tierwise.vision.tasks.task import Task

TASKS: dict[str, Task[Any]] = {
    task.name: task
    for task in (
        classify.Classify(),
        embed.Embed(),
        detect.Detect(),
        segment.Segment(),
        text.ReadText(),
        raw.Raw(),
    )
}

if TYPE_CHECKING:
    TaskName = str
else:  # readers check values against it
    TaskName = Literal[tuple(TASKS)]


def task_of(model: ModelSpec) -> Task[Any]:
    """The model's task. It may be unknown here, since an edge box can be given a release that a
    newer Tierwise built."""
    task, layout = TASKS.get(model.task), model.output.layout
    if task is None or (task.needs_a_layout and layout not in (None, *task.layouts)):
        problem = f"This Tierwise cannot read a {model.task} model of the layout {layout}."
        raise TierwiseError("bad_release", f"{problem} Upgrade Tierwise.")
    return task
