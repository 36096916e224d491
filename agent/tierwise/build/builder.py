"""`tierwise build`, from the project file to a published release."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

from tierwise.build.anatomy.anatomies import Anatomies
from tierwise.build.anatomy.tables import declarations
from tierwise.build.causes import machine_faults_explained
from tierwise.build.judge.quality import Run
from tierwise.build.judge.samples.samples import (
    BUNDLED_VERIFY_IMAGES,
    VERIFY_SIDE,
    Samples,
    gather_samples,
    spread,
)
from tierwise.build.judge.verdicts import Say
from tierwise.build.project import Project, for_stage, load_project, parse_sizes
from tierwise.build.publish import browser_files
from tierwise.build.publish.compression import copies_for
from tierwise.build.publish.destination import own_dist
from tierwise.build.publish.dist import Staging, staging_for
from tierwise.build.publish.loader import stage_loader
from tierwise.build.publish.notices.content import model_notices, picture_notices
from tierwise.build.publish.notices.staging import stage_notices
from tierwise.build.publish.scripts import read_script, resolve_packages
from tierwise.build.report.findings import Findings
from tierwise.build.report.page import write_failure, write_page
from tierwise.build.report.summary import Summary, summarise
from tierwise.build.shipping import as_shipped, require_config_fits
from tierwise.build.stage_variants import make_variants, pinned_variants
from tierwise.build.stages.batches import takes_batches
from tierwise.build.stages.by_text import MOST_PICTURES, Pages, judged_by_text, lines_in
from tierwise.build.stages.combining import combined
from tierwise.build.stages.crop_samples import crop_samples
from tierwise.build.stages.wiring import wiring_of
from tierwise.core.choose.head_start import guesses_for
from tierwise.errors import TierwiseError
from tierwise.formats.config import Layers
from tierwise.formats.model import ModelSpec
from tierwise.formats.release import (
    FORMAT,
    CompiledModel,
    ModelVariant,
    Package,
    Pictures,
    PinnedFile,
    Release,
    Variant,
)
from tierwise.formats.schema import to_data
from tierwise.formats.settings import Camera
from tierwise.formats.stages import FIRST_STAGE
from tierwise.native.runtime.host import HostPipeline, host_model
from tierwise.vision.input.geometry import Picture
from tierwise.vision.pipeline.pipeline import Pipeline, Wiring
from tierwise.vision.stage import Stage
from tierwise.vision.tasks.stage_results import StageResults

# What a pipeline may give up to hold its budget, unless its project says otherwise.
PIPELINE_CONFIG = {"give_up": ["objects", "frames"]}
AnyVariant = TypeVar("AnyVariant", bound=ModelVariant)


@machine_faults_explained()
def build(folder: Path, say: Say = lambda _: None, path: str = "/") -> str:
    """Builds the project's `dist/`, and returns the release's id."""
    project = load_project(folder)
    require_config_fits(project)
    dist = own_dist(folder, project)
    specs = {FIRST_STAGE: project.model.spec(folder)}
    specs |= {name: entry.spec(folder) for name, entry in project.stages.items()}
    wiring = wiring_of(project, specs)
    anatomies = Anatomies(declarations(project, wiring, specs), folder, say)
    wiring.require_fit(Layers((project.config,)).resolve(), specs, anatomies.promised)
    samples = gather_samples(project, folder)
    source = read_script(folder / project.script) if project.script else ""
    wheels = resolve_packages(project.packages, folder)
    notices = [
        *model_notices(project, folder, say),
        *picture_notices(project, () if project.is_for_text else BUNDLED_VERIFY_IMAGES),
    ]
    say(f"Samples: {project.samples or 'the bundled photos; set `samples` to use your own'}")

    findings: dict[str, Findings] = {}
    with (
        staging_for(dist, copies_for(project), folder) as staging,
        _reporting_failure(folder, findings, say),
    ):
        made = _Stages(project, folder, wiring, samples, source, staging, say, findings)
        for name in (FIRST_STAGE, *wiring.specs):
            try:
                made.add(name)
            except TierwiseError as error:
                if name == FIRST_STAGE:
                    raise
                problem = f'In the stage "{name}": {for_stage(name, str(error))}'
                raise TierwiseError(error.code, problem) from error
        made.judge_by_text()
        variants = made.variants()
        anatomy = anatomies.learned(made.find)
        say("Adding Python and the runtimes (the first build downloads and compiles them)")
        backends = {backend for variant in variants for backend in variant.backends}
        pictures = staging.add("pictures.rgb", samples.verification.tobytes())
        script_name = Path(project.script or "").name
        agent = browser_files.stage_agent(
            staging, has_script=bool(project.script), has_packages=bool(wheels)
        )
        release = Release(
            format=FORMAT,
            agent=agent,
            page=browser_files.stage_page(staging, agent),
            runtimes=browser_files.stage_runtimes(staging, backends),
            models=made.models,
            variants=variants,
            pictures=Pictures(pictures, len(samples.verification), VERIFY_SIDE),
            script=staging.add(script_name, source.encode()) if project.script else None,
            packages=tuple(Package(wheel.name, staging.add_file(wheel)) for wheel in wheels),
            config=(PIPELINE_CONFIG if wiring.specs else {}) | project.config,
            stages=dict(wiring.specs),
            anatomy=anatomy,
        )
        camera = to_data(Layers((release.config,)).resolve().camera)
        release = replace(release, camera=camera, guesses=guesses_for(release))
        stage_notices(staging, release, notices)
        stage_loader(staging, dist, path, say)
        page = write_page(folder, findings, release, made.summary(release), staging.path_of)
        say(f"See whether it is fit to ship, and what it finds: {page.resolve()}")
        return staging.publish(release)


@contextmanager
def _reporting_failure(folder: Path, findings: Mapping[str, Findings], say: Say) -> Iterator[None]:
    try:
        yield
    except TierwiseError as error:
        if findings:
            page = write_failure(folder, findings, str(error))
            say(f"See what each variant finds: {page.resolve()}")
        raise


@dataclass
class _Stages:
    """The stages that have been built so far. A later stage is judged on what these stages find."""

    project: Project
    folder: Path
    wiring: Wiring
    samples: Samples
    source: str
    staging: Staging
    say: Say
    _findings: dict[str, Findings]
    models: dict[str, ModelSpec] = field(default_factory=dict)
    _drafts: dict[str, list[Variant]] = field(default_factory=dict)

    def add(self, name: str) -> None:
        if self.wiring.specs:
            self.say(f'Stage "{name}"')
        with TemporaryDirectory() as scratch:
            samples = self._samples_for(name, Path(scratch))
            findings = make_variants(
                self.project, self.folder, samples, self.source, self.staging, self.say, name
            )
        self._keep(name, findings)

    def judge_by_text(self) -> None:
        """Judges once more the stages that lead to a text stage."""
        if not (names := self.wiring.before_text):
            return
        best, load = self._best_so_far(), _loaded(self._best_so_far())
        config = Layers((self.project.config,)).resolve()
        frames = [*map(self.samples.frames.open, spread(self.samples.judging, MOST_PICTURES))]

        def pages_of(name: str, variant: Variant) -> Pages:
            stages = {one: self._stage(one, v) for one, v in (best | {name: variant}).items()}
            find = HostPipeline(self._pipeline(stages), load | _loaded({name: variant}))
            return [lines_in(find(frame, replace(config, camera=Camera()))) for frame in frames]

        def least(variant: Variant) -> float:
            return 0 if variant.id in pinned_variants(self.project) else self.project.min_agreement

        best_pages = pages_of(FIRST_STAGE, best[FIRST_STAGE])
        for name in names:
            before, read = self._findings[name], partial(pages_of, name)
            verdicts = judged_by_text(before.verdicts, best[name], best_pages, read, least)
            for old, new in zip(before.verdicts, verdicts, strict=True):
                if new.reason != old.reason:
                    self.say(f'  left out {new.name} of "{name}": {new.reason}')
            self._keep(name, replace(before, verdicts=verdicts))

    def _keep(self, name: str, findings: Findings) -> None:
        self._findings[name] = findings
        if not findings.variants:
            raise TierwiseError("bad_model", "Every variant was left out, for the reasons above.")
        prefix = "" if name == FIRST_STAGE else f"{name}/"
        self.models |= {prefix + model: stage.model for model, stage in findings.stages.items()}
        self._drafts[name] = [
            replace(v, stage=name, model=prefix + v.model, takes_batches=self._batches(name, v))
            for v in findings.variants
        ]

    def variants(self) -> tuple[Variant, ...]:
        """Returns the release's variants, and publishes their files, which were drafts so far."""
        keep = cache(self.staging.keep)
        if not self.wiring.specs:
            return tuple(
                _published(v, keep) for v in as_shipped(self.project, self._drafts[FIRST_STAGE])
            )
        if not (
            drafts := as_shipped(self.project, combined(self._drafts, self.project.min_agreement))
        ):
            problem = "No backend can run every stage. Give each stage the precision fp32."
            raise TierwiseError("bad_model", problem)
        self.say(f"Combinations of stages: {', '.join(variant.id for variant in drafts)}")
        if len(drafts) == 1:
            self.say("With no smaller one, a slow device gives up objects and frames instead.")
        return tuple(
            replace(_published(v, keep), stages=tuple(_published(part, keep) for part in v.stages))
            for v in drafts
        )

    def summary(self, release: Release) -> Summary:
        return summarise(release, {name: f.evidence for name, f in self._findings.items()})

    def find(self, picture: Picture) -> StageResults:
        """What the best variants find in a still picture, which no camera setting applies to."""
        return self._best(
            picture, replace(Layers((self.project.config,)).resolve(), camera=Camera())
        )

    @cached_property
    def _best(self) -> HostPipeline:
        best = self._best_so_far()
        stages = {name: self._stage(name, variant) for name, variant in best.items()}
        return HostPipeline(self._pipeline(stages), _loaded(best))

    def _best_so_far(self) -> dict[str, Variant]:
        return {
            name: max(f.variants, key=lambda v: v.quality) for name, f in self._findings.items()
        }

    def _samples_for(self, name: str, scratch: Path) -> Samples:
        if name == FIRST_STAGE:
            return self.samples
        # Labels are for the first stage's task.
        samples = self.samples.without_labels()
        if name not in self.wiring.crops:
            return samples
        best = self._best_so_far()
        stages = {done: self._stage(done, variant) for done, variant in best.items()}
        entry = self.project.stages[name]
        size, script = parse_sizes(entry.sizes)[0], stages[FIRST_STAGE].script
        stages[name] = Stage(entry.spec(self.folder), *size, script)
        config = Layers((self.project.config,)).resolve()
        crops = crop_samples(name, self._pipeline(stages), _loaded(best), samples, config, scratch)
        if not crops:
            self.say("  No sample gives a crop for this stage, so whole pictures stand in.")
        return crops or replace(samples, unfit_because="no sample gives a crop for this stage")

    def _pipeline(self, stages: Mapping[str, Stage]) -> Pipeline:
        specs = {name: spec for name, spec in self.wiring.specs.items() if name in stages}
        return Pipeline(Wiring(specs), {name: s.named(name, specs) for name, s in stages.items()})

    def _stage(self, name: str, variant: Variant) -> Stage:
        stage = self._findings[name].stages[variant.model]
        return replace(stage, width=variant.width, height=variant.height)

    def _batches(self, name: str, variant: Variant) -> bool:
        if name not in self.wiring.crops or self.wiring.specs[name].reads:
            return False
        run, pictures = _loaded({name: variant})[name], self.samples.verification
        return takes_batches(run, self._stage(name, variant), pictures, variant.references)


def _published(draft: AnyVariant, keep: Callable[[PinnedFile], PinnedFile]) -> AnyVariant:
    def kept(one: CompiledModel | None) -> CompiledModel | None:
        return one and replace(
            one, weights=keep(one.weights), relaxed=keep(one.relaxed), plain=keep(one.plain)
        )

    widths = tuple(replace(width, compiled=kept(width.compiled)) for width in draft.widths)
    return replace(draft, file=keep(draft.file), compiled=kept(draft.compiled), widths=widths)


def _loaded(drafts: Mapping[str, Variant]) -> dict[str, Run]:
    return {name: host_model(Path(draft.file.uri)) for name, draft in drafts.items()}
