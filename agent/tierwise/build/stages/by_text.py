"""Judges the stages before a text stage by the text that is then read. A box that is a little too
tight is still a good box, but costs a line its last digit."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from tierwise.build.judge.admission import FEWEST_SUBJECTS, MOST_LOST
from tierwise.build.judge.quality import HIGHEST_STAND_IN
from tierwise.build.judge.verdicts import Verdict
from tierwise.formats.release import QualityBasis, Variant
from tierwise.vision.tasks.objects.detections import Detections
from tierwise.vision.tasks.text import CLEAR_SCORE

# Each variant reads them all, which takes as long as a frame for every one.
MOST_PICTURES = 16
MEASURE = "agreement with the best variant (the words that are then read)"


class Read(NamedTuple):
    text: str
    score: float


# The lines of each picture.
Pages = Sequence[Sequence[Read]]


def lines_in(result: Any) -> list[Read]:
    """Those of a pipeline's results, however deep they lie."""
    if isinstance(result, dict):
        return [line for one in result.values() for line in lines_in(one)]
    if not isinstance(result, Detections):
        return []
    lines = [
        line for one in ([] if result.stages is None else result.stages) for line in lines_in(one)
    ]
    if result.texts is not None and result.text_scores is not None:
        pairs = zip(result.texts, result.text_scores.tolist(), strict=True)
        lines += [Read(text, score) for text, score in pairs if text]
    return lines


def judged_by_text(
    verdicts: Sequence[Verdict],
    best: Variant,
    best_pages: Pages,
    pages_of: Callable[[Variant], Pages],
    min_agreement: Callable[[Variant], float],
) -> list[Verdict]:
    """`pages_of` reads the pictures with one variant of this stage, and the best of the others."""
    found = sum(map(bool, best_pages))
    unread = "" if found else "no text is read in the samples that judge it"
    basis = QualityBasis(MEASURE, len(best_pages), found, unread)

    def judged(verdict: Verdict) -> Verdict:
        if not (variant := verdict.variant) or verdict.reason:
            return verdict
        is_best, least = variant.id == best.id, min_agreement(variant)
        if found < FEWEST_SUBJECTS and least and not is_best:
            doubt = f"text is read in {found} samples, where at least {FEWEST_SUBJECTS} are needed"
            return replace(verdict, reason=f"no sample could judge it: {doubt}", doubt=doubt)
        if not found:
            quality = variant.quality * (HIGHEST_STAND_IN if variant.is_quality_known else 1)
            return replace(verdict, variant=replace(variant, quality=quality, quality_basis=basis))
        pages = best_pages if is_best else pages_of(variant)
        agreement = math.floor(words_agreement(pages, best_pages) * 1000) / 1000
        quality = round(agreement * best.quality, 3)
        variant = replace(variant, quality=quality, agreement=agreement)
        if variant.is_quality_known:
            variant = replace(variant, quality_basis=basis)
        fault = _fault(pages, best_pages, agreement, least) if least else ""
        return replace(verdict, variant=variant, reason=fault)

    return list(map(judged, verdicts))


def words_agreement(pages: Pages, best: Pages) -> float:
    """The share of words that both read. It does not matter where a line is cut in two."""
    shared = total = 0
    for both in zip(pages, best, strict=True):
        ours, theirs = (Counter(w for line in one for w in line.text.split()) for one in both)
        shared += 2 * (ours & theirs).total()
        total += ours.total() + theirs.total()
    return shared / total if total else 0


def _fault(pages: Pages, best: Pages, agreement: float, least: float) -> str:
    if agreement < least:
        return f"{agreement:.1%} of the words are read alike, and min_agreement is {least:g}"
    misread = lines = 0
    for ours, theirs in zip(pages, best, strict=True):
        characters = "".join(line.text for line in ours).replace(" ", "")
        clear = [line.text.split() for line in theirs if line.score >= CLEAR_SCORE]
        misread += sum(any(word not in characters for word in words) for words in clear)
        lines += len(theirs)
    return f"{misread} of {lines} lines are misread with it" if misread > MOST_LOST * lines else ""
