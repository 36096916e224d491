"""Makes compressed copies of a file, for hosts that can serve ready-made copies."""

import gzip
import hashlib
import zlib
from collections.abc import Callable, Collection
from pathlib import Path

import brotli

from tierwise.build.cache.entries import cached
from tierwise.build.project import Project

# Brotli's top two levels would save a few percent more, and take minutes.
COMPRESSORS: dict[str, Callable[[bytes], bytes]] = {
    ".gz": lambda content: gzip.compress(content, 6, mtime=0),
    ".br": lambda content: brotli.compress(content, quality=7, lgwin=24),
}
# What the copies depend on, besides the file.
COMPRESSING = (Path(__file__), brotli.__version__, zlib.ZLIB_RUNTIME_VERSION)
SAMPLE_BYTES = 200_000
# A file that shrinks by less than this, as float weights do, is not worth two more copies.
LEAST_SAVING = 0.12


def copies_for(project: Project) -> Collection[str]:
    """A project names its backends to get a small folder, and `nginx.conf` serves only `.gz`."""
    return (".gz",) if project.backends else COMPRESSORS


def compressed_copies(content: bytes) -> dict[str, bytes]:
    """Returns the compressed copies by their suffix."""

    def make(folder: Path) -> None:
        sample = content[len(content) // 2 :][:SAMPLE_BYTES]
        is_worth_it = len(zlib.compress(sample, 1)) <= (1 - LEAST_SAVING) * len(sample)
        for suffix, compress in COMPRESSORS.items() if is_worth_it else ():
            (folder / f"copy{suffix}").write_bytes(compress(content))

    folder = cached("compressed", [*COMPRESSING, hashlib.sha256(content).hexdigest()], make)
    copies = {suffix: folder / f"copy{suffix}" for suffix in COMPRESSORS}
    return {suffix: copy.read_bytes() for suffix, copy in copies.items() if copy.exists()}
