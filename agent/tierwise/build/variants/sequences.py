"""Runs a model with state over several frames. On its first, the state is all zeros, which would
hide whatever a variant does to it."""

from collections.abc import Iterable, Iterator, Sequence

from tierwise.build.variants.quality import Run
from tierwise.formats.model import Tensors
from tierwise.formats.model_state import StateSpec

# A variant is scored on this frame of each sample, and checked for drift on this one of a few.
JUDGED_FRAME, LATE_FRAME = 3, 60


def on_frame(number: int, run: Run, state: Sequence[StateSpec]) -> Run:
    """Gives the outputs once the picture has been shown that many times."""

    def repeat(feeds: Tensors) -> Tensors:
        outputs = run(feeds)
        for _ in range(number - 1):
            outputs = run(feeds | _carried(outputs, state))
        return outputs

    return repeat if state else run


def as_a_video(
    all_feeds: Iterable[Tensors], run: Run, state: Sequence[StateSpec]
) -> Iterator[Tensors]:
    """Each with the state that the feeds of its size before it have left, and once more after
    the model has dwelt on it."""
    held: dict[tuple[tuple[int, ...], ...], Tensors] = {}
    for feeds in all_feeds:
        size = tuple(tensor.shape for tensor in feeds.values())
        yield (feeds := feeds | held.get(size, {}))
        if state:
            held[size] = _carried(on_frame(JUDGED_FRAME, run, state)(feeds), state)
            yield feeds | held[size]


def _carried(outputs: Tensors, state: Sequence[StateSpec]) -> Tensors:
    return {spec.input: outputs[spec.output] for spec in state}
