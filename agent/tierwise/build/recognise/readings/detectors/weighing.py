"""Tests a reading of a detector's outputs against the values that it gave for the trial
pictures."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tierwise.build.recognise.readings.detectors.cells import cell_doubt
from tierwise.build.recognise.readings.reading import (
    FINDS_NOTHING,
    Evidence,
    Trial,
    Verdict,
    are_probabilities,
)
from tierwise.build.recognise.readings.text import weigh_regions
from tierwise.formats.model import LANDMARK_LAYOUTS, OutputSpec
from tierwise.formats.settings import VisionSettings
from tierwise.vision.tasks.objects.decoding import keypoints_of, picked
from tierwise.vision.tasks.objects.layouts import (
    LAYOUTS,
    Candidates,
    Table,
    read_candidates,
    read_table,
)

# Only a picture's best few candidates are examined, however low their scores are. More are searched
# in the shifted picture, where their order may differ.
BEST_FEW, BEST_FEW_WHEN_MOVED = 3, 12
# How far a box may be from where the shifted picture should put it, as a share of the input's side.
# A misread box is off by half of the shift or more.
NEAR_ENOUGH = 0.06
SMALLEST_BOX = 0.004
# A model that does its own NMS gives at most the first number of rows. With fewer rows than the
# second, there is no reason to expect most of them to be background.
MOST_READY_ROWS, FEWEST_DENSE_ROWS = 1_000, 50
CONFIDENT, SHOWN = 0.5, VisionSettings().threshold


def weigh(spec: OutputSpec, evidence: Evidence) -> Verdict:
    if spec.layout == "regions":
        return weigh_regions(spec, evidence)
    with np.errstate(all="ignore"):  # a wrong reading may overflow
        tables = [read_table(outputs, spec, evidence.size) for outputs in evidence.runs]
        if objection := _score_objection(tables, spec, evidence):
            return Verdict(objection)
        if spec.mask and evidence.values(spec.mask).min() >= 0:
            return Verdict("its mask is never negative, so it holds no logits")
        best = [_best(outputs, spec, evidence) for outputs in evidence.runs]
        few = Candidates(
            *map(np.concatenate, zip(*(picked(b, slice(BEST_FEW)) for b in best), strict=True))
        )
        if not len(few.scores):
            return Verdict(doubt=FINDS_NOTHING, is_open=True)
        if (is_sure := few.scores >= CONFIDENT).any():  # the rest may be anything
            few = picked(few, is_sure)
        if objection := _shape_objection(few, spec, evidence):
            return Verdict(objection)
        pairs = list(zip(evidence.trials, best[::2], best[1::2], strict=True))
        moves = sum(_has_moved(*pair) for pair in pairs)
        confident = sum(before.scores.max(initial=0) >= CONFIDENT for _, before, _ in pairs)
        if spec.layout in LANDMARK_LAYOUTS:
            doubt = _subject_doubt(few, spec, evidence)
        elif confident >= 2 and not moves:
            doubt = "its boxes do not move with the picture"
        else:
            doubt = (
                _score_doubt(tables, spec, evidence)
                or _shape_doubt(tables, few, spec, evidence)
                or (cell_doubt(spec, evidence) if spec.layout == "heads" else "")
            )
        if doubt:
            return Verdict(doubt=doubt, moves=moves)
        angles = [table.extras[:, -1] for table in tables if spec.oriented]
        if angles and are_probabilities(_joined(angles)):
            doubt = "its angles would all lie between 0 and 1, as scores do"
        elif few.scores.max() < SHOWN:
            doubt = FINDS_NOTHING
        return Verdict(doubt=doubt, moves=moves, is_open=bool(doubt))


def _best(outputs: Any, spec: OutputSpec, evidence: Evidence) -> Candidates:
    """The best candidates. Rows with a score of 0 only pad a list, so they are skipped."""
    found = read_candidates(
        outputs, spec, evidence.size, floor=0 if spec.layout in LANDMARK_LAYOUTS else 1e-12
    )
    return picked(found, np.argsort(-found.scores, kind="stable")[:BEST_FEW_WHEN_MOVED])


def _has_moved(trial: Trial, before: Candidates, after: Candidates) -> bool:
    expected = before.xyxy[:BEST_FEW, None] + trial.shift * 2
    is_near = np.abs(expected - after.xyxy).max(2, initial=0) < NEAR_ENOUGH
    return bool((is_near & (before.classes[:BEST_FEW, None] == after.classes)).any())


def _joined(columns: list[Any]) -> NDArray[Any]:
    return np.concatenate([column for column in columns if column is not None] or [np.zeros(0)])


def _score_objection(tables: list[Table], spec: OutputSpec, evidence: Evidence) -> str:
    for scores in (_joined([t.scores for t in tables]), _joined([t.objectness for t in tables])):
        if not are_probabilities(scores):
            return f"its scores would run from {scores.min():.3g} to {scores.max():.3g}, not 0 to 1"
    classes = _joined([t.classes[t.scores > 0] for t in tables if t.classes is not None])
    if np.any(classes % 1) or classes.min(initial=0) < 0:
        return "its classes would not be whole numbers"
    takes_logits = spec.layout in ("detr", "rt-detr") or (
        spec.layout in ("scores-apart", "anchors") and spec.activation != "none"
    )
    if takes_logits and are_probabilities(evidence.values(spec.scores)):
        return f"{spec.scores} holds probabilities already, not logits"
    return ""


def _shape_objection(few: Candidates, spec: OutputSpec, evidence: Evidence) -> str:
    sides, centres = few.xyxy[:, 2:] - few.xyxy[:, :2], (few.xyxy[:, 2:] + few.xyxy[:, :2]) / 2
    objections = {
        "its boxes would have negative sides": (sides < 0).any(1),
        "its boxes would lie outside the picture": ~(
            (np.abs(centres - 0.5) < 0.75) & (sides < 5)
        ).all(1),
        "its boxes would be specks in a corner": (np.abs(few.xyxy) < 8 / max(evidence.size)).all(1)
        & ((sides < SMALLEST_BOX).all(1) | (max(evidence.size) > 64)),
    }
    for objection, holds in objections.items():
        if holds.mean() > 0.5:
            return objection
    if spec.oriented and np.abs(few.extras[:, -1]).max() > 2 * np.pi:
        return "its angles would not be radians"
    if spec.keypoints and "score" in spec.keypoint_values:
        scores = keypoints_of(few.extras, spec, evidence.size).scores
        if scores is not None and not are_probabilities(scores):
            return "its keypoints' scores would not run from 0 to 1"
    return ""


def _score_doubt(tables: list[Table], spec: OutputSpec, evidence: Evidence) -> str:
    """Says why the scores look wrong, if they do. With a correct reading, most of a detector's rows
    score as background."""
    table, rows = tables[0], max(len(table.scores) for table in tables)
    if table.classes is not None:
        is_ready = LAYOUTS[str(spec.layout)].nms == "none"
        return (
            "it has too many rows for a list of chosen boxes"
            if is_ready and rows > MOST_READY_ROWS
            else ""
        )
    scores = _joined([table.scores for table in tables])
    if (
        spec.layout in ("rows", "yolov5")
        and rows <= MOST_READY_ROWS
        and not np.any(scores[:, -1] % 1)
    ):
        return "its last score would always be a whole number, as a class is"
    if rows < FEWEST_DENSE_ROWS:
        return ""
    best = scores.max(1)
    if table.objectness is not None:
        objectness = _joined([table.objectness for table in tables])
        if np.median(scores.sum(1)) < 0.15 and np.median(objectness) < 1:
            return "its class scores would be too low to follow an objectness"
        best = best * objectness
    if spec.layout == "detr":
        return (
            "its last class would not stand for nothing" if np.median(scores.sum(1)) > 0.5 else ""
        )
    usual = 0.3 if rows <= MOST_READY_ROWS else 0.05
    return "most of its rows would be objects" if np.median(best) > usual else ""


def _shape_doubt(tables: list[Table], few: Candidates, spec: OutputSpec, evidence: Evidence) -> str:
    boxes = np.unique(_joined([table.boxes for table in tables]), axis=0)
    boxes = boxes[boxes.any(1)]
    is_decoded_here = spec.layout in ("yolox", "anchors", "heads")
    if len(boxes) >= FEWEST_DENSE_ROWS and not is_decoded_here:
        are_ordered = (boxes[:, 2:] >= boxes[:, :2]).all(1).mean()
        if tables[0].box_format == "cxcywh" and are_ordered > 0.99:
            return "its last two box values always exceed the first two, as corners do"
        if tables[0].box_format != "cxcywh" and are_ordered < 0.7:
            return "many of its boxes would have negative sides"
    # The anchors layout is exempt, because BlazePose's box is the head while its points span the
    # body.
    if spec.keypoints and spec.layout != "anchors":
        points = keypoints_of(few.extras, spec, evidence.size).xy / evidence.size
        first, second = few.xyxy[:, None, :2], few.xyxy[:, None, 2:]
        reach = 1.5 * (second - first).max(2, keepdims=True) + 0.02
        if (np.abs(points - (first + second) / 2) <= reach).all(2).mean() < 0.75:
            return "its keypoints would lie far from their boxes"
    return ""


def _subject_doubt(few: Candidates, spec: OutputSpec, evidence: Evidence) -> str:
    """Says why the keypoints look wrong, if they do. A subject that fills the picture should have
    its points spread around the middle."""
    points = keypoints_of(few.extras, spec, evidence.size).xy / evidence.size
    if spec.layout == "heatmaps":
        planes = evidence.values(spec.name)
        is_peaked = np.median(np.abs(planes).max(1)) < 0.1 and planes.max() < 1.5
        return "" if is_peaked else "its planes are not empty but for a peak"
    middle, spread = np.median(np.median(points, 1), 0), np.median(points.std(1), 0)
    is_inside = (np.abs(points - 0.5) < 0.6).all(2).mean() > 0.75
    if is_inside and (np.abs(middle - 0.5) < 0.3).all() and (spread > 0.02).all():
        return ""
    return "its points would not spread over the picture"
