"""Tests how a reading of the layout `heads` places boxes in their cells. Every such reading moves
with the picture, so that proves little."""

from dataclasses import replace
from statistics import median
from typing import Any

import numpy as np

from tierwise.build.recognise.readings.reading import Evidence
from tierwise.formats.model import OutputSpec, Tensors
from tierwise.vision.tasks.boxes import iou
from tierwise.vision.tasks.objects.decoding import picked
from tierwise.vision.tasks.objects.layouts import Candidates, read_candidates

FAINTEST = 0.3
NEIGHBOURS = 3
SAME_OBJECT_IOU = 0.6


def cell_doubt(spec: OutputSpec, evidence: Evidence) -> str:
    overlaps = [
        overlap for run in evidence.runs for overlap in _overlaps(_found(run, spec, evidence))
    ]
    if overlaps and median(overlaps) < SAME_OBJECT_IOU:
        return "the cells around an object would not agree on its box"
    # A wrong offset moves boxes the same way in a picture and in its mirror image, so they part.
    other = replace(spec, cell_offset=0 if spec.cell_offset else 0.5)
    if 2 * _gap_to_mirror(other, evidence) < _gap_to_mirror(spec, evidence):
        return "its boxes would lie half a cell off"
    return ""


def _found(outputs: Tensors, spec: OutputSpec, evidence: Evidence) -> Candidates:
    found = read_candidates(outputs, spec, evidence.size, FAINTEST)
    return picked(found, np.argsort(-found.scores, kind="stable"))


def _overlaps(found: Candidates) -> Any:
    """How the best box overlaps the next few that touch it."""
    overlaps = iou(found.xyxy[:1], found.xyxy[1:]).ravel()
    return overlaps[overlaps > 0][:NEIGHBOURS]


def _gap_to_mirror(spec: OutputSpec, evidence: Evidence) -> float:
    """How far, in shares of the width, the best boxes usually lie beside those of the mirror
    image."""
    gaps = []
    for outputs, mirrored in evidence.mirrored():
        ours, theirs = (_found(run, spec, evidence).xyxy for run in (outputs, mirrored))
        theirs = theirs[:, [2, 1, 0, 3]] * (-1, 1, -1, 1) + (1, 0, 1, 0)
        if len(ours) and len(theirs):
            twins = [boxes[iou(ours[:1], boxes)[0] > 0.4][:NEIGHBOURS] for boxes in (ours, theirs)]
            if all(map(len, twins)):
                gaps.append(float(twins[0][:, ::2].mean() - twins[1][:, ::2].mean()))
    return abs(median(gaps)) if gaps else 0
