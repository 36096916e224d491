"""Chooses among the usual kinds of preprocessing by the model's answers, or says that they leave
the choice open."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

from tierwise.build.recognise.preprocessing.answers import Answers, Examiner
from tierwise.build.recognise.preprocessing.words import MEANINGS, PARTS, keys_for, words_for
from tierwise.formats.model_input import InputSpec

# How far two kinds' answers agree if they are the same but for noise, and if they are alike.
SAME, ALIKE = 0.97, 0.9
# Shares of another kind's clarity. Under the first a kind has failed. Under the second it is worse,
# if what it gains on any pictures is slight beside that. From the third it is as good.
FAILED, WORSE, AS_GOOD = 0.5, 0.85, 0.9
SLIGHT = 0.25
# One clear answer may be luck.
FEWEST_CLEAR = 2
MOST_OFFERED = 6


class Way(NamedTuple):
    """A kind of preprocessing, and the keys of [model.input] in which it differs from the usual."""

    words: Mapping[str, str]
    keys: Mapping[str, Any]
    spec: InputSpec

    def __str__(self) -> str:
        return ",".join(self.words.values())


class Choice(NamedTuple):
    """If `why` is empty, nothing was settled, and `rivals` may be right as well as `way`."""

    way: Way
    why: str
    rivals: Sequence[Way] = ()


def ways_from(usual: InputSpec, parts: Sequence[str]) -> list[Way]:
    """The usual way first, then every other choice for these parts."""
    own = words_for(usual, parts)
    ways = [Way(own, {}, usual)]
    for chosen in product(*(PARTS[part] for part in parts)):
        words = dict(zip(parts, chosen, strict=True))
        if words != own and "crop" not in chosen:  # a crop would hide objects
            keys = keys_for(
                {part: word for part, word in words.items() if word != own[part]}, usual
            )
            values: dict[str, Any] = {
                k: tuple(v) if isinstance(v, list) else v for k, v in keys.items()
            }
            ways.append(Way(words, keys, replace(usual, **values)))
    return ways


def choose(examiner: Examiner, ways: list[Way], family: str) -> Choice:
    """`family` is known to be trained in the first way, which then stands unless it fails."""
    usual, count = ways[0], len(examiner.pictures)
    if family and not examiner.can_find_nothing:
        return Choice(usual, f"as {family} is trained")
    answers = examiner.answers(usual.spec)
    if not len(answers.clarity):
        is_same = (examiner.likeness(answers, examiner.answers(w.spec)) >= SAME for w in ways[1:])
        return Choice(usual, f"the usual ways answer alike on {count} pictures" * all(is_same))
    ranked = sorted(ways, key=lambda way: -examiner.answers(way.spec).clarity.sum())
    is_beaten = has_failed(answers, examiner.answers(ranked[0].spec))
    if family and not is_beaten:
        return Choice(usual, f"as {family} is trained; no other way is clearly better")
    # A classifier always answers, so its nonsense is too often clear to overrule the usual way.
    way = ranked[0] if is_beaten else usual
    may_stand = not is_beaten or (examiner.can_find_nothing and not family)
    answers = examiner.answers(way.spec)
    others = [(other, examiner.answers(other.spec)) for other in ranked if other is not way]
    if not may_stand or not all(_settles(answers, theirs, examiner) for _, theirs in others):
        rivals = [other for other, theirs in others if not has_failed(theirs, answers)]
        return Choice(way, "", rivals)
    why = f"tried on {count} pictures, every other usual way answers alike or less clearly"
    return Choice(way, why)


def has_failed(ours: Answers, theirs: Answers) -> bool:
    return theirs.clear_count >= FEWEST_CLEAR and ours.clarity.sum() < FAILED * theirs.clarity.sum()


def _settles(ours: Answers, theirs: Answers, examiner: Examiner) -> bool:
    """Whether `theirs` gives no reason to ask before taking `ours`."""
    likeness, own, other = examiner.likeness(ours, theirs), ours.clarity.sum(), theirs.clarity.sum()
    if likeness >= SAME or has_failed(theirs, ours):
        return True
    gains = (theirs.clarity - ours.clarity).clip(0).sum()
    is_worse = other < WORSE * own and gains <= SLIGHT * (own - other)
    is_alike = likeness >= ALIKE and own >= AS_GOOD * other
    return ours.clear_count >= FEWEST_CLEAR and (is_worse or is_alike)


def question(examiner: Examiner, choice: Choice, settled: Mapping[str, str]) -> str:
    """`settled` has the words that the answer must repeat."""
    count, first = len(examiner.pictures), examiner.answers(choice.way.spec)

    def line(way: Way) -> str:
        answers = examiner.answers(way.spec)
        likeness = f", and agrees {examiner.likeness(first, answers):.0%} with the first"
        return f"\n  {way}: clear on {answers.clear_count} of them" + likeness * (
            answers is not first
        )

    ways = (choice.way, *choice.rivals)[:MOST_OFFERED]
    has_clues = any(examiner.answers(way.spec).clear_count >= FEWEST_CLEAR for way in ways)
    found = "".join(map(line, ways)) if has_clues else ""
    example = ",".join({**settled, **choice.way.words}.values())
    return (
        f"No file says how pictures must be prepared for this model, and the usual ways, tried on "
        f"{count} pictures, do not settle it{':' if found else '.'}{found}\n"
        "Look up how it was trained, and run the same `tierwise init` again with that, as in "
        f"`--preprocess {example}`.\n{MEANINGS}"
    )
