"""`tierwise build`, from the project file to a published release."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TypeVar

from tierwise.build.anatomy.anatomies import Anatomies
from tierwise.build.anatomy.tables import declarations
from tierwise.build.built_stages import BuiltStages
from tierwise.build.cache.entries import limit_bytes, tidy
from tierwise.build.causes import machine_faults_explained
from tierwise.build.judge.samples.samples import (
    BUNDLED_VERIFY_IMAGES,
    VERIFY_SIDE,
    gather_samples,
)
from tierwise.build.messages import Detail, Say, Tick
from tierwise.build.project import load_project
from tierwise.build.publish import browser_files
from tierwise.build.publish.compression import copies_for
from tierwise.build.publish.destination import own_dist
from tierwise.build.publish.dist import staging_for
from tierwise.build.publish.loader import stage_loader
from tierwise.build.publish.notices.content import model_notices, picture_notices
from tierwise.build.publish.notices.staging import stage_notices
from tierwise.build.publish.scripts import read_script, resolve_packages
from tierwise.build.report.findings import Findings
from tierwise.build.report.page import write_failure, write_page
from tierwise.build.report.summary import Summary, summarise
from tierwise.build.shipping import require_config_fits
from tierwise.build.stages.wiring import wiring_of
from tierwise.core.choose.head_start import guesses_for
from tierwise.errors import TierwiseError
from tierwise.formats.config import Layers
from tierwise.formats.release import (
    FORMAT,
    CompiledModel,
    ModelVariant,
    Package,
    Pictures,
    PinnedFile,
    Release,
)
from tierwise.formats.schema import to_data
from tierwise.formats.stages import FIRST_STAGE

# What a pipeline may give up to hold its budget, unless its project says otherwise.
PIPELINE_CONFIG = {"give_up": ["objects", "frames"]}
AnyVariant = TypeVar("AnyVariant", bound=ModelVariant)


@machine_faults_explained()
def build(
    folder: Path,
    say: Say = lambda _: None,
    path: str = "/",
    conclude: Callable[[Summary], None] = lambda _: None,
) -> str:
    """Builds the project's `dist/`, and returns the release's id. `conclude` is given the summary
    of the plans that ship."""
    project = load_project(folder)
    require_config_fits(project)
    dist = own_dist(folder, project)
    specs = {FIRST_STAGE: project.model.spec(folder)}
    specs |= {name: entry.spec(folder) for name, entry in project.stages.items()}
    wiring = wiring_of(project, specs)
    anatomies = Anatomies(declarations(project, wiring, specs), folder, say)
    wiring.require_fit(Layers((project.config,)).resolve(), specs, anatomies.promised)
    say(Tick("Reading the samples"))
    samples = gather_samples(project, folder)
    source = read_script(folder / project.script) if project.script else ""
    wheels = resolve_packages(project.packages, folder)
    notices = [
        *model_notices(project, folder, say),
        *picture_notices(project, () if project.is_for_text else BUNDLED_VERIFY_IMAGES),
    ]
    made = BuiltStages(project, folder, wiring, samples, source, say)
    with (
        _tidying_the_cache(say),
        staging_for(dist, copies_for(project), folder) as staging,
        _reporting_failure(folder, made.findings, say),
    ):
        made.add_all()
        drafts, anatomy = made.variants(), anatomies.learned(made.find, made.key_of_find())
        say(Tick("Adding Python and the runtimes"))
        keep = cache(lambda draft: staging.add_file(Path(draft.uri)))
        variants = tuple(
            replace(_published(v, keep), stages=tuple(_published(part, keep) for part in v.stages))
            for v in drafts
        )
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
        summary = summarise(release, {name: one.evidence for name, one in made.findings.items()})
        page = write_page(folder, made.findings, release, summary, staging.path_of)
        say(Detail(f"Wrote {page.resolve()}"))
        release_id = staging.publish(release)
    verdicts = (verdict for one in made.findings.values() for verdict in one.verdicts)
    if count := sum(bool(verdict.reason and not verdict.doubt) for verdict in verdicts):
        were = "variants were" if count > 1 else "variant was"
        say(f"{count} {were} left out. The report and --verbose say why.")
    conclude(summary)
    return release_id


@contextmanager
def _tidying_the_cache(say: Say) -> Iterator[None]:
    """Also after a failure, or builds that keep failing would fill the disk."""
    most_bytes = limit_bytes()
    try:
        yield
    finally:
        if warning := tidy(most_bytes):
            say(warning)


@contextmanager
def _reporting_failure(folder: Path, findings: Mapping[str, Findings], say: Say) -> Iterator[None]:
    try:
        yield
    except TierwiseError as error:
        if findings:
            page = write_failure(folder, findings, str(error))
            say(f"See what each variant finds: {page.resolve()}")
        raise


def _published(draft: AnyVariant, keep: Callable[[PinnedFile], PinnedFile]) -> AnyVariant:
    def kept(one: CompiledModel | None) -> CompiledModel | None:
        return one and replace(
            one, weights=keep(one.weights), relaxed=keep(one.relaxed), plain=keep(one.plain)
        )

    widths = tuple(replace(width, compiled=kept(width.compiled)) for width in draft.widths)
    return replace(draft, file=keep(draft.file), compiled=kept(draft.compiled), widths=widths)
