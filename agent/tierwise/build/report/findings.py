"""What the build found out about one stage."""

from dataclasses import dataclass, replace

from tierwise.build.cache.keys import Key
from tierwise.build.judge.host_script import HostScript
from tierwise.build.judge.previews import Previews
from tierwise.build.judge.verdicts import Verdict
from tierwise.build.report.summary import Evidence
from tierwise.formats.release import ModelVariant, QualityBasis, Variant
from tierwise.vision.stage import Stage


@dataclass(frozen=True)
class Findings:
    """`sources` and `stages` go by model, and a stage is at its model's largest size."""

    sources: dict[str, str]
    stages: dict[str, Stage]
    host: HostScript
    verdicts: list[Verdict]
    evidence: Evidence
    previews: Previews
    notes: list[str]

    @property
    def basis(self) -> QualityBasis:
        return self.evidence.basis

    @property
    def variants(self) -> list[Variant]:
        return [v.variant for v in self.verdicts if v.variant and not v.reason]

    def stage_of(self, variant: ModelVariant) -> Stage:
        """In a release, a later stage's name comes before the model's."""
        stage = self.stages[variant.model.rpartition("/")[2]]
        return replace(stage, width=variant.width, height=variant.height, script=self.host.anew())

    def key_of(self, variant: ModelVariant) -> Key:
        """What the variant's results in a pipeline depend on, besides the wiring and settings."""
        spec = self.stages[variant.model.rpartition("/")[2]].model
        return Key.of(spec, variant.width, variant.height, variant.file.sha256, self.host.whole_key)
