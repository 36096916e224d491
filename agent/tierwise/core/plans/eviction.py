"""Chooses which cached files to delete."""

from collections.abc import Collection, Mapping

from tierwise.core.choose.estimates import MB


def evictions(sizes: Mapping[str, int], in_use: Collection[str], spare_mb: float) -> list[str]:
    """`sizes` is by hash, oldest first. Files that nothing uses may fill `spare_mb`."""
    unused = [sha256 for sha256 in sizes if sha256 not in in_use]
    excess, doomed = sum(sizes[sha256] for sha256 in unused) - spare_mb * MB, []
    for sha256 in unused:
        if excess <= 0:
            break
        doomed.append(sha256)
        excess -= sizes[sha256]
    return doomed
