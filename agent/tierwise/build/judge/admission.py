"""Decides whether the samples show that a derived variant answers as its source does."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tierwise.build.judge.quality import QualityMeter

# With fewer samples that show a subject, a variant could pass by luck.
FEWEST_SUBJECTS = 4
# The share of the pictures with a subject in which a variant may lose it.
MOST_LOST = 0.05


@dataclass(frozen=True)
class Admission:
    """A `min_agreement` of 0 admits every variant."""

    meter: QualityMeter
    min_agreement: float

    def doubt(self, source: Sequence[Any]) -> str:
        """Why the samples cannot judge the variants of a model with these results, or ""."""
        if not self.min_agreement:
            return ""
        findings = self.meter.findings_in(source)
        found = sum(findings)
        if self.meter.unfit_because or found >= FEWEST_SUBJECTS:
            return self.meter.unfit_because
        return (
            f"the model finds something in {found} of the {len(findings)} samples that judge it, "
            f"where at least {FEWEST_SUBJECTS} are needed"
        )

    def disagreement(self, results: Sequence[Any], source: Sequence[Any], when: str = "") -> str:
        agreement, least = self.meter.agreement(results, source), self.min_agreement
        shown = math.floor(agreement * 100) / 100  # rounded up, it could seem to be enough
        fault = f"it agrees {shown:.2f} with its source{when}, and min_agreement is {least:g}"
        return fault if agreement < least else ""

    def losses(self, results: Sequence[Any], source: Sequence[Any]) -> str:
        """A mean can hide a variant that is exact on most pictures and blind on the others."""
        lost = sum(map(self.meter.loses_subject, results, source))
        subjects = sum(map(self.meter.has_finding, source))
        fault = f"it loses its source's subject in {lost} of {subjects} pictures"
        return fault if self.min_agreement and lost > MOST_LOST * subjects else ""
