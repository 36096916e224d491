"""Scores a variant's results: against the samples' labels, or else against the best variant's."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from tierwise.backends.backend import Precision
from tierwise.build.judge.host_script import HostScript
from tierwise.build.judge.plain_results import has_content, plain_agreement
from tierwise.build.judge.samples.samples import Samples
from tierwise.build.project import Size
from tierwise.formats.release import QualityBasis
from tierwise.formats.settings import VisionSettings
from tierwise.vision.decide.decider import plain_copy
from tierwise.vision.tasks import TASKS
from tierwise.vision.tasks.task import LOST_BELOW, Task

# Each task's measure with labels, and without.
MEASURES = {
    "classify": ("top-1 accuracy", "picks and order of classes"),
    "detect": ("F1", "F1, weighted by score"),
    "segment": ("mean IoU", "mean IoU"),
    "embed": ("cosine", "cosine"),
    "text": ("lines read right", "lines read alike"),
    "raw": ("relative error", "one minus the relative error"),
}
# What is compared besides boxes, if objects have it.
SHAPE_MEASURES = {"keypoints": "keypoints", "oriented_boxes": "angles", "masks": "masks"}
# An unknown quality is stored as a stand-in that is too low to be mistaken for a good one. The
# factors make fp16 tie with fp32 under the default `quality_tolerance`, and rank int8 and the
# models under [[more_models]] lower.
HIGHEST_STAND_IN = 0.5
EXACTNESS: dict[Precision, float] = {"fp32": 1, "fp16": 0.95, "int8": 0.85}
LATER_MODEL = 0.85
NO_PREPROCESS = "the preprocess hook cannot run where the release is built"


@dataclass(frozen=True)
class Standard:
    """The best variant's results, and how other variants are compared with them."""

    area: int
    # The places among the samples of those that judge.
    judged: list[int]
    # None if the decode hook returns JSON.
    task_name: str | None
    is_through_hook: bool
    truths: list[Any]
    results: list[Any]
    # The places of the samples that the report shows. Those with findings come first.
    shown: list[int] = field(default_factory=list)

    @property
    def task(self) -> Task[Any] | None:
        return TASKS[self.task_name] if self.task_name else None

    def has_finding(self, result: Any, settings: VisionSettings) -> bool:
        task = self.task
        return task.finds_something(result, settings) if task else has_content(_plain(result))

    def findings_in(self, results: Sequence[Any], settings: VisionSettings) -> list[bool]:
        """For each sample that judges, whether these results have anything for it."""
        # A sample may have several views. The first is the unchanged picture.
        each = len(results) // len(self.judged)
        return [self.has_finding(result, settings) for result in results[::each]]


class QualityMeter:
    """Measures the quality of variants, at the project's own thresholds."""

    def __init__(
        self, best: Standard, settings: VisionSettings, samples: Samples, host: HostScript
    ) -> None:
        self._best, self._as_served, self._lacks_preprocess = best, settings, host.lacks_preprocess
        self.unfit_because = unfit_because(samples, host)

    def agreement(self, results: Sequence[Any], others: Sequence[Any] | None = None) -> float:
        """The agreement with `others`, which default to the best variant's results."""
        others = self._best.results if others is None else others
        if task := task_of([*results, *others]):
            return task.agreement(results, others)
        return plain_agreement(list(map(_plain, results)), list(map(_plain, others)))

    def quality(self, results: Sequence[Any], size: Size, precision: Precision, rank: int) -> float:
        """`rank` is the model's place in the project, from 0."""
        best = self._best
        if self.basis.unknown_because:
            area = size[0] * size[1] / best.area
            share = min(1, area) ** 0.5 * EXACTNESS[precision] * LATER_MODEL**rank
            return float(HIGHEST_STAND_IN * share)
        if best.task and best.truths:
            return best.task.accuracy(results, best.truths)
        return self.agreement(results)

    def loses_subject(self, result: Any, source: Any) -> bool:
        if task := task_of([result, source]):
            return task.loses_subject(result, source, self._as_served)
        return self.has_finding(source) and self.agreement([result], [source]) < LOST_BELOW

    def has_finding(self, result: Any) -> bool:
        return self._best.has_finding(result, self._as_served)

    def findings_in(self, results: Sequence[Any]) -> list[bool]:
        return self._best.findings_in(results, self._as_served)

    @cached_property
    def basis(self) -> QualityBasis:
        best = self._best
        samples, found = len(best.judged), sum(self.findings_in(best.results))
        name = best.task.name if best.task else "JSON"
        labelled, unlabelled = MEASURES.get(name, ("accuracy", f"likeness of {name} results"))
        measure = f"agreement with the best variant ({unlabelled})"
        measure = f"{labelled} against labels" if best.truths else measure
        measure += _beyond_boxes(best.results[0])
        measure += " through the decode hook" * best.is_through_hook
        doubt = "" if found else "the model finds nothing in the samples that judge it"
        return QualityBasis(
            measure, samples, found, NO_PREPROCESS if self._lacks_preprocess else doubt
        )


def unfit_because(samples: Samples, host: HostScript) -> str:
    """Why the model is not shown what it will see on a device, or ""."""
    return NO_PREPROCESS if host.lacks_preprocess else samples.unfit_because


def task_of(results: Sequence[Any]) -> Task[Any] | None:
    """The task whose type they all have."""
    fitting = (t for t in TASKS.values() if all(isinstance(r, t.result_type) for r in results))
    return next(fitting, None)


def _plain(result: Any) -> Any:
    return plain_copy(result.to_plain()) if hasattr(result, "to_plain") else result


def _beyond_boxes(result: Any) -> str:
    names = [name for key, name in SHAPE_MEASURES.items() if getattr(result, key, None)]
    return f", counting {' and '.join(names)} too" if names else ""
