"""Ingest beside an empty route on the same server, and reports over more and more visits."""

import asyncio
import json
import random
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from itertools import count, cycle, islice, product
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

from starlette.responses import Response

from ci.bench.rig import at_least, at_most, paired_ratio
from tierwise.collector.app import Settings, make_app, serve
from tierwise.collector.batch import read_batch
from tierwise.collector.database import Database
from tierwise.collector.report import Selection, report
from tierwise.collector.store import Store
from tierwise.formats.histogram import bucket_of

PORT, CONNECTIONS, ROUNDS, ROUND_S = 8177, 200, 5, 3
VISITS = (100_000, 1_000_000)
LOG_MS = {"total": 4, "preprocess": 1, "run": 3.9, "decode": -1, "decide": -2}
NO_ID = b"0" * 32


def measure() -> dict[str, Any]:
    with TemporaryDirectory() as scratch:
        return _ingest(Path(scratch) / "ingest.db") | _reports(Path(scratch))


def _bodies(frames: int) -> Iterator[bytes]:
    """First batches of new visits, in 24 groups."""
    rng, templates = random.Random(0), []
    for tier, cohort, size in product(("high", "mid", "low"), ("a", "b"), (224, 160, 128, 96)):
        plan = {"variant": f"int8-{size}", "backend": "wasm"}
        stages = {
            stage: Counter(bucket_of(rng.lognormvariate(scale, 0.15)) for _ in range(frames))
            for stage, scale in LOG_MS.items()
        }
        batch = {
            "format": 1,
            "visit": NO_ID.decode(),
            "sequence": 0,
            "release": "a" * 64,
            "tier": tier,
            "cohort": cohort,
            "startup_bucket": 350,
            "summary": {"plan": plan, "p95_bucket": 200, "within_budget": True},
            "frames": [{"plan": plan, "budget_ms": 200, "stages": stages}],
        }
        templates.append(json.dumps(batch, separators=(",", ":")).encode())
    return (body.replace(NO_ID, rng.randbytes(16).hex().encode()) for body in cycle(templates))


async def _rate(path: str, bodies: Iterator[bytes]) -> float:
    answered, deadline = count(), time.monotonic() + ROUND_S

    async def client() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", PORT)
        while time.monotonic() < deadline:
            body = next(bodies)
            head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n"
            writer.write(head.encode() + body)
            if b" 204 " not in (answer := await reader.readuntil(b"\r\n\r\n")):
                raise RuntimeError(answer)
            next(answered)
        writer.close()

    started = time.monotonic()
    await asyncio.wait_for(asyncio.gather(*(client() for _ in range(CONNECTIONS))), 10 * ROUND_S)
    return next(answered) / (time.monotonic() - started)


def _ingest(db: Path) -> dict[str, Any]:
    bodies, command = _bodies(frames=300), [sys.executable, "-m", __name__, str(db)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            next(line for line in server.stdout or () if "running on" in line)
            paths = ("/v1/batches", "/empty")
            rounds = [[asyncio.run(_rate(path, bodies)) for path in paths] for _ in range(ROUNDS)]
        finally:
            server.terminate()
            server.communicate()
    ingest, empty = zip(*rounds, strict=True)
    return {
        "ingest rate / an empty route's": at_least(
            0.5, paired_ratio(ingest, empty), empty=median(empty)
        ),
        "batches a second": at_least(1000, median(ingest), batch_bytes=len(next(bodies))),
    }


def _reports(folder: Path) -> dict[str, Any]:
    stores = [Store(Database(str(folder / f"{visits}.db"))) for visits in VISITS]
    for store, visits in zip(stores, VISITS, strict=True):
        batches = map(read_batch, _bodies(frames=2))
        for _ in range(visits // 20_000):
            store.write(list(islice(batches, 20_000)), int(time.time()))

    def seconds(store: Store, visits: int) -> float:
        started = time.perf_counter()
        rows = report(store, ["tier", "cohort"], Selection())
        if sum(row["visits"] for row in rows) != visits:
            raise RuntimeError("the report lost visits")
        return time.perf_counter() - started

    few, many = zip(*(map(seconds, stores, VISITS) for _ in range(21)), strict=True)
    size = sum(file.stat().st_size for file in folder.glob(f"{VISITS[-1]}.db"))
    return {
        "report over 1,000,000 visits / over 100,000": at_most(
            2, paired_ratio(many, few), ms=1000 * median(many), bytes_a_visit=size // VISITS[-1]
        )
    }


if __name__ == "__main__":

    async def empty(_: object) -> Response:
        return Response(status_code=204)

    settings = Settings(sys.argv[1], port=PORT, rate=10**9)
    app = make_app(settings)
    app.add_route("/empty", empty, methods=["POST"])
    app.routes.insert(0, app.routes.pop())
    serve(app, settings)
