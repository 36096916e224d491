"""`tierwise build`, from the project file to a published release."""

from dataclasses import replace
from pathlib import Path

from tierwise.build.project import load_project
from tierwise.build.publish import browser_files
from tierwise.build.publish.dist import staging_for
from tierwise.build.publish.scripts import read_script, resolve_packages
from tierwise.build.read.sources import fetch_source
from tierwise.build.variants.ladder import Ladder, Say, Workshop
from tierwise.build.variants.quality import QualityMeter
from tierwise.build.variants.samples import VERIFY_SIDE, gather_samples
from tierwise.core.choose.head_start import first_guess
from tierwise.errors import TierwiseError
from tierwise.formats.config import Layers
from tierwise.formats.release import FORMAT, Package, Pictures, Release, Variant
from tierwise.vision.decide.hooks import Script
from tierwise.vision.decide.rules import require_fit

ONE_RUNG = (
    "The model was exported at one fixed size, so a slow device has no smaller size to step down "
    "to. Export it again with dynamic height and width (dynamic=True in Ultralytics, "
    "dynamic_shapes in PyTorch, --dynamic in `tierwise convert`), or add smaller exports under "
    "[[more_models]]."
)


def build(folder: Path, say: Say = lambda _: None, path: str = "/") -> str:
    """Builds `folder/dist`, and returns the release's id."""
    project = load_project(folder)
    config, spec = Layers((project.config,)).resolve(), project.model.spec(folder)
    require_fit(config, spec)
    samples = gather_samples(project, folder)
    source, script = read_script(folder / project.script) if project.script else ("", Script())
    wheels = resolve_packages(project.packages, folder)
    say(f"Samples: {project.samples or 'the bundled photos; set `samples` to use your own'}")
    for unused in samples.notes:
        say(unused)
    meter = QualityMeter(samples, spec, config, say)
    say(f"Quality is {meter.measure}")

    with staging_for(folder / "dist") as staging:
        workshop = Workshop(samples, meter, script, config, project.min_agreement, staging.add, say)
        variants: list[Variant] = []
        models, are_all_fixed = {}, True
        for entry in project.entries:
            say(f"Making variants of {entry.source}")
            model = fetch_source(entry.source, folder, entry.sha256).load()
            ladder = Ladder(entry, entry.spec(folder), model, workshop)
            models[entry.name] = ladder.spec
            variants += ladder.climb()
            are_all_fixed &= ladder.is_fixed_size
        if not variants:
            raise TierwiseError("bad_model", "Every variant was left out, for the reasons above.")
        if are_all_fixed and len(models) == 1:
            say(ONE_RUNG)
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
            models=models,
            variants=tuple(variants),
            pictures=Pictures(pictures, len(samples.verification), VERIFY_SIDE),
            script=staging.add(script_name, source.encode()) if project.script else None,
            packages=tuple(Package(wheel.name, staging.add_file(wheel)) for wheel in wheels),
            config=project.config,
        )
        release = replace(release, first_guess=first_guess(release))
        return staging.publish(release, browser_files.page_script(), path)
