"""Makes compressed copies of a file, for hosts that can serve ready-made copies."""

import gzip
import hashlib
import zlib
from collections.abc import Callable, Collection
from pathlib import Path

import brotli

from tierwise.build.project import Project
from tierwise.build.toolchain.node import cached

# Brotli's top two levels would save a few percent more, and take minutes.
COMPRESSORS: dict[str, Callable[[bytes], bytes]] = {
    ".gz": lambda content: gzip.compress(content, 6, mtime=0),
    ".br": lambda content: brotli.compress(content, quality=7, lgwin=24),
}
SAMPLE_BYTES = 200_000
# A file that shrinks by less than this, as float weights do, is not worth two more copies.
LEAST_SAVING = 0.12


def copies_for(project: Project) -> Collection[str]:
    """A project names its backends to get a small folder, and `nginx.conf` serves only `.gz`."""
    return (".gz",) if project.backends else COMPRESSORS


def compressed_copies(content: bytes, is_lasting: bool) -> dict[str, bytes]:
    """Returns the compressed copies by their suffix. The copies of a lasting file, such as a
    runtime, are cached for the next build."""
    sample = content[len(content) // 2 :][:SAMPLE_BYTES]
    if len(zlib.compress(sample, 1)) > (1 - LEAST_SAVING) * len(sample):
        return {}
    if not is_lasting:
        return {suffix: compress(content) for suffix, compress in COMPRESSORS.items()}

    def make(folder: Path) -> None:
        for suffix, copy in compressed_copies(content, is_lasting=False).items():
            (folder / f"copy{suffix}").write_bytes(copy)

    folder = cached(f"compressed-{hashlib.sha256(content).hexdigest()[:16]}", [], make)
    return {path.suffix: path.read_bytes() for path in folder.iterdir()}
