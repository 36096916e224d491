"""Finds a source model by path, URL or hub address, and checks it against its hash."""

import hashlib
import shutil
import urllib.request
from collections.abc import Callable
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import onnx

from tierwise.assets import cache_dir
from tierwise.build.read.graph import load_onnx
from tierwise.build.read.hub import HubFile
from tierwise.build.read.resnet import resnet_to_onnx
from tierwise.errors import TierwiseError
from tierwise.textfiles import read_json

DOWNLOAD_TIMEOUT_S = 60


@dataclass(frozen=True)
class Source:
    address: str
    path: Path
    sha256: str
    sibling: Callable[[str], Path | None]

    def json_beside(self, name: str) -> dict[str, Any]:
        path = self.sibling(name)
        content = read_json(path) if path else {}
        return content if isinstance(content, dict) else {}

    def load(self) -> onnx.ModelProto:
        if self.path.suffix == ".safetensors":
            return resnet_to_onnx(self.path, self.json_beside("config.json").get("architecture"))
        return load_onnx(self.path, self.address)


def is_remote(address: str) -> bool:
    return address.startswith(("hf://", "https://", "http://"))


def fetch_source(address: str, folder: Path, sha256: str | None = None) -> Source:
    if address.startswith("hf://"):
        file = HubFile.parse(address).pinned()
        path = file.download()
        source = Source(str(file), path, hash_file(path), file.sibling)
    elif is_remote(address):
        path = download(address, sha256)
        source = Source(address, path, hash_file(path), lambda _: None)
    else:
        path = folder / Path(address).expanduser()
        if not path.is_file():
            problem = f"{path} is not a file. Give an ONNX file's path, an https URL or hf://…."
            raise TierwiseError("missing_file", problem)
        source = Source(address, path, hash_file(path), lambda name: _beside(path, name))
    _require_hash(address, source.sha256, sha256)
    return source


def _require_hash(address: str, found: str, pinned: str | None) -> None:
    if pinned and found != pinned.lower():
        raise TierwiseError(
            "bad_file",
            f"{address} has SHA-256 {found}, but the project pins {pinned}. "
            "If you changed the model, put the new hash in tierwise.toml.",
        )


def hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _beside(path: Path, name: str) -> Path | None:
    return path.parent / name if (path.parent / name).is_file() else None


def download(url: str, sha256: str | None) -> Path:
    folder = cache_dir("downloads")
    if sha256 and (cached := folder / sha256).is_file() and hash_file(cached) == sha256:
        return cached
    with TemporaryDirectory(dir=folder) as scratch:
        partial = Path(scratch) / "model"
        try:
            with (
                urllib.request.urlopen(url, timeout=DOWNLOAD_TIMEOUT_S) as response,
                partial.open("wb") as file,
            ):
                shutil.copyfileobj(response, file)
        except (OSError, HTTPException) as error:
            problem = f"Could not fetch {url}: {error}. Check the URL and the network."
            raise TierwiseError("fetch_failed", problem) from None
        found = hash_file(partial)
        _require_hash(url, found, sha256)
        return partial.replace(folder / found)
