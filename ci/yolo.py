"""`make yolo`: Ultralytics' exports, as `init` reads them unaided, against its own predictor.
Words on the command line, such as `seg`, pick some of them."""

import shutil
import sys
from pathlib import Path
from typing import Any

import numpy as np
import torch
import ultralytics
from PIL import Image

from ci.source_results import source_result
from tierwise import Detections, Mask
from tierwise.assets import PHOTOS
from tierwise.build.project import load_project
from tierwise.build.scaffold import init
from tierwise.errors import TierwiseError
from tierwise.textfiles import read_toml

FOLDER = Path(__file__).parents[1] / "build" / "yolo"
SIDE, COMPARED = 256, 3
LARGEST_PIXELS, LARGEST_SCORE_GAP, LEAST_MASK_IOU = 0.5, 0.005, 0.8
HEADS = ("", "-pose", "-seg", "-obb")
# Ultralytics' `nms` is None for the raw head, True to embed NMS, and False for the NMS-free head.
FORMS = {"raw": None, "nms": True, "end-to-end": False}
MODELS = [("yolo11n", "raw"), ("yolo11n", "nms"), ("yolo26n", "raw"), ("yolo26n", "end-to-end")]
EXPORTS = [(model + head, form) for model, form in MODELS for head in HEADS]
EXPORTS += [("yolov8n", "raw"), ("yolov10n", "end-to-end"), ("yolov8n-rtdetr", "raw")]


def untrained(name: str) -> Any:
    """Random weights, with batch norms that have seen data and scores that are not all alike."""
    model = (ultralytics.RTDETR if "rtdetr" in name else ultralytics.YOLO)(f"{name}.yaml")
    for layer_name, layer in model.model.eval().named_modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.train().momentum = 1.0
            layer.weight.data.uniform_(0.3, 0.6)
            # Around 1, SiLU is nearly linear, and no outlier grows. Masks need a sign that varies.
            layer.bias.data.fill_(0 if "proto" in layer_name else 1)
        elif isinstance(layer, torch.nn.Conv2d) and layer.bias is not None and "cv3" in layer_name:
            layer.weight.data *= 2
            layer.bias.data.fill_(-4)
        elif isinstance(layer, torch.nn.Conv2d) and layer.out_channels == 4:
            layer.weight.data *= 0.3  # YOLO26 gives distances directly, which must be positive
            layer.bias.data.fill_(2)
    # After one photo alone, values would explode on the pictures that `init` tries.
    photos = [
        Image.open(p).convert("RGB").resize((SIDE, SIDE)) for p in sorted(PHOTOS.glob("*.jpg"))
    ]
    with torch.no_grad():
        model.model(torch.from_numpy(np.array(photos)).permute(0, 3, 1, 2) / 255)
    model.model.eval()
    return model


def drawn(matte: Mask) -> Any:
    """Scales a mask smoothly, as a page draws it. That matters because random weights make masks
    that change in every cell."""
    from_frame = np.linalg.inv(np.vstack([matte.to_frame, (0, 0, 1)]))[:2].ravel().tolist()
    picture = Image.fromarray(matte.data.astype(np.float32)).transform(
        (SIDE, SIDE), Image.Transform.AFFINE, from_frame, Image.Resampling.BILINEAR
    )
    return np.array(picture) > 127.5


def differences(ours: Detections, theirs: Any) -> tuple[float, float, float]:
    """Compares the best few objects. Returns the largest differences in pixels and in score, and
    the lowest IoU of their masks."""
    found = theirs.obb if ours.oriented_boxes else theirs.boxes
    rows = np.argsort(-found.conf.numpy(), kind="stable")[:COMPARED]
    if ours.masks:  # Ultralytics drops an object whose mask is empty
        ours = ours[np.array([matte.data.max() >= 128 for matte in ours.masks.mattes])]
    # Ultralytics suppresses oriented boxes by a Gaussian likeness, which keeps fewer than IoU does.
    if ours.oriented_boxes:
        ours = ours[np.abs(ours.scores - found.conf[rows].numpy()[:, None]).argmin(1)]
    ours = ours[: len(rows)]
    if not len(rows) or ours.classes.tolist() != found.cls[rows].tolist():
        return np.inf, np.inf, 0
    # Either side of a box may count as its width, so corners are paired by distance.
    if ours.oriented_boxes:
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
    ious = [1.0]
    for matte, row in zip(ours.masks.mattes if ours.masks else (), rows, strict=False):
        a, b = drawn(matte), theirs.masks.data[row].numpy() > 0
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
for name, form in (e for e in EXPORTS if all(word in "-".join(e) for word in sys.argv[1:])):
    title, model = f"{name}-{form}", untrained(name)
    exported = model.export(format="onnx", imgsz=SIDE, conf=0.01, verbose=False, nms=FORMS[form])
    path = shutil.move(exported, FOLDER / f"{title}.onnx")
    try:
        init(FOLDER / title, str(path), None, None)
    except TierwiseError:  # random weights may raise a doubt about the one reading that fits
        [offered] = read_toml(FOLDER / title / "tierwise.toml")["readings"]
        init(FOLDER / title, str(path), None, None, reading=offered.split()[0])
    predictor = ultralytics.RTDETR(path) if "rtdetr" in name else ultralytics.YOLO(path, model.task)
    [theirs] = predictor.predict(picture, imgsz=SIDE, conf=0.01, iou=0.7, verbose=False)
    pixels, score, iou = differences(
        source_result(FOLDER / title, picture, threshold=0.01, nms_iou=0.7), theirs
    )
    layout = load_project(FOLDER / title).model.output.layout
    print(f"{title}: {layout}, {pixels:.3f} px, {score:.4f} in score, mask IoU {iou:.2f}")
    is_chosen = form != "raw" or "rtdetr" in name
    if layout != ("yolov10" if is_chosen else "yolov8"):
        failed.append(f"{title} (not exported in that form)")
    if pixels > LARGEST_PIXELS or score > LARGEST_SCORE_GAP or iou < LEAST_MASK_IOU:
        failed.append(title)
sys.exit(f"These differ: {', '.join(failed)}" if failed else 0)
