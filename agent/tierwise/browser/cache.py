"""Keeps the files of old releases within a size. `files.js` fills the cache."""

import asyncio
import json
from collections.abc import Collection
from contextlib import suppress
from time import time

import js
from pyodide.ffi import JsException

from tierwise.core.plans.eviction import evictions

CACHE_NAME = "tierwise-files-v1"
# A claim lists the files of a running release, so that other agents and tabs do not evict them. It
# lapses unless it is renewed. A Web Lock is not used for this, because holding a lock can keep the
# page out of the back/forward cache.
CLAIMS_NAME = "tierwise-claims-v1"
CLAIM_S, RENEW_S = 600, 120
# A cache's keys have to be URLs. This one is never fetched.
CLAIM_URL = "https://tierwise.invalid/"


async def keep_claiming(release_id: str, hashes: Collection[str]) -> None:
    while True:
        with suppress(JsException, AttributeError):  # storage may be absent, forbidden or full
            claim = {"expires_s": time() + CLAIM_S, "hashes": list(hashes)}
            claims = await js.caches.open(CLAIMS_NAME)
            await claims.put(CLAIM_URL + release_id, js.Response.new(json.dumps(claim)))
        await asyncio.sleep(RENEW_S)


async def evict(spare_mb: float, own: Collection[str]) -> None:
    with suppress(JsException, AttributeError):  # without storage there is nothing to evict
        cache = await js.caches.open(CACHE_NAME)
        requests = {request.url[-64:]: request for request in await cache.keys()}
        in_use = {*own, *await _claimed()}
        sizes = {
            sha256: (await (await cache.match(request)).blob()).size
            for sha256, request in requests.items()
            if sha256 not in in_use
        }
        for sha256 in evictions(sizes, in_use, spare_mb):
            await cache.delete(requests[sha256])


async def _claimed() -> set[str]:
    hashes: set[str] = set()
    claims = await js.caches.open(CLAIMS_NAME)
    for request in await claims.keys():
        with suppress(ValueError, LookupError, TypeError):  # a damaged claim has lapsed
            claim = json.loads(await (await claims.match(request)).text())
            if claim["expires_s"] > time():
                hashes.update(claim["hashes"])
                continue
        await claims.delete(request)
    return hashes
