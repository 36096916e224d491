"""Gives objects their text, and reads only those lines that have changed since the last frame."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tierwise.errors import TierwiseError
from tierwise.formats.settings import VisionSettings
from tierwise.vision.input.geometry import Picture
from tierwise.vision.pipeline.lines import Line, nearest_lines, reading_order
from tierwise.vision.pipeline.lookalike import Look
from tierwise.vision.pipeline.regions import Regions, quarter_turned, turned
from tierwise.vision.tasks.classify import Classification
from tierwise.vision.tasks.objects.detections import Detections
from tierwise.vision.tasks.text import Text

# A model that turns crops upright is often wrong. So a line with a lower score is also read the
# other way up, and is taken that way if it then scores higher by the margin.
SURE_SCORE, MARGIN = 0.9, 0.05
# An object is turned only if its class has this score.
SURE_TURN = 0.9


@dataclass(frozen=True)
class LineReader:
    """For one frame. `name` tells its model from others. `turns_of` asks another model how many
    quarter turns make the boxes in some rows upright."""

    frame: Picture
    name: str
    texts_of: Callable[[Regions], Awaitable[list[Text]]]
    turns_of: Callable[[list[int]], Awaitable[list[int]]] | None

    async def lines(
        self, boxes: Regions, known: Sequence[Line], most_reads: int
    ) -> tuple[dict[int, Line], list[Line]]:
        """The line in each box, by row. If more than `most_reads` have changed, those read
        longest ago go first. The others' outdated lines are returned too, to keep their turn."""
        near = nearest_lines([line for line in known if line.reader == self.name], boxes)
        followed = {row: line.followed_to(self.frame, boxes[row]) for row, line in near.items()}
        lines = {row: line for row, line in followed.items() if line}
        due = [row for row in range(len(boxes)) if row not in lines]
        due.sort(key=lambda row: near[row].read_at_ms if row in near else -np.inf)
        rows, waiting = due[:most_reads], due[most_reads:]
        for row, (text, turns) in zip(rows, await self._read(rows, boxes[rows]), strict=True):
            box, now_ms = boxes[row], self.frame.timestamp
            lines[row] = Line(text, turns, Look.of(self.frame, box), now_ms, self.name, box, box)
        return lines, [near[row] for row in waiting if row in near]

    async def _read(self, rows: list[int], boxes: Regions) -> list[tuple[Text, int]]:
        turns = await self.turns_of(rows) if self.turns_of else [0] * len(rows)
        upright = quarter_turned(boxes, turns)
        read = list(zip(await self.texts_of(upright), turns, strict=True))
        unsure = [
            at for at, (text, _) in enumerate(read) if self.turns_of and text.score < SURE_SCORE
        ]
        others = await self.texts_of(quarter_turned(upright[unsure], [2] * len(unsure)))
        for at, other in zip(unsure, others, strict=True):
            if other.score > read[at][0].score + MARGIN:
                read[at] = other, (turns[at] + 2) % 4
        return read


def quarter_turns(answer: Any, degrees: Sequence[int]) -> int:
    if not isinstance(answer, Classification):
        problem = "The decode hook of a stage with `turns` must return a Classification."
        raise TierwiseError("hook_error", problem)
    return degrees[answer.top[0]] // 90 if answer.score >= SURE_TURN else 0


def with_text(
    objects: Detections,
    rows: NDArray[np.intp],
    boxes: Regions,
    lines: dict[int, Line],
    settings: VisionSettings,
) -> Detections:
    """`boxes` and `lines` are for the objects in `rows`. Those come first, in reading order, but
    for any in which nothing could be read."""
    texts, scores = np.full(len(objects), None), np.zeros(len(objects), np.float32)
    turns, is_kept = np.zeros(len(objects), np.intp), np.ones(len(objects), bool)
    for at, line in lines.items():
        row, text, score = rows[at], line.text.text, line.text.score
        texts[row], scores[row], turns[row] = text, score, line.turns
        is_kept[row] = bool(text) and score >= settings.threshold
    objects = objects.replaced(texts=texts, text_scores=scores)
    if objects.oriented_boxes or turns.any():
        objects = turned(objects, turns, settings.camera)
    shown = is_kept[rows]
    ordered = rows[shown][reading_order(quarter_turned(boxes, turns[rows].tolist())[shown])]
    is_kept[rows] = False
    return objects[np.concatenate([ordered, np.flatnonzero(is_kept)])]
