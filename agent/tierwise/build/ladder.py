"""Makes the variants of one source model, and measures each against it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
import onnx

from tierwise.build import graph, precisions
from tierwise.build.dist import Staging
from tierwise.build.project import ModelEntry, Size, parse_sizes, size_name
from tierwise.build.samples import Samples, views
from tierwise.build.webgl import for_webgl
from tierwise.core.release import Cost, Precision, References, Variant
from tierwise.core.verification import TOLERANCES, require_finite, separation
from tierwise.errors import TierwiseError
from tierwise.native.cpu import CpuModel
from tierwise.spec import ModelSpec, Tensors, VisionSettings
from tierwise.vision import classify
from tierwise.vision.pipeline import Pipeline

Say = Callable[[str], None]
BACKENDS: dict[str, tuple[str, ...]] = {
    "fp32": ("webgpu", "wasm"),
    "fp16": ("webgpu",),
    "int8": ("wasm",),
    "webgl": ("webgl",),
}
# Outputs closer than this share of their size differ by little more than rounding.
LEAST_SEPARATION = 1e-3


@dataclass(frozen=True)
class Rung:
    kind: str
    precision: Precision
    size: Size
    make: Callable[[], bytes]

    @property
    def id(self) -> str:
        return f"{self.kind}-{size_name(self.size)}"


class Ladder:
    def __init__(
        self, entry: ModelEntry, spec: ModelSpec, model: onnx.ModelProto, samples: Samples
    ) -> None:
        self._entry, self._model, self._samples = entry, model, samples
        self._sizes = parse_sizes(entry.sizes)
        self._source = model.SerializeToString()
        self._cost = cache(self._count_cost)
        self.spec = _completed(spec, model)

    def climb(self, staging: Staging, min_agreement: float, say: Say) -> list[Variant]:
        self._check_source()
        variants = []
        for rung in self._rungs():
            try:
                content = rung.make()
                references, agreement = self._measure(rung, CpuModel(content))
                if agreement < min_agreement:
                    raise ValueError(
                        f"it agrees {agreement:.2f} with the source, "
                        f"and min_agreement is {min_agreement:g}"
                    )
                cost = self._cost(rung.size)
            except Exception as error:  # onnx and onnxruntime share no narrower base class
                say(f"  left out {rung.id}: {_first_line(error)}")
                continue
            file = staging.add(f"{rung.kind}.onnx", content)
            backends, needs = self._requirements(rung)
            variants.append(
                Variant(
                    rung.id, "main", file, *rung.size, rung.precision,
                    backends, needs, cost, round(agreement, 3), references,
                )
            )  # fmt: skip
            say(f"  {rung.id}: {file.size / 1e6:.1f} MB, agreement {agreement:.3f}")
        return variants

    def _rungs(self) -> Iterator[Rung]:
        given = graph.precision_of(self._model)
        makers: dict[Precision, Callable[[], bytes]] = {given: lambda: self._source}
        if given == "fp32":
            makers["fp16"] = cache(lambda: precisions.to_fp16(self._model).SerializeToString())
            makers["int8"] = cache(self._quantise)
            makers = {kind: makers[kind] for kind in self._entry.precisions}
        for precision, make in makers.items():
            yield from (Rung(precision, precision, size, make) for size in self._sizes)
        for size in parse_sizes(self._entry.webgl_sizes):
            yield Rung("webgl", given, size, partial(self._rewrite_for_webgl, size))

    def _requirements(self, rung: Rung) -> tuple[tuple[str, ...], tuple[str, ...]]:
        if rung.kind == "fp16" == graph.precision_of(self._model):
            return ("webgpu", "wasm"), ()  # with no fp32 form, this has to serve CPUs too
        return BACKENDS[rung.kind], ("shader-f16",) if rung.kind == "fp16" else ()

    def _quantise(self) -> bytes:
        # Ranges differ with the input size, and one file serves them all.
        pipelines = [self._pipeline(size) for size in self._sizes if self._runs_at(size)]
        feeds = (
            pipeline.prepare(frame, VisionSettings())[0]
            for frame in views(self._samples.calibration)
            for pipeline in pipelines
        )
        return bytes(precisions.to_int8(self._model, feeds).SerializeToString())

    def _rewrite_for_webgl(self, size: Size) -> bytes:
        return bytes(for_webgl(self._fixed(size)).SerializeToString())

    def _count_cost(self, size: Size) -> Cost:
        return graph.cost_of(self._fixed(size))

    def _fixed(self, size: Size) -> onnx.ModelProto:
        spec = self.spec.input
        return graph.with_fixed_input(self._model, spec.name, spec.shape(*size))

    def _pipeline(self, size: Size) -> Pipeline:
        return Pipeline(self.spec, *size)

    @cached_property
    def _run_source(self) -> CpuModel:
        return CpuModel(self._source)

    def _try_source(self, size: Size) -> Tensors:
        return self._run_source(self._pipeline(size).prepare_picture(self._samples.verification[0]))

    def _runs_at(self, size: Size) -> bool:
        try:
            self._try_source(size)
        except Exception:
            return False
        return True

    def _check_source(self) -> None:
        try:
            outputs = self._try_source(self._sizes[0])
        except Exception as error:
            raise TierwiseError(
                "bad_model",
                f"The model does not run at size {size_name(self._sizes[0])}: "
                f"{_first_line(error)} Check `sizes` and [model.input] in tierwise.toml.",
            ) from None
        classes, labels = outputs[self.spec.output.name].size, len(self.spec.labels)
        if labels not in (0, classes):
            raise TierwiseError(
                "bad_config",
                f"{self._entry.labels} has {labels} labels, but the model has {classes} classes. "
                "Give one label a line, in the model's order.",
            )

    @cached_property
    def _best_results(self) -> list[Any]:
        return list(self._results(self._run_source, self._pipeline(self._sizes[0])))

    def _results(self, run: CpuModel, pipeline: Pipeline) -> Iterator[Any]:
        for frame in views(self._samples.judging):
            feeds, context = pipeline.prepare(frame, VisionSettings())
            outputs = run(feeds)
            require_finite(outputs)
            yield pipeline.decode(outputs, context, VisionSettings())

    def _measure(self, rung: Rung, run: CpuModel) -> tuple[References, float]:
        pipeline = self._pipeline(rung.size)
        signatures = tuple(
            tuple(float(f"{value:.5g}") for value in pipeline.signature(run(feeds)))
            for feeds in map(pipeline.prepare_picture, self._samples.verification)
        )
        for index, signature in enumerate(signatures):
            if not separation(signatures, index) > LEAST_SEPARATION * np.linalg.norm(signature):
                raise ValueError(
                    "it answers the verification pictures alike, so they could prove nothing. "
                    "Name pictures that it tells apart in verify_images"
                )
        agreement = classify.agreement(list(self._results(run, pipeline)), self._best_results)
        return References(signatures, TOLERANCES[rung.precision]), agreement


def _completed(spec: ModelSpec, model: onnx.ModelProto) -> ModelSpec:
    """Fills in the tensor names that the project left to the graph."""
    outputs = [output.name for output in model.graph.output]
    if spec.output.name not in ("", *outputs):
        problem = (
            f'The model has no output "{spec.output.name}". Set output.name to one of {outputs}.'
        )
        raise TierwiseError("bad_config", problem)
    return replace(
        spec,
        input=replace(spec.input, name=graph.image_input(model, spec.input.name).name),
        output=replace(spec.output, name=spec.output.name or outputs[0]),
    )


def _first_line(error: Exception) -> str:
    return " ".join(str(error).split())[:300]
