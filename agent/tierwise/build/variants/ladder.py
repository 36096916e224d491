"""Measures each candidate variant (a rung) of one source model, and keeps those that are good."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx

from tierwise.backends.backend import Precision
from tierwise.build.causes import model_fault
from tierwise.build.project import MAIN, ModelEntry, Size, size_name
from tierwise.build.read.graph import with_fixed_inputs
from tierwise.build.read.outputs import check_against_values, with_output_names
from tierwise.build.read.trials import Trials
from tierwise.build.variants.admission import Admission
from tierwise.build.variants.compiling import Modules
from tierwise.build.variants.host_script import HostScript
from tierwise.build.variants.quality import NO_PREPROCESS, QualityMeter, Run
from tierwise.build.variants.rounding import with_real_rounding
from tierwise.build.variants.rungs import Rung, Rungs
from tierwise.build.variants.samples import Samples
from tierwise.build.variants.sequences import JUDGED_FRAME, LATE_FRAME, as_a_video, on_frame
from tierwise.build.variants.showcase import Showcase, Shown
from tierwise.core.plans.verification import TOLERANCES, require_match, separation
from tierwise.errors import TierwiseError
from tierwise.formats.model import ModelSpec, Tensors
from tierwise.formats.release import PinnedFile, References, Variant
from tierwise.formats.settings import VisionSettings
from tierwise.native.runtime.cpu import CpuModel
from tierwise.vision.stage import Stage

Say = Callable[[str], None]
# If the outputs for two verification pictures differ by less than this share of their size,
# rounding could hide the difference.
LEAST_SEPARATION = 1e-3


@dataclass(frozen=True)
class Workshop:
    """What all the ladders of one build share."""

    samples: Samples
    meter: QualityMeter
    showcase: Showcase
    host: HostScript
    settings: VisionSettings
    admission: Admission
    # The variants that the project's config names.
    pinned: Collection[str]
    pin: Callable[[str, bytes], PinnedFile]
    say: Say
    # Prints a message, and also puts it on the report page.
    note: Say


@dataclass(frozen=True)
class Verdict:
    """The outcome for one rung. A `reason` means that it is left out."""

    name: str
    reason: str = ""
    variant: Variant | None = None
    shown: Shown | None = None
    # Its agreement with the best variant of all.
    closeness: float = 0
    # Why no sample could judge it, if that is why it is left out.
    doubt: str = ""


class Ladder:
    """`rank` is the model's place in the project, from 0."""

    def __init__(
        self,
        entry: ModelEntry,
        spec: ModelSpec,
        model: onnx.ModelProto,
        workshop: Workshop,
        rank: int = 0,
    ) -> None:
        self._rungs = Rungs(entry, model, spec.input, self._calibration, workshop.note)
        image = self._rungs.image
        self.is_fixed_size, self.advice = self._rungs.is_fixed_size, self._rungs.advice
        self.spec = replace(
            spec, input=replace(spec.input, name=image.name), state=self._rungs.state
        )
        self._entry, self._shop, self._rank = entry, workshop, rank
        self._refusals: set[str] = set()
        top = self._rungs.source_size
        try:
            self._run_source = CpuModel(self._rungs.source.SerializeToString())
            outputs = self._try_source(top)
        except Exception as error:  # onnx and onnxruntime share no narrower base class
            problem = f"The model does not run at size {size_name(top)}: {model_fault(error)}"
            cure = "Check `sizes` and [model.input] in tierwise.toml."
            raise TierwiseError("bad_model", f"{problem} {cure}") from None
        self.spec = with_output_names(self.spec, outputs, top)
        # The check is skipped if a hook replaces the preprocessing or the decoding that it tests.
        if entry.check_output and not any(
            map(self._stage(top).script.hooks, ("preprocess", "decode"))
        ):
            trials = Trials(
                model, self._run_afresh, top, workshop.samples.judging, len(self.spec.labels), {}
            )
            if doubt := check_against_values(self.spec, trials.evidence(self.spec.input)):
                workshop.note(doubt)
        try:
            self._source_results = self._results(self._run_source, self._stage(top))
            self._late_source_results = self._late_results(self._run_source, self._stage(top))
        except (ValueError, IndexError) as error:
            problem = f"The model's outputs cannot be read as [model.output] says: {error}."
            raise TierwiseError("bad_config", f"{problem} Check its layout.") from None

    @property
    def top(self) -> Stage:
        return self._stage(self._rungs.sizes[0])

    def climb(self) -> Iterator[Verdict]:
        # Without the compiler, a rung that has no other backend is not worth a line.
        verdicts = [self._verdict(r) for r in self._rungs if r.backends or not self._refusals]
        yield from verdicts
        source = self._rungs.unconverted(self._rungs.source_size)
        if not any(v.variant or v.name == self._name(source) for v in verdicts):
            self._shop.say("  No variant that was asked for is left, so the source ships as it is.")
            yield self._verdict(source)

    @property
    def _prefix(self) -> str:
        return "" if self._entry.name == MAIN else f"{self._entry.name}-"

    def _name(self, rung: Rung) -> str:
        return f"{self._prefix}{rung.kind}-{size_name(rung.size)}"

    def _verdict(self, rung: Rung) -> Verdict:
        name, shop = self._name(rung), self._shop
        admission = shop.admission
        if name in shop.pinned:
            admission = replace(admission, min_agreement=0)
        if rung.is_derived and (doubt := admission.doubt(self._source_results)):
            return Verdict(name, f"no sample could judge it: {doubt}", doubt=doubt)
        try:
            verdict = self._judge(rung, name, admission)
        except OSError:
            raise
        except Exception as error:
            if isinstance(error, TierwiseError) and error.code in ("missing_file", "bad_image"):
                raise  # a sample that could be read before
            verdict = Verdict(name, model_fault(error))
        if variant := verdict.variant:
            quality = f"{variant.quality:.3f}" if variant.is_quality_known else "unknown"
            compiled = ", compiled" if variant.compiled else ""
            shop.say(f"  {name}: {variant.file.size / 1e6:.1f} MB, quality {quality}{compiled}")
        else:
            shop.say(f"  left out {name}: {verdict.reason}")
        return verdict

    def _judge(self, rung: Rung, name: str, admission: Admission) -> Verdict:
        model, stage, shop = rung.make(), self._stage(rung.size), self._shop
        content = model.SerializeToString()
        run = CpuModel(content)
        references = self._references(run, stage, rung.precision)
        if rung.precision == "fp16":
            as_on_a_gpu = CpuModel(with_real_rounding(model).SerializeToString())
            results, fault = self._try_in_half(as_on_a_gpu, stage, references, admission)
            if fault and "wasm" in rung.backends:
                shop.note(f"{name} is kept for CPUs alone, which compute it in fp32: {fault}.")
                rung = replace(rung, backends=("wasm",))
                results, fault = self._try(run, stage, admission)
            else:
                run = as_on_a_gpu
        else:
            results, fault = self._try(run, stage, admission)
        shown = shop.showcase.show(run, stage)
        if fault:
            return Verdict(name, fault, shown=shown)
        variant = Variant(
            id=name,
            model=self._entry.name,
            width=rung.size[0],
            height=rung.size[1],
            precision=rung.precision,
            backends=rung.backends,
            needs=rung.needs,
            cost=self._rungs.cost(rung.size),
            quality=round(shop.meter.quality(results, stage, rung.precision, self._rank), 3),
            quality_basis=shop.meter.basis,
            agreement=round(shop.meter.agreement(results, self._source_results), 3),
            references=references,
            dimensions=self._rungs.dimensions(rung.size),
            file=shop.pin(self._prefix + rung.file_name, content),
        )
        if rung.is_for_the_compiler:
            variant = self._with_modules(variant, model, stage, CpuModel(content))
        if not variant.backends:
            return Verdict(name, "it could not be compiled", shown=shown)
        closeness = shop.meter.agreement(results) if self._rank else variant.agreement
        return Verdict(name, "", variant, shown, closeness)

    def _with_modules(
        self, variant: Variant, model: onnx.ModelProto, stage: Stage, reference: Run
    ) -> Variant:
        """Without them if the graph cannot be compiled, or if they answer otherwise."""
        shapes = self._rungs.shapes((variant.width, variant.height))
        read = None if self._shop.host.has_decode else stage.wanted().outputs
        try:
            modules = Modules(with_fixed_inputs(model, shapes), shapes, read)
            run = modules.beside(reference)
            for picture in self._shop.samples.verification:
                run(stage.prepare_picture(picture))
            self._results(run, stage)
        except Exception as error:  # whatever the compiler stumbles on, onnxruntime-web may run
            if (cause := model_fault(error)) not in self._refusals:
                self._refusals.add(cause)
                self._shop.note(f"{variant.id} stays on onnxruntime-web, because {cause}.")
            return variant
        return modules.added_to(variant, self._shop.pin)

    def _try(self, run: CpuModel, stage: Stage, admission: Admission) -> tuple[list[Any], str]:
        """Returns the variant's results on the samples, and the reason to leave it out, if any."""
        results, source = self._results(run, stage), self._source_results
        fault = admission.disagreement(results, source) or admission.losses(results, source)
        if self.spec.state and not fault:
            late, when = self._late_results(run, stage), f" after {LATE_FRAME} frames"
            fault = admission.disagreement(late, self._late_source_results, when)
        return results, fault

    def _results(self, run: Run, stage: Stage) -> list[Any]:
        return self._shop.meter.results(on_frame(JUDGED_FRAME, run, self.spec.state), stage)

    def _late_results(self, run: CpuModel, stage: Stage) -> list[Any]:
        """Results after many frames, since rounding errors can pile up in a model's state."""
        if not self.spec.state:
            return []
        return self._shop.meter.few_results(on_frame(LATE_FRAME, run, self.spec.state), stage)

    def _run_afresh(self, picture: Tensors) -> Tensors:
        state = self.spec.first_state(*self._rungs.source_size)
        return self.spec.without_state(self._run_source(picture | state))

    def _try_in_half(
        self, run: CpuModel, stage: Stage, references: References, admission: Admission
    ) -> tuple[list[Any], str]:
        """Also checks that the variant would pass verification with fp16's rounding. If not, every
        GPU would download it in vain."""
        try:
            results, fault = self._try(run, stage, admission)
            for index, picture in enumerate(() if fault else self._shop.samples.verification):
                signature = stage.signature(run(stage.prepare_picture(picture)))
                require_match(signature, references, index)
        except TierwiseError as error:
            results, fault = [], f"it {model_fault(error)}"
        return results, fault and f"with fp16's rounding, {fault}"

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
        if self._shop.host.lacks_preprocess:
            raise ValueError(f"it cannot be calibrated, since {NO_PREPROCESS}")
        stages = [self._stage(size) for size in sizes]
        settings = VisionSettings(settings=self._shop.settings.settings)
        frames = self._shop.samples.frames.views(self._shop.samples.calibration)
        feeds = (stage.prepare(frame, settings)[0] for frame in frames for stage in stages)
        return as_a_video(feeds, self._run_source, self.spec.state)

    def _stage(self, size: Size) -> Stage:
        return Stage(self.spec, *size, self._shop.host.script)

    def _try_source(self, size: Size) -> Tensors:
        picture = self._shop.samples.verification[0]
        return self._run_source(self._stage(size).prepare_picture(picture))
