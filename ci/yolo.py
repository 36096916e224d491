"""`make yolo`: Ultralytics' exports, as `init` reads them unaided, against its own predictor."""

import shutil
import sys
from pathlib import Path
from typing import Any

import numpy as np
import torch
import ultralytics
from PIL import Image

from ci.source_results import source_result
from tierwise import Detections
from tierwise.assets import PHOTOS
from tierwise.build.scaffold import init

FOLDER = Path(__file__).parents[1] / "build" / "yolo"
SIDE, COMPARED = 256, 3
LARGEST_PIXELS, LARGEST_SCORE_GAP, LEAST_MASK_IOU = 0.5, 0.005, 0.8
HEADS = ("", "-pose", "-seg", "-obb")
EXPORTS: list[tuple[str, dict[str, bool]]] = [
    (f"yolo{n}n{head}", {}) for n in (11, 26) for head in HEADS
]
EXPORTS += [(f"yolo11n{head}", {"nms": True}) for head in HEADS] + [("yolov8n-rtdetr", {})]


def untrained(name: str) -> Any:
    """Random weights, with batch norms that have seen data and scores that are not all alike."""
    model = (ultralytics.RTDETR if "rtdetr" in name else ultralytics.YOLO)(f"{name}.yaml")
    for layer_name, layer in model.model.eval().named_modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.train().momentum = 1.0
            layer.weight.data.uniform_(0.3, 0.6)
        elif isinstance(layer, torch.nn.Conv2d) and layer.bias is not None and "cv3" in layer_name:
            layer.weight.data *= 6
            layer.bias.data.fill_(-4)
    photo = np.array(Image.open(PHOTOS / "astronaut.jpg").resize((SIDE, SIDE)), np.float32) / 255
    with torch.no_grad():
        model.model(torch.from_numpy(photo).permute(2, 0, 1)[None])
    model.model.eval()
    return model


def differences(ours: Detections, theirs: Any) -> tuple[float, float, float]:
    """Over the best few objects: in pixels, in score, and the least mask IoU."""
    found = theirs.obb if ours.oriented_boxes else theirs.boxes
    rows = np.argsort(-found.conf.numpy(), kind="stable")[:COMPARED]
    ours = ours[: len(rows)]
    if not len(rows) or ours.classes.tolist() != found.cls[rows].tolist():
        return np.inf, np.inf, 0
    if ours.oriented_boxes:  # either side may count as the width, so corners pair by distance
        gaps = ours.oriented_boxes.corners[:, :, None] - found.xyxyxyxy[rows].numpy()[:, None]
        pixels = np.abs(gaps).max(3).min(2).max()
    else:
        pixels = np.abs(ours.xyxy - found.xyxy[rows].numpy().clip(0, SIDE)).max()
    if theirs.keypoints is not None and ours.keypoints:
        pixels = max(
            pixels,
            np.abs(
                ours.keypoints.xy.clip(0, SIDE)
                - theirs.keypoints.data[rows, :, :2].numpy().clip(0, SIDE)
            ).max(),
        )
    ious, grid = [1.0], np.stack(np.meshgrid(*[np.arange(SIDE) + 0.5] * 2), -1)
    for own, row in enumerate(rows if ours.masks else ()):
        assert ours.masks
        a, b = ours.masks.covers(own, grid), theirs.masks.data[row].numpy() > 0
        ious.append((a & b).sum() / max((a | b).sum(), 1))
    extras = [ours.keypoints, ours.masks], [theirs.keypoints, theirs.masks]
    if any((a is None) != (b is None) for a, b in zip(*extras, strict=True)):
        return np.inf, np.inf, 0
    return float(pixels), float(np.abs(ours.scores - found.conf[rows].numpy()).max()), min(ious)


shutil.rmtree(FOLDER, ignore_errors=True)
FOLDER.mkdir(parents=True)
torch.manual_seed(0)
picture, failed = FOLDER / "picture.png", []
Image.open(PHOTOS / "astronaut.jpg").resize((SIDE, SIDE)).save(picture)
for name, options in EXPORTS:
    title, model = name + "-nms" * bool(options), untrained(name)
    exported = model.export(format="onnx", imgsz=SIDE, conf=0.01, verbose=False, **options)
    path = shutil.move(exported, FOLDER / f"{title}.onnx")
    init(FOLDER / title, str(path), None, None)
    predictor = ultralytics.RTDETR(path) if "rtdetr" in name else ultralytics.YOLO(path, model.task)
    [theirs] = predictor.predict(picture, imgsz=SIDE, conf=0.01, iou=0.7, verbose=False)
    pixels, score, iou = differences(
        source_result(FOLDER / title, picture, threshold=0.01, nms_iou=0.7), theirs
    )
    print(f"{title}: {pixels:.3f} px, {score:.4f} in score, mask IoU {iou:.2f}", flush=True)
    if pixels > LARGEST_PIXELS or score > LARGEST_SCORE_GAP or iou < LEAST_MASK_IOU:
        failed.append(title)
sys.exit(f"These differ: {', '.join(failed)}" if failed else 0)
