"""A variant's stages, and which depends on which."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from tierwise.errors import TierwiseError
from tierwise.formats.anatomy import Anatomy
from tierwise.formats.model import ModelSpec
from tierwise.formats.release import ModelVariant, Release, Variant
from tierwise.formats.schema import nearest
from tierwise.formats.settings import VisionSettings
from tierwise.formats.stages import FIRST_STAGE, CropSpec, StageSpec
from tierwise.vision.decide.limits import require_postures
from tierwise.vision.decide.rules import require_fit
from tierwise.vision.stage import Stage


@dataclass(frozen=True)
class Wiring:
    """How the stages connect. `specs` describes every stage but the first."""

    specs: Mapping[str, StageSpec]

    @cached_property
    def crops(self) -> dict[str, CropSpec]:
        return {name: spec.crop for name, spec in self.specs.items() if spec.crop}

    @cached_property
    def roots(self) -> list[str]:
        """The stages that see the whole frame."""
        return [name for name in (FIRST_STAGE, *self.specs) if name not in self.crops]

    def children(self, stage: str) -> list[str]:
        return [name for name, crop in self.crops.items() if crop.of == stage]

    def family(self, stage: str) -> Iterator[str]:
        """This stage, and every stage that depends on it."""
        yield stage
        for child in self.children(stage):
            yield from self.family(child)

    def refiner(self, stage: str) -> str | None:
        return next((name for name in self.children(stage) if self.specs[name].refines), None)

    def turner(self, stage: str) -> str | None:
        return next((name for name in self.children(stage) if self.specs[name].turns), None)

    def reader(self, stage: str) -> str | None:
        return next((name for name in self.children(stage) if self.specs[name].reads), None)

    @cached_property
    def reads_text(self) -> bool:
        return any(spec.reads for spec in self.specs.values())

    @cached_property
    def before_text(self) -> list[str]:
        """The stages on which it depends what a text stage gets to see."""
        readers = {name for name, spec in self.specs.items() if spec.reads}
        parents = [n for n in (FIRST_STAGE, *self.specs) if readers & ({*self.family(n)} - {n})]
        placers = (one for name in parents for one in (self.refiner(name), self.turner(name)))
        return list(dict.fromkeys([*parents, *filter(None, placers)]))

    def owner(self, stage: str) -> str:
        """The stage under whose name this stage's result appears. A landmark stage's result is
        merged into the objects that it refines."""
        is_merged = stage in self.crops and self.specs[stage].refines
        return self.owner(self.crops[stage].of) if is_merged else stage

    def root(self, stage: str) -> str:
        return self.root(self.crops[stage].of) if stage in self.crops else stage

    def as_refined(self, stage: str, models: Mapping[str, ModelSpec]) -> ModelSpec:
        """The stage's model, with the labels and keypoints that its objects have after any landmark
        stages."""
        model = models[stage]
        while name := self.refiner(stage):
            own, spec, stage = models[name], self.specs[name], name
            count = own.output.keypoints - spec.helper_keypoints
            names = own.output.keypoint_names[:count]
            model = replace(
                model,
                output=replace(own.output, keypoints=count, keypoint_names=names),
                labels=model.labels if self.crops[name].label else own.labels or model.labels,
            )
        return model

    def require_fit(
        self,
        settings: VisionSettings,
        models: Mapping[str, ModelSpec],
        anatomy: Mapping[str, Anatomy],
    ) -> None:
        """Refuses settings that could never act. A rule must fit its stage, while a threshold may
        name a label of any stage."""
        rules = {name: rule for name, rule in settings.rules.items() if rule}
        for name, rule in rules.items():
            if rule.stage not in self.roots:
                problem = f'The rule {name} is for "{rule.stage}", and rules can watch only'
                cure = f'Did you mean "{nearest(rule.stage, self.roots)}"?'
                raise TierwiseError("bad_config", f"{problem} {', '.join(self.roots)}. {cure}")
            require_postures(name, rule, anatomy)
        if not self.specs:
            return require_fit(settings, models[FIRST_STAGE])
        for name, rule in rules.items():
            require_fit(VisionSettings(rules={name: rule}), self.as_refined(rule.stage, models))
        labels = [label for model in models.values() for label in model.labels]
        for label in settings.thresholds if all(m.labels for m in models.values()) else ():
            if label not in labels:
                cure = f'Did you mean "{nearest(label, labels)}"?'
                raise TierwiseError("bad_config", f'No stage has the label "{label}". {cure}')
        return None


@dataclass(frozen=True)
class Pipeline:
    wiring: Wiring
    stages: Mapping[str, Stage]

    @classmethod
    def of(
        cls, release: Release, variant: Variant, stage_of: Callable[[ModelVariant], Stage]
    ) -> "Pipeline":
        stages = {name: stage_of(part) for name, part in variant.by_stage.items()}
        return cls(Wiring(release.stages), stages)
