"""The newest frame of a camera or a stream, through PyAV."""

import asyncio
import threading
import time
from collections.abc import Callable
from contextlib import suppress

import av

from tierwise.errors import TierwiseError
from tierwise.formats.settings import Camera
from tierwise.native.video.camera import open_source, read_frames, require_device
from tierwise.native.video.decoding import Taken, cause_of, without_password
from tierwise.native.video.display import Display

FIRST_PAUSE_S, LONGEST_PAUSE_S = 0.25, 10


class LiveVideo:
    """The newest frame. A thread decodes them all, and opens the source again when it drops."""

    is_live = True

    def __init__(
        self,
        name: str,
        camera: Camera,
        report: Callable[[TierwiseError], None],
        replaces: "LiveVideo | None" = None,
    ) -> None:
        if replaces:
            replaces.close()
        else:  # later, a config without a device must not end the process
            require_device(name, camera)
        self._name, self._camera, self._report = name, camera, report
        self._loop, self._has_new = asyncio.get_running_loop(), asyncio.Event()
        self._newest: av.VideoFrame | None = None
        self._display = Display()
        self._dropped = 0
        self._closed = threading.Event()
        # Timestamps are Unix time, but follow the monotonic clock so that they never jump.
        self._epoch_s = time.time() - time.monotonic()
        earlier = replaces._thread if replaces else None
        self._thread: threading.Thread = threading.Thread(
            target=self._follow, args=(earlier,), daemon=True
        )
        self._thread.start()

    async def take(self) -> Taken | None:
        while self._newest is None:
            self._has_new.clear()
            await self._has_new.wait()
        decoded, dropped, self._newest, self._dropped = self._newest, self._dropped, None, 0
        return self._display.frame(decoded, 1000 * (self._epoch_s + time.monotonic())), dropped

    def close(self) -> None:
        self._closed.set()

    def _offer(self, decoded: av.VideoFrame) -> None:
        self._dropped += self._newest is not None
        self._newest = decoded
        self._has_new.set()

    def _tell(self, error: TierwiseError) -> None:
        if not self._closed.is_set():
            self._report(error)

    def _follow(self, earlier: threading.Thread | None) -> None:
        if earlier:
            earlier.join()  # a camera can be open only once
        pause_s, told = 0.0, ""
        with suppress(RuntimeError):  # the loop has closed
            while not self._closed.wait(pause_s):
                cause = "it ended"
                try:
                    with open_source(self._name, self._camera) as container:
                        self._display = Display.of(container.streams.video[0])
                        for decoded in read_frames(container):
                            if self._closed.is_set():
                                return
                            pause_s = 0
                            self._loop.call_soon_threadsafe(self._offer, decoded)
                except Exception as error:  # whatever it is, the next try may do better
                    cause = cause_of(error)
                if not pause_s or cause != told:
                    told = cause
                    problem = f"No frames from {without_password(self._name)}: {cause}."
                    lost = TierwiseError("camera_lost", f"{problem} It is being opened again.")
                    self._loop.call_soon_threadsafe(self._tell, lost)
                pause_s = min(2 * pause_s or FIRST_PAUSE_S, LONGEST_PAUSE_S)
