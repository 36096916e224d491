"""The anatomy of every stage: checked before any model is built, and learned after."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from tierwise.build.anatomy.examples import learn, pictures_by_label
from tierwise.build.anatomy.tables import Declared
from tierwise.build.judge.verdicts import Say
from tierwise.formats.anatomy import Anatomy, Limits
from tierwise.vision.input.geometry import Picture


class Anatomies:
    def __init__(self, declared: Mapping[str, Declared], folder: Path, say: Say) -> None:
        self._declared, self._say = declared, say
        self._tables = {stage: one.anatomy() for stage, one in declared.items()}
        self._roots = {
            stage: folder / Path(one.entry.gesture_pictures).expanduser()
            for stage, one in declared.items()
            if one.entry.gesture_pictures
        }
        self._pictures = {
            stage: pictures_by_label(declared[stage], root, say)
            for stage, root in self._roots.items()
        }

    @property
    def promised(self) -> dict[str, Anatomy]:
        """For checking rules. It has the labels that are still to be learned."""
        promised = dict(self._tables)
        for stage, pictures in self._pictures.items():
            gestures = dict.fromkeys(pictures, Limits()) | promised[stage].gestures
            promised[stage] = replace(promised[stage], gestures=gestures)
        return promised

    def learned(self, find: Callable[[Picture], Mapping[str, Any]]) -> dict[str, Anatomy]:
        def of_stage(stage: str) -> Anatomy:
            about = self._declared[stage], self._tables[stage], self._roots[stage]
            return learn(*about, self._pictures[stage], lambda one: find(one)[stage], self._say)

        return self._tables | {stage: of_stage(stage) for stage in self._pictures}
