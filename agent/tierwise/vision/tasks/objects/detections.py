"""The objects in one frame."""

from dataclasses import dataclass
from typing import Any, TypedDict

import numpy as np
from numpy.typing import NDArray

from tierwise.vision.tasks.boxes import bounds, mapped_boxes
from tierwise.vision.tasks.objects.keypoints import Keypoints, KeypointWriter
from tierwise.vision.tasks.objects.masks import InstanceMasks, points_in
from tierwise.vision.tasks.objects.oriented import OrientedBoxes
from tierwise.vision.tasks.objects.record import Record
from tierwise.vision.tasks.scores import indices_of, label_of
from tierwise.vision.tasks.segment import mask_from_plain, plain_mask

POINTS_A_SIDE = 12


class Gesture(TypedDict):
    label: str
    score: float


class HeadPose(TypedDict):
    """In degrees: to the right of the picture, upwards, and clockwise."""

    yaw: float
    pitch: float
    roll: float


@dataclass(frozen=True)
class Detections(Record):
    """One row for each object, best first. `xyxy` is in the frame's pixels, and `bearings` in
    degrees right and up. Index it as an array: `found[found.scores > 0.8]`, or `found["cup"]`."""

    xyxy: NDArray[np.float32]
    scores: NDArray[np.float32]
    classes: NDArray[np.intp]
    labels: tuple[str, ...] = ()
    track_ids: NDArray[np.intp] | None = None
    bearings: NDArray[np.float64] | None = None
    keypoints: Keypoints | None = None
    oriented_boxes: OrientedBoxes | None = None
    masks: InstanceMasks | None = None
    # For each object, a dict with the results of later stages, by stage name.
    stages: NDArray[np.object_] | None = None
    # For each object, a dict of the declared measures, a `Gesture`, and a `HeadPose` or None.
    measures: NDArray[np.object_] | None = None
    gestures: NDArray[np.object_] | None = None
    head_poses: NDArray[np.object_] | None = None
    # How sure a landmark model is of each label, where `scores` say that a subject is there.
    label_scores: NDArray[np.float32] | None = None
    # What a text stage read in each object, or None where it did not look, and how sure it is.
    texts: NDArray[np.object_] | None = None
    text_scores: NDArray[np.float32] | None = None

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, rows: Any) -> "Detections":
        if isinstance(rows, str):
            rows = np.isin(self.classes, indices_of(self.labels, rows))
        elif isinstance(rows, int | np.integer):
            rows = [rows]
        columns = [(k, one) for k, one in vars(self).items() if one is not None and k != "labels"]
        return self.replaced(**{key: column[rows] for key, column in columns})

    def in_order(self, rows: list[int]) -> "Detections":
        """These rows. They are most often all of them as they stand, which needs no copy."""
        return self if rows == [*range(len(self))] else self[np.array(rows, np.intp)]

    @property
    def names(self) -> list[str]:
        return [label_of(self.labels, index) for index in self.classes.tolist()]

    def score_of(self, label: str) -> float:
        return float(self[label].scores.max(initial=0))

    def transformed(self, matrix: NDArray[Any]) -> "Detections":
        """The same objects in other coordinates, by a 2 by 3 matrix."""
        turned = self.oriented_boxes and self.oriented_boxes.transformed(matrix)
        around = bounds(turned.corners).astype(np.float32) if turned else None
        return self.replaced(
            xyxy=mapped_boxes(self.xyxy, matrix) if around is None else around,
            keypoints=self.keypoints and self.keypoints.transformed(matrix),
            oriented_boxes=turned,
            masks=self.masks and self.masks.transformed(matrix),
        )

    def to_plain(self, write: KeypointWriter = Keypoints.to_plain) -> dict[str, Any]:
        rows = zip(self.classes.tolist(), self.names, self.scores.tolist(), strict=True)
        predictions: list[dict[str, Any]] = [
            {"index": index, "label": label, "score": score} for index, label, score in rows
        ]
        for row, (left, top, right, bottom) in enumerate(self.xyxy.tolist()):
            prediction = predictions[row]
            prediction["box"] = {"x": left, "y": top, "width": right - left, "height": bottom - top}
            if self.label_scores is not None:
                prediction["labelScore"] = self.label_scores.item(row)
            if self.texts is not None and self.text_scores is not None and self.texts[row]:
                prediction |= {"text": self.texts[row], "textScore": self.text_scores.item(row)}
            if self.track_ids is not None:
                prediction["trackId"] = int(self.track_ids[row])
            if self.bearings is not None:
                azimuth, elevation = self.bearings[row].tolist()
                prediction["bearing"] = {"azimuth": azimuth, "elevation": elevation}
            if self.keypoints and self.keypoints.are_known(row):
                prediction["keypoints"] = write(self.keypoints, row, False)
                if self.keypoints.world is not None:
                    prediction["worldKeypoints"] = write(self.keypoints, row, True)
                if self.measures is not None:
                    prediction["measures"] = self.measures[row]
                if self.gestures is not None:
                    prediction["gesture"] = self.gestures[row]
                if self.head_poses is not None and (pose := self.head_poses[row]):
                    prediction["headPose"] = pose
            if self.oriented_boxes:
                prediction["orientedBox"] = self.oriented_boxes.to_plain(row)
            if self.masks:
                prediction["mask"] = plain_mask(self.masks.mattes[row])
            if self.stages is not None and self.stages[row]:
                prediction["stages"] = self.stages[row].to_plain(write)
        return {"task": "detect", "predictions": predictions}


def detections_from_plain(predictions: list[dict[str, Any]]) -> Detections:
    def each(key: str) -> list[Any]:
        return [prediction[key] for prediction in predictions if key in prediction]

    boxes = np.array([[*box.values()] for box in each("box")], np.float32).reshape(-1, 4)
    points, turned, masks = each("keypoints"), each("orientedBox"), each("mask")
    return Detections(
        np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]]),
        np.array(each("score"), np.float32),
        np.array(each("index"), np.intp),
        keypoints=Keypoints.from_plain(points) if points else None,
        oriented_boxes=OrientedBoxes.from_plain(turned) if turned else None,
        masks=InstanceMasks(tuple(map(mask_from_plain, masks))) if masks else None,
    )


def points_on(found: Detections, row: int) -> NDArray[np.float64]:
    """Points spread evenly over one object: over its mask, its oriented box, or else its box."""
    points = points_in(found.xyxy[row], POINTS_A_SIDE)
    shape = found.masks or found.oriented_boxes
    inside = points[shape.covers(row, points)] if shape else points
    return inside if len(inside) else points
