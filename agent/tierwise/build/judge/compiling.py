"""Compiles a variant, and checks that its modules answer as onnxruntime does."""

from collections.abc import Mapping
from functools import cache, partial

import numpy as np
import onnx

from tierwise.build.cache.steps import draft
from tierwise.build.graphs.graph import copy_of
from tierwise.build.graphs.half import element_types
from tierwise.build.graphs.rounding import widen
from tierwise.build.judge.sequences import Run
from tierwise.compiler import Compiled, UnsupportedError, compile_model
from tierwise.formats.model import Tensors
from tierwise.formats.release import CompiledModel
from tierwise.native.runtime.cpu import CpuModel

# An element may differ by this share of its own size plus the usual size around it.
TOLERANCE = 0.002
# An output whose values are all smaller than this, such as an empty matte, is held to this size.
SMALLEST_SCALE = 0.05
# Nor is a row held to less than this share of its whole output's mean size.
SMALLEST_SHARE = 0.05
# Where a graph sorts, rows with nearly equal scores may change places.
MOST_MOVED = 0.05
# As a share of an input's range, this is about a hundredth of one of a picture's 256 levels.
NOISE = 4e-5
NOISY_RUNS = 8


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
        self._unrounded = _without_fp16(model)

    def beside(self, reference: Run) -> Run:
        """Runs both modules and the reference, and raises if they differ."""

        reference = self._unrounded or reference

        def run(feeds: Tensors) -> Tensors:
            expected = reference(feeds)
            for is_relaxed in self._compiled.modules:
                found = self._loaded(is_relaxed)(feeds)
                for name, values in found.items():
                    is_alike = partial(self._is_alike, values, expected[name])
                    if not (is_alike(0) or is_alike(_unrest(reference, feeds, name))):
                        raise UnsupportedError(f'its module gave another "{name}" than onnxruntime')
            return found

        return run

    def files(self, variant_id: str) -> CompiledModel:
        compiled = self._compiled
        return CompiledModel(
            # Named without the size, since the sizes of a model share their weights.
            weights=draft(f"{variant_id.rpartition('-')[0]}.weights", compiled.weights),
            relaxed=draft(f"{variant_id}-relaxed.wasm", compiled.modules[True]),
            plain=draft(f"{variant_id}.wasm", compiled.modules[False]),
            memory_mb=round(compiled.memory_bytes / 1e6, 1),
            gflops=round(2 * compiled.work / 1e9, 6),
        )

    def _is_alike(self, found: np.ndarray, expected: np.ndarray, unrest: np.ndarray | int) -> bool:
        slack = TOLERANCE * _usual_sizes(expected) + unrest
        return found.shape == expected.shape and bool(
            np.mean(~np.isclose(found, expected, TOLERANCE, slack, equal_nan=True))
            <= MOST_MOVED * self._compiled.has_ranking
        )


def _unrest(reference: Run, feeds: Tensors, output: str) -> np.ndarray:
    """How far each element moves under invisible noise. On some pictures a model magnifies rounding
    so much that onnxruntime's own kernels differ by many times the tolerance, as they do for
    MediaPipe's pose model."""
    random = np.random.default_rng(0)

    def noisy(x: np.ndarray) -> np.ndarray:
        if x.dtype != np.float32:
            return x
        spread = NOISE * float(np.abs(x).max(initial=1))
        return random.normal(x, spread).astype(np.float32)

    calm = reference(feeds)[output]
    answers = (reference({name: noisy(x) for name, x in feeds.items()}) for _ in range(NOISY_RUNS))
    return np.asarray(np.nan_to_num([abs(one[output] - calm) for one in answers], posinf=0).max(0))


def _usual_sizes(values: np.ndarray) -> np.ndarray:
    """The mean size along the longest axis, so that a detector's scores are not measured by the
    pixels of its boxes. It is at most the mean of them all."""
    sizes = np.atleast_1d(np.abs(np.where(np.isfinite(values), values, 0)))
    of_rows, of_all = sizes.mean(int(np.argmax(sizes.shape)), keepdims=True), sizes.mean()
    return np.asarray(np.maximum(of_rows.clip(SMALLEST_SHARE * of_all, of_all), SMALLEST_SCALE))


def _without_fp16(model: onnx.ModelProto) -> Run | None:
    """A module computes an fp16 graph wholly in fp32. onnxruntime rounds some of its tensors, and
    that error would be taken for the module's."""
    if onnx.TensorProto.FLOAT16 not in element_types(model).values():
        return None
    widened = copy_of(model)
    widen(widened.graph)
    return CpuModel(widened.SerializeToString())
