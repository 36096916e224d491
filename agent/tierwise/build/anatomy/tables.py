"""Checks each stage's skeleton, measures and gestures, and gives their keypoints numbers."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from tierwise.build.anatomy_entry import AnatomyEntry, MeasureEntry, Points
from tierwise.build.project import PROJECT_FILE, Project, for_stage
from tierwise.errors import TierwiseError
from tierwise.formats.anatomy import Anatomy, Head, Limits, Measure, Space
from tierwise.formats.model import ModelSpec
from tierwise.formats.schema import nearest
from tierwise.formats.stages import FIRST_STAGE
from tierwise.vision.decide.limits import require_measures
from tierwise.vision.pipeline.pipeline import Wiring

# A head whose depth is under this share of its size cannot show which way it is turned.
FLAT = 0.02


@dataclass(frozen=True)
class Declared:
    """What the table of `stage` declares, and the model whose keypoints reach the result."""

    stage: str
    entry: AnatomyEntry
    model: ModelSpec

    @property
    def best_space(self) -> Space:
        """`z` is no default, since a body's is too rough to give the angle of a knee."""
        return "world" if self.model.output.world else "xy"

    def anatomy(self) -> Anatomy:
        entry, measures = self.entry, dict[str, Measure]()
        for name, one in entry.measures.items():
            measures[name] = self._measure(name, one, earlier=measures)
        anatomy = Anatomy(
            self.model.output.keypoints,
            {name: self._group(name, paths) for name, paths in entry.skeleton.items()},
            tuple(measures.values()),
            {name: Limits(below=g.below, above=g.above) for name, g in entry.gestures.items()},
            head=self._head() if entry.head else None,
        )
        for name, limits in anatomy.gestures.items():
            require_measures(self._place(f"gestures.{name}"), anatomy, limits.below, limits.above)
        return anatomy

    def numbers(self, key: str, points: Points) -> tuple[int, ...]:
        output = self.model.output
        if isinstance(points, tuple):
            return tuple(number for point in points for number in self.numbers(key, point))
        if points in output.keypoint_names:
            return (output.keypoint_names.index(points),)
        if isinstance(points, int) and points < output.keypoints:
            return (points,)
        cure = f"Give a number from 0 to {output.keypoints - 1}, without quotes."
        if output.keypoint_names and isinstance(points, str):
            cure = f'Did you mean "{nearest(points, output.keypoint_names)}"?'
        raise self.error(key, f"names the keypoint {points}, which the model does not give. {cure}")

    def error(self, key: str, problem: str) -> TierwiseError:
        return TierwiseError("bad_config", f"{self._place(key)} {problem}")

    def _place(self, key: str) -> str:
        return f"{PROJECT_FILE}: {for_stage(self.stage, '[model]')} {key}"

    def _group(self, name: str, written: tuple[Points, ...]) -> dict[str, Any]:
        key, lists = f"skeleton.{name}", [isinstance(part, tuple) for part in written]
        if not written or any(lists) != all(lists):
            raise self.error(key, "must be a list of keypoints, or a list of such lists.")
        parts: Iterable[Any] = written if all(lists) else [written]
        paths = [self.numbers(key, path) for path in parts]
        sides = {"left", "right"} & set(re.findall("[a-z]+", name.lower()))
        return {
            "points": list(dict.fromkeys(point for path in paths for point in path)),
            "bones": [list(bone) for path in paths for bone in pairwise(path)],
            "side": sides.pop() if len(sides) == 1 else None,
        }

    def _head(self) -> Head:
        keys = tuple(int(key) if key.isdecimal() else key for key in self.entry.head)
        places = np.array([*self.entry.head.values()])
        places = places - places.mean(0)
        if np.linalg.matrix_rank(places, FLAT * np.abs(places).max()) < 3:
            raise self.error("head", "is flat. Give four or more points, with the nose and an ear.")
        fit = np.linalg.pinv(places / np.abs(places).max()).round(6)
        return Head(self.numbers("head", keys), tuple(map(tuple, fit.tolist())))

    def _measure(self, name: str, entry: MeasureEntry, earlier: Mapping[str, Measure]) -> Measure:
        key = f"measures.{name}"
        if among := entry.largest or entry.smallest:
            for other in (other for other in among if other not in earlier):
                cure = "Move it below that one."
                if other not in self.entry.measures:
                    cure = f'Did you mean "{nearest(other, self.entry.measures)}"?'
                raise self.error(key, f'names "{other}", which is no measure above it. {cure}')
            return Measure(name, "largest" if entry.largest else "smallest", of=among)
        written = entry.angle or entry.tilt or (*entry.distance, *entry.per)
        ends = [tuple(sorted(set(self.numbers(key, end)))) for end in written]
        if len(ends) == 3:
            ends = [ends[1], ends[0], ends[1], ends[2]]
        if ends[0] == ends[1] or ends[-2] == ends[-1]:
            raise self.error(key, "has a line from a keypoint to itself. Name two different ones.")
        if entry.tilt:
            return Measure(name, "tilt", tuple(ends))
        space = entry.space or self.best_space
        self._require_space(key, space)
        return Measure(
            name,
            "angle" if entry.angle else "ratio" if entry.per else "distance",
            tuple(ends),
            space,
        )

    def _require_space(self, key: str, space: Space) -> None:
        output = self.model.output
        has = {"xy": True, "xyz": "z" in output.keypoint_values, "world": bool(output.world)}
        if not has[space] and self.model.task != "raw":  # a decode hook may give more
            offered = " or ".join(f'"{name}"' for name, is_given in has.items() if is_given)
            problem = f'has space = "{space}", which the model does not give.'
            raise self.error(key, f"{problem} Use {offered}.")


def declarations(
    project: Project, wiring: Wiring, models: Mapping[str, ModelSpec]
) -> dict[str, Declared]:
    """By the name of the stage in whose result the keypoints appear."""
    found = {}
    for stage, entry in {FIRST_STAGE: project.model, **project.stages}.items():
        if not (keys := entry.anatomy_keys):
            continue
        owner = wiring.owner(stage)
        model = replace(models[stage], output=wiring.as_refined(owner, models).output)
        found[owner] = declared = Declared(stage, entry, model)
        if refiner := wiring.refiner(stage):
            problem = f'is about keypoints that the stage "{refiner}" replaces.'
            raise declared.error(keys[0], f"{problem} Move it to [stages.{refiner}].")
        if not declared.model.output.keypoints:
            cure = "Set `keypoints` in its output, or remove this key."
            raise declared.error(keys[0], f"needs keypoints, and the model gives none. {cure}")
        if owner not in wiring.roots and keys != ["skeleton"]:
            problem = "works only on a stage that sees the whole frame, or on its landmark stage."
            raise declared.error(keys[-1], f"{problem} Remove it.")
    return found
