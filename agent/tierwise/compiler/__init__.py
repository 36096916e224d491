"""Compiles an ONNX model, at one input size, to a WebAssembly module of its own.

The steps are: `read/` makes a list of operations, `reorder`, `fuse` and `winograd` rewrite that
list, `memory` places its tensors, `kernels/` writes each operation's code, and `module` joins them.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

import onnx

from tierwise.compiler.engine import LoadedModule
from tierwise.compiler.fuse import fused
from tierwise.compiler.memory import plan_memory
from tierwise.compiler.module import PAGE_BYTES, Assembly, assembled
from tierwise.compiler.operations import UnsupportedError
from tierwise.compiler.read import read_model
from tierwise.compiler.reorder import with_enlargements_last
from tierwise.compiler.tensors import Shape
from tierwise.compiler.winograd import with_winograd

__all__ = ["Compiled", "UnsupportedError", "compile_model"]


@dataclass(frozen=True)
class Compiled:
    assembly: Assembly
    weights: bytes

    @cached_property
    def modules(self) -> dict[bool, bytes]:
        """By whether the module needs relaxed SIMD."""
        return {is_relaxed: self.assembly.binary(is_relaxed) for is_relaxed in (True, False)}

    @property
    def memory_bytes(self) -> int:
        return int(self.assembly.description["pages"]) * PAGE_BYTES

    @property
    def work(self) -> int:
        """A run takes about as long as this many multiply-adds of a plain convolution."""
        return sum(operation.work for operation, _ in self.assembly.steps)

    @property
    def has_ranking(self) -> bool:
        """Whether it sorts. Rounding may then swap two rows of an output."""
        return any(operation.kind == "rank" for operation, _ in self.assembly.steps)

    def loaded(self, is_relaxed: bool = True) -> LoadedModule:
        return LoadedModule(self.modules[is_relaxed], self.weights, self.assembly.description)


def compile_model(
    model: onnx.ModelProto, shapes: Mapping[str, Shape], outputs: Collection[str] | None = None
) -> Compiled:
    """Computes only `outputs`, if they are given. An `UnsupportedError` names what it cannot do."""
    graph = read_model(model, shapes, outputs)
    for rewrite in (with_enlargements_last, fused, with_winograd):
        graph = rewrite(graph)
    memory = plan_memory(graph)
    return Compiled(assembled(graph, memory), memory.weights)
