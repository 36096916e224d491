"""All that `init` finds out about a model: from its graph, its files, and trial runs."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from tierwise.build.causes import model_fault
from tierwise.build.graphs.adapt import adapted
from tierwise.build.graphs.graph import fed_inputs, image_input
from tierwise.build.graphs.state_shapes import StateShapes, UnknownShapeError
from tierwise.build.project import Size, size_name
from tierwise.build.recognise.alphabet import alphabets_of
from tierwise.build.recognise.candidates import Candidate, candidates, fitting, outputs_read
from tierwise.build.recognise.input_keys import (
    AS_ITS_FAMILY,
    SCALING,
    Noted,
    as_spec,
    input_keys,
    parts_left_open,
)
from tierwise.build.recognise.preprocessing.answers import Examiner
from tierwise.build.recognise.preprocessing.choosing import choose, question, ways_from
from tierwise.build.recognise.preprocessing.words import parsed
from tierwise.build.recognise.questions import OpenQuestionError, nothing_fits
from tierwise.build.recognise.readings.reading import Evidence, Reading
from tierwise.build.recognise.sidecars import CONFIG, read_sidecars
from tierwise.build.recognise.sidecars.files import json_beside
from tierwise.build.recognise.state_pairs import named_pairs, state_pairs
from tierwise.build.recognise.trials import Trials
from tierwise.build.sources.fetch import Source
from tierwise.build.state_entry import StateEntry
from tierwise.errors import TierwiseError
from tierwise.formats.model import LANDMARK_LAYOUTS, ModelSpec, Tensors
from tierwise.native.runtime.cpu import CpuModel
from tierwise.vision.tasks import TASKS

# The size to try if nothing states one. It is a multiple of every usual stride and patch size.
TRIAL_SIZE = (224, 224)
# An input with a fixed height up to this, and a free width, is taken for a line of text.
TALLEST_LINE, USUAL_LINE_WIDTH = 64, 320
LINE_HEIGHTS = (48, 32)


class Inspection:
    """`size` and `preprocess` are the values of those options, if the user gave them."""

    def __init__(
        self, source: Source, size: Size | None, samples: Sequence[Path], preprocess: str = ""
    ) -> None:
        (self._words, self._may_try), self._samples = parsed(preprocess), samples
        self.source, self.model = source, source.load(size)
        self.image = image_input(self.model, state=named_pairs(self.model))
        self.sidecars = read_sidecars(source, self.model)
        extras = {
            v.name: _guess_constant(v) for v in fed_inputs(self.model) if v.name != self.image.name
        }
        self.state = state_pairs(self.model, extras, [n for n, guess in extras.items() if guess])
        carried = {pair.input for pair in self.state}
        self.extra_inputs = {name: guess for name, guess in extras.items() if name not in carried}
        self._size = size or self.sidecars.size
        self.size_origin = "--size" if size else self.sidecars.origin if self._size else ""
        if size and size != self._with_fixed_sides(size):
            fixed = f"{self.image.width or 'any width'} by {self.image.height or 'any height'}"
            cure = f"Pass --size {size_name(self._with_fixed_sides(size))}, or leave it out."
            raise TierwiseError("bad_config", f"The model's input is {fixed}. {cure}")
        self._session: tuple[CpuModel, StateShapes] | None = None
        self._trials = Trials(
            self.model,
            self._run,
            self._trial_size(),
            samples,
            len(self.sidecars.labels),
            json_beside(source, CONFIG),
            alphabets_of(source, self.model),
        )

    def size_for(self, task: str) -> Size:
        return self._with_fixed_sides(self._size or TASKS[task].usual_size)

    def sizes_of(self, reading: Reading) -> list[Size]:
        """The sizes that a reading asks for, unless the model or the user has named one."""
        is_open = not (self._size or (self.image.width and self.image.height))
        return [*dict.fromkeys(map(self._with_fixed_sides, reading.sizes))] if is_open else []

    def tried_input_keys(self, task: str, chosen: Candidate | None) -> Noted:
        """The keys of [model.input]. Those that nothing states are tried, first the pixels' order
        and range, and then how a detector's picture is fitted."""
        keys = self._input_keys(task, chosen.reading.input if chosen else {})
        if not (chosen and self._may_try):  # without a reading, its answers mean nothing
            return keys
        if chosen.reading.is_input_proven:
            why = f"as {chosen.reading.trained_as} is run"
            is_own = {key for key, (_, note) in keys.items() if note == AS_ITS_FAMILY}
            return keys | {key: (keys[key][0], why) for key in is_own}
        reading, words = chosen.reading, dict(self._words)
        left = [p for p in parts_left_open(self.model, self.image, self.sidecars) if p not in words]
        model = ModelSpec(task, as_spec(keys), reading.spec)
        size = (*self.sizes_of(reading), self.size_for(task))[0]
        examiner = Examiner(self._run, model, size, self._samples)
        finds_boxes = task == "detect" and reading.spec.layout not in LANDMARK_LAYOUTS
        for step in (("color", "scale"), ("resize",) * finds_boxes):
            if not (parts := [part for part in step if part in left]):
                continue
            family = reading.family_for(parts[-1]) or reading.family_for("scale") * (
                step[0] == "color"
            )
            choice = choose(examiner, ways_from(as_spec(keys), parts), family)
            if not choice.why:
                raise OpenQuestionError(question(examiner, choice, words))
            words |= choice.way.words
            for key in (key for part in parts for key in (SCALING if part == "scale" else [part])):
                keys[key] = keys[key][0], choice.why
            keys |= {key: (value, choice.why) for key, value in choice.way.keys.items()}
        return keys

    def unread_outputs(self, chosen: Candidate) -> dict[str, str]:
        """What is known of each output that the reading leaves unread."""
        shapes = self._evidence("raw", {}).shapes
        read, spare = outputs_read(chosen.task, chosen.reading, shapes), chosen.reading.spare
        return {
            name: spare.get(name, str(list(shapes[name]))) for name in shapes if name not in read
        }

    def fitting(self, task: str | None, name: str | None) -> list[Candidate]:
        """The readings that fit, or only the reading called `name`. The list is empty if `task` has
        no fitting layout, so that the user can describe the layout by hand."""
        found = candidates(self._evidence, task)
        if name:
            return [_named(found, name)]
        fits = fitting(found)
        # Any tensor can be passed on, or be taken for an embedding.
        if not task and all(c.task in ("raw", "embed") and c.reservation for c in fits):
            raise OpenQuestionError(nothing_fits(self._evidence("raw", {}), found))
        if fits or (task and TASKS[task].needs_a_layout):
            return fits
        shapes = ", ".join(
            f"{n} {list(shape)}" for n, shape in self._evidence("raw", {}).shapes.items()
        )
        objections = "".join(f"\n  {candidate}" for candidate in found)
        problem = f"The outputs ({shapes}) are not those of the task {task}."
        raise TierwiseError(
            "bad_model",
            f"{problem} Leave out --task, or pass --task raw and write a decode hook.{objections}",
        )

    def _input_keys(self, task: str, family: Mapping[str, Any]) -> Noted:
        return input_keys(self.model, self.image, self.sidecars, task, family, self._words)

    def _evidence(self, task: str, family: Mapping[str, Any]) -> Evidence:
        return self._trials.evidence(as_spec(self._input_keys(task, family)))

    def _trial_size(self) -> Size:
        """Some models of text declare an open height, and still need that of a line."""
        usual = self._with_fixed_sides(self._size or TRIAL_SIZE)
        is_open = not (self._size or self.image.width or self.image.height)
        if is_open and any(
            len(out.type.tensor_type.shape.dim) == 3 for out in self.model.graph.output
        ):
            spec = as_spec(self._input_keys("raw", {}))
            for size in (usual, *((USUAL_LINE_WIDTH, height) for height in LINE_HEIGHTS)):
                with suppress(TierwiseError):
                    self._run({spec.name: np.zeros(spec.shape(*size), spec.dtype)})
                    return size
        return usual

    def _with_fixed_sides(self, size: Size) -> Size:
        width, height = self.image.width, self.image.height
        if not self._size and not width and height and height <= TALLEST_LINE:
            width = USUAL_LINE_WIDTH
        return width or size[0], height or size[1]

    def _run(self, feeds: Tensors) -> Tensors:
        try:
            if not self._session:
                constants = {
                    name: guess[0] if guess else 1 for name, guess in self.extra_inputs.items()
                }
                entries = [StateEntry(pair.input, pair.outputs[0]) for pair in self.state]
                model = adapted(self.model, self.image, constants, entries)
                shapes = StateShapes(model, self.image, entries)
                self._session = CpuModel(model.SerializeToString()), shapes
            run, shapes = self._session
            outputs = run(feeds | shapes.first_values(feeds))
            carried = {pair.outputs[0] for pair in self.state}
            return {name: t for name, t in outputs.items() if name not in carried} or outputs
        except UnknownShapeError as error:
            cure = "For that, write tierwise.toml by hand. Or pass the --size that it runs at."
            raise TierwiseError("bad_model", f"{error} {cure}") from None
        except TierwiseError:
            raise
        except Exception as error:  # onnx and onnxruntime share no narrower base class
            cause = model_fault(error)
            cure = "Export it again, with standard operators and a fixed input size."
            if self._session and not (self.image.width and self.image.height):
                cure = "Pass the size that it was trained at, as in --size 224 or --size 320x48."
            raise TierwiseError("bad_model", f"The model does not run: {cause} {cure}") from None


def _named(found: list[Candidate], name: str) -> Candidate:
    for candidate in found:
        if candidate.reading.name == name:
            if candidate.verdict.objection:
                raise TierwiseError(
                    "bad_config", f"That reading does not fit. {candidate}. Leave out --reading."
                )
            return replace(candidate, reservation="")
    names = ", ".join(c.reading.name for c in found if not c.verdict.objection) or "none"
    raise TierwiseError(
        "bad_config", f'This model has no reading "{name}". Choose one of: {names}.'
    )


def _guess_constant(value: onnx.ValueInfoProto) -> tuple[Any, str] | None:
    if "mask" in value.name.lower():
        return 1, "assumed; every pixel counts"
    if value.name == "downsample_ratio":
        return 1.0, "assumed; above 512 pixels a side, 512 divided by that side"
    if "size" in value.name.lower() or "shape" in value.name.lower():
        return "width_height", 'assumed; or "height_width"'
    return None
