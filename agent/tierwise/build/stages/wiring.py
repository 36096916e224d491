"""Checks that a project's stages fit together, and puts them in the order in which they run."""

from collections.abc import Iterator, Mapping

from tierwise.build.project import PROJECT_FILE, Project
from tierwise.errors import TierwiseError
from tierwise.formats.model import ModelSpec, OutputSpec
from tierwise.formats.schema import nearest
from tierwise.formats.stages import FIRST_STAGE, Region, StageSpec
from tierwise.vision.pipeline.pipeline import Wiring
from tierwise.vision.tasks import TASKS


def wiring_of(project: Project, models: Mapping[str, ModelSpec]) -> Wiring:
    specs = {name: entry.stage_spec for name, entry in project.stages.items()}
    # A landmark stage runs before the others that crop the same objects. Then come those that
    # turn them upright.
    written = Wiring(dict(sorted(specs.items(), key=lambda item: _precedence(item[1]))))
    order = [name for root in written.roots for name in written.family(root)]
    for name, entry in project.stages.items():
        if entry.crop and entry.crop.of not in models:
            cure = f'Did you mean "{nearest(entry.crop.of, models)}"?'
            raise _misfit(name, f'crops "{entry.crop.of}", which is no stage. {cure}')
    for name in specs.keys() - set(order):
        raise _misfit(name, f'crops its own results. Let one stage crop "{FIRST_STAGE}".')
    wiring = Wiring({name: specs[name] for name in order[1:]})
    for name in wiring.specs:
        if wiring.specs[name].crop and any(entry.state for entry in project.entries_of(name)):
            raise _misfit(name, "has state, which only a stage that sees the frame can keep.")
        for problem in _problems(name, wiring, models):
            raise _misfit(name, problem)
    return wiring


def _precedence(spec: StageSpec) -> tuple[bool, ...]:
    return not spec.refines, not spec.turns, not spec.reads


def _problems(name: str, wiring: Wiring, models: Mapping[str, ModelSpec]) -> Iterator[str]:
    spec, own = wiring.specs[name], models[name]
    if not spec.refines and (spec.track or spec.helper_keypoints):
        yield "has track or helper_keypoints, which are for landmarks on crops. Give it a crop."
    if not (crop := spec.crop):
        if spec.turns or (own.task == "text" and models[FIRST_STAGE].output.layout == "regions"):
            yield f'would see the whole frame. Add crop = {{ of = "{FIRST_STAGE}" }}.'
        return
    if spec.turns and own.task != "classify":
        yield "has turns, which are for the classes of a classifier. Remove them."
    if spec.turns and len(spec.turns) != len(own.labels):
        yield f"has {len(spec.turns)} turns for {len(own.labels)} labels. Give one for each class."
    if spec.turns and (first := wiring.turner(crop.of)) != name:
        yield f'and "{first}" both turn the objects of "{crop.of}". Keep one of them.'
    if spec.reads and (first := wiring.reader(crop.of)) != name:
        yield f'and "{first}" both give text to "{crop.of}". Keep one of them.'
    if crop.turn and not spec.refines and (turner := wiring.turner(crop.of)):
        yield f'is turned by keypoints, and also by "{turner}". Remove crop.turn, or that stage.'
    parent = models[crop.of] if spec.refines else wiring.as_refined(crop.of, models)
    if not TASKS[parent.task].may_have_objects:
        yield f'crops "{crop.of}", whose task {parent.task} finds no objects. Crop a detector.'
    if spec.refines and (first := wiring.refiner(crop.of)) != name:
        yield f'and "{first}" both give keypoints to "{crop.of}". Set crop.of = "{first}".'
    if crop.label and parent.labels and crop.label not in parent.labels:
        cure = f'Did you mean "{nearest(crop.label, parent.labels)}"?'
        yield f'crops the label "{crop.label}", which "{crop.of}" does not have. {cure}'
    if parent.task != "raw":  # a decode hook makes its objects
        yield from _missing_keypoints("crop", crop, parent.output, f'"{crop.of}"')
    if spec.track and crop.of not in wiring.roots:
        yield "has track, so it must crop a stage that sees the whole frame. Remove track."
    if spec.refines and own.task != "raw":
        if own.output.keypoints <= spec.helper_keypoints:
            yield "has no keypoints to give. Remove track, or lower helper_keypoints."
        if spec.track:
            yield from _missing_keypoints("track", spec.track, own.output, "its model")
            has_scores = own.output.scores or "score" in own.output.keypoint_values
            if own.output.layout == "landmarks" and not has_scores:
                yield "cannot tell when its subject has gone. Set output.scores, or remove track."


def _missing_keypoints(key: str, region: Region, output: OutputSpec, giver: str) -> Iterator[str]:
    if region.needs_keypoints and not output.keypoints:
        yield f"needs keypoints for its {key}, and {giver} gives none. Remove turn and around."
    for point in (*region.turn, *region.points):
        if point not in output.keypoint_names and point not in range(output.keypoints):
            cure = f"Give a number from 0 to {output.keypoints - 1}."
            if output.keypoint_names and isinstance(point, str):
                cure = f'Did you mean "{nearest(point, output.keypoint_names)}"?'
            yield f"names the keypoint {point} in its {key}, which {giver} does not give. {cure}"


def _misfit(stage: str, problem: str) -> TierwiseError:
    return TierwiseError("bad_config", f"{PROJECT_FILE}: [stages.{stage}] {problem}")
