"""The collector's routes."""

import asyncio
import base64
import gc
import logging
import secrets
import signal
import sys
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass

import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from tierwise.assets import WEB
from tierwise.collector.database import Database
from tierwise.collector.ingest import Ingest, log
from tierwise.collector.metrics import FleetMetrics
from tierwise.collector.otlp import Forwarder
from tierwise.collector.report import Selection, report
from tierwise.collector.rollup import HOUR_S
from tierwise.collector.store import Store
from tierwise.errors import TierwiseError
from tierwise.listening import LOOPBACK_NAMES, is_own_host, listen

DASHBOARD = WEB / "dashboard"
POLICY = {"Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'"}
OBJECTS_BETWEEN_COLLECTIONS = 50_000
View = Callable[[Request], Response]


@dataclass(frozen=True)
class Settings:
    db: str
    host: str = "127.0.0.1"
    port: int = 8100
    origins: tuple[str, ...] = ()
    token: str | None = None
    rate: int = 200
    retention_days: int = 90
    otlp: bool = False


def make_app(settings: Settings) -> Starlette:
    if settings.host not in LOOPBACK_NAMES and not settings.token:
        problem = f"On {settings.host}, others could read the reports. Set TIERWISE_TOKEN."
        raise TierwiseError("bad_config", problem)
    store = Store(Database(settings.db))
    origins = {origin.lower().rstrip("/") for origin in settings.origins}
    ingest = Ingest(store, origins, settings.rate)
    forwarder = Forwarder(store) if settings.otlp else None

    def private(path: str, view: View) -> Route:
        return Route(path, lambda request: _refusal(request, settings) or view(request))

    def asset(name: str) -> View:
        return lambda _: FileResponse(DASHBOARD / name, headers=POLICY)

    def metrics(_: Request) -> Response:
        return Response(FleetMetrics(store).text(), media_type="text/plain; version=0.0.4")

    async def health(_: Request) -> Response:
        if await ingest.can_write():
            return PlainTextResponse("ok")
        return PlainTextResponse("Cannot write to the database. The log has the cause.", 503)

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        forgetting = asyncio.create_task(_forget_hourly(store, settings.retention_days))
        if forwarder:
            forwarder.start()
        yield
        if forwarder:
            forwarder.stop()
        forgetting.cancel()
        store.database.engine.dispose()

    routes = [
        Route("/v1/batches", ingest.receive, methods=["POST"]),
        Route("/health", health),
        private("/metrics", metrics),
        private("/v1/report", lambda request: _report(request, store)),
        private("/", asset("index.html")),
        *(private(f"/{file.name}", asset(file.name)) for file in DASHBOARD.iterdir()),
    ]
    return Starlette(routes=routes, lifespan=lifespan)


def serve(app: Starlette, settings: Settings) -> None:
    listen(settings.host, settings.port).close()  # this explains a taken port; uvicorn does not
    logging.basicConfig(stream=sys.stdout, level=logging.INFO, format="%(asctime)s %(message)s")
    # uvicorn raises the signal again once it has shut down, and that is no failure.
    signal.signal(signal.SIGTERM, lambda *_: None)
    # Waiting batches are many small objects without cycles, so garbage collection can run rarely.
    gc.freeze()
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    uvicorn.run(
        app,
        host=settings.host,
        port=settings.port,
        log_config=None,
        access_log=False,  # it would hold IP addresses
        timeout_graceful_shutdown=15,
    )


def _refusal(request: Request, settings: Settings) -> Response | None:
    if not (token := settings.token):
        is_local = is_own_host(request.headers.get("host", ""), settings.host)
        return None if is_local else PlainTextResponse("Use localhost, or set a token.", 403)
    scheme, _, given = request.headers.get("authorization", "").partition(" ")
    try:
        secret = base64.b64decode(given).partition(b":")[2] if scheme == "Basic" else given.encode()
    except ValueError:
        secret = b""
    if secrets.compare_digest(secret, token.encode()):
        return None
    challenge = {"WWW-Authenticate": 'Basic realm="Tierwise"'}
    return PlainTextResponse("Give the token, as a password or a bearer token.", 401, challenge)


def _report(request: Request, store: Store) -> Response:
    where = dict(request.query_params)
    by, hours = where.pop("by", "tier,cohort"), where.pop("hours", "168")
    if not (hours.isdecimal() and len(hours) < 7):
        return PlainTextResponse("hours must be a whole number, under a million.", 400)
    try:
        dimensions = [name for name in by.split(",") if name]
        return JSONResponse(report(store, dimensions, Selection(int(hours), where), detailed=True))
    except TierwiseError as error:
        return PlainTextResponse(str(error), 400)


async def _forget_hourly(store: Store, retention_days: int) -> None:
    while True:
        try:
            await asyncio.to_thread(store.forget, retention_days, int(time.time()))
        except Exception as error:
            log.error("Could not remove old data: %s", getattr(error, "orig", error))
        await asyncio.sleep(HOUR_S)
