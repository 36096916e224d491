"""Reads zip files: MediaPipe's `.task` bundles, and the zip of labels appended to a model."""

import io
import zipfile
import zlib
from pathlib import PurePosixPath

from tierwise.errors import TierwiseError

HEAD_BYTES = 8
LARGEST_UNPACKED_BYTES = 1_000_000_000
LARGEST_TEXT_BYTES = 16_000_000
MOST_MEMBERS = 1000
DEEPEST_NESTING = 4
ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError)


def is_tflite(head: bytes) -> bool:
    return head[4:8] == b"TFL3"


def is_bundle(head: bytes) -> bool:
    """MediaPipe's own bundles start with a few zeros, which align the first model."""
    return head[:HEAD_BYTES].lstrip(b"\0").startswith(b"PK\3\4")


def model_in(bundle: bytes, address: str, member: str | None) -> bytes:
    """The bundle's only model, or else the model whose path ends in `member`."""
    models = _models(bundle, address)
    if not models:
        problem = f"{address} is a zip file with no TFLite model in it"
        cure = "Give an ONNX, .tflite or .task file: unpack it, or export PyTorch's to ONNX."
        raise TierwiseError("bad_model", f"{problem}. {cure}")
    if member in models:
        return models[member]
    matches = [path for path in models if not member or path.endswith(f"/{member}")]
    if len(matches) == 1:
        return models[matches[0]]
    problem = f"has no single model named {member}" if member else "holds several models"
    raise TierwiseError(
        "bad_model",
        f"{address} {problem}. It has {', '.join(models)}. "
        f"Name one, as in {address}#{next(iter(models))}.",
    )


def _models(bundle: bytes, address: str) -> dict[str, bytes]:
    models, waiting = {}, [(PurePosixPath(), bundle, 1)]
    room, members = LARGEST_UNPACKED_BYTES, 0
    while waiting:
        folder, content, depth = waiting.pop()
        try:
            archive = zipfile.ZipFile(io.BytesIO(content))
            # If a bundle is cut short, zipfile may open a zip file inside it instead.
            if all(entry.header_offset >= HEAD_BYTES for entry in archive.infolist()):
                raise zipfile.BadZipFile("its list of files is missing")
            room -= sum(entry.file_size for entry in archive.infolist())
            members += len(archive.infolist())
            if room < 0 or members > MOST_MEMBERS or depth > DEEPEST_NESTING:
                raise TierwiseError(
                    "bad_model",
                    f"{address} unpacks to over 1 GB, {MOST_MEMBERS} files or {DEEPEST_NESTING} "
                    "levels, which no model bundle does. Give an ONNX or .tflite file.",
                )
            for entry in archive.infolist():
                head = _read(archive, entry, HEAD_BYTES)
                if is_tflite(head):
                    models[str(folder / entry.filename)] = _read(archive, entry)
                elif is_bundle(head):
                    waiting.append((folder / entry.filename, _read(archive, entry), depth + 1))
        except ZIP_ERRORS as error:
            problem = f"{address} is a damaged bundle, or is cut short ({error}). Fetch it again."
            raise TierwiseError("bad_model", problem) from None
    return dict(sorted(models.items()))


def attached_files(model: bytes) -> dict[str, bytes]:
    """The files in the zip that is appended to the model, if there is such a zip."""
    try:
        archive = zipfile.ZipFile(io.BytesIO(model))
    except zipfile.BadZipFile:
        return {}
    entries = [entry for entry in archive.infolist() if not entry.is_dir()]
    if sum(entry.file_size for entry in entries) > LARGEST_TEXT_BYTES:
        raise ValueError("its attached files unpack to over 16 MB")
    return {entry.filename: _read(archive, entry) for entry in entries}


def _read(archive: zipfile.ZipFile, entry: zipfile.ZipInfo, size: int | None = None) -> bytes:
    """Reads an entry safely. zipfile limits its memory use only for these two compression methods,
    and only if it is given a size."""
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{entry.filename} is compressed by a method that bundles do not use")
    with archive.open(entry) as file:
        return file.read(size or entry.file_size + 1)
