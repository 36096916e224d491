"""Finds a source model by path, URL, hub or package, and checks it against its hash."""

import shutil
import urllib.request
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from http.client import HTTPException
from pathlib import Path, PurePath
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from tierwise.build.cache.entries import cached
from tierwise.build.cache.keys import hash_file
from tierwise.build.cache.steps import step
from tierwise.build.convert.tflite.archive import is_bundle, is_tflite, model_in
from tierwise.build.sources import packaged
from tierwise.build.sources.hub import LITE_SUFFIXES, HubFile
from tierwise.errors import TierwiseError
from tierwise.textfiles import read_json

if TYPE_CHECKING:  # it is slow to import, and a build that is cached does without it
    import onnx

DOWNLOAD, DOWNLOAD_TIMEOUT_S = "model", 60
LFS_POINTER = b"version https://git-lfs"


@dataclass(frozen=True)
class Source:
    address: str
    path: Path
    sha256: str
    sibling: Callable[[str], Path | None]
    member: str | None = None  # the model in a bundle, which follows "#" in `address`

    def json_beside(self, name: str) -> dict[str, Any]:
        path = self.sibling(name)
        content = read_json(path) if path else {}
        return content if isinstance(content, dict) else {}

    @property
    def files(self) -> list[Path]:
        """The files that `load` reads."""
        if self.path.suffix == ".safetensors":
            return [self.path, *filter(None, [self.sibling("config.json")])]

        def weights() -> list[str]:
            from tierwise.build.graphs.graph import external_files

            return external_files(self.path)

        beside = step("external-files", [self.path], weights)
        return [self.path, *(self.path.parent / name for name in beside)]

    def load(self, size: tuple[int, int] | None = None) -> "onnx.ModelProto":
        """A TFLite file that leaves its width or height open takes that from `size`."""
        from tierwise.build.convert.resnet import resnet_to_onnx
        from tierwise.build.graphs.graph import LARGEST_MODEL_BYTES, load_onnx

        if self.path.suffix == ".safetensors":
            return resnet_to_onnx(self.path, self.json_beside("config.json").get("architecture"))
        with self.path.open("rb") as file:
            head = file.read(len(LFS_POINTER))
        name = self.address.removesuffix(self.fragment)
        is_lite = is_tflite(head) or is_bundle(head)
        if not is_lite and name.lower().endswith(LITE_SUFFIXES):
            is_pointer = head == LFS_POINTER
            cure = (
                "It is a Git LFS pointer: run `git lfs pull`." if is_pointer else "Fetch it again."
            )
            raise TierwiseError("bad_model", f"{name} is not a TFLite model or bundle. {cure}")
        if self.member and not is_bundle(head):
            problem = f"{name} is no bundle of models. Leave out {self.fragment}."
            raise TierwiseError("bad_model", problem)
        if self.path.stat().st_size > LARGEST_MODEL_BYTES or not is_lite:
            return load_onnx(self.path, self.address)
        return _converted(self.tflite(), self.address, size)

    def tflite(self) -> bytes:
        """The bytes of the TFLite model, from a .tflite file or a bundle. Empty for any other
        source."""
        with self.path.open("rb") as file:
            head = file.read(len(LFS_POINTER))
        if is_bundle(head) and not is_tflite(head):
            name = self.address.removesuffix(self.fragment)
            return model_in(self.path.read_bytes(), name, self.member)
        return self.path.read_bytes() if is_tflite(head) else b""

    @property
    def short_name(self) -> str:
        return PurePath(self.address.partition("?")[0].replace("#", "/")).name

    @property
    def fragment(self) -> str:
        return f"#{self.member}" if self.member else ""


def _converted(model: bytes, address: str, size: tuple[int, int] | None) -> "onnx.ModelProto":
    try:
        from tierwise.build.convert.tflite.convert import tflite_to_onnx
    except ImportError as error:
        raise TierwiseError(
            "bad_model",
            f"{address} is a TFLite model, and reading one needs LiteRT ({error}). Run "
            "`pip install ai-edge-litert`. If it has no wheel for this machine, build on Linux, "
            "on Windows or on a Mac with Apple silicon: the release runs anywhere.",
        ) from None
    return tflite_to_onnx(model, address, size)


def is_remote(address: str) -> bool:
    return address.startswith(("hf://", "https://", "http://", *packaged.SCHEMES))


def fetch_source(address: str, folder: Path, sha256: str | None = None) -> Source:
    """`bundle.task#model.tflite` names one model of a bundle. The hash is the whole bundle's."""
    file, mark, member = address.rpartition("#")
    names_a_member = bool(mark) and any(
        part.lower().endswith(LITE_SUFFIXES) for part in (file, member)
    )
    if address.startswith(packaged.SCHEMES):  # its first mark comes before the file's path
        names_a_member = "#" in file
    is_a_path = not is_remote(address) and (folder / Path(address).expanduser()).is_file()
    # In "take#2/model.tflite", the # is part of a folder's name.
    if is_a_path or not names_a_member:
        return _fetch_file(address, folder, sha256)
    source = _fetch_file(file, folder, sha256)
    return replace(source, address=f"{source.address}#{member}", member=member)


def _fetch_file(address: str, folder: Path, sha256: str | None) -> Source:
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
            problem = f"{path} is not a file. Give a model's path, an https URL or hf://…."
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


def _beside(path: Path, name: str) -> Path | None:
    return path.parent / name if (path.parent / name).is_file() else None


def download(url: str, sha256: str | None) -> Path:
    def fetch(folder: Path) -> None:
        (packaged.unpack if url.startswith(packaged.SCHEMES) else _save)(url, folder / DOWNLOAD)
        _require_hash(url, hash_file(folder / DOWNLOAD), sha256)

    if sha256:
        return cached("download", [sha256.lower()], fetch) / DOWNLOAD
    with TemporaryDirectory() as scratch:
        fetch(Path(scratch))
        file = Path(scratch, DOWNLOAD)
        return cached("download", [hash_file(file)], partial(shutil.move, file)) / DOWNLOAD


def _save(url: str, target: Path) -> None:
    try:
        with (
            urllib.request.urlopen(url, timeout=DOWNLOAD_TIMEOUT_S) as response,
            target.open("wb") as file,
        ):
            shutil.copyfileobj(response, file)
    except (OSError, HTTPException) as error:
        problem = f"Could not fetch {url}: {error}. Check the URL and the network."
        raise TierwiseError("fetch_failed", problem) from None
