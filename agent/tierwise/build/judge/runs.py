"""Runs a model on the samples. Nothing here depends on the settings that need no new build, such as
`threshold`, so what it finds outlasts a change of them."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from tierwise.build.cache.keys import Key
from tierwise.build.causes import stop_if_machine_fault
from tierwise.build.judge.host_script import HostScript, cannot_run
from tierwise.build.judge.previews import MOST_PICTURES
from tierwise.build.judge.quality import Standard, task_of
from tierwise.build.judge.results import outputs_of, result_of
from tierwise.build.judge.samples.samples import Samples
from tierwise.build.judge.sequences import JUDGED_FRAME, LATE_FRAME, Run, on_frame
from tierwise.build.messages import Say
from tierwise.errors import TierwiseError
from tierwise.formats.model import ModelSpec, Tensors
from tierwise.formats.settings import VisionSettings
from tierwise.vision.input.pillow import PillowFrame
from tierwise.vision.stage import Stage
from tierwise.vision.tasks import TASKS
from tierwise.vision.tasks.task import Task

# Very faint detections count too, weighted by score, so that a broken variant shows even on
# pictures with no real objects.
AGREEMENT_THRESHOLD = 0.001
# Pictures with no findings can reveal a misread model too, so some places are kept for them.
MOST_WITH_FINDINGS = 6
# The report's pictures are those with findings at the first of these that gives enough.
SHOWN_THRESHOLDS = (0.5, 0.3, 0.1)
MOST_LATE = 2


@dataclass(frozen=True)
class Answers:
    """A model's results on the samples. One with state also has `late` results for a few samples,
    since rounding errors can pile up in its state over many frames."""

    results: list[Any]
    late: list[Any]


@dataclass(frozen=True)
class SampleRuns:
    samples: Samples
    host: HostScript

    @cached_property
    def key(self) -> Key:
        return Key.of(self.samples.key, self.host.key("preprocess", "decode"))

    @cached_property
    def calibration_key(self) -> Key:
        return Key.of(self.samples.calibration, self.host.key("preprocess"))

    def standard(self, run: Run, stage: Stage, note: Say) -> Standard:
        """Takes this model as the best, and finds out how others are to be compared with it."""
        judged, every = on_frame(JUDGED_FRAME, run, stage.model.state), self.samples.judging
        hooked = self._through_hook(judged, stage, note)
        task = task_of(hooked) if hooked else TASKS[stage.model.task]
        spec = _as_read(stage.model, task, hooked[0]) if hooked and task else stage.model
        truths = self.samples.truths(task, spec, note) if task else {}
        paths = list(truths) or every
        results = hooked
        if truths or not hooked:
            results = self._results(judged, stage, paths, bool(truths), bool(hooked))
        standard = Standard(
            area=stage.width * stage.height,
            judged=list(map(every.index, paths)),
            task_name=task.name if task else None,
            is_through_hook=bool(hooked),
            truths=list(truths.values()),
            results=results,
        )
        shown = self._to_show(run, stage, standard)
        return replace(standard, shown=list(map(self.samples.pictures.index, shown)))

    def answers(self, run: Run, stage: Stage, best: Standard) -> Answers:
        return Answers(self.results(run, stage, best), self.late_results(run, stage, best))

    def results(self, run: Run, stage: Stage, best: Standard) -> list[Any]:
        run, paths = on_frame(JUDGED_FRAME, run, stage.model.state), self.samples.at(best.judged)
        return self._results(run, stage, paths, bool(best.truths), best.is_through_hook)

    def late_results(self, run: Run, stage: Stage, best: Standard) -> list[Any]:
        paths = self.samples.at(best.shown[:MOST_LATE]) if stage.model.state else []
        run, frames = on_frame(LATE_FRAME, run, stage.model.state), self.samples.frames
        return [
            _result(run, stage, frames.open(path), self._faint, best.is_through_hook)
            for path in paths
        ]

    def feeds_for_calibration(self, stages: Sequence[Stage]) -> Iterator[Tensors]:
        frames = self.samples.frames.views(self.samples.calibration)
        return (stage.prepare(frame, self.host.settings)[0] for frame in frames for stage in stages)

    @property
    def _faint(self) -> VisionSettings:
        return replace(self.host.settings, threshold=AGREEMENT_THRESHOLD)

    def _through_hook(self, run: Run, stage: Stage, note: Say) -> list[Any]:
        """The results of the decode hook. Empty if there is no such hook, or if it fails here."""
        if not stage.script.hooks("decode"):
            return []
        try:
            return self._results(run, stage, self.samples.judging, False, True)
        except TierwiseError as error:
            if error.code != "hook_error":
                raise
            stop_if_machine_fault(error)
            note(cannot_run("The decode hook", "it", error))
            return []

    def _results(
        self, run: Run, stage: Stage, paths: list[Path], has_labels: bool, is_through_hook: bool
    ) -> list[Any]:
        opened = self.samples.frames
        frames = map(opened.open, paths) if has_labels else opened.views(paths)
        settings = self.host.settings if has_labels else self._faint
        return [_result(run, stage, frame, settings, is_through_hook) for frame in frames]

    def _to_show(self, run: Run, stage: Stage, best: Standard) -> list[Path]:
        paths = self.samples.at(best.judged)
        for threshold in SHOWN_THRESHOLDS:
            settings = replace(self.host.settings, threshold=threshold)
            findings = best.findings_in(best.results, settings)
            if sum(findings) >= MOST_WITH_FINDINGS:
                break
        full = [path for path, has in zip(paths, findings, strict=True) if has]
        empty = [path for path in paths if path not in full]

        def has_finding(path: Path) -> bool:
            with suppress(TierwiseError):  # a hook's failures are told of the judged samples
                frame = self.samples.frames.open(path)
                result = _result(run, stage, frame, settings, best.is_through_hook)
                return best.has_finding(result, settings)
            return False

        # Only a picture with a finding shows that the model is read correctly, so look among the
        # calibration samples too.
        others = (path for path in self.samples.calibration if path not in paths)
        full = full or list(islice(filter(has_finding, others), MOST_WITH_FINDINGS))
        full = _spread(full, max(MOST_WITH_FINDINGS, MOST_PICTURES - len(empty)))
        return full + _spread(empty, MOST_PICTURES - len(full))


def _result(
    run: Run,
    stage: Stage,
    frame: PillowFrame,
    settings: VisionSettings,
    is_through_hook: bool,
) -> Any:
    outputs = outputs_of(run, stage, frame, settings)
    return result_of(outputs, stage, frame, settings, is_through_hook)


def _as_read(spec: ModelSpec, task: Task[Any], result: Any) -> ModelSpec:
    """The spec for reading the samples' labels. It follows the type of the hook's result, whatever
    [model.output] declares."""
    layout = "matte" if getattr(result, "kind", "") == "matte" else None
    labels = getattr(result, "labels", ()) or spec.labels
    return replace(spec, task=task.name, labels=labels, output=replace(spec.output, layout=layout))


def _spread(paths: list[Path], most: int) -> list[Path]:
    return paths[:: max(1, len(paths) // most)][:most] if most else []
