"""Makes one model's graphs and runs them, for the measurements that the cache lacks."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import product
from pathlib import Path

import numpy as np
import onnx

from tierwise.backends.backend import Precision
from tierwise.build.cache.steps import draft, step
from tierwise.build.causes import model_fault, variant_fault
from tierwise.build.graphs.candidates import CandidateVariant, CandidateVariants
from tierwise.build.graphs.graph import with_fixed_inputs
from tierwise.build.graphs.rounding import with_real_rounding
from tierwise.build.judge.compiling import Modules
from tierwise.build.judge.measurements import Candidate, Measurements, Survey, Trial
from tierwise.build.judge.previews import Outputs, Previews
from tierwise.build.judge.quality import NO_PREPROCESS
from tierwise.build.judge.runs import Answers
from tierwise.build.judge.sequences import as_a_video
from tierwise.build.messages import Detail
from tierwise.build.project import Size, parse_sizes, size_name
from tierwise.build.recognise.alphabet import with_characters
from tierwise.build.recognise.outputs import check_against_values, with_output_names
from tierwise.build.recognise.trials import Trials
from tierwise.core.plans.verification import (
    TOLERANCES,
    require_match,
    require_second_frame,
    separation,
)
from tierwise.errors import TierwiseError
from tierwise.formats.model import OutputSpec, Tensors
from tierwise.formats.release import CompiledModel, PinnedFile, References, Variant, Width
from tierwise.native.runtime.cpu import CpuModel
from tierwise.vision.stage import Stage

# If the outputs for two verification pictures differ by less than this share of their size,
# rounding could hide the difference.
LEAST_SEPARATION = 1e-3


class Measurer:
    """It may read only what the key of `measured` covers."""

    def __init__(self, measured: Measurements) -> None:
        self._measured, self._runs, spec = measured, measured.runs, measured.spec
        self._entry, self._notes = measured.entry.as_measured(), list[str]()
        self._model = measured.source.load(parse_sizes(self._entry.sizes)[0])
        self._graphs = graphs = CandidateVariants(
            self._entry, self._model, spec.input, self._calibration, self._note_detail
        )
        self.advice = graphs.advice
        self._recipes = {
            self._candidate(one).name: one
            for one in (graphs.unconverted(graphs.source_size), *graphs)
        }
        # The sizes of a precision come in a row, and often share a file.
        self._session = lru_cache(maxsize=2)(_session)
        spec = replace(spec, input=replace(spec.input, name=graphs.image.name), state=graphs.state)
        top, picture = graphs.source_size, self._runs.samples.verification[0]
        try:
            self._run_source = CpuModel(graphs.source.SerializeToString())
            outputs = self._run_source(Stage(spec, *top).prepare_picture(picture))
        except Exception as error:  # onnx and onnxruntime share no narrower base class
            problem = f"The model does not run at size {size_name(top)}: {model_fault(error)}"
            cure = "Check `sizes` and [model.input] in tierwise.toml."
            raise TierwiseError("bad_model", f"{problem} {cure}") from None
        self._spec = with_output_names(with_characters(spec, self._model, outputs), outputs, top)

    def survey(self) -> Survey:
        graphs, runs, notes = self._graphs, self._runs, [*self._notes]
        stage, run, first = self._stage(graphs.source_size), self._run_source, self._measured.best
        # The check is skipped if a hook replaces the preprocessing or the decoding that it tests.
        if self._entry.check_output and not any(map(stage.script.hooks, ("preprocess", "decode"))):
            notes += filter(None, [self._check_output()])
        try:
            best = first.survey.standard if first else runs.standard(run, stage, notes.append)
            results = runs.results(run, stage, best) if first else best.results
            answers = Answers(results, runs.late_results(run, stage, best))
        except (ValueError, IndexError) as error:
            problem = f"The model's outputs cannot be read as [model.output] says: {error}."
            raise TierwiseError("bad_config", f"{problem} Check its layout.") from None
        return Survey(
            spec=self._spec,
            largest_size=graphs.sizes[0],
            is_fixed_size=graphs.is_fixed_size,
            candidates=list(map(self._candidate, graphs)),
            unconverted=self._candidate(graphs.unconverted(graphs.source_size)),
            answers=answers,
            standard=best,
            notes=notes,
        )

    def trial(self, candidate: Candidate) -> Trial | str:
        try:
            return self._trial(candidate)
        except Exception as error:  # onnx and onnxruntime share no narrower base class
            return variant_fault(error)

    def outputs(self, candidate: Candidate) -> Outputs:
        samples, shown = self._runs.samples, self._measured.survey.standard.shown
        previews = Previews(samples.at(shown), samples.frames, self._runs.host.settings)
        run = self._session(self._file(candidate), candidate.is_rounded)
        return previews.outputs(run, self._stage(candidate.size))

    def modules(self, candidate: Candidate) -> list[CompiledModel] | str:
        """Compiles the variant, if the compiler can and its modules answer as onnxruntime does."""
        file, stage = self._file(candidate), self._stage(candidate.size)
        model, name = _loaded(file), self._spec.input.name
        sizes = [candidate.size, *self._graphs.other_widths(candidate.size)]
        each = list(map(self._graphs.shapes, sizes))
        read = None if self._runs.host.has_decode else stage.wanted().outputs
        try:
            modules = [Modules(with_fixed_inputs(model, shapes), shapes, read) for shapes in each]
            reference = self._session(file, False)
            runs = {s[name]: one.beside(reference) for s, one in zip(each, modules, strict=True)}

            def run(feeds: Tensors) -> Tensors:
                return runs[feeds[name].shape](feeds)

            for (width, _), picture in product(sizes, self._runs.samples.verification):
                run(stage.at_width(width).prepare_picture(picture))
            self._runs.results(run, stage, self._measured.survey.standard)
        except Exception as error:  # whatever the compiler stumbles on, onnxruntime-web may run
            return variant_fault(error)
        return [one.files(candidate.name) for one in modules]

    def _trial(self, candidate: Candidate) -> Trial:
        file, stage = self._file(candidate), self._stage(candidate.size)
        plain = self._session(file, False)
        references = self._references(plain, stage, candidate.precision)
        widths = tuple(
            Width(
                width,
                self._references(plain, stage.at_width(width), candidate.precision),
                self._graphs.dimensions(candidate.size, width),
            )
            for width, _ in self._graphs.other_widths(candidate.size)
        )
        variant = Variant(
            id=candidate.name,
            model=self._entry.name,
            width=stage.width,
            height=stage.height,
            precision=candidate.precision,
            backends=candidate.backends,
            needs=replace(self._recipes[candidate.name], backends=candidate.backends).needs,
            cost=self._graphs.cost(candidate.size),
            quality=0,
            agreement=0,
            references=references,
            widths=widths,
            dimensions=self._graphs.dimensions(candidate.size),
            file=file,
        )
        run, answers = self._session(file, candidate.is_rounded), None
        try:
            answers = self._runs.answers(run, stage, self._measured.survey.standard)
            # If rounding made it fail verification, every GPU would download it in vain.
            pictures = self._runs.samples.verification if candidate.is_rounded else ()
            for index, picture in enumerate(pictures):
                signature = stage.signature(run(stage.prepare_picture(picture)))
                require_match(signature, references, index)
            if candidate.is_rounded and references.second_frame:
                require_second_frame(self._second_frame(run, stage), references)
        except TierwiseError as error:
            if not candidate.is_rounded:
                raise
            return Trial(variant, answers, f"it {variant_fault(error)}")
        return Trial(variant, answers)

    def _file(self, candidate: Candidate) -> PinnedFile:
        """A graph outlasts a change of the labels, of [model.output] or of the decode hook."""
        recipe, measured = self._recipes[candidate.name], self._measured
        entry = replace(self._entry, output=OutputSpec(), check_output=True)

        def make() -> PinnedFile:
            return draft(measured.prefix + recipe.file_name, recipe.make().SerializeToString())

        inputs = [measured.model_key, entry, self._runs.calibration_key, candidate.name]
        return step("graph", inputs, make)

    def _candidate(self, recipe: CandidateVariant) -> Candidate:
        return Candidate(
            self._measured.name_of(recipe.kind, recipe.size),
            recipe.precision,
            recipe.size,
            recipe.backends,
            recipe.is_derived,
            recipe.is_for_the_compiler,
        )

    def _check_output(self) -> str:
        spec, top = self._spec, self._graphs.source_size

        def run_afresh(picture: Tensors) -> Tensors:
            return spec.without_state(self._run_source(picture | spec.first_state(*top)))

        pictures = self._runs.samples.judging
        trials = Trials(self._model, run_afresh, top, pictures, len(spec.labels), {})
        return check_against_values(spec, trials)

    def _references(self, run: CpuModel, stage: Stage, precision: Precision) -> References:
        signatures = tuple(
            _rounded(stage.signature(run(feeds)))
            for feeds in map(stage.prepare_picture, self._runs.samples.verification)
        )
        for index, signature in enumerate(signatures):
            if not separation(signatures, index) > LEAST_SEPARATION * np.linalg.norm(signature):
                raise ValueError(
                    "it answers the verification pictures alike, so they could prove nothing. "
                    "Name pictures that it tells apart in verify_images"
                )
        second_frame = self._second_frame(run, stage) if stage.model.state else ()
        return References(signatures, TOLERANCES[precision], second_frame)

    def _second_frame(self, run: CpuModel, stage: Stage) -> tuple[float, ...]:
        first, second = map(stage.prepare_picture, self._runs.samples.verification[:2])
        return _rounded(stage.signature(run(second | stage.next_state(run(first)))))

    def _calibration(self, sizes: Sequence[Size]) -> Iterator[Tensors]:
        if self._runs.host.lacks_preprocess:
            raise ValueError(f"it cannot be calibrated, since {NO_PREPROCESS}")
        feeds = self._runs.feeds_for_calibration(list(map(self._stage, sizes)))
        return as_a_video(feeds, self._run_source, self._spec.state)

    def _stage(self, size: Size) -> Stage:
        return Stage(self._spec, *size, self._runs.host.anew())

    def _note_detail(self, text: str) -> None:
        self._notes.append(Detail(text.strip()))


def _loaded(file: PinnedFile) -> onnx.ModelProto:
    return onnx.load_from_string(Path(file.uri).read_bytes())


def _session(file: PinnedFile, is_rounded: bool) -> CpuModel:
    if is_rounded:
        return CpuModel(with_real_rounding(_loaded(file)).SerializeToString())
    return CpuModel(Path(file.uri).read_bytes())


def _rounded(signature: Iterable[float]) -> tuple[float, ...]:
    return tuple(float(f"{value:.5g}") for value in signature)
