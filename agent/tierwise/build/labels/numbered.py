"""Labels that come with their classes' numbers."""

from collections.abc import Iterable

from tierwise.errors import TierwiseError

MOST_CLASSES = 100_000


class NumberedLabels(tuple[str, ...]):
    """Labels in class order, with what it takes to check their numbers against a model."""

    where: str
    # The number that was given to class 0.
    first: int
    has_gaps: bool
    # A text file's lines, taken whole, in case the numbers are a part of the names after all.
    lines: tuple[str, ...] = ()


def numbered(
    pairs: Iterable[tuple[str, str]], where: str, *, may_start_at_one: bool = True
) -> NumberedLabels:
    """From numbers and names. A class without a name goes by its number."""
    names: dict[int, str] = {}
    for digits, name in pairs:
        if len(digits) > 20 or int(digits) > MOST_CLASSES:
            problem = f"{where} has a class {digits:.20}, and the limit is {MOST_CLASSES:,}."
            raise TierwiseError("bad_file", f"{problem} Number the classes as the model does.")
        if names.setdefault(int(digits), name) != name:
            problem = f'{where} calls class {digits} both "{names[int(digits)]}" and "{name}".'
            raise TierwiseError("bad_file", f"{problem} Give each class one name.")
    first = int(may_start_at_one and min(names, default=0) == 1)
    count = max(names, default=-1) + 1 - first
    labels = NumberedLabels(names.get(index + first) or str(index) for index in range(count))
    labels.where, labels.first, labels.has_gaps = where, first, len(names) < count
    return labels


def fit_to_classes(labels: tuple[str, ...], count: int | None) -> tuple[str, ...]:
    """The labels of a model with `count` classes, or None where its outputs do not tell.

    A numbered file may leave out the last classes. Any other difference is the caller's to refuse.
    """
    if not isinstance(labels, NumberedLabels):
        return labels
    if count == len(labels.lines) < len(labels):
        return labels.lines
    if labels.first and (count is None or count > len(labels)):
        raise TierwiseError("bad_file", doubt_about(labels))
    return (*labels, *map(str, range(len(labels), count or 0)))


def doubt_about(labels: tuple[str, ...]) -> str:
    if not isinstance(labels, NumberedLabels) or not labels.first:
        return ""
    return (
        f'{labels.where} is numbered from 1, so "{labels[0]}" may be class 0 or class 1. '
        "If the model has a background class 0, add it to the labels. If not, number them from 0."
    )
