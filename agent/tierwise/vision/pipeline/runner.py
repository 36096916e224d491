"""Takes pictures through one stage: preprocess, run, decode."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from tierwise.formats.model import Tensors
from tierwise.formats.settings import VisionSettings
from tierwise.vision.input.crop import Crop
from tierwise.vision.input.geometry import Picture
from tierwise.vision.input.order import Feeds, Order, made
from tierwise.vision.input.pieces import piece_of
from tierwise.vision.pipeline.regions import seen_part
from tierwise.vision.stage import Stage
from tierwise.vision.tasks.text import spliced


class StageTimes(NamedTuple):
    """A stage's times for one frame. `runs` counts pictures, even if they ran in one batch."""

    runs: int = 0
    preprocess_ms: float = 0
    run_ms: float = 0
    decode_ms: float = 0

    @property
    def total_ms(self) -> float:
        return self.preprocess_ms + self.run_ms + self.decode_ms


@dataclass
class Runner:
    """Runs the stages of one frame, and times them. `run` takes a stage's name and its inputs."""

    run: Callable[[str, Feeds], Awaitable[Tensors]]
    now_ms: Callable[[], float]
    settings: VisionSettings
    # The stages that take several crops in one run.
    batching: frozenset[str] = frozenset()
    times: dict[str, StageTimes] = field(default_factory=dict)
    # The runs of each stage that reads lines, where a wider input counts for as much more.
    loads: dict[str, float] = field(default_factory=dict)

    async def on_frame(
        self, name: str, stage: Stage, frame: Picture, state: Tensors
    ) -> tuple[Any, Tensors]:
        """Runs a stage on the whole frame. Returns its result, and its state for the next frame."""
        if stage.reads_lines:
            line = Crop.of(frame, seen_part(frame, self.settings.camera))
            return (await self.on_crops(name, stage.on_crops, [line]))[0], {}
        [result], outputs = await self._run_once(name, stage, [frame], state)
        return result, stage.next_state(outputs)

    async def on_crops(self, name: str, stage: Stage, crops: Sequence[Picture]) -> list[Any]:
        """Runs a stage on crops. Each result is in the pixels of its own crop."""
        if stage.reads_lines:
            return [await self._on_line(name, stage, crop) for crop in crops]
        results: list[Any] = []
        for batch in [crops] if crops and name in self.batching else ([crop] for crop in crops):
            results += (await self._run_once(name, stage, batch, {}))[0]
        return results

    async def _on_line(self, name: str, stage: Stage, line: Picture) -> Any:
        spans, texts = stage.spans(line), []
        pieces: list[Picture] = [piece_of(line, span) for span in spans]
        for piece in pieces or [line]:
            texts += (await self._run_once(name, stage, [piece], {}))[0]
            self.loads[name] = self.loads.get(name, 0) + stage.width_for(piece) / stage.width
        return spliced(texts, spans) if spans else texts[0]

    async def _run_once(
        self, name: str, stage: Stage, pictures: Sequence[Picture], state: Tensors
    ) -> tuple[list[Any], Tensors]:
        settings, began_ms = self.settings, self.now_ms()
        views = [stage.view(picture, settings) for picture in pictures]
        each = [stage.feeds(view, settings) for view in views]
        feeds: Feeds = {**(each[0] if len(each) == 1 else stacked([*map(made, each)])), **state}
        prepared_ms = self.now_ms()
        outputs = await self.run(name, feeds)
        ran_ms = self.now_ms()
        pairs = zip(unstacked(outputs, len(views)), views, strict=True)
        results = [stage.decode(own, view, settings) for own, view in pairs]
        prepared_ms += sum([feed.took_ms for feed in feeds.values() if isinstance(feed, Order)])
        runs, preprocess_ms, run_ms, decode_ms = self.times.get(name, (0, 0, 0, 0))
        self.times[name] = StageTimes(
            runs + len(views),
            preprocess_ms + prepared_ms - began_ms,
            run_ms + max(0, ran_ms - prepared_ms),
            decode_ms + self.now_ms() - ran_ms,
        )
        return results, outputs


def stacked(batch: Sequence[Tensors]) -> Tensors:
    if len(batch) == 1:
        return batch[0]
    return {name: np.concatenate([feeds[name] for feeds in batch]) for name in batch[0]}


def unstacked(outputs: Tensors, count: int) -> list[Tensors]:
    if count == 1:
        return [outputs]
    return [{name: all_[row : row + 1] for name, all_ in outputs.items()} for row in range(count)]
