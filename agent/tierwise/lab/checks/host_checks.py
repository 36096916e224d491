"""Checks the headers that a host sends with each file of a release."""

import json
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from email.message import Message
from http.client import HTTPException
from pathlib import PurePosixPath
from typing import Any, Literal
from urllib.parse import urljoin, urlsplit
from urllib.request import Request, urlopen

from tierwise.errors import TierwiseError
from tierwise.formats.release import Release, read_release
from tierwise.published import IMMUTABLE, LARGEST_HOSTED_BYTES, RELEASE_URL, file_url

TIMEOUT_S = 30
MOST_JSON_BYTES = 16_000_000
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


@dataclass(frozen=True)
class Expected:
    url: str
    size: int | None = None
    is_pinned: bool = True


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
        files += [Expected(file_url(file, base, models_url), file.size) for file in pinned]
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
        return json.loads(response.read(MOST_JSON_BYTES))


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
    except (OSError, HTTPException, ValueError) as error:
        yield Finding("error", "files", f"Not served ({error})", DEPLOY)
        return
    is_encoded = headers.get("Content-Encoding", "identity") != "identity"
    length = headers.get("Content-Length")
    is_resized = file.size and length and not is_encoded and length != str(file.size)
    if is_resized or headers.get_content_type() == "text/html":
        yield Finding("error", "files", "Answered with something else", DEPLOY)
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
