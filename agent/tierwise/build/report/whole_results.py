"""What a pipeline's variants find in whole pictures, with every stage run as on a device."""

from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from itertools import chain, zip_longest
from pathlib import Path

from tierwise.build.cache.keys import Key
from tierwise.build.cache.steps import step
from tierwise.build.causes import stop_if_machine_fault
from tierwise.build.judge.previews import MOST_PICTURES
from tierwise.build.report.findings import Findings
from tierwise.build.report.gallery import Figure, Gallery
from tierwise.build.report.summary import Summary
from tierwise.errors import TierwiseError
from tierwise.formats.release import ModelVariant, PinnedFile, Release, Variant
from tierwise.formats.settings import VisionSettings
from tierwise.formats.stages import FIRST_STAGE
from tierwise.native.runtime.host import HostPipeline, host_model
from tierwise.vision.decide.interpreter import Interpreter
from tierwise.vision.input.pillow import PillowFrame
from tierwise.vision.pipeline.pipeline import Pipeline, Wiring
from tierwise.vision.stage import Stage
from tierwise.vision.tasks.objects.detections import Detections
from tierwise.vision.tasks.stage_results import StageResults


def whole_results(
    release: Release,
    summary: Summary,
    findings: Mapping[str, Findings],
    path_of: Callable[[PinnedFile], Path],
    gallery: Gallery,
) -> Iterator[list[Figure]]:
    """For the best variant, and for those that the summary's devices choose."""

    def stage_of(part: ModelVariant) -> Stage:
        return findings[part.stage].stage_of(part).named(part.stage, release.stages)

    def results_of(variant: Variant) -> list[StageResults | TierwiseError]:
        models = {name: load(path_of(part.file)) for name, part in variant.by_stage.items()}
        pipeline = HostPipeline(Pipeline.of(release, variant, stage_of), models)
        return [_result(pipeline, frame, settings, release) for frame in frames.values()]

    load, settings = cache(host_model), findings[FIRST_STAGE].previews.settings
    frames = _frames([findings[root] for root in Wiring(release.stages).roots])
    skeletons = {name: one.skeleton for name, one in release.anatomy.items() if one.skeleton}
    shared = Key.of(list(frames), settings, release.stages, release.anatomy)
    for row in summary.rows:
        if row is summary.rows[0] or row.chosen_by:
            variant = release.variant(row.variant)
            parts = [findings[name].key_of(part) for name, part in variant.by_stage.items()]
            results = step("whole-results", [shared, parts], partial(results_of, variant))
            yield [
                gallery.add(variant.id, path.name, frame.image, result, skeletons)
                for (path, frame), result in zip(frames.items(), results, strict=True)
            ]


def _frames(roots: list[Findings]) -> dict[Path, PillowFrame]:
    """Takes pictures from each stage in turn, since each has chosen those with its own subject."""
    in_turn = chain.from_iterable(zip_longest(*(one.previews.frames.items() for one in roots)))
    return dict(list(dict(filter(None, in_turn)).items())[:MOST_PICTURES])


def _result(
    pipeline: HostPipeline, frame: PillowFrame, settings: VisionSettings, release: Release
) -> StageResults | TierwiseError:
    try:
        results = pipeline(frame, settings)
        for name, anatomy in release.anatomy.items():
            if isinstance(found := results.get(name), Detections):
                results[name] = Interpreter(anatomy).interpret(found, settings.camera)
    except TierwiseError as error:
        stop_if_machine_fault(error)
        return error
    return results
