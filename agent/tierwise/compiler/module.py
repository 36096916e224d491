"""Joins the kernels, the table of calls and the constants into a module."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import wasmtime

from tierwise.compiler.cursors import Sink
from tierwise.compiler.emitter import finished
from tierwise.compiler.kernels import CALLS
from tierwise.compiler.memory import MemoryPlan
from tierwise.compiler.operations import Graph, Operation
from tierwise.compiler.schedule import Kernels
from tierwise.compiler.tensors import Tensor

RUNNER = Path(__file__).with_name("runner.wat")
PAGE_BYTES = 65536


@dataclass(frozen=True)
class Assembly:
    """`description` tells a loader where the weights, the inputs and the outputs lie. The module
    holds it too, as its custom section "tierwise". `steps` has each operation with its calls."""

    text: str
    description: dict[str, Any]
    steps: list[tuple[Operation, range]]

    def binary(self, has_relaxed_simd: bool) -> bytes:
        return bytes(wasmtime.wat2wasm(finished(self.text, has_relaxed_simd)))


def assembled(graph: Graph, memory: MemoryPlan) -> Assembly:
    data, vectors = bytearray(memory.constants), dict[bytes, int]()

    def place(vector: bytes) -> int:
        if vector not in vectors:
            vectors[vector] = memory.constants_at + len(data)
            data.extend(vector)
        return vectors[vector]

    kernels, entries, steps = Kernels(memory.addresses, place), list[list[int]](), []
    for operation in (*graph.operations, *graph.setup):
        first = len(entries)
        calls = CALLS[operation.kind](Sink.of(operation), *operation.inputs, *operation.settings)
        entries += [[first, *kernels.entry(call)] for call in calls]
        steps.append((operation, range(first, len(entries))))
    width, table_at = max(map(len, entries)), memory.constants_at + len(data)
    data += np.array([entry + [0] * (width - len(entry)) for entry in entries], "<u4").tobytes()

    def described(tensors: dict[str, Tensor], types: dict[str, str]) -> dict[str, Any]:
        return {
            name: {"type": types[name], "dims": t.shape, "at": memory.addresses[t.buffer]}
            for name, t in tensors.items()
        }

    description = {
        "pages": (memory.constants_at + len(data)) // PAGE_BYTES + 1,
        "weights": {"at": memory.weights_at, "size": len(memory.weights)},
        "inputs": described(graph.inputs, {n: t.buffer.dtype for n, t in graph.inputs.items()}),
        "outputs": described(graph.outputs, graph.output_types),
    }
    text = RUNNER.read_text().format(
        pages=description["pages"],
        description=_escaped(json.dumps(description).encode()),
        data_at=memory.constants_at,
        data=_escaped(data),
        table_at=table_at,
        entry_bytes=4 * width,
        run_calls=steps[len(graph.operations) - 1][1].stop,
        all_calls=len(entries),
        kernel_names=" ".join(f"$k{number}" for number in range(len(kernels.texts))),
        kernels="".join(f"(func $k{n} (type $kernel) {t})" for n, t in enumerate(kernels.texts)),
    )
    return Assembly(text, description, steps[: len(graph.operations)])


def _escaped(content: bytes | bytearray) -> str:
    return "\\" + content.hex("\\")
