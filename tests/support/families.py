"""Graphs that find the reddest part of a picture, and report it as each family of detectors would."""

from dataclasses import dataclass, field

import numpy as np
from onnx import TensorProto, helper

from tests.support.models import make_model, node

SIDE, SCORE, ANGLE = 320, 0.9, 0.5
NAMES = {0: "other", 1: "red"}
JOINTS = np.linspace(0, 1, 17)[:, None]


@dataclass(frozen=True)
class Box:
    """In pixels. Every output must be linear in these six, since one matrix makes it."""

    x1: float = 0
    y1: float = 0
    x2: float = 0
    y2: float = 0
    log_width: float = 0
    log_height: float = 0

    @property
    def xyxy(self):
        return np.array([self.x1, self.y1, self.x2, self.y2], float)

    @property
    def cxcywh(self):
        first, second = self.xyxy.reshape(2, 2)
        return np.hstack([(first + second) / 2, second - first])

    @property
    def joints(self):
        """Along its diagonal."""
        first, second = self.xyxy.reshape(2, 2)
        return np.hstack([first + JOINTS * (second - first), np.full((17, 1), 0.8)]).ravel()


def table(count, found, background):
    """`count` rows, of which the eighth is the object's."""
    rows = np.array(np.broadcast_to(background, (count, len(found))), float)
    rows[7] = found
    return rows[None]


def spread(count, centred=True):
    """Boxes all over the input, as a dense head has."""
    random = np.random.default_rng(0)
    centres, sides = random.uniform(20, SIDE - 20, (count, 2)), random.uniform(8, 90, (count, 2))
    return np.hstack([centres, sides] if centred else [centres - sides / 2, centres + sides / 2])


def dense(box, scores, extras=(), rest=None, count=2100):
    rest = np.hstack([np.full(len(scores), 0.001), np.zeros(len(extras))]) if rest is None else rest
    background = np.hstack([spread(count), np.tile(rest, (count, 1))])
    return table(count, [*box.cxcywh, *scores, *extras], background)


def chosen(coordinates, extras=()):
    row = [*coordinates, SCORE, 1, *extras]
    return np.roll(table(300, row, 0), -7, axis=1)


def columns(rows):
    return rows.transpose(0, 2, 1)


def logit(share):
    return np.log(share / (1 - share))


def yolox(box):
    """The eighth cell of the finest grid."""
    row = [*(box.cxcywh[:2] / 8 - (7, 0)), box.log_width - np.log(8), box.log_height - np.log(8)]
    return {"output": table(2100, [*row, SCORE, 0, 1], [0.5, 0.5, 1, 1, 0.001, 0.4, 0.5])}


def apart(box, order=(0, 1, 2, 3)):
    boxes = table(2100, box.xyxy, spread(2100, centred=False))[..., list(order)]
    return {"first": boxes, "second": table(2100, [0.02, SCORE], 0.001)}


def tensorflow(box, names=("detection_boxes", "detection_classes", "detection_scores", "count")):
    rows = chosen(box.xyxy[[1, 0, 3, 2]] / SIDE)[:, :10]
    return dict(zip(names, (rows[..., :4], rows[..., 5], rows[..., 4], np.ones(1)), strict=True))


def queries(box, names, found, background):
    boxes = table(300, box.cxcywh / SIDE, spread(300) / SIDE)
    return dict(zip(names, (boxes, table(300, found, background)), strict=True))


def ultralytics(task, model="YOLO", names=NAMES, **more):
    facts = {"task": task, "imgsz": [SIDE, SIDE], "stride": 32, "names": names, **more}
    return {"description": f"Ultralytics {model} model", **{k: str(v) for k, v in facts.items()}}


@dataclass(frozen=True)
class Family:
    outputs: object
    metadata: dict = field(default_factory=dict)
    red_channel: int = 0
    side: int = SIDE

    def model(self):
        """The box is that of the pixels whose red exceeds their green the most."""
        places = np.arange(self.side, dtype=np.float32)
        mix = np.eye(3, dtype=np.float32)[self.red_channel] - np.eye(3, dtype=np.float32)[1]
        constants = {
            "mix": mix.reshape(1, 3, 1, 1),
            "most": np.float32(0.9),
            "side": np.float32(self.side),
        }
        constants |= {"ends": places + 1, "starts": self.side - places}
        nodes = [
            node("Conv", "images mix", "redness", kernel_shape=[1, 1]),
            node("ReduceMax", "redness", "peak"),
            node("Abs", "peak", "height"),
            node("Mul", "height most", "share"),
            node("Sub", "share height", "slack"),
            node("Add", "peak slack", "bar"),
            node("GreaterOrEqual", "redness bar", "is_red"),
            node("Cast", "is_red", "red", to=TensorProto.FLOAT),
        ]
        for axis, others in (("x", [0, 1, 2]), ("y", [0, 1, 3])):
            nodes += [
                node("ReduceMax", "red", f"{axis}_red", axes=others, keepdims=0),
                node("Mul", f"{axis}_red ends", f"{axis}_ends"),
                node("ReduceMax", f"{axis}_ends", f"{axis}2"),
                node("Mul", f"{axis}_red starts", f"{axis}_starts"),
                node("ReduceMax", f"{axis}_starts", f"{axis}_rest"),
                node("Sub", f"side {axis}_rest", f"{axis}1"),
                node("Sub", f"{axis}2 {axis}1", f"{axis}_side"),
                node("Log", f"{axis}_side", f"{axis}_log"),
            ]
        nodes.append(node("Concat", "x1 y1 x2 y2 x_log y_log", "box", axis=0))
        bases, slopes = self.outputs(Box()), [self.outputs(Box(*unit)) for unit in np.eye(6)]
        for name, base in bases.items():
            matrix = np.array([(slope[name] - base).ravel() for slope in slopes], np.float32)
            constants |= {f"{name}_matrix": matrix, f"{name}_base": base.astype(np.float32)}
            constants[f"{name}_shape"] = list(base.shape)
            nodes += [
                node("MatMul", f"box {name}_matrix", f"{name}_flat"),
                node("Reshape", f"{name}_flat {name}_shape", f"{name}_moved"),
                node("Add", f"{name}_moved {name}_base", name),
            ]
        shapes = {name: list(base.shape) for name, base in bases.items()}
        model = make_model(nodes, {"images": [1, 3, self.side, self.side]}, shapes, constants)
        helper.set_model_props(model, self.metadata)
        return model


CLASSES, WEIGHTS, PROTOTYPES = [0.02, SCORE], np.eye(32)[0] * 5, np.ones((1, 32, 80, 80))
POSE = {"names": {0: "person"}, "kpt_shape": [17, 3]}
POSE_UNITS = [SIDE] * 4 + [1] + [SIDE, SIDE, 1] * 17
FAMILIES = {
    "yolo": Family(lambda b: {"output0": columns(dense(b, CLASSES))}, ultralytics("detect")),
    "yolo without metadata": Family(lambda b: {"out": columns(dense(b, CLASSES))}),
    "yolov5": Family(lambda b: {"out": dense(b, [SCORE, 0, 1], rest=[0.001, 0.4, 0.5])}),
    "pose": Family(
        lambda b: {"output0": columns(dense(b, [SCORE], b.joints))}, ultralytics("pose", **POSE)
    ),
    "pose with only its boxes in shares": Family(
        lambda b: {"output0": columns(dense(b, [SCORE], b.joints) / ([SIDE] * 4 + [1] * 52))},
        ultralytics("pose", **POSE),
    ),
    "pose in shares": Family(
        lambda b: {"output0": columns(dense(b, [SCORE], b.joints) / POSE_UNITS)},
        ultralytics("pose", **POSE),
    ),
    "pose without metadata": Family(lambda b: {"out": columns(dense(b, [SCORE], b.joints))}),
    "segment": Family(
        lambda b: {"output0": columns(dense(b, CLASSES, WEIGHTS)), "output1": PROTOTYPES},
        ultralytics("segment"),
    ),
    "segment without metadata": Family(
        lambda b: {"out": columns(dense(b, CLASSES, WEIGHTS)), "planes": PROTOTYPES}
    ),
    "obb": Family(lambda b: {"output0": columns(dense(b, CLASSES, [ANGLE]))}, ultralytics("obb")),
    "end-to-end": Family(
        lambda b: {"output0": chosen(b.xyxy)}, ultralytics("detect", end2end=True)
    ),
    "end-to-end without metadata": Family(lambda b: {"out": chosen(b.xyxy)}),
    "end-to-end pose": Family(
        lambda b: {"output0": chosen(b.xyxy, b.joints)},
        ultralytics("pose", end2end=True, kpt_shape=[17, 3]),
    ),
    "end-to-end segment": Family(
        lambda b: {"output0": chosen(b.xyxy, WEIGHTS), "output1": PROTOTYPES},
        ultralytics("segment", end2end=True),
    ),
    "end-to-end obb": Family(
        lambda b: {"output0": chosen(b.cxcywh, [ANGLE])}, ultralytics("obb", end2end=True)
    ),
    "rt-detr": Family(
        lambda b: {"output0": chosen(b.cxcywh / SIDE)}, ultralytics("detect", "rtdetr-l")
    ),
    "rt-detr without metadata": Family(lambda b: {"out": chosen(b.cxcywh / SIDE)}),
    "rf-detr": Family(lambda b: queries(b, ("dets", "labels"), [-4, logit(SCORE), -5], -6)),
    "sigmoid queries": Family(lambda b: queries(b, ("a", "b"), [-4, logit(SCORE), -5], -6)),
    "detr": Family(
        lambda b: queries(b, ("pred_boxes", "logits"), np.log([0.02, SCORE, 0.08]), [-1, -1, 6])
    ),
    "yolox": Family(yolox, red_channel=2),
    "scores apart": Family(apart),
    "scores apart with y first": Family(lambda b: apart(b, (1, 0, 3, 2))),
    "tensorflow": Family(tensorflow),
    "tensorflow without names": Family(lambda b: tensorflow(b, "abcd")),
}
