"""Finds the config file and the release that a box runs. Rollback and canaries act here."""

import math
import random
import re
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, cast
from urllib.parse import urljoin
from urllib.response import addinfourl

from tierwise.errors import TierwiseError
from tierwise.formats.config import Config, Layer, Layers
from tierwise.formats.release import PinnedFile, Release, read_release
from tierwise.formats.schema import Reader
from tierwise.formats.settings import Camera
from tierwise.native.store import Store, opened
from tierwise.published import (
    HISTORY,
    POINTER,
    RELEASE_ID,
    RELEASE_URL,
    dist_of,
    release_uri,
    short_id_uri,
)
from tierwise.textfiles import MAX_BYTES, parse_json, read_json

# The files of a release that served last are kept for this long after its process has stopped.
KEPT_FOR_S = 30 * 86_400
RENEW_AFTER_S = 86_400
NOTE_KINDS = ("last", "started")


@dataclass(frozen=True)
class Deployment:
    id: str
    base: str
    release: Release
    config_file: Any
    layers: Layers

    @property
    def version(self) -> "Version":
        return Version(self.base + release_uri(self.id), self.config_file)

    @property
    def capture(self) -> object:
        return capture_of(self.layers.resolve().camera)


class Version(NamedTuple):
    """What is noted of a deployment: the URL of its release, and its config file."""

    url: str
    config: Any


def capture_of(camera: Camera) -> object:
    """The settings with which a camera is opened."""
    return camera.device, camera.width, camera.height, camera.fps


class Locator:
    def __init__(self, store: Store, place: str, later_layers: dict[str, Layer]) -> None:
        """`place` is a `dist/`, a release in one, or a release's id in the project. `later_layers`
        are the settings that override the config file, keyed by where they came from."""
        self._store, self._later = store, later_layers
        if RELEASE_ID.fullmatch(place) and not Path(place).exists():
            place = str(dist_of(Path()) / release_uri(place))
        self._place = as_url(place)
        if not re.search(r"\.json(\?|$)", self._place):
            self._place = f"{self._place.rstrip('/')}/{POINTER}"
        self._given = self._layers({}, {}).resolve()
        # The release's id and the config, as far as they could be read. A failed start is reported
        # to the collector with these.
        self.last_read = ("", self._given)
        subject = repr((self._place, self._given.config, self._given.release))
        self._lot = random.random()
        # The good version answered frames without error. The started one may have seen no frame.
        self._good, self._started = (
            f"{kind}-{zlib.crc32(subject.encode()):08x}.json" for kind in NOTE_KINDS
        )
        # What this process has read or written of those notes, in case the folder is wiped.
        self._noted: dict[str, Version] = {}

    def latest(self) -> Deployment:
        config_file = read_document(self._given.config) if self._given.config else {}
        # The config file may be valid only on top of the config in the release.
        with suppress(TierwiseError):
            self.last_read = ("", self._layers({}, config_file).resolve())
        deployment = self.open(self._release_url(config_file), config_file)
        self.last_read = (deployment.id, deployment.layers.resolve())
        return deployment

    @property
    def last_good(self) -> Version | None:
        return self._recall(self._good)

    def is_new(self, deployment: Deployment) -> bool:
        """Whether this release differs from the one that last started with this command line."""
        last = self._recall(self._started) or self.last_good
        return last is not None and not last.url.endswith(release_uri(deployment.id))

    def fallbacks(self) -> Iterator[Deployment]:
        """What to try if the latest release fails: the last good release, first with the config as
        it is now, and then with the config that it had. Then, the one that last started."""
        good, started = self.last_good, self._recall(self._started)
        for last in filter(None, (good, started if started != good else None)):
            with suppress(TierwiseError):
                if self._given.config:
                    yield self.open(last.url, read_document(self._given.config))
            with suppress(TierwiseError):
                yield self.open(*last)

    def mark_good(self, version: Version) -> None:
        self._note(self._good, version)

    def mark_good_without_a_camera(self, deployment: Deployment) -> None:
        """Frames from files say nothing of a camera, so its settings must be the ones that have
        worked before, or the defaults."""
        with suppress(TierwiseError):
            known = self.open(*good).capture if (good := self.last_good) else capture_of(Camera())
            if deployment.capture == known:
                self.mark_good(deployment.version)

    def mark_started(self, deployment: Deployment) -> None:
        self._note(self._started, deployment.version)

    def settle_on(self, deployment: Deployment) -> None:
        """Notes that this release now serves, and evicts the files that no release needs."""
        self.mark_started(deployment)
        self._store.claims.keep_only(deployment.id)
        self._store.evict(self._noted_ids(), deployment.layers.resolve().spare_cache_mb)

    def renew_notes(self, deployment: Deployment) -> None:
        """Writes the notes of a running box again if they are gone, or are getting old."""
        self._store.claims.add(deployment.id)
        for name in (self._good, self._started):
            if self._age_s(name) > RENEW_AFTER_S and (version := self._recall(name)):
                self._note(name, version)
                self._draw_lot()

    def _recall(self, name: str) -> Version | None:
        if note := self._store.read(name):
            self._noted[name] = Version(note["url"], note["config"])
        return self._noted.get(name)

    def _note(self, name: str, version: Version) -> None:
        self._noted[name] = version
        self._store.write(name, version._asdict())

    def _noted_ids(self) -> set[str]:
        """The releases to fall back on, for each command line that has lately used the folder."""
        names = (p.name for kind in NOTE_KINDS for p in self._store.folder.glob(f"{kind}-*.json"))
        notes = (self._store.read(name) for name in names if self._age_s(name) < KEPT_FOR_S)
        return {parts[2] for note in notes if (parts := RELEASE_URL.fullmatch(note.get("url", "")))}

    def _age_s(self, name: str) -> float:
        try:
            return time.time() - (self._store.folder / name).stat().st_mtime
        except OSError:
            return math.inf

    def _release_url(self, config_file: Any) -> str:
        url = choose_release(self._place, self._given, config_file, self._draw_lot)
        if parts := RELEASE_URL.fullmatch(url):
            base, name, query = parts.groups("")
            return base + release_uri(name if len(name) == 64 else _whole_id(name, base)) + query
        pointer = _fetch_json(url)
        return urljoin(url, str(pointer.get("release"))) if isinstance(pointer, dict) else url

    def _draw_lot(self) -> float:
        """The random number that decides whether this box runs a canary release. It is stored, so
        that the same boxes stay on the canary after a restart."""
        if not (drawn := self._store.read("lot.json")):
            self._store.write("lot.json", drawn := {"lot": self._lot})
        self._lot = float(drawn["lot"])
        return self._lot

    def open(self, url: str, config_file: Any) -> Deployment:
        if not (parts := RELEASE_URL.fullmatch(url)):
            problem = f"{url} names no release. Point at a dist/ folder, or its release.json."
            raise TierwiseError("bad_release", problem)
        self._store.claims.add(parts[2])  # first, or another process might evict what is fetched
        content = self._store.fetch(PinnedFile(url, parts[2], MAX_BYTES), url).read_bytes()
        release = read_release(parse_json(content, url))
        layers = self._layers(release.config, config_file)
        return Deployment(parts[2], parts[1], release, config_file, layers)

    def _layers(self, defaults: Any, config_file: Any) -> Layers:
        layers = Layers().add(defaults, "the release's config").add(config_file, "the config file")
        for where, layer in self._later.items():
            layers = layers.add(layer, where)
        return layers


def choose_release(
    place: str, given: Config, config_file: Any, draw_lot: Callable[[], float]
) -> str:
    """The URL of the release to run, or of a file that points at it. `given` holds the settings
    from flags and variables. `page/release/choice.js` makes the same choice for a page."""
    name, base = given.release, None
    if not name and given.config:
        reader = Reader(given.config)
        checked = reader.check(Config, config_file)
        # The other keys are checked later, together with the config in the release.
        naming = {key: checked[key] for key in ("release", "canary") if key in checked}
        from_file = reader.build(Config, naming)
        canary, base = from_file.canary, as_url(given.config)
        name = canary.release if canary and draw_lot() < canary.share else from_file.release
    if not name:
        return place
    if RELEASE_ID.fullmatch(name):
        pinned = RELEASE_URL.fullmatch(place)
        return urljoin(pinned[1] if pinned else place, release_uri(name))
    return urljoin(base, name) if base else as_url(name)


def _whole_id(start: str, base: str) -> str:
    """Finds the release whose id begins with `start`. The history may not list it, because a build
    from a clean checkout begins a new one, so the older files in `ids/` are tried too."""
    problem = f'No release in {base} starts with "{start}". Check the id, or give all of it.'
    failure = TierwiseError("bad_release", problem)
    for uri in (HISTORY, short_id_uri(start)):
        try:
            listed = _fetch_json(base + uri)
        except TierwiseError as error:
            if uri == HISTORY:  # the host may be away, which is not the id's fault
                failure = error
            continue
        with suppress(LookupError, TypeError, StopIteration):
            return next(str(id) for id in listed["releases"] if str(id).startswith(start))
    raise failure


def stamp_of(url: str) -> str | None:
    """Headers that change when the file does, read without downloading it. None if the file is not
    there."""
    with suppress(TierwiseError), opened(url, method="HEAD") as response:
        headers = cast(addinfourl, response).headers
        return repr([headers[name] for name in ("etag", "last-modified", "content-length")])
    return None


def as_url(path_or_url: str) -> str:
    # Symbolic links are not resolved, because a deploy may point one at a new folder.
    return path_or_url if "://" in path_or_url else Path(path_or_url).absolute().as_uri()


def read_document(path_or_url: str) -> Any:
    return _fetch_json(path_or_url) if "://" in path_or_url else read_json(Path(path_or_url))


def _fetch_json(url: str) -> Any:
    with opened(url) as response:
        return parse_json(response.read(MAX_BYTES + 1), url)
