"""Keeps the files of old releases within a size. `files.js` fills the cache."""

from collections.abc import Iterable
from contextlib import suppress

import js
from pyodide.ffi import JsException

from tierwise.browser import interop
from tierwise.core.plans.eviction import evictions

CACHE_NAME = "tierwise-files-v1"
# A lock's name lists the files of a running agent, so that other agents and tabs spare them.
CLAIM = "tierwise:files "


def claim(hashes: Iterable[str]) -> None:
    """The claim ends with this worker."""
    if locks := interop.member(js.navigator, "locks"):
        for_ever = js.Promise.race(js.Array.new())
        hold = interop.listener(lambda _: for_ever)
        held = locks.request(CLAIM + " ".join(hashes), interop.options(mode="shared"), hold)
        held.add_done_callback(lambda refusal: refusal.exception())  # storage may be forbidden


async def evict(spare_mb: float) -> None:
    with suppress(JsException, AttributeError):  # without storage there is nothing to evict
        cache = await js.caches.open(CACHE_NAME)
        requests = {request.url[-64:]: request for request in await cache.keys()}
        claims = (lock.name for lock in (await js.navigator.locks.query()).held)
        in_use = {sha256 for name in claims if name.startswith(CLAIM) for sha256 in name.split()}
        sizes = {
            sha256: (await (await cache.match(request)).blob()).size
            for sha256, request in requests.items()
            if sha256 not in in_use
        }
        for sha256 in evictions(sizes, in_use, spare_mb):
            await cache.delete(requests[sha256])
