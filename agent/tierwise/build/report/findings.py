"""What the build found out about one stage."""

from dataclasses import dataclass

from tierwise.build.judge.previews import Previews
from tierwise.build.judge.verdicts import Verdict
from tierwise.build.report.summary import Evidence
from tierwise.formats.release import QualityBasis, Variant
from tierwise.vision.stage import Stage


@dataclass(frozen=True)
class Findings:
    """`sources` and `stages` go by model, and a stage is at its model's largest size."""

    sources: dict[str, str]
    stages: dict[str, Stage]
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
