"""Compiles a variant, and gives it the `compiled` backend if its modules answer as onnxruntime
does."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache

import numpy as np
import onnx

from tierwise.backends import COMPILED
from tierwise.build.variants.quality import Run
from tierwise.compiler import Compiled, UnsupportedError, compile_model
from tierwise.formats.model import Tensors
from tierwise.formats.release import CompiledModel, PinnedFile, Variant

# An element may differ by this share of its own size plus its output's usual size. Sums taken in
# another order differ by a hundredth of that.
TOLERANCE = 0.002
# An output whose values are all smaller than this, such as an empty matte, is held to this size.
SMALLEST_SCALE = 0.05
# Where a graph sorts, rows with nearly equal scores may change places.
MOST_MOVED = 0.05


class Modules:
    """One graph at one size. `UnsupportedError` says why it cannot have the backend."""

    def __init__(
        self,
        model: onnx.ModelProto,
        shapes: Mapping[str, tuple[int, ...]],
        outputs: list[str] | None,
    ) -> None:
        self._compiled: Compiled = compile_model(model, shapes, outputs)
        self._loaded = cache(self._compiled.loaded)

    def beside(self, reference: Run) -> Run:
        """Runs both modules and the reference, and raises if they differ."""

        def run(feeds: Tensors) -> Tensors:
            expected = reference(feeds)
            for is_relaxed in self._compiled.modules:
                found = self._loaded(is_relaxed)(feeds)
                for name, values in found.items():
                    self._require_alike(name, values, expected[name])
            return found

        return run

    def added_to(self, variant: Variant, pin: Callable[[str, bytes], PinnedFile]) -> Variant:
        compiled, size = self._compiled, f"-{variant.id.rpartition('-')[2]}"
        files = CompiledModel(
            # Named without the size, since the sizes of a model share their weights.
            weights=pin(f"{variant.id.removesuffix(size)}.weights", compiled.weights),
            relaxed=pin(f"{variant.id}-relaxed.wasm", compiled.modules[True]),
            plain=pin(f"{variant.id}.wasm", compiled.modules[False]),
            memory_mb=round(compiled.memory_bytes / 1e6, 1),
            gflops=round(2 * compiled.work / 1e9, 6),
        )
        return replace(variant, compiled=files, backends=(*variant.backends, COMPILED))

    def _require_alike(self, name: str, found: np.ndarray, expected: np.ndarray) -> None:
        usual = np.abs(expected[np.isfinite(expected)])
        slack = TOLERANCE * max(usual.mean() if usual.size else 0, SMALLEST_SCALE)
        is_alike = found.shape == expected.shape and (
            np.mean(~np.isclose(found, expected, TOLERANCE, slack, equal_nan=True))
            <= MOST_MOVED * self._compiled.has_ranking
        )
        if not is_alike:
            raise UnsupportedError(f'its module gave another "{name}" than onnxruntime')
