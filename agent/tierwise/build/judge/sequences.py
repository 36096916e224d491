"""Runs a model with state over several frames. The first frame's state is all zeros, so that frame
alone would not show how a variant handles its state."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from tierwise.formats.model import Tensors
from tierwise.formats.model_state import StateSpec

Run = Callable[[Tensors], Tensors]
# Each sample is scored after the first number of frames. A few are checked for drift after the
# second.
JUDGED_FRAME, LATE_FRAME = 3, 60


def on_frame(number: int, run: Run, state: Sequence[StateSpec]) -> Run:
    """Wraps `run`, so that it shows each picture `number` times and returns the last outputs."""

    def repeat(feeds: Tensors) -> Tensors:
        outputs = run(feeds)
        for _ in range(number - 1):
            outputs = run(feeds | _carried(outputs, state))
        return outputs

    return repeat if state else run


def as_a_video(
    all_feeds: Iterable[Tensors], run: Run, state: Sequence[StateSpec]
) -> Iterator[Tensors]:
    """Yields calibration inputs with a realistic state. Each picture comes first with the state
    that the previous picture of its size left, and again after the model has seen it a few
    times."""
    held: dict[tuple[tuple[int, ...], ...], Tensors] = {}
    for feeds in all_feeds:
        size = tuple(tensor.shape for tensor in feeds.values())
        yield (feeds := feeds | held.get(size, {}))
        if state:
            held[size] = _carried(on_frame(JUDGED_FRAME, run, state)(feeds), state)
            yield feeds | held[size]


def _carried(outputs: Tensors, state: Sequence[StateSpec]) -> Tensors:
    return {spec.input: outputs[spec.output] for spec in state}
