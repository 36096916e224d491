"""A micro-benchmark of one core's SIMD arithmetic, which is what a model spends its time on.

It is a few WebAssembly instructions and not a numpy call, because numpy's speed changes
threefold while the browser is still optimising it.
"""

from itertools import pairwise
from time import perf_counter

import js
import numpy as np

from tierwise.browser import interop

# The rate of the machine that the backends' estimates describe.
REFERENCE_ROUNDS_PER_SECOND = 3e7
ROUNDS_A_CALL = 20_000
MOST_SLICES, SLICE_SECONDS = 3, 0.011
# A call that takes longer was probably interrupted.
UNDISTURBED_CALL_SECONDS = 0.0015


def _sized(content: bytes) -> bytes:
    """Prefixed with its length, as a two-byte LEB128 number."""
    return bytes([len(content) & 0x7F | 0x80, len(content) >> 7]) + content


def _module() -> bytes:
    """`run(n)` repeats `x = x * y + y` on six independent vectors, n times sixteen."""
    get, put, multiply, add = b"\x20", b"\x21", b"\xfd\xe6\x01", b"\xfd\xe4\x01"
    y, vectors = get + b"\x07", [bytes([index]) for index in range(1, 7)]
    step = b"".join(get + x + y + multiply + y + add + put + x for x in vectors)
    count_down = bytes.fromhex("2000 4101 6b 2200 0d00")
    # Returning a lane of the sum keeps the optimiser from dropping the work.
    result = y + b"".join(get + x + add for x in vectors) + b"\xfd\x1f\x00"
    body = b"\x01\x07\x7b" + b"\x03\x40" + step * 16 + count_down + b"\x0b" + result + b"\x0b"
    header = bytes.fromhex("0061736d01000000 01060160017f017d 03020100 0707010372756e0000")
    return header + b"\x0a" + _sized(b"\x01" + _sized(body))


def cpu_score() -> float | None:
    """About 1 for a server core, or None without SIMD. Only the fastest slice of time counts,
    because the device is busy with other work while the agent starts."""
    binary = interop.typed_array(np.frombuffer(_module(), np.uint8))
    if not js.WebAssembly.validate(binary):
        return None
    run = js.WebAssembly.Instance.new(js.WebAssembly.Module.new(binary)).exports.run
    run(1)  # the first call compiles it
    rates = []
    for _ in range(MOST_SLICES):
        times = [perf_counter()]
        while times[-1] - times[0] < SLICE_SECONDS:
            run(ROUNDS_A_CALL)
            times.append(perf_counter())
        rates.append(ROUNDS_A_CALL * (len(times) - 1) / (times[-1] - times[0]))
        if all(end - start < UNDISTURBED_CALL_SECONDS for start, end in pairwise(times)):
            break
    return max(round(max(rates) / REFERENCE_ROUNDS_PER_SECOND, 2), 0.01)
