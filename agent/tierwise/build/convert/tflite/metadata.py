"""Turns what a TFLite file says of itself into ONNX `metadata_props`.

| key | value; all but the first three are JSON |
|---|---|
| `source_format` | `tflite` |
| `name`, `description` | The model's own. |
| `names` | The labels, if exactly one list of them is attached. |
| `input_mean`, `input_std` | input = (pixel - mean) / std, for pixels of 0 to 255. One number, or
  one for each channel. Absent for a uint8 input, which takes pixels as they are. |
| `output:<tensor>` | Those of `name`, `description`, `labels`, `score_threshold` and
  `bounding_box` that are given. A box has `index` (the columns of left, top, right and bottom, or
  of x, y, width and height), `type` (`boundaries`, `upper_left` or `center`) and
  `coordinate_type` (`ratio` or `pixel`). |
| `mediapipe:segmenter` | `activation`: `none`, `sigmoid` or `softmax`, still to be applied. |
| `mediapipe:detector` | `anchors`, as rows of x, y, width and height; and `decoding`, with the
  keys of `DECODING`. |
| `tflite:detection_outputs` | The names of the `boxes`, `classes`, `scores` and `count` that
  TFLite_Detection_PostProcess gives. Boxes are top, left, bottom and right, from 0 to 1. |
| `tflite:calibrated` | The outputs whose score calibration is built into the graph. |

Ultralytics' own keys (`task`, `imgsz`, `kpt_shape` and so on) are written as its ONNX exporter
writes them.
"""

import ast
import json
from dataclasses import dataclass
from typing import Any

import numpy as np
from flatbuffers import number_types
from flatbuffers.table import Table

from tierwise.build.convert.tflite.calibration import Calibration
from tierwise.build.convert.tflite.flatbuffer import Array, Tensor, UnsupportedError

INT, FLOAT, BYTE = number_types.Int32Flags, number_types.Float32Flags, number_types.Uint8Flags
BOOL = number_types.BoolFlags
# In the order of the fields of MediaPipe's TensorsDecodingOptions.
DECODING = {
    "num_classes": INT,
    "num_boxes": INT,
    "num_coords": INT,
    "keypoint_coord_offset": INT,
    "num_keypoints": INT,
    "num_values_per_keypoint": INT,
    "x_scale": FLOAT,
    "y_scale": FLOAT,
    "w_scale": FLOAT,
    "h_scale": FLOAT,
    "apply_exponential_on_box_size": BOOL,
    "sigmoid_score": BOOL,
}
# The fields of the metadata schema's tables, in order, up to the last one that is read.
# A union takes two places: its type, then its value.
FIELDS = {
    "model": "name description version subgraphs",
    "subgraph": "name description inputs outputs _ _ _ _ _ custom",
    "tensor": "name description dimension_names content units stats files",
    "file": "name description type locale",
    "union": "type value",
    "normalisation": "mean std",
    "threshold": "score",
    "calibration": "transform default",
    "box": "index type coordinate_type",
    "custom": "name data",
    "segmenter": "activation",
    "detector": "version anchors decoding",
    "wrapper": "inner",
    "anchor": "x y width height",
    "decoding": " ".join(DECODING),
}
NORMALISATION, CALIBRATION, THRESHOLDING, BOUNDING_BOX = 1, 2, 3, 3
AXIS_LABELS, VALUE_LABELS, CALIBRATION_FILE = 2, 3, 4
LABEL_FILES = (AXIS_LABELS, VALUE_LABELS)
BOX_TYPES = ("unknown", "boundaries", "upper_left", "center")
ULTRALYTICS_FILES: dict[str, Any] = {"metadata.json": json.loads, "temp_meta.txt": ast.literal_eval}


@dataclass(frozen=True)
class Record:
    """One flatbuffer table. LiteRT's package has no code for these schemas."""

    table: Table
    kind: str

    @classmethod
    def root(cls, content: bytes, kind: str) -> "Record":
        return cls(Table(content, int.from_bytes(content[:4], "little")), kind)

    def _offset(self, field: str) -> int:
        return int(self.table.Offset(4 + 2 * FIELDS[self.kind].split().index(field)))

    def number(self, field: str, flags: Any = BYTE) -> Any:
        at = self._offset(field)
        return self.table.Get(flags, self.table.Pos + at) if at else flags.py_type(0)

    def numbers(self, field: str, flags: Any) -> Array:
        at = self._offset(field)
        return np.asarray(self.table.GetVectorAsNumpy(flags, at) if at else [])

    def text(self, field: str) -> str:
        at = self._offset(field)
        return str(self.table.String(self.table.Pos + at).decode(errors="replace")) if at else ""

    def child(self, field: str, kind: str) -> "Record | None":
        at = self._offset(field)
        return self._at(self.table.Pos + at, kind) if at else None

    def children(self, field: str, kind: str) -> list["Record"]:
        if not (at := self._offset(field)):
            return []
        start = self.table.Vector(at)
        return [self._at(start + 4 * index, kind) for index in range(self.table.VectorLen(at))]

    def _at(self, position: int, kind: str) -> "Record":
        return Record(Table(self.table.Bytes, self.table.Indirect(position)), kind)


def read_metadata(
    content: bytes, files: dict[str, bytes], outputs: dict[str, Tensor], image: int
) -> dict[str, Any]:
    """`image` is the picture's place among the inputs. Values that are not text become JSON."""
    found: dict[str, Any] = {}
    if content:
        model = Record.root(content, "model")
        found = {"name": model.text("name"), "description": model.text("description")}
        for subgraph in model.children("subgraphs", "subgraph")[:1]:
            found |= _of_subgraph(subgraph, files, outputs, image)
    lists = [file for name, file in files.items() if "label" in name.lower()]
    if not content and len(lists) == 1:
        found["names"] = _lines(lists[0])
    found |= _of_ultralytics(files)
    return {"source_format": "tflite"} | {key: value for key, value in found.items() if value}


def read_calibrations(
    content: bytes, files: dict[str, bytes], outputs: dict[str, Tensor]
) -> dict[str, Calibration]:
    """The score calibration of each output that has one."""
    subgraphs = Record.root(content, "model").children("subgraphs", "subgraph") if content else []
    records = subgraphs[0].children("outputs", "tensor") if subgraphs else []
    found = {}
    for place, record in enumerate(records):
        if options := _unit(record, CALIBRATION, "calibration"):
            if not _are_in_order(records, files, outputs):
                raise UnsupportedError("a score calibration that fits none of its outputs")
            attached = record.children("files", "file")
            names = [f.text("name") for f in attached if f.number("type") == CALIBRATION_FILE]
            if not names or names[0] not in files:
                raise ValueError("the table of its score calibration is missing")
            found[list(outputs)[place]] = Calibration.read(
                options.number("transform"),
                options.number("default", FLOAT),
                files[names[0]].decode("utf-8-sig"),
            )
    return found


def _of_subgraph(
    subgraph: Record, files: dict[str, bytes], outputs: dict[str, Tensor], image: int
) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for tensor in subgraph.children("inputs", "tensor")[image : image + 1]:
        if options := _unit(tensor, NORMALISATION, "normalisation"):
            found = {f"input_{key}": _short(options.numbers(key, FLOAT)) for key in ("mean", "std")}
    records = subgraph.children("outputs", "tensor")
    described = [_of_output(record, files) for record in records]
    if _are_in_order(records, files, outputs):
        found |= {f"output:{name}": entry for name, entry in zip(outputs, described, strict=True)}
    lists = {tuple(entry["labels"]) for entry in described if "labels" in entry}
    if len(lists) == 1:
        found["names"] = list(lists.pop())
    for custom in subgraph.children("custom", "custom"):
        data = custom.numbers("data", BYTE).tobytes()
        if custom.text("name") == "SEGMENTER_METADATA":
            activation = Record.root(data, "segmenter").number("activation")
            found["mediapipe:segmenter"] = {
                "activation": ("none", "sigmoid", "softmax")[activation]
            }
        elif custom.text("name") == "DETECTOR_METADATA":
            found["mediapipe:detector"] = _of_detector(Record.root(data, "detector"))
    return found


def _are_in_order(
    records: list[Record], files: dict[str, bytes], outputs: dict[str, Tensor]
) -> bool:
    """Descriptions are matched to outputs only by position, and MediaPipe's own hand models list
    them out of order. So they are used only if all of them fit."""
    described = (_of_output(record, files) for record in records)
    return len(records) == len(outputs) and all(map(_fits, records, described, outputs.values()))


def _fits(record: Record, described: dict[str, Any], tensor: Tensor) -> bool:
    """Whether a description could belong to this tensor. Labels for an axis need an axis of about
    their length, unless the tensor holds class ids."""
    is_along = any(f.number("type") == AXIS_LABELS for f in record.children("files", "file"))
    count = len(described.get("labels", ()))
    if not (is_along and count and tensor.shape and "float" in tensor.type):
        return True
    return any(abs(side - count) <= 1 for side in tensor.shape[1:] or tensor.shape)


def _unit(tensor: Record, code: int, kind: str) -> Record | None:
    units = [unit for unit in tensor.children("units", "union") if unit.number("type") == code]
    return units[0].child("value", kind) if units else None


def _of_output(tensor: Record, files: dict[str, bytes]) -> dict[str, Any]:
    found: dict[str, Any] = {key: tensor.text(key) for key in ("name", "description")}
    lists = [f for f in tensor.children("files", "file") if f.number("type") in LABEL_FILES]
    # The first list has the classes' names. Any others translate them.
    if lists and (name := lists[0].text("name")) not in ULTRALYTICS_FILES:
        if name not in files:
            raise ValueError(f"its labels, {name}, are missing from its end")
        found["labels"] = _lines(files[name])
    if threshold := _unit(tensor, THRESHOLDING, "threshold"):
        found["score_threshold"] = _short([threshold.number("score", FLOAT)])[0]
    content = tensor.child("content", "union")
    if (
        content
        and content.number("type") == BOUNDING_BOX
        and (box := content.child("value", "box"))
    ):
        found["bounding_box"] = {
            "index": box.numbers("index", INT).tolist() or [0, 1, 2, 3],
            "type": BOX_TYPES[box.number("type")],
            "coordinate_type": ("ratio", "pixel")[box.number("coordinate_type")],
        }
    return {key: value for key, value in found.items() if value}


def _of_detector(options: Record) -> dict[str, Any]:
    found: dict[str, Any] = {}
    ssd = options.child("anchors", "wrapper")
    if ssd and (fixed := ssd.child("inner", "wrapper")):
        found["anchors"] = [
            _short([anchor.number(field, FLOAT) for field in FIELDS["anchor"].split()])
            for anchor in fixed.children("inner", "anchor")
        ]
    if decoding := options.child("decoding", "decoding"):
        found["decoding"] = {key: decoding.number(key, flags) for key, flags in DECODING.items()}
    return found


def _of_ultralytics(files: dict[str, bytes]) -> dict[str, Any]:
    """Reads the dictionary that Ultralytics attaches: JSON, or Python's `repr` in older exports."""
    for name, parse in ULTRALYTICS_FILES.items():
        keys = parse(files[name].decode()) if name in files else None
        if isinstance(keys, dict) and isinstance(keys.get("names"), dict):
            names = {int(index): str(label) for index, label in keys["names"].items()}
            listed = [names.get(index, str(index)) for index in range(len(names))]
            return {str(key): str(value) for key, value in keys.items()} | {"names": listed}
    return {}


def _lines(file: bytes) -> list[str]:
    return [line.strip() for line in file.decode("utf-8-sig").rstrip().split("\n")]


def _short(numbers: Any) -> list[float]:
    """The shortest decimals that are the same in float32."""
    return [float(str(number)) for number in np.asarray(numbers, np.float32)]
