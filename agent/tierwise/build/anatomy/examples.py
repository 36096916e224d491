"""Learns gestures from a folder of pictures, and reports how well they are told apart."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from tierwise.build.anatomy.tables import Declared
from tierwise.build.causes import stop_if_machine_fault
from tierwise.build.judge.samples.files import find_files, listed
from tierwise.build.judge.samples.samples import spread
from tierwise.build.messages import Say
from tierwise.errors import TierwiseError
from tierwise.formats.anatomy import NO_GESTURE, Anatomy, Examples
from tierwise.vision.decide.likeness import Likeness
from tierwise.vision.decide.measures import coordinates
from tierwise.vision.input.geometry import Picture
from tierwise.vision.input.pillow import open_image
from tierwise.vision.pipeline.regions import by_prominence
from tierwise.vision.tasks.objects.detections import Detections
from tierwise.vision.tasks.objects.keypoints import VISIBLE, Keypoints

KEY = "gesture_pictures"
LEAST_PICTURES, MOST_PICTURES, MOST_LABELS = 3, 40, 30
LEAST_POINTS, MOST_POINTS = 3, 21
# A keypoint is compared only if it is visible in this share of the pictures.
LEAST_VISIBLE = 0.8
# In a video of finger spelling, repeats of a letter were up to 0.1 apart, and different letters
# at least 0.16. The reach grows between these limits if the examples of a label differ widely.
LEAST_REACH, MOST_REACH, REACH_PER_GAP = 0.13, 0.2, 1.5
DIGITS = 3


class Preview(NamedTuple):
    label: str
    path: Path
    points: Keypoints


def pictures_by_label(declared: Declared, root: Path, say: Say) -> dict[str, list[Path]]:
    """It runs no model, so that a wrong folder is refused before the long part of a build."""
    if not root.is_dir():
        raise declared.error(KEY, f"names {root}, which is no folder. Correct it, or make it.")
    found, by_label = find_files(root), defaultdict[str, list[Path]](list)
    for path in found.images:
        folder, *rest = path.relative_to(root).parts
        label = NO_GESTURE if folder.lower() == NO_GESTURE else normalize("NFC", folder)
        (by_label[label] if rest else found.unused["in no label's folder"]).append(path)
    for reason, paths in found.unused.items():
        say(f"Not used ({reason}): {listed(paths, root)}")
    if not 0 < len(by_label.keys() - {NO_GESTURE}) <= MOST_LABELS:
        cure = f"Give 1 to {MOST_LABELS} gestures a folder each, as in {root.name}/wave/1.jpg."
        raise declared.error(KEY, f"has pictures in {len(by_label)} folders. {cure}")
    for label, paths in by_label.items():
        _require_enough(declared, label, len(paths), "pictures")
        if len(paths) > MOST_PICTURES:
            say(f"Of {len(paths)} pictures of {label}, {MOST_PICTURES} are used, evenly spread.")
    return {label: spread(paths, MOST_PICTURES) for label, paths in by_label.items()}


def learn(
    declared: Declared,
    anatomy: Anatomy,
    root: Path,
    pictures: dict[str, list[Path]],
    find: Callable[[Picture], Any],
    say: Say,
) -> Anatomy:
    """`find` gives the stage's result for a picture."""
    say(f"Gestures from {root.name}")
    shown = list(_subjects(pictures, root, find, say))
    for label in pictures:
        count = sum(one.label == label for one in shown)
        _require_enough(declared, label, count, "pictures in which the model finds its subject")
    points = shown[0].points.changed(
        lambda key, _: np.concatenate([getattr(one.points, key) for one in shown])
    )
    numbers = _compared_points(declared, anatomy, points)
    space = declared.best_space
    examples = Examples(
        tuple(numbers.tolist()),
        space,
        tuple(one.label for one in shown),
        _rounded(coordinates(points, space, numbers)),
        _rounded(coordinates(points, "xy", numbers)),
        LEAST_REACH,
    )
    distances = Likeness(examples).distances(np.array(examples.shapes, np.float32))
    np.fill_diagonal(distances, np.inf)
    for line in _report(examples, distances, [one.path for one in shown], root):
        say(f"  {line}")
    return replace(anatomy, examples=replace(examples, reach=_reach(distances, examples.labels)))


def _require_enough(declared: Declared, label: str, count: int, what: str) -> None:
    if count < LEAST_PICTURES and label != NO_GESTURE:
        problem = f'needs at least {LEAST_PICTURES} {what} for "{label}", and has {count}.'
        raise declared.error(KEY, f"{problem} Add some, or remove that folder.")


def _subjects(
    pictures: dict[str, list[Path]], root: Path, find: Callable[[Picture], Any], say: Say
) -> Iterator[Preview]:
    notes = defaultdict(list)
    for label, path in ((label, path) for label, paths in pictures.items() for path in paths):
        try:
            picture = open_image(path)
        except TierwiseError as error:
            stop_if_machine_fault(error)
            notes["Not used (cannot be read as a picture)"].append(path)
            continue
        found = find(picture)
        points = found.keypoints if isinstance(found, Detections) else None
        rows = [row for row in by_prominence(found) if points.are_known(row)] if points else []
        if not (points and rows):
            notes["Not used (the model finds nothing in it)"].append(path)
            continue
        if rows[1:]:
            notes["Only the largest of several subjects is used"].append(path)
        yield Preview(label, path, points[rows[:1]])
    for note, paths in notes.items():
        say(f"  {note}: {listed(paths, root)}")


def _compared_points(declared: Declared, anatomy: Anatomy, points: Keypoints) -> NDArray[np.intp]:
    """Visible keypoints that lie far apart, so that a cluster of them does not outweigh a limb."""
    wanted = {
        number
        for point in declared.entry.gesture_points
        for number in (
            anatomy.skeleton[point]["points"]
            if point in anatomy.skeleton
            else declared.numbers("gesture_points", point)
        )
    }
    numbers = np.array(sorted(wanted) or range(anatomy.keypoints), np.intp)
    if points.scores is not None:
        numbers = numbers[(points.scores[:, numbers] >= VISIBLE).mean(0) >= LEAST_VISIBLE]
    if len(numbers) < LEAST_POINTS:
        problem = f"needs {LEAST_POINTS} keypoints that are visible in most pictures, and has"
        cure = "Show more of the subject, or add to gesture_points."
        raise declared.error(KEY, f"{problem} {len(numbers)}. {cure}")
    paths = _centred(points.xy[:, numbers]).transpose(1, 0, 2).reshape(len(numbers), -1)
    gaps, chosen = np.linalg.norm(paths, axis=1), []
    for _ in range(min(MOST_POINTS, len(numbers))):
        chosen.append(int(gaps.argmax()))
        gaps = np.minimum(gaps, np.linalg.norm(paths - paths[chosen[-1]], axis=1))
        gaps[chosen] = -1
    return np.sort(numbers[chosen])


def _centred(placed: NDArray[Any]) -> NDArray[np.float64]:
    offsets = placed - placed.mean(1, keepdims=True, dtype=np.float64)
    return np.asarray(offsets / (abs(offsets).max((1, 2), keepdims=True) + 1e-20))


def _rounded(placed: Any) -> Any:
    return _centred(placed).round(DIGITS).tolist()


def _reach(distances: NDArray[Any], labels: Sequence[str]) -> float:
    """From the gap between each example and the nearest other one with its label."""
    named = np.array(labels)
    gaps = np.where(named[:, None] == named, distances, np.inf).min(1)[named != NO_GESTURE]
    reach = np.clip(REACH_PER_GAP * np.quantile(gaps, 0.9), LEAST_REACH, MOST_REACH)
    return round(float(reach), DIGITS)


def _report(
    examples: Examples, distances: NDArray[Any], paths: list[Path], root: Path
) -> Iterator[str]:
    """Judges each picture as if it had not been among the examples."""
    labels, pictured = examples.labels, np.array(examples.pictured)

    def judged(row: int, is_kept: NDArray[np.bool_]) -> str:
        others = [label for label, kept in zip(labels, is_kept, strict=True) if kept]
        if not set(others) - {NO_GESTURE}:
            return NO_GESTURE
        reach, own = _reach(distances[is_kept][:, is_kept], others), distances[row].copy()
        own[~is_kept] = np.inf
        example = likeness.best(own, pictured[row], reach).example
        return NO_GESTURE if example is None else labels[example]

    likeness, rows = Likeness(examples), np.arange(len(labels))
    answers = [judged(row, rows != row) for row in rows.tolist()]
    right = Counter(label for label, answer in zip(labels, answers, strict=True) if label == answer)
    yield f"With each picture held out in turn, {right.total()} of {len(labels)} are named rightly."
    for label, count in Counter(labels).items():
        line = f"{label}: {right[label]} of {count}"
        for answer in sorted(set(answers) - {label}):
            if taken := [paths[r] for r in rows if (labels[r], answers[r]) == (label, answer)]:
                line += f"; taken for {answer}: {listed(taken, root)}"
        yield line
    own = [row for row in rows.tolist() if labels[row] != NO_GESTURE]
    if len({labels[row] for row in own}) > 1:
        refused = sum(judged(row, np.array(labels) != labels[row]) == NO_GESTURE for row in own)
        yield f"With its whole label held out, {refused} of {len(own)} are rightly {NO_GESTURE}."
