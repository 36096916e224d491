"""Makes, judges and times the variants of one stage."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path

from tierwise.build.cache.keys import Key
from tierwise.build.cache.steps import step
from tierwise.build.judge.host_script import HostScript, load_on_host
from tierwise.build.judge.measurements import Measurements
from tierwise.build.judge.previews import Previews
from tierwise.build.judge.quality import unfit_because
from tierwise.build.judge.runs import SampleRuns
from tierwise.build.judge.samples.samples import Samples
from tierwise.build.judge.timing.jobs import Job
from tierwise.build.judge.timing.records import with_timings
from tierwise.build.judge.timing.redundant import redundant
from tierwise.build.judge.verdicts import Criteria, Judgement, Verdict, judge
from tierwise.build.messages import Detail, Say
from tierwise.build.project import Project, for_stage, parse_sizes
from tierwise.build.report.findings import Findings
from tierwise.build.report.summary import Evidence
from tierwise.build.shipping import require_each_runs
from tierwise.build.sources.fetch import fetch_source
from tierwise.formats.config import Layers
from tierwise.formats.release import Variant
from tierwise.formats.renames import current_names
from tierwise.formats.stages import FIRST_STAGE
from tierwise.vision.input.pillow import open_image
from tierwise.vision.pipeline.pipeline import Wiring
from tierwise.vision.stage import Stage

NEEDS_SAMPLES = "Set `samples` to pictures that show what it looks for."
NEEDS_MORE_SAMPLES = "Set `samples` to more pictures that show what it looks for."
NEEDS_PREPROCESS = "Make the hook run without a browser."
NO_DECODE = "the decode hook cannot run where the release is built"
MISREAD = (
    " If they do already, the model is misread: check [model.input] and [model.output] against "
    "the report."
)


def make_variants(
    whole: Project, folder: Path, samples: Samples, source: str, say: Say, stage: str = FIRST_STAGE
) -> Findings:
    """Makes the stage's variants. Their files are drafts, because some variants may still be
    dropped. `source` is the text of the user's script."""
    project, notes = whole.with_only(stage), list[str]()
    lead = f'Stage "{stage}": ' if whole.stages else ""

    def note(*texts: str) -> None:
        for text in texts:
            notes.append(type(text)(for_stage(stage, text)))
            say(type(text)(lead + notes[-1]))

    note(*samples.notes)
    host = _host_script(project, folder, samples, source, note, stage)
    wiring = Wiring({name: entry.stage_spec for name, entry in whole.stages.items()})
    criteria = replace(criteria_of(project), leads_to_text=stage in wiring.before_text)
    models = _measurements(project, folder, SampleRuns(samples, host))
    key = Key.of([model.key for model in models], criteria)
    judged = step("judgement", [key], lambda: judge(models, criteria, say))
    note(*judged.notes)
    require_each_runs(project, judged.verdicts)
    note(*_doubts(judged, host, has_own_samples=bool(project.samples)))
    stages = {name: Stage(spec, *size, host.anew()) for name, (spec, size) in judged.models.items()}
    verdicts = _timed(judged.verdicts, criteria.pinned, folder, stages, samples, say, stage)
    for line in _lines(verdicts):
        say(Detail(lead + line))
    if _needs_advice(whole, judged, verdicts):
        note(Detail(models[0].advice()))
    if objection := host.witness.objection:
        say(f"What the hooks give cannot be kept for the next build, because {objection}.")
    unrun = NO_DECODE if host.has_decode and not judged.is_through_hook else ""
    unfit = unfit_because(samples, host) or unrun
    return Findings(
        sources={entry.name: entry.source for entry in project.entries},
        stages=stages,
        host=host,
        verdicts=verdicts,
        evidence=Evidence(judged.basis, not project.samples, judged.has_labels, unfit),
        previews=Previews(samples.at(judged.shown), samples.frames, criteria.settings),
        notes=notes,
    )


def criteria_of(project: Project) -> Criteria:
    layers = Layers((project.config,))
    named = (layers.resolve(row.name).variant or "" for row in layers.resolve().tiers)
    pinned = frozenset(name for given in named for name in current_names(given))
    return Criteria(project.still_settings, project.min_agreement, pinned, project.shipped)


def _measurements(project: Project, folder: Path, runs: SampleRuns) -> list[Measurements]:
    models: list[Measurements] = []
    for entry in project.entries:
        source = fetch_source(entry.source, folder, entry.sha256)
        models.append(Measurements(entry, entry.spec(folder), source, runs, *models[:1]))
    return models


def _host_script(
    project: Project, folder: Path, samples: Samples, source: str, note: Say, stage: str
) -> HostScript:
    def try_preprocess(host: HostScript) -> None:
        size = parse_sizes(project.model.sizes)[0]
        trial = Stage(project.model.spec(folder), *size, host.script)
        trial.prepare(open_image(samples.judging[0]), host.settings)

    name = Path(project.script or "").name
    return load_on_host(source, name, stage, project.still_settings, try_preprocess, note)


def _doubts(judged: Judgement, host: HostScript, has_own_samples: bool) -> Iterator[str]:
    basis, doubt = judged.basis, next((v.doubt for v in judged.verdicts if v.doubt), "")
    misread = MISREAD if has_own_samples and not basis.found else ""
    if doubt:
        cure = NEEDS_PREPROCESS if host.lacks_preprocess else NEEDS_MORE_SAMPLES + misread
        yield f"No lighter variant is made, because {doubt}. {cure}"
    elif basis.unknown_because:
        cure = "" if host.lacks_preprocess else f" {NEEDS_SAMPLES}{misread}"
        text = f"Quality is {basis}. Larger and more exact variants are preferred instead.{cure}"
        # Without samples, the build's summary says all that can be done.
        yield text if has_own_samples else Detail(text)


def _needs_advice(project: Project, judged: Judgement, verdicts: list[Verdict]) -> bool:
    """Whether a single model of a fixed size ships at no other. A project that sets give_up, even
    to nothing, has chosen what a slow device does."""
    sizes = {(v.variant.width, v.variant.height) for v in verdicts if v.variant and not v.reason}
    is_settled = project.stages or "give_up" in project.config or any(v.doubt for v in verdicts)
    return not is_settled and len(judged.models) == len(sizes) == 1 and judged.is_fixed_size


def _lines(verdicts: list[Verdict]) -> Iterator[str]:
    for verdict in verdicts:
        if (variant := verdict.variant) and not verdict.reason:
            quality = f", quality {variant.quality:.3f}" * variant.is_quality_known
            compiled = ", compiled" * bool(variant.compiled)
            yield f"{variant.id}: {variant.file.size / 1e6:.1f} MB{quality}{compiled}"
        elif not verdict.doubt:
            yield f"left out {verdict.name}: {verdict.reason}"


def _timed(
    verdicts: list[Verdict],
    pinned: Collection[str],
    folder: Path,
    stages: dict[str, Stage],
    samples: Samples,
    say: Say,
    name: str,
) -> list[Verdict]:
    """Adds timings to the verdicts, and a reason to drop each variant that gains nothing."""

    def job_for(variant: Variant) -> Job:
        stage = replace(stages[variant.model], width=variant.width, height=variant.height)
        return Job(Path(variant.file.uri), stage.prepare_picture(samples.verification[0]))

    timed = with_timings(
        [v.variant for v in verdicts if v.variant], job_for, folder, say, stage=name
    )
    rivals = redundant(timed, {verdict.name: verdict.closeness for verdict in verdicts}, pinned)
    reasons = {name: f"it is no smaller, faster or better than {r}" for name, r in rivals.items()}
    by_name = {variant.id: variant for variant in timed}
    return [
        replace(v, variant=by_name.get(v.name), reason=reasons.get(v.name, v.reason))
        for v in verdicts
    ]
