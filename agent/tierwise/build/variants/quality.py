"""Scores a variant's results: against the samples' labels, or else against the best variant's."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from tierwise.build.variants.samples import Samples, views
from tierwise.core.plans.verification import require_finite
from tierwise.formats.model import ModelSpec
from tierwise.formats.settings import VisionSettings
from tierwise.native.runtime.cpu import CpuModel
from tierwise.vision.input.pillow import open_image
from tierwise.vision.stage import Stage
from tierwise.vision.tasks import TASKS

# Faint detections count too, by their score. Otherwise samples in which a detector finds nothing
# would make all of its variants look perfect.
AGREEMENT_THRESHOLD = 0.001


class QualityMeter:
    """The first model that it is shown is the best."""

    def __init__(
        self,
        samples: Samples,
        spec: ModelSpec,
        settings: VisionSettings,
        note: Callable[[str], None],
    ) -> None:
        self._task = TASKS[spec.task]
        self._truths = samples.truths(self._task, spec, note)
        self._paths = list(self._truths) or samples.judging
        self._settings = replace(VisionSettings(), settings=settings.settings)
        if not self._truths:
            self._settings = replace(self._settings, threshold=AGREEMENT_THRESHOLD)
        self._best: list[Any] = []

    @property
    def measure(self) -> str:
        if self._truths:
            return f"accuracy on {len(self._truths)} labelled images"
        return f"agreement with the best variant on {len(self._paths)} images"

    def results(self, run: CpuModel, stage: Stage) -> list[Any]:
        results = []
        for frame in map(open_image, self._paths) if self._truths else views(self._paths):
            feeds, view = stage.prepare(frame, self._settings)
            outputs = run(feeds)
            require_finite(outputs)
            results.append(stage.decode_as_declared(outputs, view, self._settings))
        self._best = self._best or results
        return results

    def agreement(self, results: Sequence[Any], others: Sequence[Any]) -> float:
        return self._task.agreement(results, others)

    def quality(self, results: Sequence[Any]) -> float:
        truths = list(self._truths.values())
        if not truths:
            return self.agreement(results, self._best)
        return self._task.accuracy(results, truths)
