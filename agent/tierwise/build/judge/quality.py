"""Scores a variant's results: against the samples' labels, or else against the best variant's."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tierwise.backends.backend import Precision
from tierwise.build.causes import stop_if_machine_fault
from tierwise.build.judge.host_script import cannot_run
from tierwise.build.judge.plain_results import has_content, plain_agreement
from tierwise.build.judge.samples.samples import Samples
from tierwise.core.plans.verification import require_finite
from tierwise.errors import TierwiseError
from tierwise.formats.model import ModelSpec, Tensors
from tierwise.formats.release import QualityBasis
from tierwise.formats.settings import VisionSettings
from tierwise.vision.decide.decider import plain_copy
from tierwise.vision.input.geometry import Picture
from tierwise.vision.input.pieces import piece_of
from tierwise.vision.input.pillow import PillowFrame
from tierwise.vision.stage import Stage
from tierwise.vision.tasks import TASKS
from tierwise.vision.tasks.task import LOST_BELOW, Task
from tierwise.vision.tasks.text import spliced

Run = Callable[[Tensors], Tensors]
# Very faint detections count too, weighted by score, so that a broken variant shows even on
# pictures with no real objects.
AGREEMENT_THRESHOLD = 0.001
# Each task's measure with labels, and without.
MEASURES = {
    "classify": ("top-1 accuracy", "picks and order of classes"),
    "detect": ("F1", "F1, weighted by score"),
    "segment": ("mean IoU", "mean IoU"),
    "embed": ("cosine", "cosine"),
    "text": ("lines read right", "lines read alike"),
    "raw": ("relative error", "one minus the relative error"),
}
# The extra measure that applies when objects have keypoints, angles or masks.
SHAPE_MEASURES = {"keypoints": "OKS", "oriented_boxes": "rotated IoU", "masks": "mask IoU"}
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

    stage: Stage
    paths: list[Path]
    # None if the decode hook returns JSON.
    task: Task[Any] | None
    is_through_hook: bool
    truths: list[Any]
    results: list[Any]


class QualityMeter:
    """Measures the quality of variants. The first model that it is given is taken as the best."""

    _best: Standard

    def __init__(
        self,
        samples: Samples,
        settings: VisionSettings,
        note: Callable[[str], None],
        lacks_preprocess: bool = False,
    ) -> None:
        self._samples, self._note, self._lacks_preprocess = samples, note, lacks_preprocess
        self.frames, self._as_served = samples.frames, settings
        self._settings = VisionSettings(
            settings=settings.settings, hook_timeout_ms=settings.hook_timeout_ms
        )

    def results(self, run: Run, stage: Stage) -> list[Any]:
        if not hasattr(self, "_best"):
            self._best = self._standard(run, stage)
            return self._best.results
        best = self._best
        return self._results(run, stage, best.paths, bool(best.truths), best.is_through_hook)

    def few_results(self, run: Run, stage: Stage) -> list[Any]:
        """Results on only two samples, for a `run` that is slow. Samples with findings are
        preferred."""
        findings, faint = self.findings, replace(self._settings, threshold=AGREEMENT_THRESHOLD)
        paths = sorted(findings, key=lambda path: not findings[path])[:2]
        return [self.result(run, stage, self.frames.open(path), faint) for path in paths]

    def result(self, run: Run, stage: Stage, frame: PillowFrame, settings: VisionSettings) -> Any:
        """One frame's result, decoded in the same way as the results that are judged."""
        return _result(run, stage, frame, settings, self._best.is_through_hook)

    def agreement(self, results: Sequence[Any], others: Sequence[Any] | None = None) -> float:
        """The agreement with `others`, which default to the best variant's results."""
        others = self._best.results if others is None else others
        if task := _task_of([*results, *others]):
            return task.agreement(results, others)
        return plain_agreement(list(map(_plain, results)), list(map(_plain, others)))

    def quality(
        self, results: Sequence[Any], stage: Stage, precision: Precision, rank: int
    ) -> float:
        """`rank` is the model's place in the project, from 0."""
        best = self._best
        if self.basis.unknown_because:
            area = stage.width * stage.height / (best.stage.width * best.stage.height)
            share = min(1, area) ** 0.5 * EXACTNESS[precision] * LATER_MODEL**rank
            return float(HIGHEST_STAND_IN * share)
        if best.task and best.truths:
            return best.task.accuracy(results, best.truths)
        return self.agreement(results)

    @property
    def unfit_because(self) -> str:
        """Why the model is not shown what it will see on a device, or ""."""
        return NO_PREPROCESS if self._lacks_preprocess else self._samples.unfit_because

    @property
    def has_labels(self) -> bool:
        return bool(self._best.truths)

    @property
    def is_through_hook(self) -> bool:
        return self._best.is_through_hook

    def loses_subject(self, result: Any, source: Any) -> bool:
        if task := _task_of([result, source]):
            return task.loses_subject(result, source, self._as_served)
        return self.has_finding(source) and self.agreement([result], [source]) < LOST_BELOW

    def other_findings(self, run: Run, stage: Stage) -> Iterator[Path]:
        """The calibration samples in which this variant finds something."""
        for path in self._samples.calibration:
            with suppress(TierwiseError):  # a hook's failures are told of the judged samples
                frame = self.frames.open(path)
                if self.has_finding(self.result(run, stage, frame, self._settings)):
                    yield path

    def has_finding(self, result: Any) -> bool:
        task = self._best.task
        return (
            task.finds_something(result, self._as_served) if task else has_content(_plain(result))
        )

    @property
    def findings(self) -> dict[Path, bool]:
        """For each sample that is judged, whether the best variant finds anything in it."""
        return self.findings_in(self._best.results)

    def findings_in(self, results: Sequence[Any]) -> dict[Path, bool]:
        best = self._best
        found = list(map(self.has_finding, results))
        each = len(found) // len(best.paths)
        # A sample may have several views. The first is the unchanged picture, which the report
        # shows.
        return dict(zip(best.paths, found[::each], strict=True))

    @property
    def basis(self) -> QualityBasis:
        best, samples, found = self._best, len(self._best.paths), sum(self.findings.values())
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

    def _standard(self, run: Run, stage: Stage) -> Standard:
        hooked = self._through_hook(run, stage)
        task = _task_of(hooked) if hooked else TASKS[stage.model.task]
        spec = _as_read(stage.model, task, hooked[0]) if hooked and task else stage.model
        truths = self._samples.truths(task, spec, self._note) if task else {}
        paths = list(truths) or self._samples.judging
        is_done = hooked and not truths
        results = (
            hooked if is_done else self._results(run, stage, paths, bool(truths), bool(hooked))
        )
        return Standard(stage, paths, task, bool(hooked), list(truths.values()), results)

    def _through_hook(self, run: Run, stage: Stage) -> list[Any]:
        """The results of the decode hook. Empty if there is no such hook, or if it fails here."""
        if not stage.script.hooks("decode"):
            return []
        try:
            return self._results(run, stage, self._samples.judging, False, True)
        except TierwiseError as error:
            if error.code != "hook_error":
                raise
            stop_if_machine_fault(error)
            self._note(cannot_run("The decode hook", "it", error))
            return []

    def _results(
        self, run: Run, stage: Stage, paths: list[Path], has_labels: bool, is_through_hook: bool
    ) -> list[Any]:
        frames = map(self.frames.open, paths) if has_labels else self.frames.views(paths)
        faint = replace(self._settings, threshold=AGREEMENT_THRESHOLD)
        settings = self._settings if has_labels else faint
        return [_result(run, stage, frame, settings, is_through_hook) for frame in frames]


def _result(
    run: Run, stage: Stage, frame: Picture, settings: VisionSettings, is_through_hook: bool
) -> Any:
    if spans := stage.spans(frame):
        pieces = (piece_of(frame, span) for span in spans)
        return spliced([_result(run, stage, p, settings, is_through_hook) for p in pieces], spans)
    feeds, view = stage.prepare(frame, settings)
    outputs = run(feeds)
    require_finite(outputs)
    return (stage.decode if is_through_hook else stage.decode_as_declared)(outputs, view, settings)


def _task_of(results: Sequence[Any]) -> Task[Any] | None:
    """The task whose type they all have."""
    fitting = (t for t in TASKS.values() if all(isinstance(r, t.result_type) for r in results))
    return next(fitting, None)


def _as_read(spec: ModelSpec, task: Task[Any], result: Any) -> ModelSpec:
    """The spec for reading the samples' labels. It follows the type of the hook's result, whatever
    [model.output] declares."""
    layout = "matte" if getattr(result, "kind", "") == "matte" else None
    labels = getattr(result, "labels", ()) or spec.labels
    return replace(spec, task=task.name, labels=labels, output=replace(spec.output, layout=layout))


def _plain(result: Any) -> Any:
    return plain_copy(result.to_plain()) if hasattr(result, "to_plain") else result


def _beyond_boxes(result: Any) -> str:
    names = [name for key, name in SHAPE_MEASURES.items() if getattr(result, key, None)]
    return f", with {' and '.join(names)}" if names else ""
