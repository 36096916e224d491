"""The recipes' own model files, packed as MediaPipe Tasks wants them. No graph is changed."""

import zipfile
from io import BytesIO
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from tierwise.build.recipes import FOLDER
from tierwise.build.sources.fetch import fetch_source
from tierwise.textfiles import read_toml

# What Tasks calls each stage's file.
MEMBERS = {
    "hands": ("hand_detector.tflite", "hand_landmarks_detector.tflite"),
    "pose": ("pose_detector.tflite", "pose_landmarks_detector.tflite"),
}
METADATA = b"TFLITE_METADATA"
# Values of the enums in TFLite's metadata schema.
RGB, IMAGE_PROPERTIES, NORMALIZATION_OPTIONS = 1, 2, 1


def source_models(recipe: str) -> list[bytes]:
    project = read_toml(FOLDER / f"{recipe}.toml")
    stages = (project["model"], *project.get("stages", {}).values())
    return [fetch_source(s["source"], FOLDER, s["sha256"]).path.read_bytes() for s in stages]


def for_tasks(recipe: str) -> bytes:
    models = [m if METADATA in m else _with_metadata(m) for m in source_models(recipe)]
    if recipe not in MEMBERS:
        return models[0]
    with zipfile.ZipFile(packed := BytesIO(), "w") as bundle:
        for name, model in zip(MEMBERS[recipe], models, strict=True):
            bundle.writestr(name, model)
    return packed.getvalue()


def _with_metadata(content: bytes) -> bytes:
    model = schema.ModelT.InitFromPackedBuf(content, 0)
    buffer, entry = schema.BufferT(), schema.MetadataT()
    buffer.data = np.frombuffer(_metadata(len(model.subgraphs[0].outputs)), np.uint8)
    entry.name, entry.buffer = METADATA, len(model.buffers)
    model.buffers.append(buffer)
    model.metadata = [*(model.metadata or ()), entry]
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def _metadata(outputs: int) -> bytes:
    """Builds metadata that declares the input as an RGB picture with values from 0 to 1."""
    builder = flatbuffers.Builder()

    def table(children: dict[int, int], kind: int = 0) -> Any:
        builder.StartObject(max(children, default=0) + 1)
        builder.PrependUint8Slot(0, kind, 0)
        for slot, child in children.items():
            builder.PrependUOffsetTRelativeSlot(slot, child, 0)
        return builder.EndObject()

    def vector(*tables: int) -> Any:
        builder.StartVector(4, len(tables), 4)
        for one in reversed(tables):
            builder.PrependUOffsetTRelative(one)
        return builder.EndVector()

    mean, std = (builder.CreateNumpyVector(np.array([value], np.float32)) for value in (0, 255))
    normalization = table({1: table({0: mean, 1: std})}, NORMALIZATION_OPTIONS)
    picture = table({3: table({1: table({}, RGB)}, IMAGE_PROPERTIES), 4: vector(normalization)})
    subgraph = table({2: vector(picture), 3: vector(*(table({}) for _ in range(outputs)))})
    builder.Finish(table({3: vector(subgraph)}), b"M001")
    return bytes(builder.Output())
