"""The `text` task: the characters of one line, from a model that was trained with CTC."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tierwise.errors import TierwiseError
from tierwise.formats.model import ModelSpec, OutputSpec, Tensors
from tierwise.formats.settings import VisionSettings
from tierwise.vision.input.geometry import View
from tierwise.vision.tasks.scores import activate
from tierwise.vision.tasks.sketch import sketch
from tierwise.vision.tasks.task import Task

# A line with a lower score is a guess, which a variant may change.
CLEAR_SCORE = 0.9
# How far apart two pieces of a line may place the same character, in heights of the line.
SAME_PLACE = 0.25
# A space looks like the blank, which often outscores it. Within a word it seldom has this much
# probability in a gap that is this many times the line's usual one.
LIKELY_SPACE, WIDE_GAP = 0.03, 1.15
# From this character on come the scripts of East Asia, which do not part their words.
FIRST_UNSPACED = "\u2e80"

# A character, its probability and its step.
Found = tuple[str, float, float]


@dataclass(frozen=True)
class Text:
    """A line's characters, each with its probability and its distance from the line's start. That
    distance is in heights of the line."""

    characters: tuple[str, ...] = ()
    scores: tuple[float, ...] = ()
    places: tuple[float, ...] = ()

    @classmethod
    def of(cls, text: str, score: float = 1) -> "Text":
        return cls((text,), (score,))

    @property
    def text(self) -> str:
        return "".join(self.characters).strip()

    @property
    def score(self) -> float:
        pairs = zip(self.characters, self.scores, strict=True)
        scores = [score for character, score in pairs if character.strip()]
        return sum(scores) / len(scores) if scores else 0

    def __getitem__(self, part: slice) -> "Text":
        return Text(self.characters[part], self.scores[part], self.places[part])

    def __add__(self, other: "Text") -> "Text":
        characters = self.characters + other.characters
        return Text(characters, self.scores + other.scores, self.places + other.places)

    def to_plain(self) -> dict[str, Any]:
        found = {"index": 0, "label": "text", "score": self.score, "text": self.text}
        return {"task": "text", "predictions": [found] if self.text else []}


def spliced(pieces: Sequence[Text], spans: Sequence[tuple[float, float]]) -> Text:
    """Joins the texts of pieces that overlap. `spans` has where each begins and ends."""
    if any(len(piece.places) != len(piece.characters) for piece in pieces):
        problem = (
            "A long line is read in pieces, which the decode hook's plain strings cannot join."
        )
        raise TierwiseError("hook_error", f"{problem} Return Text with places, or add widths.")
    moved = [
        replace(piece, places=tuple(place + start for place in piece.places))
        for piece, (start, _) in zip(pieces, spans, strict=True)
    ]
    whole = moved[0]
    for piece, ((_, end), (start, _)) in zip(moved[1:], pairwise(spans), strict=True):
        whole = _spliced(whole, piece, start, end)
    return whole


def _spliced(left: Text, right: Text, start: float, end: float) -> Text:
    """A cut between characters could lose or double one that the two place a little apart. So the
    cut is made at a character that both have, well away from either's edge."""
    middle, reach = (start + end) / 2, (end - start) / 4
    ours, theirs = (
        [(at, x) for at, x in enumerate(one.places) if abs(x - middle) <= reach + SAME_PLACE]
        for one in (left, right)
    )
    shared = [
        (abs(x - other) + abs(x - middle) / 100, i, j)
        for i, x in ours
        for j, other in theirs
        if left.characters[i] == right.characters[j] != " " and abs(x - other) <= SAME_PLACE
    ]
    if shared:
        _, i, j = min(shared)
    else:
        i, j = (sum(x < middle for x in one.places) for one in (left, right))
    return left[:i] + right[j:]


def steps_of(outputs: Tensors, spec: OutputSpec) -> NDArray[Any]:
    """Probabilities, as (steps, classes). The axis of the batch may be the first or the second."""
    values = outputs[spec.name]
    if values.ndim != 3 or 1 not in values.shape[:2]:
        raise ValueError(f"{spec.name} is not (1, steps, characters)")
    return activate(values.reshape(-1, values.shape[2]), spec.activation)


class ReadText(Task[Text]):
    """The model's labels are its characters. The blank, which parts them, is the empty one."""

    name = "text"
    result_type = Text
    usual_size = (320, 48)
    may_shrink = False

    def class_count(self, outputs: Tensors, output: OutputSpec, size: tuple[int, int]) -> int:
        return int(steps_of(outputs, output).shape[1])

    def decode(
        self, outputs: Tensors, model: ModelSpec, view: View, settings: VisionSettings
    ) -> Text:
        steps = steps_of(outputs, model.output)
        labels = model.labels or ("", *map(str, range(1, steps.shape[1])))
        best = steps.argmax(1).tolist()
        scores = steps[np.arange(len(best)), best].tolist()
        found: list[Found] = [
            (labels[one], scores[at], at)
            for at, one in enumerate(best)
            if labels[one] and best[at - 1 : at] != [one]
        ]
        if (space := model.space) is not None:
            found = _with_spaces(found, steps[:, space].tolist())
        step = view.to_frame.item(0) / len(best) / view.frame.height
        return Text(
            *zip(*[(one, score, (at + 0.5) * step) for one, score, at in found], strict=True)
        )

    def signature(
        self, outputs: Tensors, model: ModelSpec, size: tuple[int, int]
    ) -> NDArray[np.float64]:
        """Which characters there are, and roughly where. Rounding may move one to the next step."""
        scores = steps_of(outputs, model.output)
        early = np.linspace(1, 0, len(scores), dtype=np.float32)
        return sketch(np.array([early, 1 - early]) @ scores)

    def agreement(self, results: Sequence[Text], best: Sequence[Text]) -> float:
        return lines_agreement([(a.text, b.text) for a, b in zip(results, best, strict=True)])

    def finds_something(self, result: Text, settings: VisionSettings) -> bool:
        return bool(result.text) and result.score >= settings.threshold

    def loses_subject(self, result: Text, source: Text, settings: VisionSettings) -> bool:
        return source.score >= CLEAR_SCORE and not likeness(result.text, source.text)

    def from_plain(self, plain: dict[str, Any]) -> Text:
        return next((Text.of(one["text"], one["score"]) for one in plain["predictions"]), Text())


def _with_spaces(found: list[Found], spaces: list[float]) -> list[Found]:
    """`spaces` has the probability of a space at each step."""
    spaced, places = found[:1], [at for character, _, at in found if character != " "]
    wide = WIDE_GAP * (places[-1] - places[0]) / (len(places) - 1) if places[1:] else 0
    for (before, _, start), (after, score, end) in pairwise(found):
        may_part = " " not in (before, after) and max(before, after) < FIRST_UNSPACED
        if (
            may_part
            and end - start >= wide
            and max(spaces[int(start) : int(end) + 1]) >= LIKELY_SPACE
        ):
            spaced.append((" ", score, (start + end) / 2))
        spaced.append((after, score, end))
    return spaced


def likeness(ours: str, theirs: str) -> float:
    """One wrong digit makes a line wrong. A line that differs only in its spaces counts half."""
    return (float(ours == theirs) + (ours.replace(" ", "") == theirs.replace(" ", ""))) / 2


def lines_agreement(pairs: Sequence[tuple[str, str]]) -> float:
    """The share of lines that are read alike. Those that neither side could read do not count."""
    read = [likeness(*pair) for pair in pairs if any(pair)]
    return sum(read) / len(read) if read else 1
