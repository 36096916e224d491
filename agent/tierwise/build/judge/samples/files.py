"""Finds the files in a folder of samples, coping with links and with what systems leave behind."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from tierwise.build.causes import stop_if_machine_fault

MASK_SUFFIX = ".mask.png"
# Pillow's own list is not used, since it has formats that are write-only or need other programs.
IMAGE_SUFFIXES = {
    ".jpg",
    ".jpeg",
    ".jfif",
    ".png",
    ".webp",
    ".avif",
    ".bmp",
    ".gif",
    ".tif",
    ".tiff",
}
# Thumbnails and bins that Synology, QNAP, macOS and Windows leave among pictures.
SYSTEM_FOLDERS = {"@eadir", "#recycle", "@recycle", "__macosx", "$recycle.bin"}
MOST_NAMED = 5


def folded(name: str) -> str:
    """A form of the name that ignores letter case and Unicode form. macOS stores é as two
    characters."""
    return unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", name).casefold())


def listed(paths: Iterable[Path], root: Path) -> str:
    names = sorted({Path(os.path.relpath(path, root)).as_posix() for path in paths})
    more = f" and {len(names) - MOST_NAMED} more" if len(names) > MOST_NAMED else ""
    return ", ".join(names[:MOST_NAMED]) + more


@dataclass
class SampleFiles:
    images: list[Path] = field(default_factory=list)
    # Text files and masks.
    labels: list[Path] = field(default_factory=list)
    folders: list[Path] = field(default_factory=list)
    # The files that were skipped, by the reason.
    unused: dict[str, list[Path]] = field(default_factory=lambda: defaultdict(list))


def find_files(root: Path) -> SampleFiles:
    found, real_root = SampleFiles(), root.resolve()
    seen = {real_root, *real_root.parents}
    # Real folders are visited before links, so that pictures keep their real folder's name.
    folders, links = [root], list[Path]()
    while folders or links:
        folder = folders.pop() if folders else links.pop(0)
        if folder != root and folder.resolve() in seen:
            found.unused["a second way into a folder"].append(folder)
            continue
        seen.add(folder.resolve())
        found.folders.append(folder)
        try:
            entries = sorted(folder.iterdir())
        except OSError as error:
            stop_if_machine_fault(error)
            found.unused[f"a folder that cannot be read ({error.strerror})"].append(folder)
            continue
        for path in entries:
            if not os.path.isdir(path):  # noqa: PTH112, because Path's raises without permission
                _sort_file(path, found)
            elif path.name.startswith(".") or folded(path.name) in SYSTEM_FOLDERS:
                found.unused["a hidden or system folder"].append(path)
            else:
                (links if path.is_symlink() else folders).append(path)
    found.images.sort()
    return found


def _sort_file(path: Path, found: SampleFiles) -> None:
    name = folded(path.name)
    if name.startswith("."):
        return
    if not os.path.isfile(path):  # noqa: PTH113
        found.unused["a broken link, or no ordinary file"].append(path)
    elif name.endswith((MASK_SUFFIX, ".txt")):
        found.labels.append(path)
    elif path.suffix.lower() in IMAGE_SUFFIXES:
        found.images.append(path)
    else:
        found.unused["not a kind of picture that is read, such as JPEG or PNG"].append(path)
