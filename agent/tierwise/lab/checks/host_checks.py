"""Checks the bytes and headers that a host sends for each file of a release."""

import hashlib
import zlib
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from email.message import Message
from http.client import HTTPException
from pathlib import PurePosixPath
from typing import Any, Literal
from urllib.parse import urljoin, urlsplit
from urllib.request import Request, urlopen

import brotli

from tierwise.errors import TierwiseError
from tierwise.formats.release import Release, read_release
from tierwise.published import IMMUTABLE, LARGEST_HOSTED_BYTES, RELEASE_URL, file_url
from tierwise.textfiles import MAX_BYTES, parse_json

TIMEOUT_S = 30
CHUNK_BYTES = 65_536
WORTH_COMPRESSING_BYTES = 50_000
A_DAY_S = 86_400
DEPLOY = "Upload all of dist/, unchanged, and keep a single-page app's fallback away from it."
HEADER_FILES = "dist/ has header files for common hosts, and nginx.conf."


@dataclass(frozen=True)
class Finding:
    level: Literal["error", "slow", "advice"]
    topic: str
    problem: str
    fix: str


SOMETHING_ELSE = Finding("error", "files", "Answered with something else", DEPLOY)
MISLABELLED = Finding(
    "error",
    "encoding",
    "Sent unchanged but with a Content-Encoding, so a browser unzips it and its hash fails",
    "Send these with no Content-Encoding. On Apache, allow dist/.htaccess with AllowOverride "
    "FileInfo, or turn mod_mime_magic off.",
)


@dataclass(frozen=True)
class Expected:
    url: str
    size: int | None = None
    is_pinned: bool = True
    sha256: str | None = None


def origin_of(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc}"


def check_host(
    page: str, release_url: str, script: str | None, models_url: str | None
) -> list[Finding]:
    """One finding for each kind of problem, with the files that have it."""
    files = [Expected(release_url, is_pinned=bool(RELEASE_URL.fullmatch(release_url)))]
    files += [Expected(script, is_pinned="/tierwise.js" not in script)] if script else []
    try:
        base, release = _read_release(release_url)
    except (OSError, HTTPException, ValueError, KeyError, TypeError, TierwiseError) as error:
        findings = [
            Finding("error", "files", f"{release_url} leads to no release ({error}).", DEPLOY)
        ]
    else:
        findings, models_url = [], models_url or release.config.get("models_url")
        pinned = sorted(release.files, key=lambda file: file.uri)
        files += [
            Expected(file_url(file, base, models_url), file.size, sha256=file.sha256)
            for file in pinned
        ]
    names = defaultdict(list)
    with ThreadPoolExecutor(4) as pool:
        for file, found in zip(
            files, pool.map(lambda f: list(_check(f, page)), files), strict=True
        ):
            for finding in found:
                names[finding].append(PurePosixPath(urlsplit(file.url).path).name)
    return findings + [
        Finding(f.level, f.topic, f"{f.problem}: {_listed(those)}.", f.fix)
        for f, those in names.items()
    ]


def _listed(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if names[3:] else "")


def _read_release(url: str) -> tuple[str, Release]:
    data = _json(url)
    if not RELEASE_URL.fullmatch(url):
        url = urljoin(url, data["release"])
        data = _json(url)
    return urljoin(url, ".."), read_release(data)


def _json(url: str) -> Any:
    with _get(url, {}) as response:
        return parse_json(response.read(MAX_BYTES + 1), url)


def _get(url: str, headers: dict[str, str]) -> Any:
    if urlsplit(url).scheme not in ("http", "https"):
        raise ValueError(f"{url} is not a web address")
    return urlopen(Request(url, headers={"User-Agent": "tierwise", **headers}), timeout=TIMEOUT_S)


def _check(file: Expected, page: str) -> Iterator[Finding]:
    is_large = (file.size or 0) > LARGEST_HOSTED_BYTES
    if is_large:
        fix = (
            "On such a host, put the models elsewhere and set models_url, or drop their precision."
        )
        yield Finding("advice", "size", "Over 25 MiB, which some static hosts refuse", fix)
    try:
        with _get(file.url, {"Origin": origin_of(page), "Accept-Encoding": "gzip, br"}) as response:
            headers: Message = response.headers
            change = _change_in(response, file) if file.sha256 else None
    except (OSError, HTTPException, ValueError) as error:
        yield Finding("error", "files", f"Not served ({error})", DEPLOY)
        return
    is_encoded = headers.get("Content-Encoding", "identity") != "identity"
    if change or (not file.sha256 and headers.get_content_type() == "text/html"):
        yield change or SOMETHING_ELSE
        return
    allowed = headers.get("Access-Control-Allow-Origin")
    if origin_of(file.url) != origin_of(page) and allowed not in ("*", origin_of(page)):
        fix = f"Send Access-Control-Allow-Origin: * from {origin_of(file.url)}. {HEADER_FILES}"
        yield Finding("error", "CORS", "Closed to the page's origin", fix)
    suffix = PurePosixPath(urlsplit(file.url).path).suffix
    if suffix == ".js" and "javascript" not in headers.get_content_type():
        problem = f"Sent as {headers.get_content_type()}, which a browser may refuse to run"
        yield Finding("advice", "MIME type", problem, "Send .js files as text/javascript.")
    if suffix in (".js", ".wasm") and (file.size or 0) > WORTH_COMPRESSING_BYTES and not is_encoded:
        fix = "Have the host send the .br and .gz copies beside them, or compress these types."
        yield Finding("slow", "compression", "Not compressed, so about three times the size", fix)
    yield from _check_caching(file, headers.get("Cache-Control", ""))


def _change_in(response: Any, file: Expected) -> Finding | None:
    """Whether a browser would end up with other bytes than those that the release pins."""
    encoding = response.headers.get("Content-Encoding", "").lower().removeprefix("x-")
    decoders = {
        "gzip": zlib.decompressobj(wbits=31).decompress,
        "br": brotli.Decompressor().process,
    }
    sent, decoded, left = hashlib.sha256(), hashlib.sha256(), (file.size or 0) * 2 + CHUNK_BYTES
    while left > 0 and (chunk := response.read(CHUNK_BYTES)):
        sent.update(chunk)
        left -= len(chunk)
        with suppress(zlib.error, brotli.error):
            decoded.update(decoders.get(encoding, bytes)(chunk))
    if decoded.hexdigest() == file.sha256:
        return None
    return MISLABELLED if sent.hexdigest() == file.sha256 else SOMETHING_ELSE


def _check_caching(file: Expected, control: str) -> Iterator[Finding]:
    rules = dict(rule.strip().partition("=")[::2] for rule in control.lower().split(","))
    age = rules.get("max-age", "")
    is_rechecked = "no-cache" in rules or "no-store" in rules
    max_age_s = 0 if is_rechecked or not age.isdecimal() else int(age)
    if file.is_pinned and max_age_s < A_DAY_S:
        fix = f"Send Cache-Control: {IMMUTABLE}. {HEADER_FILES}"
        yield Finding("slow", "caching", "Never changes, but is not cached for long", fix)
    elif not file.is_pinned and max_age_s >= A_DAY_S:
        problem = "Cached for a day or more, which can hold up a deploy or a rollback"
        yield Finding("advice", "caching", problem, "Send Cache-Control: no-cache.")
