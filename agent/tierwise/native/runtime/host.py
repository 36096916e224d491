"""A pipeline on this machine's CPU, with no agent: for builds, and to compare a browser with."""

from collections.abc import Callable, Coroutine, Mapping
from pathlib import Path
from time import perf_counter
from typing import Any

from tierwise.formats.model import Tensors
from tierwise.formats.release import Release, Variant
from tierwise.formats.settings import VisionSettings
from tierwise.native.runtime.cpu import CpuModel
from tierwise.vision.decide.hooks import Script
from tierwise.vision.input.geometry import Picture
from tierwise.vision.input.order import Feeds, made
from tierwise.vision.pipeline.continuity import FULL_EFFORT, Continuity, Effort
from tierwise.vision.pipeline.passage import Passage
from tierwise.vision.pipeline.pipeline import Pipeline
from tierwise.vision.pipeline.runner import Runner
from tierwise.vision.stage import Stage
from tierwise.vision.tasks.stage_results import StageResults


class HostPipeline:
    """Runs frames through a pipeline. `last` keeps the latest frame's passage through the
    stages."""

    last: Passage

    def __init__(
        self, pipeline: Pipeline, models: Mapping[str, Callable[[Tensors], Tensors]]
    ) -> None:
        self._pipeline, self._models = pipeline, models

    @classmethod
    def of(cls, dist: Path, release: Release, variant: Variant) -> "HostPipeline":
        pipeline = Pipeline.of(release, variant, lambda part: Stage.of(release, part, Script()))
        parts = variant.by_stage.items()
        return cls(pipeline, {name: host_model(dist / part.file.uri) for name, part in parts})

    def __call__(
        self,
        frame: Picture,
        settings: VisionSettings,
        after: Continuity | None = None,
        effort: Effort = FULL_EFFORT,
    ) -> StageResults:
        async def run(stage: str, feeds: Feeds) -> Tensors:
            return self._models[stage](made(feeds))

        runner = Runner(run, lambda: 1000 * perf_counter(), settings)
        continuity = (after or Continuity()).next_for(frame, self, settings)
        self.last = Passage(self._pipeline, frame, runner, continuity, effort)
        return to_the_end(self.last.results())


def host_model(file: Path) -> Callable[[Tensors], Tensors]:
    if file.suffix != ".tflite":
        return CpuModel(file.read_bytes())
    from tierwise.native.runtime.lite import LiteModel  # not every machine has LiteRT

    return LiteModel(file.read_bytes())


def to_the_end(passage: Coroutine[Any, Any, StageResults]) -> StageResults:
    """Runs a coroutine that never waits. It uses no event loop, because Playwright may already be
    running one on this thread."""
    try:
        passage.send(None)
    except StopIteration as end:
        results: StageResults = end.value
    return results
