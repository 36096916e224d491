"""The table of kernels. Each entry cuts an operation into calls, which may run in any order."""

from collections.abc import Callable, Iterable

from tierwise.compiler.kernels import convolution, rank, resample, sliding, sweep, winograd
from tierwise.compiler.operations import Kind
from tierwise.compiler.schedule import Call

# Each takes the operation's sink, its inputs and its settings.
CALLS: dict[Kind, Callable[..., Iterable[Call]]] = {
    "map": sweep.map_calls,
    "reduce": sweep.reduce_calls,
    "lookup": sweep.lookup_calls,
    "rank": rank.calls,
    "convolve": convolution.calls,
    "slide": sliding.calls,
    "maximum": sliding.maximum_calls,
    "resample": resample.calls,
    "to_tiles": winograd.to_tiles_calls,
    "from_tiles": winograd.from_tiles_calls,
}
