"""Measures each rung of one source model, and keeps those that are good."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import onnx

from tierwise.backends.backend import Precision
from tierwise.build.project import MAIN, ModelEntry, Size, size_name
from tierwise.build.read.outputs import with_output_names
from tierwise.build.variants.quality import QualityMeter
from tierwise.build.variants.rungs import Rung, Rungs
from tierwise.build.variants.samples import Samples, views
from tierwise.core.plans.verification import TOLERANCES, separation
from tierwise.errors import TierwiseError
from tierwise.formats.model import ModelSpec, Tensors
from tierwise.formats.release import PinnedFile, References, Variant
from tierwise.formats.settings import VisionSettings
from tierwise.native.runtime.cpu import CpuModel
from tierwise.vision.decide.hooks import Script
from tierwise.vision.stage import Stage

Say = Callable[[str], None]
# Outputs closer than this share of their size differ by little more than rounding.
LEAST_SEPARATION = 1e-3


@dataclass(frozen=True)
class Workshop:
    """What all the ladders of one build share."""

    samples: Samples
    meter: QualityMeter
    script: Script
    settings: VisionSettings
    min_agreement: float
    pin: Callable[[str, bytes], PinnedFile]
    say: Say


class Ladder:
    def __init__(
        self, entry: ModelEntry, spec: ModelSpec, model: onnx.ModelProto, workshop: Workshop
    ) -> None:
        self._rungs = Rungs(entry, model, spec.input, self._calibration)
        image = self._rungs.image
        self.is_fixed_size = bool(image.width and image.height)
        self.spec = replace(spec, input=replace(spec.input, name=image.name))
        self._entry, self._shop = entry, workshop
        top = self._rungs.sizes[0]
        try:
            self._run_source = CpuModel(self._rungs.source.SerializeToString())
            outputs = self._try_source(top)
        except Exception as error:  # onnx and onnxruntime share no narrower base class
            problem = f"The model does not run at size {size_name(top)}: {_one_line(error)}"
            cure = "Check `sizes` and [model.input] in tierwise.toml."
            raise TierwiseError("bad_model", f"{problem} {cure}") from None
        self.spec = with_output_names(self.spec, outputs)
        try:
            self._source_results = workshop.meter.results(self._run_source, self._stage(top))
        except (ValueError, IndexError) as error:
            problem = f"The model's outputs cannot be read as [model.output] says: {error}."
            raise TierwiseError("bad_config", f"{problem} Check its layout.") from None

    def climb(self) -> Iterator[Variant]:
        prefix = "" if self._entry.name == MAIN else f"{self._entry.name}-"
        for rung in self._rungs:
            name = f"{prefix}{rung.kind}-{size_name(rung.size)}"
            try:
                variant = self._make(rung, name, f"{prefix}{rung.file_name}")
            except OSError:
                raise
            except Exception as error:
                self._shop.say(f"  left out {name}: {_one_line(error)}")
                continue
            self._shop.say(
                f"  {name}: {variant.file.size / 1e6:.1f} MB, quality {variant.quality:.3f}"
            )
            yield variant

    def _make(self, rung: Rung, name: str, file_name: str) -> Variant:
        content, shop = rung.make().SerializeToString(), self._shop
        run, stage = CpuModel(content), self._stage(rung.size)
        references = self._references(run, stage, rung.precision)
        results = shop.meter.results(run, stage)
        agreement = shop.meter.agreement(results, self._source_results)
        if agreement < shop.min_agreement:
            least = f"min_agreement is {shop.min_agreement:g}"
            raise ValueError(f"it agrees {agreement:.2f} with its source, and {least}")
        return Variant(
            id=name,
            model=self._entry.name,
            width=rung.size[0],
            height=rung.size[1],
            precision=rung.precision,
            backends=rung.backends,
            needs=rung.needs,
            cost=self._rungs.cost(rung.size),
            quality=round(shop.meter.quality(results), 3),
            agreement=round(agreement, 3),
            references=references,
            dimensions=self._rungs.dimensions(rung.size),
            file=shop.pin(file_name, content),
        )

    def _references(self, run: CpuModel, stage: Stage, precision: Precision) -> References:
        signatures = tuple(
            tuple(float(f"{value:.5g}") for value in stage.signature(run(feeds)))
            for feeds in map(stage.prepare_picture, self._shop.samples.verification)
        )
        for index, signature in enumerate(signatures):
            if not separation(signatures, index) > LEAST_SEPARATION * np.linalg.norm(signature):
                raise ValueError(
                    "it answers the verification pictures alike, so they could prove nothing. "
                    "Name pictures that it tells apart in verify_images"
                )
        return References(signatures, TOLERANCES[precision])

    def _calibration(self, sizes: Sequence[Size]) -> Iterator[Tensors]:
        stages = [self._stage(size) for size in sizes if self._runs_at(size)]
        settings = VisionSettings(settings=self._shop.settings.settings)
        frames = views(self._shop.samples.calibration)
        return (stage.prepare(frame, settings)[0] for frame in frames for stage in stages)

    def _stage(self, size: Size) -> Stage:
        return Stage(self.spec, *size, self._shop.script)

    def _try_source(self, size: Size) -> Tensors:
        picture = self._shop.samples.verification[0]
        return self._run_source(self._stage(size).prepare_picture(picture))

    def _runs_at(self, size: Size) -> bool:
        try:
            self._try_source(size)
        except Exception:
            return False
        return True


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split())[:300]
