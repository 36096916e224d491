"""Runs one frame through a pipeline's stages."""

import math
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tierwise.errors import TierwiseError
from tierwise.vision.decide.hooks import Frame
from tierwise.vision.input.crop import Crop
from tierwise.vision.input.geometry import Picture, bearings
from tierwise.vision.pipeline.close_up import close_up_of, is_conclusive
from tierwise.vision.pipeline.continuity import FULL_EFFORT, Continuity, Earlier, Effort
from tierwise.vision.pipeline.following import SAME_OBJECT, Followed
from tierwise.vision.pipeline.pipeline import Pipeline
from tierwise.vision.pipeline.reading import LineReader, quarter_turns, with_text
from tierwise.vision.pipeline.refining import joined, refined, without_helpers
from tierwise.vision.pipeline.regions import Regions, by_prominence, regions_of, turned
from tierwise.vision.pipeline.runner import Runner
from tierwise.vision.pipeline.search import Search
from tierwise.vision.tasks.boxes import Boxes, clipped, iou, match
from tierwise.vision.tasks.objects.detections import Detections
from tierwise.vision.tasks.scores import indices_of
from tierwise.vision.tasks.segment import Mask
from tierwise.vision.tasks.stage_results import StageResults, transformed

# Optional runs may fill this share of the budget. The rest is for the work around the stages.
SHARE_FOR_OPTIONAL_RUNS = 0.75


@dataclass
class Passage:
    """One frame's run. It updates `continuity` for the next frame. For a still picture,
    `continuity` starts empty."""

    pipeline: Pipeline
    frame: Picture
    runner: Runner
    continuity: Continuity = field(default_factory=Continuity)
    effort: Effort = FULL_EFFORT
    budget_ms: float = math.inf
    # Whether a matte gets a close-up, where the budget has room for it.
    takes_close_ups: bool = False
    # The stages that were skipped, and whose last result was reused.
    carried: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._wiring, self._settings = self.pipeline.wiring, self.runner.settings
        self._skipped: dict[str, Boxes] = {}
        self._last_lines = dict(self.continuity.lines)

    async def results(self) -> StageResults:
        """Runs the pipeline. Returns a result for each stage that sees the whole frame."""
        results = StageResults()
        for name in self._wiring.roots:
            if earlier := self._carry(name):
                results[name] = earlier.result
                results.ages_ms[name] = self.frame.timestamp - earlier.at_ms
            else:
                results[name] = await self._find(name)
                self.continuity.earlier[name] = Earlier(results[name], self.frame.timestamp)
        for name, times in self.runner.times.items():
            self.continuity.note_cost(name, times.total_ms)
        for name in results if self.takes_close_ups else ():
            results[name] = await self._with_close_up(name, results[name])
        results.skipped = self._skipped
        return results

    async def _with_close_up(self, name: str, result: Any) -> Any:
        """Not for a model or a hook that may remember one picture for the next."""
        stage, times = self.pipeline.stages[name], self.runner.times
        if not (isinstance(result, Mask) and result.kind == "matte" and name in times):
            return result
        if stage.model.state or stage.script.hooks("preprocess") or stage.script.hooks("decode"):
            return result
        expected_ms = sum(one.total_ms for one in times.values()) + times[name].total_ms
        is_affordable = expected_ms <= SHARE_FOR_OPTIONAL_RUNS * self.budget_ms
        if not (crop := is_affordable and close_up_of(result, self.frame, self._settings.camera)):
            return result
        [closer] = await self.runner.on_crops(name, stage.on_crops, [crop])
        if not is_conclusive(closer, result):
            return result
        return replace(result, close_up=closer.transformed(crop.to_frame))

    def _carry(self, name: str) -> Earlier | None:
        earlier = self.continuity.earlier.get(name)
        if not earlier or earlier.carried + 1 >= self.effort.every.get(name, 1):
            return None
        lines = (
            line for one in self._wiring.family(name) for line in self._last_lines.get(one, ())
        )
        if not all(line.is_in_place(self.frame) for line in lines):  # old text would be wrong
            return None
        self.continuity.earlier[name] = earlier._replace(carried=earlier.carried + 1)
        self.carried += self._wiring.family(name)
        return earlier

    async def _find(self, root: str) -> Any:
        refiner = self._wiring.refiner(root)
        if refiner and self._wiring.specs[refiner].track:
            return await self._describe(root, await self._track(root, refiner))
        return await self._follow(root, await self._on_frame(root))

    async def _on_frame(self, name: str) -> Any:
        stage, states = self.pipeline.stages[name], self.continuity.states
        result, states[name] = await self.runner.on_frame(
            name, stage, self.frame, states.get(name, {})
        )
        return result

    async def _follow(self, name: str, result: Any) -> Any:
        """Runs the stages that depend on this stage, and returns its result with theirs added."""
        if not self._wiring.children(name):
            return result
        objects = _require_objects(result, f"The decode hook of {name}")
        if refiner := self._wiring.refiner(name):
            objects = await self._refine(refiner, objects)
        return await self._describe(name, objects)

    async def _refine(self, name: str, objects: Detections) -> Detections:
        objects, crop = self._hooked(name, objects), self._wiring.crops[name]
        rows, room = self._candidates(name, objects), self._room(name)
        subjects = objects[rows[:room]]
        self._note_skipped(name, objects.xyxy[rows[room:]])
        found, _ = await self._landmarks(name, subjects, self._regions(name, subjects))
        found = without_helpers(found, self._wiring.specs[name].helper_keypoints)
        if crop.label:
            found = joined(found, objects[~_has_label(objects, crop.label)])
        return _require_objects(await self._follow(name, self._on_the_frame(found)), name)

    async def _track(self, detector: str, name: str) -> Detections:
        """Runs the landmark stage where its subjects were in the last frame. The detector runs only
        when it is time to look for new subjects."""
        spec, room, now_ms = self._wiring.specs[name], self._room(name), self.frame.timestamp
        assert spec.track
        known, search = self.continuity.tracked.get(name, (None, Search()))
        known = known and known.most_prominent(room)
        if not known or self._must_search(known, search, room):
            detected = await self._detect(detector, name)
            known = (known.with_detected(detected) if known else detected).first(room)
        found, rows = await self._landmarks(name, known.subjects, known.regions)
        known = known.moved_to(found, rows, spec.track, self._settings, now_ms)
        found = without_helpers(found, spec.helper_keypoints)
        search = search.after(detector in self.runner.times, known.in_view, now_ms, self._settings)
        self.continuity.tracked[name] = known._replace(subjects=found), search
        self._note_skipped(name, known.skipped)
        return _require_objects(await self._follow(name, self._on_the_frame(found)), name)

    def _must_search(self, known: Followed, search: Search, room: int) -> bool:
        followed, has_skipped = len(known.subjects), len(known.skipped) > 0
        if followed >= room and not (has_skipped or known.is_in_doubt):
            return False
        if (
            not followed
            or known.is_in_doubt
            or search.misses_someone
            or (followed < room and has_skipped)
        ):
            return True
        # With no room for a newcomer, a search only learns whether the skipped are still there.
        cost_ms = self.continuity.full_frame_ms
        is_affordable = followed < room and cost_ms <= SHARE_FOR_OPTIONAL_RUNS * self.budget_ms
        next_ms = self.frame.timestamp + self.continuity.gap_ms
        return search.is_due(next_ms, is_affordable, self._settings)

    async def _detect(self, detector: str, name: str) -> Followed:
        objects = _require_objects(await self._on_frame(detector), f"The decode hook of {detector}")
        objects = self._hooked(name, objects)
        objects = objects[self._candidates(name, objects)]
        return Followed.detected(objects, self._regions(name, objects))

    def _note_skipped(self, name: str, boxes: Boxes) -> None:
        owner = self._wiring.owner(name)
        if len(boxes) and owner in self._wiring.roots:
            self._skipped[owner] = np.concatenate([self._skipped.get(owner, boxes[:0]), boxes])

    async def _landmarks(
        self, name: str, subjects: Detections, regions: Regions
    ) -> tuple[Detections, list[int]]:
        answers = await self._on_crops(name, regions)
        return refined(subjects, answers, keeps_labels=bool(self._wiring.crops[name].label))

    async def _describe(self, parent: str, objects: Detections) -> Detections:
        """Runs the stages that crop these objects, other than landmark stages, and attaches their
        results to the objects."""
        for name in self._wiring.children(parent):
            spec = self._wiring.specs[name]
            if spec.reads:
                objects = await self._add_text(name, self._hooked(name, objects))
            elif spec.turns and not self._wiring.reader(parent):  # a reader turns its own lines
                objects = await self._upright(name, self._hooked(name, objects))
            elif not (spec.refines or spec.turns):
                objects = await self._add_results(name, self._hooked(name, objects))
        return objects

    async def _upright(self, name: str, objects: Detections) -> Detections:
        rows = self._candidates(name, objects)[: self._room(name)]
        turns = np.zeros(len(objects), np.intp)
        turns[rows] = await self._turns(name, objects[rows])
        return turned(objects, turns, self._settings.camera)

    async def _turns(self, name: str, subjects: Detections) -> list[int]:
        answers = await self._on_crops(name, self._regions(name, subjects))
        return [quarter_turns(answer, self._wiring.specs[name].turns) for answer in answers]

    async def _add_text(self, name: str, objects: Detections) -> Detections:
        """The limit on objects counts only the lines that have to be read."""
        stage, crop, settings = self.pipeline.stages[name], self._wiring.crops[name], self._settings
        rows = self._candidates(name, objects)[: min(crop.at_most, settings.max_detections)]
        subjects, turner = objects[rows], self._wiring.turner(crop.of)
        reader = LineReader(
            self.frame,
            stage.embedding_space,
            partial(self._on_crops, name),
            (lambda some: self._turns(turner, subjects[some])) if turner else None,
        )
        boxes, known = self._regions(name, subjects), self._last_lines.get(name, [])
        # What a hook makes of a line may change with the settings.
        usable = [] if stage.script.hooks("preprocess") or stage.script.hooks("decode") else known
        lines, outdated = await reader.lines(boxes, usable, self._room(name))
        # The stage runs more than once on a frame if its objects lie in several crops.
        others = [] if (so_far := self.continuity.lines.get(name, known)) is known else so_far
        self.continuity.lines[name] = [*others, *lines.values(), *outdated]
        return with_text(objects, rows, boxes, lines, settings)

    async def _add_results(self, name: str, objects: Detections) -> Detections:
        rows = self._candidates(name, objects)[: self._room(name)]
        subjects, now_ms = objects[rows], self.frame.timestamp
        is_remembered = self._wiring.owner(self._wiring.crops[name].of) in self._wiring.roots
        answers: dict[int, tuple[Any, float | None]] = {}
        if is_remembered and len(rows) and (earlier := self._carry(name)):
            boxes, results = earlier.result
            for row, column in match(iou(subjects.xyxy, boxes), SAME_OBJECT):
                answers[row] = results[column], now_ms - earlier.at_ms
        else:
            found = await self._on_crops(name, self._regions(name, subjects))
            results = [await self._follow(name, result) for result in found]
            answers = {row: (result, None) for row, result in enumerate(results)}
            self.continuity.earlier[name] = Earlier((subjects.xyxy, results), now_ms)
        stages = np.empty(len(objects), object)
        for row in range(len(objects)):
            before = StageResults() if objects.stages is None else objects.stages[row]
            stages[row] = StageResults(before, before.ages_ms)
        for row, (result, age_ms) in answers.items():
            stages[rows[row]][name] = result
            stages[rows[row]].ages_ms |= {} if age_ms is None else {name: age_ms}
        return objects.replaced(stages=stages)

    async def _on_crops(self, name: str, regions: Regions) -> list[Any]:
        crops = [Crop.of(self.frame, region) for region in regions]
        results = await self.runner.on_crops(name, self.pipeline.stages[name], crops)
        return [transformed(r, crop.to_frame) for r, crop in zip(results, crops, strict=True)]

    def _hooked(self, name: str, objects: Detections) -> Detections:
        script, settings = self.pipeline.stages[name].script, self._settings
        for hook in script.hooks("before_stage"):
            offered = {"frame": Frame(self.frame), "settings": settings.settings}
            kept = script.call(hook, settings.hook_timeout_ms, objects=objects, **offered)
            objects = _require_objects(kept, hook.function.__name__)
        return objects

    def _candidates(self, name: str, objects: Detections) -> NDArray[np.intp]:
        """The rows of the objects that this stage may crop, the largest and most confident
        first."""
        rows, crop = by_prominence(objects), self._wiring.crops[name]
        if crop.needs_keypoints and objects.keypoints:
            rows = rows[~np.isnan(objects.keypoints.xy[rows, 0, 0])]
        return rows[_has_label(objects, crop.label)[rows]] if crop.label else rows

    def _room(self, name: str) -> int:
        most = min(self._wiring.crops[name].at_most, self._settings.max_detections)
        return min(most, self.effort.objects or most)

    def _regions(self, name: str, subjects: Detections) -> Regions:
        return regions_of(subjects, self._wiring.crops[name], self._settings.camera)

    def _on_the_frame(self, objects: Detections) -> Detections:
        """Clips the boxes to the frame, adds bearings, and sorts the objects with the best
        first."""
        xyxy = clipped(objects.xyxy, 0, 0, self.frame.width, self.frame.height)
        angles, scores = bearings(xyxy, self.frame, self._settings.camera), objects.scores.tolist()
        best_first = sorted(range(len(scores)), key=scores.__getitem__, reverse=True)
        return objects.replaced(xyxy=xyxy, bearings=angles).in_order(best_first)


def _has_label(objects: Detections, label: str) -> NDArray[np.bool_]:
    return np.isin(objects.classes, indices_of(objects.labels, label))


def _require_objects(result: Any, maker: str) -> Detections:
    if not isinstance(result, Detections):
        problem = f"{maker} returned a {type(result).__name__}, and a later stage crops objects."
        raise TierwiseError("hook_error", f"{problem} Return Detections.")
    return result
