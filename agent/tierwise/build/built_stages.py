"""The stages that have been built so far. A later stage is judged on what these stages find."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory

from tierwise.build.cache.keys import Key
from tierwise.build.cache.steps import draft, step
from tierwise.build.judge.samples.frames import SampleFrames
from tierwise.build.judge.samples.samples import Samples, spread
from tierwise.build.judge.sequences import Run
from tierwise.build.messages import Detail, Say, Tick
from tierwise.build.project import Project, for_stage, parse_sizes
from tierwise.build.report.findings import Findings
from tierwise.build.shipping import as_shipped
from tierwise.build.stage_variants import criteria_of, make_variants
from tierwise.build.stages.batches import takes_batches
from tierwise.build.stages.by_text import MOST_PICTURES, Pages, judged_by_text, lines_in
from tierwise.build.stages.combining import combined
from tierwise.build.stages.crop_samples import crop_samples
from tierwise.errors import TierwiseError
from tierwise.formats.model import ModelSpec
from tierwise.formats.release import PinnedFile, Variant
from tierwise.formats.stages import FIRST_STAGE
from tierwise.native.runtime.host import HostPipeline, host_model
from tierwise.vision.input.geometry import Picture
from tierwise.vision.pipeline.pipeline import Pipeline, Wiring
from tierwise.vision.stage import Stage
from tierwise.vision.tasks.stage_results import StageResults

MOST_REASONS = 3


@dataclass
class BuiltStages:
    """`source` is the text of the user's script."""

    project: Project
    folder: Path
    wiring: Wiring
    samples: Samples
    source: str
    say: Say
    findings: dict[str, Findings] = field(default_factory=dict)
    models: dict[str, ModelSpec] = field(default_factory=dict)
    _drafts: dict[str, list[Variant]] = field(default_factory=dict)

    def add_all(self) -> None:
        for name in (FIRST_STAGE, *self.wiring.specs):
            try:
                self._add(name)
            except TierwiseError as error:
                if name == FIRST_STAGE:
                    raise
                problem = f'In the stage "{name}": {for_stage(name, str(error))}'
                raise TierwiseError(error.code, problem) from error
        self._judge_by_text()

    def variants(self) -> tuple[Variant, ...]:
        """The release's variants. Their files are still drafts."""
        if not self.wiring.specs:
            return as_shipped(self.project, self._drafts[FIRST_STAGE])
        drafts = as_shipped(self.project, combined(self._drafts, self.project.min_agreement))
        if not drafts:
            problem = "No backend can run every stage. Give each stage the precision fp32."
            raise TierwiseError("bad_model", problem)
        if len(drafts) == 1:
            self.say(Detail("With one variant, a slow device gives up objects and frames instead."))
        return drafts

    def find(self, picture: Picture) -> StageResults:
        """What the best variants find in a still picture."""
        return self._best(picture, self.project.still_settings)

    def key_of_find(self) -> Key:
        return self._key_of(self._best_so_far())

    def _key_of(self, parts: Mapping[str, Variant]) -> Key:
        keys = [self.findings[name].key_of(variant) for name, variant in parts.items()]
        return Key.of(keys, self.wiring.specs, self.project.still_settings)

    def _add(self, name: str) -> None:
        samples = self._samples_for(name)
        findings = make_variants(self.project, self.folder, samples, self.source, self.say, name)
        self._keep(name, findings)

    def _judge_by_text(self) -> None:
        """Judges once more the stages that lead to a text stage."""
        if not (names := self.wiring.before_text):
            return
        best, load, criteria = self._best_so_far(), cache(_loaded), criteria_of(self.project)
        paths = spread(self.samples.judging, MOST_PICTURES)

        def pages_of(name: str, variant: Variant) -> Pages:
            parts = best | {name: variant}

            def read() -> Pages:
                self.say(Tick(f'Reading the samples with {variant.id} of "{name}"'))
                models = {stage: load(one.file) for stage, one in parts.items()}
                find = HostPipeline(self._pipeline(parts), models)
                frames = map(self.samples.frames.open, paths)
                return [lines_in(find(frame, criteria.settings)) for frame in frames]

            return step("pages", [self._key_of(parts), paths], read)

        def least(variant: Variant) -> float:
            return criteria.least_agreement(variant.id)

        best_pages = pages_of(FIRST_STAGE, best[FIRST_STAGE])
        for name in names:
            before, read = self.findings[name], partial(pages_of, name)
            verdicts = judged_by_text(before.verdicts, best[name], best_pages, read, least)
            for old, new in zip(before.verdicts, verdicts, strict=True):
                if new.reason != old.reason:
                    self.say(Detail(f'Stage "{name}": left out {new.name}: {new.reason}'))
            self._keep(name, replace(before, verdicts=verdicts))

    def _keep(self, name: str, findings: Findings) -> None:
        self.findings[name] = findings
        if not findings.variants:
            reasons = {v.reason: v.name for v in reversed(findings.verdicts) if not v.doubt}
            lines = [f"\n  {name}: {reason}." for reason, name in reversed(reasons.items())]
            problem = f"Every variant was left out.{''.join(lines[:MOST_REASONS])}"
            raise TierwiseError("bad_model", problem)
        prefix = "" if name == FIRST_STAGE else f"{name}/"
        self.models |= {prefix + model: stage.model for model, stage in findings.stages.items()}
        self._drafts[name] = [
            replace(v, stage=name, model=prefix + v.model, takes_batches=self._batches(name, v))
            for v in findings.variants
        ]

    @cached_property
    def _best(self) -> HostPipeline:
        best = self._best_so_far()
        return HostPipeline(self._pipeline(best), _all_loaded(best))

    def _best_so_far(self) -> dict[str, Variant]:
        return {name: max(f.variants, key=lambda v: v.quality) for name, f in self.findings.items()}

    def _samples_for(self, name: str) -> Samples:
        if name == FIRST_STAGE:
            return self.samples
        # Labels are for the first stage's task.
        samples = self.samples.without_labels()
        if name not in self.wiring.crops:
            return samples
        entry = self.project.stages[name]
        spec, size = entry.spec(self.folder), parse_sizes(entry.sizes)[0]

        def cut() -> list[list[PinnedFile]]:
            self.say(Tick(f'Cutting crops from the samples for "{name}"'))
            best, script = self._best_so_far(), self.findings[FIRST_STAGE].host.anew()
            pipeline = self._pipeline(best, {name: Stage(spec, *size, script)})
            models, settings = _all_loaded(best), self.project.still_settings
            with TemporaryDirectory() as scratch:
                crops = crop_samples(name, pipeline, models, samples, settings, Path(scratch))
                halves = (crops.calibration, crops.judging) if crops else ()
                return [[draft(path.name, path.read_bytes()) for path in half] for half in halves]

        if halves := step("crops", [self.key_of_find(), samples.key, name, spec, size], cut):
            calibration, judging = ([Path(file.uri) for file in half] for half in halves)
            return Samples(
                calibration,
                judging,
                samples.verification,
                unfit_because=samples.unfit_because,
                frames=SampleFrames(varies=samples.frames.varies),
            )
        self.say(Detail(f'No sample gives a crop for "{name}", so whole pictures stand in.'))
        return replace(samples, unfit_because="no sample gives a crop for this stage")

    def _pipeline(
        self, parts: Mapping[str, Variant], unbuilt: Mapping[str, Stage] | None = None
    ) -> Pipeline:
        stages = {name: self.findings[name].stage_of(variant) for name, variant in parts.items()}
        stages |= unbuilt or {}
        specs = {name: spec for name, spec in self.wiring.specs.items() if name in stages}
        return Pipeline(Wiring(specs), {name: s.named(name, specs) for name, s in stages.items()})

    def _batches(self, name: str, variant: Variant) -> bool:
        if name not in self.wiring.crops or self.wiring.specs[name].reads:
            return False
        findings, pictures = self.findings[name], self.samples.verification

        def try_one() -> bool:
            run = _loaded(variant.file)
            return takes_batches(run, findings.stage_of(variant), pictures, variant.references)

        return step("batches", [findings.key_of(variant), pictures, variant.references], try_one)


def _loaded(file: PinnedFile) -> Run:
    return host_model(Path(file.uri))


def _all_loaded(parts: Mapping[str, Variant]) -> dict[str, Run]:
    return {name: _loaded(variant.file) for name, variant in parts.items()}
