"""Gives each buffer its address. Buffers that are never needed at the same time share memory."""

from dataclasses import dataclass
from math import inf

from tierwise.compiler.operations import Graph, UnsupportedError
from tierwise.compiler.tensors import Buffer

CACHE_LINE = 64
# The threads' counters come first, each on a cache line of its own.
FIRST_ADDRESS = 4 * CACHE_LINE
MOST_BYTES = 2_000_000_000


@dataclass(frozen=True)
class MemoryPlan:
    """`weights` is the file that the loader copies to `weights_at`. `constants` is part of the
    module, and lies at `constants_at`, after everything else."""

    addresses: dict[Buffer, int]
    weights: bytes
    weights_at: int
    constants: bytes
    constants_at: int


def plan_memory(graph: Graph) -> MemoryPlan:
    lives = _lives(graph)
    weights, in_weights = _joined([buffer for buffer in lives if buffer.is_weights], alignment=4)
    constants, in_constants = _joined(
        [buffer for buffer in lives if buffer.data is not None and not buffer.is_weights], 16
    )
    file = Buffer(len(weights), "uint8")
    lives = {b: life for b, life in lives.items() if b.data is None}
    addresses = _placed(lives | {file: (-1, len(graph.setup) - 1)})
    end = max(address + _bytes(buffer) for buffer, address in addresses.items())
    if end > MOST_BYTES:
        raise UnsupportedError(f"it needs {end / 1e9:.1f} GB of memory")
    addresses |= {buffer: addresses[file] + at for buffer, at in in_weights.items()}
    addresses |= {buffer: end + at for buffer, at in in_constants.items()}
    return MemoryPlan(addresses, weights, addresses[file], constants, end)


def _lives(graph: Graph) -> dict[Buffer, tuple[float, float]]:
    """The first and the last step that needs each buffer."""
    first_of_run = len(graph.setup)
    lives: dict[Buffer, tuple[float, float]] = {
        tensor.buffer: (first_of_run, first_of_run) for tensor in graph.inputs.values()
    }
    for step, operation in enumerate((*graph.setup, *graph.operations)):
        for tensor in (*operation.reads, operation.output):
            born = lives.get(tensor.buffer, (step,))[0]
            lives[tensor.buffer] = born, inf if born < first_of_run <= step else step
    return lives | {t.buffer: (lives[t.buffer][0], inf) for t in graph.outputs.values()}


def _placed(lives: dict[Buffer, tuple[float, float]]) -> dict[Buffer, int]:
    """Each takes the lowest gap. What lasts for ever goes first, and then the largest."""
    addresses: dict[Buffer, int] = {}
    for buffer in sorted(lives, key=lambda buffer: (lives[buffer][1] != inf, -_bytes(buffer))):
        born, dies = lives[buffer]
        address = FIRST_ADDRESS
        rivals = (b for b in addresses if lives[b][0] <= dies and born <= lives[b][1])
        for rival in sorted(rivals, key=addresses.__getitem__):
            if address + _bytes(buffer) <= addresses[rival]:
                break
            address = max(address, addresses[rival] + _bytes(rival))
        addresses[buffer] = address
    return addresses


def _joined(buffers: list[Buffer], alignment: int) -> tuple[bytes, dict[Buffer, int]]:
    content, offsets = bytearray(), {}
    for buffer in buffers:
        assert buffer.data is not None
        offsets[buffer] = len(content)
        content += buffer.data.tobytes()
        content += bytes(-len(content) % alignment)
    return bytes(content), offsets


def _bytes(buffer: Buffer) -> int:
    return -(-buffer.size * buffer.item_bytes // CACHE_LINE) * CACHE_LINE
