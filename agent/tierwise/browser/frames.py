"""A picture that the page has sent."""

from time import perf_counter
from typing import Any

from numpy.typing import NDArray

from tierwise.browser import interop
from tierwise.browser.pixels import Way, ways_for
from tierwise.browser.storage import storage_of, to_stored
from tierwise.browser.trial import Trial
from tierwise.errors import TierwiseError
from tierwise.formats.model_input import InputSpec
from tierwise.vision.input.crop import Crop
from tierwise.vision.input.headers import require_within_limit
from tierwise.vision.input.order import Order
from tierwise.vision.input.warp import Warp


class WebFrame:
    """Owns an ImageBitmap or a VideoFrame, and reads it only in ways that have passed the trial.

    If `must_be_opaque`, it is a bitmap that the page has wrapped in a VideoFrame. Chromium darkens
    the translucent pixels of those.
    """

    follows_jump = was_held_up = False
    # If the GPU may read it, what undoes the GPU's conversion of its colours.
    gpu_corrections: NDArray[Any] | None = None

    def __init__(
        self, image: Any, timestamp: float, trial: Trial, must_be_opaque: bool = False
    ) -> None:
        self.image, self.timestamp, self.pixels = image, timestamp, trial.pixels
        self._trial, self._must_be_opaque, self._is_loaded = trial, must_be_opaque, False
        self._storage = storage_of(interop.helper("describePicture")(image))
        self.width, self.height = self._storage.shown_size
        try:
            require_within_limit(self.width, self.height)
        except TierwiseError:
            image.close()
            raise

    async def load(self, for_gpu: bool = False) -> None:
        trial, tried = self._trial, self._trial.count
        # A shader cannot report whether a picture was opaque.
        if for_gpu and not self._must_be_opaque:
            self.gpu_corrections = await trial.on_gpu(self.image, self._storage)
            self._is_loaded &= tried == trial.count  # a trial replaces the pixels
        if not (self._is_loaded or (for_gpu and self.gpu_corrections is not None)):
            await self._take()
            self._is_loaded = True
        self.was_held_up |= tried != trial.count

    def read(self, warp: Warp, spec: InputSpec) -> NDArray[Any]:
        assert self._is_loaded
        return self.pixels.read(warp, spec)

    def close(self) -> None:
        self.pixels.release(self.image)

    async def _take(self) -> None:
        problem = ""
        ways: list[Way] = ["copied"] if self._must_be_opaque else ways_for(self._storage)
        for way in ways:
            if await self._trial.on_cpu(self._storage.kind, way, self._must_be_opaque):
                if await self.pixels.take(self.image, way):
                    return
                problem = self.pixels.problem
        if self._must_be_opaque:
            raise TierwiseError("translucent", "The page has to send this picture as a bitmap.")
        if problem.startswith("RangeError"):
            problem = f"This device has no memory for {self.width} by {self.height} pixels."
            raise TierwiseError("image_too_large", f"{problem} Scale the picture down.")
        if problem:
            raise TierwiseError("bad_image", f"The browser cannot read this picture: {problem}")
        raise TierwiseError(
            "unsupported",
            "This browser gives wrong pixels when a known picture is read back from a canvas. "
            "If it guards against fingerprinting, allow this site to read canvas data.",
        )


class TurnedFrame(Crop):
    """A frame that does not say itself that it is shown turned clockwise."""

    frame: WebFrame
    follows_jump = False

    def __init__(self, frame: WebFrame, turn: int) -> None:
        size = frame.width, frame.height
        shown = size[::-1] if turn % 180 else size
        super().__init__(frame, to_stored(turn, False, shown, size), *shown)

    @property
    def was_held_up(self) -> bool:
        return self.frame.was_held_up

    def on_frame(self, warp: Warp) -> Warp:
        return warp.on_stored(self.to_frame)

    async def load(self, for_gpu: bool = False) -> None:
        await self.frame.load(for_gpu)

    def close(self) -> None:
        self.frame.close()


def put(feed: Order | NDArray[Any], tensor: Any) -> None:
    """Writes a model's input into a typed array."""
    if not isinstance(feed, Order):
        interop.typed_array(feed, tensor)
        return
    began = perf_counter()
    if isinstance(feed.frame, WebFrame):
        feed.frame.pixels.fill(feed.warp, feed.spec, tensor)
    else:
        interop.typed_array(feed.frame.read(feed.warp, feed.spec), tensor)
    feed.took_ms = 1000 * (perf_counter() - began)
