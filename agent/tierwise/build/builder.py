"""`tierwise build`, from the project file to a published release."""

from dataclasses import replace
from pathlib import Path

from tierwise.build.project import Project, load_project, parse_sizes
from tierwise.build.publish import browser_files
from tierwise.build.publish.dist import Staging, staging_for
from tierwise.build.publish.scripts import read_script, resolve_packages
from tierwise.build.read.sources import fetch_source
from tierwise.build.report.page import Findings, write_page
from tierwise.build.timing.needless import needless
from tierwise.build.timing.records import usual_ms, with_timings
from tierwise.build.timing.stopwatch import Job
from tierwise.build.variants.host_script import HostScript, load_on_host
from tierwise.build.variants.ladder import Ladder, Say, Verdict, Workshop
from tierwise.build.variants.quality import QualityMeter
from tierwise.build.variants.samples import VERIFY_SIDE, Samples, gather_samples
from tierwise.build.variants.showcase import Showcase
from tierwise.core.choose.head_start import first_guess
from tierwise.errors import TierwiseError
from tierwise.formats.config import Config, Layers
from tierwise.formats.release import FORMAT, Package, Pictures, Release, Variant
from tierwise.vision.decide.hooks import Script
from tierwise.vision.decide.rules import require_fit
from tierwise.vision.input.pillow import open_image
from tierwise.vision.stage import Stage

NOTHING_FOUND = (
    "Set `samples` to pictures that show what it looks for. If they do already, the model is "
    "misread: check [model.input] and [model.output] against the build's page."
)


def build(folder: Path, say: Say = lambda _: None, path: str = "/") -> str:
    """Builds `folder/dist`, and returns the release's id."""
    project = load_project(folder)
    require_fit(Layers((project.config,)).resolve(), project.model.spec(folder))
    samples = gather_samples(project, folder)
    source = read_script(folder / project.script) if project.script else ""
    wheels = resolve_packages(project.packages, folder)
    say(f"Samples: {project.samples or 'the bundled photos; set `samples` to use your own'}")

    with staging_for(folder / "dist") as staging:
        findings = make_variants(project, folder, samples, source, staging, say)
        variants = tuple(replace(v, file=staging.keep(v.file)) for v in findings.variants)
        page = write_page(folder, findings)
        say(f"See what each variant finds, before it ships: {page.resolve()}")
        if not variants:
            raise TierwiseError("bad_model", "Every variant was left out, for the reasons above.")
        say("Adding Python and the runtimes (the first build downloads and compiles them)")
        backends = {backend for variant in variants for backend in variant.backends}
        pictures = staging.add("pictures.rgb", samples.verification.tobytes())
        script_name = Path(project.script or "").name
        release = Release(
            format=FORMAT,
            agent=browser_files.stage_agent(
                staging, has_script=bool(project.script), has_packages=bool(wheels)
            ),
            runtimes=browser_files.stage_runtimes(staging, backends),
            models={name: stage.model for name, stage in findings.stages.items()},
            variants=variants,
            pictures=Pictures(pictures, len(samples.verification), VERIFY_SIDE),
            script=staging.add(script_name, source.encode()) if project.script else None,
            packages=tuple(Package(wheel.name, staging.add_file(wheel)) for wheel in wheels),
            config=project.config,
        )
        release = replace(release, first_guess=first_guess(release))
        return staging.publish(release, browser_files.page_script(), path)


def make_variants(
    project: Project, folder: Path, samples: Samples, source: str, staging: Staging, say: Say
) -> Findings:
    """Their files are drafts, since some may yet prove needless. `source` is the script's."""
    config = Layers((project.config,)).resolve()
    notes: list[str] = []

    def note(text: str) -> None:
        notes.append(text)
        say(text)

    for unused in samples.notes:
        note(unused)
    host = _host_script(project, folder, config, samples, source, note)
    meter = QualityMeter(samples, config, note, host.lacks_preprocess)
    showcase, pin = Showcase(meter, config), staging.draft
    workshop = Workshop(
        samples, meter, showcase, host, config, project.min_agreement, pin, say, note
    )
    verdicts: list[Verdict] = []
    stages = {}
    for rank, entry in enumerate(project.entries):
        say(f"Making variants of {entry.source}")
        model = fetch_source(entry.source, folder, entry.sha256).load()
        ladder = Ladder(entry, entry.spec(folder), model, workshop, rank)
        stages[entry.name] = ladder.top
        verdicts += ladder.climb()
    basis = meter.basis
    if basis.unknown_because:
        cure = "" if host.lacks_preprocess else f" {NOTHING_FOUND}"
        note(f"Quality is {basis}. Larger and more exact variants are preferred instead.{cure}")
    else:
        say(f"Quality is {basis}.")
    verdicts = _timed(verdicts, project, folder, stages, samples, say)
    sizes = {(v.variant.width, v.variant.height) for v in verdicts if v.variant and not v.reason}
    if len(stages) == len(sizes) == 1 and ladder.is_fixed_size:
        note(ladder.advice())
    sources = {entry.name: entry.source for entry in project.entries}
    return Findings(sources, stages, verdicts, basis, showcase, notes)


def _host_script(
    project: Project, folder: Path, config: Config, samples: Samples, source: str, note: Say
) -> HostScript:
    def try_preprocess(script: Script) -> None:
        stage = Stage(project.model.spec(folder), *parse_sizes(project.model.sizes)[0], script)
        stage.prepare(open_image(samples.judging[0]), config)

    return load_on_host(source, Path(project.script or "").name, try_preprocess, note)


def _timed(
    verdicts: list[Verdict],
    project: Project,
    folder: Path,
    stages: dict[str, Stage],
    samples: Samples,
    say: Say,
) -> list[Verdict]:
    """With their timings, and a reason against those that gain nothing."""

    def job_for(variant: Variant) -> Job:
        stage = replace(stages[variant.model], width=variant.width, height=variant.height)
        return Job(Path(variant.file.uri), stage.prepare_picture(samples.verification[0]))

    timed = with_timings([v.variant for v in verdicts if v.variant], job_for, folder, say)
    layers = Layers((project.config,))
    pinned = {layers.resolve(row.name).variant or "" for row in layers.resolve().tiers}
    rivals = needless(timed, {verdict.name: verdict.closeness for verdict in verdicts}, pinned)
    reasons = {name: f"it is no smaller, faster or better than {r}" for name, r in rivals.items()}
    for variant in timed:
        if variant.id in reasons:
            say(f"  left out {variant.id}: {reasons[variant.id]}")
        elif "wasm" in variant.timed_gflops:
            say(f"  {variant.id}: {usual_ms(variant, 'wasm'):.3g} ms on one usual WASM thread")
    by_name = {variant.id: variant for variant in timed}
    return [
        replace(v, variant=by_name.get(v.name), reason=reasons.get(v.name, v.reason))
        for v in verdicts
    ]
