"""Exports the networks that the benchmark `models` needs. It runs where PyTorch is installed. Their
weights are random, which makes no difference to their speed."""

from pathlib import Path

import timm
import ultralytics

from ci.sizes import by_torch, by_ultralytics, with_live_features

FOLDER = Path(__file__).parents[2] / "build" / "exports"
CLASSIFIERS = ("mobilenetv3_large_100", "efficientnet_b0", "regnety_004", "ghostnet_100")
DETECTORS = ("yolov8n", "yolo11n", "yolov10n")

if __name__ == "__main__":
    FOLDER.mkdir(parents=True, exist_ok=True)
    for name in CLASSIFIERS:
        by_torch(with_live_features(timm.create_model(name)), 224, FOLDER / f"{name}.onnx")
    for name in DETECTORS:
        detector = ultralytics.YOLO(f"{name}.yaml")
        with_live_features(detector.model)
        by_ultralytics(detector, 320, FOLDER / f"{name}.onnx")
