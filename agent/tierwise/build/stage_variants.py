"""Makes, judges and times the variants of one stage."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from tierwise.build.judge.admission import Admission
from tierwise.build.judge.host_script import HostScript, load_on_host
from tierwise.build.judge.previews import Previews
from tierwise.build.judge.quality import QualityMeter
from tierwise.build.judge.samples.samples import Samples
from tierwise.build.judge.timing.jobs import Job
from tierwise.build.judge.timing.records import usual_ms, with_timings
from tierwise.build.judge.timing.redundant import redundant
from tierwise.build.judge.verdicts import JudgingContext, ModelJudge, Say, Verdict
from tierwise.build.project import Project, for_stage, parse_sizes
from tierwise.build.publish.dist import Staging
from tierwise.build.report.findings import Findings
from tierwise.build.report.summary import Evidence
from tierwise.build.shipping import require_each_runs
from tierwise.build.sources.fetch import fetch_source
from tierwise.formats.config import Config, Layers
from tierwise.formats.release import Variant
from tierwise.formats.renames import current_names
from tierwise.formats.stages import FIRST_STAGE
from tierwise.vision.decide.hooks import Script
from tierwise.vision.input.pillow import open_image
from tierwise.vision.stage import Stage

NEEDS_SAMPLES = "Set `samples` to pictures that show what it looks for."
NEEDS_A_LADDER = "Set `samples` to more pictures that show what it looks for, to give it a ladder."
NEEDS_PREPROCESS = "Make the hook run without a browser, to give the model a ladder."
NO_DECODE = "the decode hook cannot run where the release is built"
MISREAD = (
    " If they do already, the model is misread: check [model.input] and [model.output] against "
    "the build's page."
)


def make_variants(
    whole: Project,
    folder: Path,
    samples: Samples,
    source: str,
    staging: Staging,
    say: Say,
    stage: str = FIRST_STAGE,
) -> Findings:
    """Makes the stage's variants. Their files are drafts, because some variants may still be
    dropped. `source` is the text of the user's script."""
    project = whole.with_only(stage)
    config, pinned = Layers((project.config,)).resolve(), pinned_variants(project)
    notes: list[str] = []

    def note(text: str) -> None:
        notes.append(for_stage(stage, text))
        say(notes[-1])

    for unused in samples.notes:
        note(unused)
    host = _host_script(project, folder, config, samples, source, note, stage)
    meter = QualityMeter(samples, config, note, host.lacks_preprocess)
    previews, pin = Previews(meter, config), staging.draft
    admission = Admission(meter, project.min_agreement)
    context = JudgingContext(
        samples, meter, previews, host, config, admission, pinned, pin, say, note, project.shipped
    )
    verdicts: list[Verdict] = []
    stages = {}
    for rank, entry in enumerate(project.entries):
        say(f"Making variants of {entry.source}")
        file = fetch_source(entry.source, folder, entry.sha256)
        judge = ModelJudge(
            entry, entry.spec(folder), file.load(parse_sizes(entry.sizes)[0]), context, rank
        )
        stages[entry.name] = judge.top
        verdicts += judge.verdicts()
    require_each_runs(project, verdicts)
    basis, doubt = meter.basis, next((v.doubt for v in verdicts if v.doubt), "")
    misread = MISREAD if project.samples and not basis.found else ""
    if not basis.unknown_because:
        say(f"Quality is {basis}.")
    if doubt:
        cure = NEEDS_PREPROCESS if host.lacks_preprocess else NEEDS_A_LADDER + misread
        note(f"No lighter variant is made, because {doubt}. {cure}")
    elif basis.unknown_because:
        cure = "" if host.lacks_preprocess else f" {NEEDS_SAMPLES}{misread}"
        note(f"Quality is {basis}. Larger and more exact variants are preferred instead.{cure}")
    verdicts = _timed(verdicts, pinned, folder, stages, samples, say, stage)
    sizes = {(v.variant.width, v.variant.height) for v in verdicts if v.variant and not v.reason}
    # A project that sets give_up, even to nothing, has chosen what a slow device does.
    needs_advice = not (whole.stages or "give_up" in project.config or doubt)
    if needs_advice and len(stages) == len(sizes) == 1 and judge.is_fixed_size:
        note(judge.advice())
    sources = {entry.name: entry.source for entry in project.entries}
    unrun = NO_DECODE if host.has_decode and not meter.is_through_hook else ""
    evidence = Evidence(basis, not project.samples, meter.has_labels, meter.unfit_because or unrun)
    return Findings(sources, stages, verdicts, evidence, previews, notes)


def pinned_variants(project: Project) -> set[str]:
    layers = Layers((project.config,))
    named = (layers.resolve(row.name).variant or "" for row in layers.resolve().tiers)
    return {name for given in named for name in current_names(given)}


def _host_script(
    project: Project,
    folder: Path,
    config: Config,
    samples: Samples,
    source: str,
    note: Say,
    name: str,
) -> HostScript:
    def try_preprocess(script: Script) -> None:
        stage = Stage(
            project.model.spec(folder), *parse_sizes(project.model.sizes)[0], script.of_stage(name)
        )
        stage.prepare(open_image(samples.judging[0]), config)

    host = load_on_host(source, Path(project.script or "").name, try_preprocess, note)
    return replace(host, script=host.script.of_stage(name))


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
    for variant in timed:
        if variant.id in reasons:
            say(f"  left out {variant.id}: {reasons[variant.id]}")
        elif ms := usual_ms(variant):
            say(f"  {variant.id}: {ms:.3g} ms on one usual WASM thread")
    by_name = {variant.id: variant for variant in timed}
    return [
        replace(v, variant=by_name.get(v.name), reason=reasons.get(v.name, v.reason))
        for v in verdicts
    ]
