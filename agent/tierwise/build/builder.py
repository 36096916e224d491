"""`tierwise build`, from the project file to a published release."""

from pathlib import Path

from tierwise.build import browser_files
from tierwise.build.dist import staging_for
from tierwise.build.ladder import Ladder, Say
from tierwise.build.project import load_project
from tierwise.build.samples import VERIFY_SIDE, gather_samples
from tierwise.build.sources import fetch_source
from tierwise.core.release import FORMAT, Pictures, Release
from tierwise.errors import TierwiseError


def build(folder: Path, say: Say = lambda _: None) -> str:
    """Builds `folder/dist`, and returns the release's id."""
    project = load_project(folder)
    entry = project.model
    spec = entry.spec(folder)
    samples = gather_samples(project, folder)
    say(f"Reading {entry.source}")
    ladder = Ladder(entry, spec, fetch_source(entry.source, folder, entry.sha256).load(), samples)
    with staging_for(folder / "dist") as staging:
        origin = project.samples or "the bundled photos; set `samples` to use your own"
        say(f"Making variants (calibrating and judging on {origin})")
        variants = ladder.climb(staging, project.min_agreement, say)
        if not variants:
            raise TierwiseError("bad_model", "Every variant was left out, for the reasons above.")
        say("Adding Python and the runtimes (the first build downloads and compiles them)")
        backends = {backend for variant in variants for backend in variant.backends}
        pictures = staging.add("pictures.rgb", samples.verification.tobytes())
        release = Release(
            format=FORMAT,
            agent=browser_files.stage_agent(staging),
            runtimes=browser_files.stage_runtimes(staging, backends),
            models={"main": ladder.spec},
            variants=tuple(variants),
            pictures=Pictures(pictures, len(samples.verification), VERIFY_SIDE),
            config=project.config,
        )
        return staging.publish(release, browser_files.page_script())
