"""Judges what was measured of a stage's models, and keeps the variants that are good."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from tierwise.backends import COMPILED
from tierwise.build.causes import variant_fault
from tierwise.build.judge.admission import Admission
from tierwise.build.judge.measurements import Candidate, Measurements, Trial
from tierwise.build.judge.previews import Previews
from tierwise.build.judge.quality import QualityMeter
from tierwise.build.judge.sequences import LATE_FRAME
from tierwise.build.messages import Detail, Progress, Say, Tick
from tierwise.build.project import Size
from tierwise.formats.model import ModelSpec
from tierwise.formats.release import QualityBasis, Variant
from tierwise.formats.settings import VisionSettings
from tierwise.vision.stage import Stage


@dataclass(frozen=True)
class Criteria:
    """What the project asks of a variant. A change of these needs nothing measured again."""

    settings: VisionSettings
    min_agreement: float
    # The variants that the project's config names. They need not agree with anything.
    pinned: frozenset[str]
    # The backends that the project ships. A candidate for none of them is not made.
    shipped: frozenset[str]
    # Whether the stage's variants will be judged by the text that a later stage reads.
    leads_to_text: bool = False

    def least_agreement(self, variant_id: str) -> float:
        return 0 if variant_id in self.pinned else self.min_agreement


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


@dataclass(frozen=True)
class Judgement:
    """The outcome for one stage. `models` has each model as it is read, with its largest size."""

    models: dict[str, tuple[ModelSpec, Size]]
    verdicts: list[Verdict]
    basis: QualityBasis
    has_labels: bool
    is_through_hook: bool
    # Whether the first model was exported for a single size.
    is_fixed_size: bool
    # The places of the report's pictures among the samples.
    shown: list[int]
    notes: list[str]


def judge(models: Sequence[Measurements], criteria: Criteria, say: Say) -> Judgement:
    """The first model is the best. `say` hears only of progress, which is not worth keeping."""
    verdicts, notes = list[Verdict](), list[str]()
    for rank, measured in enumerate(models):
        say(Progress(f"Making variants of {measured.source.short_name}"))
        best, runs = measured.survey.standard, measured.runs
        if not rank:
            meter = QualityMeter(best, criteria.settings, runs.samples, runs.host)
            previews = Previews(runs.samples.at(best.shown), runs.samples.frames, criteria.settings)
        notes += measured.survey.notes
        verdicts += _ModelJudge(measured, rank, criteria, meter, previews, say, notes.append).all()
    return Judgement(
        models={one.entry.name: (one.survey.spec, one.survey.largest_size) for one in models},
        verdicts=verdicts,
        basis=meter.basis,
        has_labels=bool(best.truths),
        is_through_hook=best.is_through_hook,
        is_fixed_size=models[0].survey.is_fixed_size,
        shown=best.shown,
        notes=notes,
    )


@dataclass(frozen=True)
class _ModelJudge:
    """`rank` is the model's place in its stage, from 0."""

    measured: Measurements
    rank: int
    criteria: Criteria
    meter: QualityMeter
    previews: Previews
    say: Say
    note: Say
    _refusals: set[str] = field(default_factory=set)

    def all(self) -> Iterator[Verdict]:
        survey, verdicts = self.measured.survey, []
        wanted = list(filter(self._may_ship, survey.candidates))
        for number, candidate in enumerate(wanted, 1):
            # Without the compiler, a candidate that has no other backend is not worth a line.
            if candidate.backends or not self._refusals:
                verdicts.append(self._verdict(candidate, f" ({number} of {len(wanted)})"))
        yield from verdicts
        is_settled = any(v.variant or v.name == survey.unconverted.name for v in verdicts)
        if not is_settled and self._may_ship(survey.unconverted):
            self.note("No variant that was asked for is left, so the source ships as it is.")
            yield self._verdict(survey.unconverted)

    def _may_ship(self, candidate: Candidate) -> bool:
        backends = (*candidate.backends, *[COMPILED] * candidate.is_for_the_compiler)
        return not self.criteria.shipped.isdisjoint(backends)

    def _verdict(self, candidate: Candidate, place: str = "") -> Verdict:
        name, source = candidate.name, self.measured.survey.answers
        admission = Admission(self.meter, self.criteria.least_agreement(name))
        if candidate.is_derived and (doubt := admission.doubt(source.results)):
            return Verdict(name, f"no sample could judge it: {doubt}", doubt=doubt)
        self.say(Tick(f"Trying {name}{place}"))
        try:
            return self._judged(candidate, admission)
        except Exception as error:  # its results may be of shapes that cannot be compared
            return Verdict(name, variant_fault(error))

    def _judged(self, candidate: Candidate, admission: Admission) -> Verdict:
        name, meter, survey = candidate.name, self.meter, self.measured.survey
        if isinstance(trial := self.measured.trial(candidate), str):
            return Verdict(name, trial)
        # That later judgement is made on a CPU, which cannot show a GPU's rounding.
        is_put_off = self.criteria.leads_to_text and not candidate.is_rounded
        # It could differ from itself only through a hook that answers by chance or by the clock.
        is_the_source = name == survey.unconverted.name and not candidate.is_rounded
        fault = trial.fault if is_put_off or is_the_source else self._fault(trial, admission)
        if fault and candidate.is_rounded:
            fault = f"with fp16's rounding, {fault}"
            if "wasm" in candidate.backends:
                kept = f"{name} is kept for CPUs alone, which compute it in fp32: {fault}."
                self.note(Detail(kept))
                return self._judged(replace(candidate, backends=("wasm",)), admission)
        stage = Stage(survey.spec, *candidate.size, self.measured.runs.host.anew())
        outputs = self.measured.outputs(candidate)
        shown = self.previews.results(outputs, stage, survey.standard.is_through_hook)
        if fault or not trial.answers:
            return Verdict(name, fault, shown=shown)
        results = trial.answers.results
        quality = meter.quality(results, candidate.size, candidate.precision, self.rank)
        variant = replace(
            trial.variant,
            quality=round(quality, 3),
            quality_basis=meter.basis,
            agreement=round(meter.agreement(results, survey.answers.results), 3),
        )
        variant, cause = self._with_modules(variant, candidate)
        if self.criteria.shipped.isdisjoint(variant.backends):
            reason = "it could not be compiled" if cause else "it runs on no backend that ships"
            return Verdict(name, reason, shown=shown, uncompiled_because=cause)
        closeness = meter.agreement(results) if self.rank else variant.agreement
        return Verdict(name, "", variant, shown, closeness, uncompiled_because=cause)

    def _fault(self, trial: Trial, admission: Admission) -> str:
        """The reason to leave the variant out, if there is one."""
        if not (own := trial.answers):
            return trial.fault
        source, when = self.measured.survey.answers, f" after {LATE_FRAME} frames"
        return (
            admission.disagreement(own.results, source.results)
            or admission.losses(own.results, source.results)
            or (admission.disagreement(own.late, source.late, when) if own.late else "")
            or trial.fault
        )

    def _with_modules(self, variant: Variant, candidate: Candidate) -> tuple[Variant, str]:
        """Without them, and with the cause, if it cannot be compiled or they answer otherwise."""
        if not (candidate.is_for_the_compiler and COMPILED in self.criteria.shipped):
            return variant, ""
        modules = self.measured.modules(candidate)
        if not isinstance(modules, str):
            others = zip(variant.widths, modules[1:], strict=True)
            widths = tuple(replace(width, compiled=one) for width, one in others)
            backends = (*variant.backends, COMPILED)
            return replace(variant, compiled=modules[0], widths=widths, backends=backends), ""
        if modules not in self._refusals and self.criteria.shipped != {COMPILED}:
            self.note(Detail(f"{variant.id} stays on onnxruntime-web, because {modules}."))
        self._refusals.add(modules)
        return variant, modules
