"""What has to be known of an image file before a browser decodes it."""

import re
import struct
from contextlib import suppress

from tierwise.errors import TierwiseError

MOST_PIXELS = 120_000_000
HEADER_BYTES = 1_000_000
WEBP_FLAGS_AT, WEBP_HAS_EXIF = 20, 0x08
ORIENTATION_TAG = 0x0112
JPEG_FRAME_MARKERS = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}


def require_within_limit(width: int, height: int) -> None:
    if width * height > MOST_PIXELS:
        raise TierwiseError(
            "image_too_large",
            f"The image is {width} by {height} pixels, and the limit is "
            f"{MOST_PIXELS // 10**6} megapixels. Scale it down first.",
        )


def declared_size(head: bytes) -> tuple[int, int]:
    """(0, 0) where the header does not say."""
    with suppress(struct.error):
        if head.startswith(b"\x89PNG"):
            return struct.unpack_from(">II", head, 16)
        if head.startswith(b"GIF8"):
            return struct.unpack_from("<HH", head, 6)
        if head.startswith(b"BM"):
            width, height = struct.unpack_from("<ii", head, 18)
            return width, abs(height)
        if head.startswith(b"\xff\xd8"):
            return _jpeg_size(head)
        if head[8:12] == b"WEBP":
            return _webp_size(head)
        if head[4:8] == b"ftyp":
            boxes = re.finditer(b"ispe\0\0\0\0", head[:65536])
            return max(
                (struct.unpack_from(">II", head, box.end()) for box in boxes), default=(0, 0)
            )
    return 0, 0


def _jpeg_size(head: bytes) -> tuple[int, int]:
    at = 2
    while (marker := struct.unpack_from(">xBH", head, at))[0] not in JPEG_FRAME_MARKERS:
        at += 1 if marker[0] == 0xFF else 2 + marker[1]
    height, width = struct.unpack_from(">HH", head, at + 5)
    return width, height


def _webp_size(head: bytes) -> tuple[int, int]:
    if head[12:16] == b"VP8X":
        return int.from_bytes(head[24:27], "little") + 1, int.from_bytes(head[27:30], "little") + 1
    if head[12:16] == b"VP8L":
        (bits,) = struct.unpack_from("<I", head, 21)
        return (bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1
    width, height = struct.unpack_from("<HH", head, 26)
    return width & 0x3FFF, height & 0x3FFF


def is_webp_with_exif(head: bytes) -> bool:
    return head[8:16] == b"WEBPVP8X" and any(f & WEBP_HAS_EXIF for f in head[WEBP_FLAGS_AT:][:1])


def webp_orientation(content: bytes) -> int:
    with suppress(struct.error):
        at = 12
        while (chunk := struct.unpack_from("<4sI", content, at))[0] != b"EXIF":
            at += 8 + chunk[1] + chunk[1] % 2
        tiff = content[at + 8 : at + 8 + chunk[1]].removeprefix(b"Exif\0\0")
        order = "<" if tiff.startswith(b"II") else ">"
        (table,) = struct.unpack_from(f"{order}I", tiff, 4)
        for entry in range(struct.unpack_from(f"{order}H", tiff, table)[0]):
            tag, value = struct.unpack_from(f"{order}H6xH", tiff, table + 2 + 12 * entry)
            if tag == ORIENTATION_TAG and 1 <= value <= 8:
                return int(value)
    return 1
