"""The anatomy of every stage: checked before any model is built, and learned after."""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from tierwise.build.anatomy.examples import learn, pictures_by_label
from tierwise.build.anatomy.tables import Declared
from tierwise.build.cache.keys import Key
from tierwise.build.cache.steps import step
from tierwise.build.messages import Progress, Say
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

    def learned(self, find: Callable[[Picture], Mapping[str, Any]], key: Key) -> dict[str, Anatomy]:
        """`key` covers what the results of `find` depend on."""

        def of_stage(stage: str) -> Anatomy:
            declared, root, pictures = (
                self._declared[stage],
                self._roots[stage],
                self._pictures[stage],
            )

            def learn_and_note() -> tuple[Anatomy, list[str]]:
                self._say(Progress(f"Learning gestures from {root.name}"))
                about, said = (declared, self._tables[stage], root, pictures), list[str]()
                return learn(*about, lambda one: find(one)[stage], said.append), said

            places = [os.path.relpath(path, root) for own in pictures.values() for path in own]
            inputs = [key, stage, declared, self._tables[stage], root.name, pictures, places]
            anatomy, said = step("gestures", inputs, learn_and_note)
            for line in said:
                self._say(line)
            return anatomy

        return self._tables | {stage: of_stage(stage) for stage in self._pictures}
