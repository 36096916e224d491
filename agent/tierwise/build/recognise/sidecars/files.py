"""Finds the files that belong to a model."""

import posixpath
import re
from pathlib import Path
from typing import Any

from tierwise.build.sources.fetch import Source, is_remote
from tierwise.build.sources.hub import HubFile
from tierwise.textfiles import read_json

# The parent folder is searched only if the model's own folder is named after a format.
EXPORT_FOLDER = re.compile(r"(?i)onnx|tflite|litert")
LABEL_FILE = re.compile(
    r"(?i)(.*[-_.])?(labels?|label_?map|label_list|classes|class_?names|synset(_words)?|id2label)"
    r"([-_.].*)?\.(txt|json|ya?ml|csv|pbtxt)|.*\.(names|labels)|data\.ya?ml"
)
# Each name costs a request to the hub, so only a few are tried.
HUB_LABEL_FILES = ("labels.txt", "labels.json", "classes.txt", "labelmap.txt")


def find_beside(source: Source, name: str) -> Path | None:
    """The file beside the model, or above it, as in the hub's onnx/model.onnx."""
    places = [name]
    if source.address.startswith("hf://"):  # whose siblings are named from the top of the repo
        folder = posixpath.dirname(HubFile.parse(source.address).name or "")
        folders = dict.fromkeys((folder, posixpath.dirname(folder), ""))
        places = [posixpath.join(folder, name) for folder in folders]
    elif EXPORT_FOLDER.match(source.path.absolute().parent.name):
        places.append(f"../{name}")
    return next(filter(None, map(source.sibling, places)), None)


def json_beside(source: Source, name: str) -> dict[str, Any]:
    content = read_json(path) if (path := find_beside(source, name)) else {}
    return content if isinstance(content, dict) else {}


def label_files(source: Source) -> list[Path]:
    """The label files beside the model. If some are named after the model, only those count."""
    if is_remote(source.address):
        return [path for name in HUB_LABEL_FILES if (path := find_beside(source, name))]
    beside = source.path.absolute().parent
    named_after_it = re.compile(rf"(?i){re.escape(source.path.stem)}[-_.](label|class|names)")
    for folder in (beside, beside.parent) if EXPORT_FOLDER.match(beside.name) else (beside,):
        files = sorted(
            path
            for path in folder.glob("[!.]*")
            if LABEL_FILE.fullmatch(path.name) and path.is_file()
        )
        if files:
            return [path for path in files if named_after_it.match(path.name)] or files
    return []
