"""Measures each candidate variant of one source model, and keeps those that are good."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
import onnx

from tierwise.backends import COMPILED
from tierwise.backends.backend import Precision
from tierwise.build.causes import model_fault
from tierwise.build.graphs.candidates import CandidateVariant, CandidateVariants
from tierwise.build.graphs.graph import with_fixed_inputs
from tierwise.build.graphs.rounding import with_real_rounding
from tierwise.build.judge.admission import Admission
from tierwise.build.judge.compiling import Modules
from tierwise.build.judge.host_script import HostScript
from tierwise.build.judge.previews import Previews
from tierwise.build.judge.quality import NO_PREPROCESS, QualityMeter, Run
from tierwise.build.judge.samples.samples import Samples
from tierwise.build.judge.sequences import JUDGED_FRAME, LATE_FRAME, as_a_video, on_frame
from tierwise.build.project import MAIN, ModelEntry, Size, size_name
from tierwise.build.recognise.alphabet import with_characters
from tierwise.build.recognise.outputs import check_against_values, with_output_names
from tierwise.build.recognise.trials import Trials
from tierwise.core.plans.verification import TOLERANCES, require_match, separation
from tierwise.errors import TierwiseError
from tierwise.formats.model import ModelSpec, Tensors
from tierwise.formats.release import PinnedFile, References, Variant, Width
from tierwise.formats.settings import VisionSettings
from tierwise.native.runtime.cpu import CpuModel
from tierwise.vision.stage import Stage

Say = Callable[[str], None]
# If the outputs for two verification pictures differ by less than this share of their size,
# rounding could hide the difference.
LEAST_SEPARATION = 1e-3


@dataclass(frozen=True)
class JudgingContext:
    """What the judges of all the models of one stage share."""

    samples: Samples
    meter: QualityMeter
    previews: Previews
    host: HostScript
    settings: VisionSettings
    admission: Admission
    # The variants that the project's config names.
    pinned: Collection[str]
    pin: Callable[[str, bytes], PinnedFile]
    say: Say
    # Prints a message, and also puts it on the report page.
    note: Say
    # The backends that the project ships. A candidate for none of them is not made.
    shipped: frozenset[str]


@dataclass(frozen=True)
class Verdict:
    """The outcome for one candidate. A `reason` means that it is left out."""

    name: str
    reason: str = ""
    variant: Variant | None = None
    # Its results on the pictures of the report page.
    shown: list[Any] | None = None
    # Its agreement with the best variant of all.
    closeness: float = 0
    # Why no sample could judge it, if that is why it is left out.
    doubt: str = ""
    # Why the compiler refused it, if it did.
    uncompiled_because: str = ""


class ModelJudge:
    """Judges one model's variants. `rank` is the model's place in the project, from 0."""

    def __init__(
        self,
        entry: ModelEntry,
        spec: ModelSpec,
        model: onnx.ModelProto,
        context: JudgingContext,
        rank: int = 0,
    ) -> None:
        self._candidates = CandidateVariants(
            entry, model, spec.input, self._calibration, context.note
        )
        image = self._candidates.image
        self.is_fixed_size, self.advice = self._candidates.is_fixed_size, self._candidates.advice
        self.spec = replace(
            spec, input=replace(spec.input, name=image.name), state=self._candidates.state
        )
        self._entry, self._context, self._rank = entry, context, rank
        self._refusals: set[str] = set()
        top = self._candidates.source_size
        try:
            self._run_source = CpuModel(self._candidates.source.SerializeToString())
            outputs = self._try_source(top)
        except Exception as error:  # onnx and onnxruntime share no narrower base class
            problem = f"The model does not run at size {size_name(top)}: {model_fault(error)}"
            cure = "Check `sizes` and [model.input] in tierwise.toml."
            raise TierwiseError("bad_model", f"{problem} {cure}") from None
        self.spec = with_output_names(with_characters(self.spec, model, outputs), outputs, top)
        # The check is skipped if a hook replaces the preprocessing or the decoding that it tests.
        if entry.check_output and not any(
            map(self._stage(top).script.hooks, ("preprocess", "decode"))
        ):
            trials = Trials(
                model, self._run_afresh, top, context.samples.judging, len(self.spec.labels), {}
            )
            if doubt := check_against_values(self.spec, trials):
                context.note(doubt)
        try:
            self._source_results = self._results(self._run_source, self._stage(top))
            self._late_source_results = self._late_results(self._run_source, self._stage(top))
        except (ValueError, IndexError) as error:
            problem = f"The model's outputs cannot be read as [model.output] says: {error}."
            raise TierwiseError("bad_config", f"{problem} Check its layout.") from None

    @property
    def top(self) -> Stage:
        return self._stage(self._candidates.sizes[0])

    def verdicts(self) -> Iterator[Verdict]:
        # Without the compiler, a candidate that has no other backend is not worth a line.
        wanted = filter(self._may_ship, self._candidates)
        verdicts = [self._verdict(r) for r in wanted if r.backends or not self._refusals]
        yield from verdicts
        source = self._candidates.unconverted(self._candidates.source_size)
        is_settled = any(v.variant or v.name == self._name(source) for v in verdicts)
        if not is_settled and self._may_ship(source):
            self._context.say(
                "  No variant that was asked for is left, so the source ships as it is."
            )
            yield self._verdict(source)

    def _may_ship(self, candidate: CandidateVariant) -> bool:
        backends = (*candidate.backends, *[COMPILED] * candidate.is_for_the_compiler)
        return not self._context.shipped.isdisjoint(backends)

    @property
    def _prefix(self) -> str:
        return "" if self._entry.name == MAIN else f"{self._entry.name}-"

    def _name(self, candidate: CandidateVariant) -> str:
        return f"{self._prefix}{candidate.kind}-{size_name(candidate.size)}"

    def _verdict(self, candidate: CandidateVariant) -> Verdict:
        name, context = self._name(candidate), self._context
        admission = context.admission
        if name in context.pinned:
            admission = replace(admission, min_agreement=0)
        if candidate.is_derived and (doubt := admission.doubt(self._source_results)):
            return Verdict(name, f"no sample could judge it: {doubt}", doubt=doubt)
        try:
            verdict = self._judge(candidate, name, admission)
        except OSError:
            raise
        except Exception as error:
            if isinstance(error, TierwiseError) and error.code in ("missing_file", "bad_image"):
                raise  # a sample that could be read before
            verdict = Verdict(name, model_fault(error))
        if variant := verdict.variant:
            quality = f"{variant.quality:.3f}" if variant.is_quality_known else "unknown"
            compiled = ", compiled" if variant.compiled else ""
            context.say(f"  {name}: {variant.file.size / 1e6:.1f} MB, quality {quality}{compiled}")
        else:
            context.say(f"  left out {name}: {verdict.reason}")
        return verdict

    def _judge(self, candidate: CandidateVariant, name: str, admission: Admission) -> Verdict:
        model, stage, context = candidate.make(), self._stage(candidate.size), self._context
        content = model.SerializeToString()
        run = CpuModel(content)
        references = self._references(run, stage, candidate.precision)
        widths = tuple(
            Width(
                width,
                self._references(run, stage.at_width(width), candidate.precision),
                self._candidates.dimensions(candidate.size, width),
            )
            for width, _ in self._candidates.other_widths(candidate.size)
        )
        if candidate.precision == "fp16":
            as_on_a_gpu = CpuModel(with_real_rounding(model).SerializeToString())
            results, fault = self._try_in_half(as_on_a_gpu, stage, references, admission)
            if fault and "wasm" in candidate.backends:
                context.note(f"{name} is kept for CPUs alone, which compute it in fp32: {fault}.")
                candidate = replace(candidate, backends=("wasm",))
                results, fault = self._try(run, stage, admission)
            else:
                run = as_on_a_gpu
        else:
            results, fault = self._try(run, stage, admission)
        shown = context.previews.show(run, stage)
        if fault:
            return Verdict(name, fault, shown=shown)
        variant = Variant(
            id=name,
            model=self._entry.name,
            width=candidate.size[0],
            height=candidate.size[1],
            precision=candidate.precision,
            backends=candidate.backends,
            needs=candidate.needs,
            cost=self._candidates.cost(candidate.size),
            quality=round(
                context.meter.quality(results, stage, candidate.precision, self._rank), 3
            ),
            quality_basis=context.meter.basis,
            agreement=round(context.meter.agreement(results, self._source_results), 3),
            references=references,
            widths=widths,
            dimensions=self._candidates.dimensions(candidate.size),
            file=context.pin(self._prefix + candidate.file_name, content),
        )
        cause = ""
        if candidate.is_for_the_compiler and COMPILED in context.shipped:
            variant, cause = self._with_modules(variant, model, stage, CpuModel(content))
        if context.shipped.isdisjoint(variant.backends):
            reason = "it could not be compiled" if cause else "it runs on no backend that ships"
            return Verdict(name, reason, shown=shown, uncompiled_because=cause)
        closeness = context.meter.agreement(results) if self._rank else variant.agreement
        return Verdict(name, "", variant, shown, closeness, uncompiled_because=cause)

    def _with_modules(
        self, variant: Variant, model: onnx.ModelProto, stage: Stage, reference: Run
    ) -> tuple[Variant, str]:
        """Without them, and with the cause, if it cannot be compiled or they answer otherwise."""
        name, widths = self.spec.input.name, [variant.width, *(w.width for w in variant.widths)]
        each = [self._candidates.shapes((width, variant.height)) for width in widths]
        read = None if self._context.host.has_decode else stage.wanted().outputs
        try:
            modules = [Modules(with_fixed_inputs(model, shapes), shapes, read) for shapes in each]
            runs = {s[name]: one.beside(reference) for s, one in zip(each, modules, strict=True)}

            def run(feeds: Tensors) -> Tensors:
                return runs[feeds[name].shape](feeds)

            for width, picture in product(widths, self._context.samples.verification):
                run(stage.at_width(width).prepare_picture(picture))
            self._results(run, stage)
        except Exception as error:  # whatever the compiler stumbles on, onnxruntime-web may run
            if (cause := model_fault(error)) not in self._refusals:
                self._refusals.add(cause)
                if self._context.shipped != {COMPILED}:
                    self._context.note(f"{variant.id} stays on onnxruntime-web, because {cause}.")
            return variant, cause
        others = tuple(
            replace(width, compiled=one.added_to(variant, self._context.pin).compiled)
            for width, one in zip(variant.widths, modules[1:], strict=True)
        )
        return replace(modules[0].added_to(variant, self._context.pin), widths=others), ""

    def _try(self, run: CpuModel, stage: Stage, admission: Admission) -> tuple[list[Any], str]:
        """Returns the variant's results on the samples, and the reason to leave it out, if any."""
        results, source = self._results(run, stage), self._source_results
        fault = admission.disagreement(results, source) or admission.losses(results, source)
        if self.spec.state and not fault:
            late, when = self._late_results(run, stage), f" after {LATE_FRAME} frames"
            fault = admission.disagreement(late, self._late_source_results, when)
        return results, fault

    def _results(self, run: Run, stage: Stage) -> list[Any]:
        return self._context.meter.results(on_frame(JUDGED_FRAME, run, self.spec.state), stage)

    def _late_results(self, run: CpuModel, stage: Stage) -> list[Any]:
        """Results after many frames, since rounding errors can pile up in a model's state."""
        if not self.spec.state:
            return []
        return self._context.meter.few_results(on_frame(LATE_FRAME, run, self.spec.state), stage)

    def _run_afresh(self, picture: Tensors) -> Tensors:
        state = self.spec.first_state(*self._candidates.source_size)
        return self.spec.without_state(self._run_source(picture | state))

    def _try_in_half(
        self, run: CpuModel, stage: Stage, references: References, admission: Admission
    ) -> tuple[list[Any], str]:
        """Also checks that the variant would pass verification with fp16's rounding. If not, every
        GPU would download it in vain."""
        try:
            results, fault = self._try(run, stage, admission)
            for index, picture in enumerate(() if fault else self._context.samples.verification):
                signature = stage.signature(run(stage.prepare_picture(picture)))
                require_match(signature, references, index)
        except TierwiseError as error:
            results, fault = [], f"it {model_fault(error)}"
        return results, fault and f"with fp16's rounding, {fault}"

    def _references(self, run: CpuModel, stage: Stage, precision: Precision) -> References:
        signatures = tuple(
            tuple(float(f"{value:.5g}") for value in stage.signature(run(feeds)))
            for feeds in map(stage.prepare_picture, self._context.samples.verification)
        )
        for index, signature in enumerate(signatures):
            if not separation(signatures, index) > LEAST_SEPARATION * np.linalg.norm(signature):
                raise ValueError(
                    "it answers the verification pictures alike, so they could prove nothing. "
                    "Name pictures that it tells apart in verify_images"
                )
        return References(signatures, TOLERANCES[precision])

    def _calibration(self, sizes: Sequence[Size]) -> Iterator[Tensors]:
        if self._context.host.lacks_preprocess:
            raise ValueError(f"it cannot be calibrated, since {NO_PREPROCESS}")
        stages = [self._stage(size) for size in sizes]
        settings = VisionSettings(settings=self._context.settings.settings)
        frames = self._context.samples.frames.views(self._context.samples.calibration)
        feeds = (stage.prepare(frame, settings)[0] for frame in frames for stage in stages)
        return as_a_video(feeds, self._run_source, self.spec.state)

    def _stage(self, size: Size) -> Stage:
        return Stage(self.spec, *size, self._context.host.script)

    def _try_source(self, size: Size) -> Tensors:
        picture = self._context.samples.verification[0]
        return self._run_source(self._stage(size).prepare_picture(picture))
