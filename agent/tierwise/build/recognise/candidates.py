"""Tests every task's readings of a model against the evidence, and keeps those that fit."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

from tierwise.build.recognise.readings import PROPOSERS, WEIGHERS
from tierwise.build.recognise.readings.reading import Evidence, Reading, Verdict
from tierwise.formats.model import OutputSpec

# Gives the evidence for a task, with pixels scaled by these keys of [model.input].
EvidenceFor = Callable[[str, Mapping[str, Any]], Evidence]


@dataclass(frozen=True)
class Candidate:
    task: str
    reading: Reading
    verdict: Verdict
    # Why this reading needs the user's confirmation. It is empty if it needs none.
    reservation: str

    def __str__(self) -> str:
        but = self.verdict.objection or self.reservation
        return f"{self.reading.name} ({self.task}): {self.reading.about}" + f", but {but}" * bool(
            but
        )


def weigh(task: str, output: OutputSpec, evidence: Evidence) -> Verdict:
    try:
        return WEIGHERS[task](output, evidence) if task in WEIGHERS else Verdict()
    except (ValueError, IndexError) as error:  # the tensors do not even have that form
        return Verdict(objection=str(error))


def candidates(evidence_for: EvidenceFor, only_task: str | None) -> list[Candidate]:
    found: dict[str, Candidate] = {}
    for task, propose in PROPOSERS:
        for reading in propose(evidence_for("raw", {})) if only_task in (None, task) else ():
            verdict = weigh(task, reading.spec, evidence_for(task, reading.input))
            caveat = "" if only_task or reading.declared_by else reading.caveat
            candidate = Candidate(
                task, reading, verdict, reading.unproven or verdict.doubt or caveat
            )
            _add(found, candidate)
    return list(found.values())


def fitting(all_candidates: Iterable[Candidate]) -> list[Candidate]:
    """Narrows the candidates down by each kind of evidence in turn, starting with the strongest. A
    kind of evidence that no candidate has is passed over."""
    left = list(all_candidates)
    if refuted := [c for c in left if c.reading.declared_by and c.verdict.objection]:
        # The reading that the exporter declared is ruled out, which is suspicious. So any other
        # reading needs the user's confirmation.
        left = [c if c.reading.declared_by else _reserved(c, refuted[0]) for c in left]
    left = [c for c in left if not c.verdict.objection]
    declared = [c for c in left if c.reading.declared_by]
    # The exporter's word settles what the values leave open, but not what they speak against.
    if len(declared) == 1 and declared[0].verdict.is_open:
        return [replace(declared[0], reservation=declared[0].reading.unproven)]
    left = declared or left
    most_moves = max((c.verdict.moves for c in left), default=0)
    left = [c for c in left if 2 * c.verdict.moves > most_moves] or left
    return [c for c in left if not c.reservation] or left


def is_decided(fits: list[Candidate]) -> bool:
    return len(fits) == 1 and not fits[0].reservation


def _reserved(candidate: Candidate, refuted: Candidate) -> Candidate:
    name, objection = refuted.reading.name, refuted.verdict.objection
    reasons = candidate.reservation, f"the model's files name {name} (ruled out: {objection})"
    return replace(candidate, reservation=", and ".join(filter(None, reasons)))


def _add(found: dict[str, Candidate], candidate: Candidate) -> None:
    """Adds a candidate under a unique name, since one family may fit several of the outputs."""
    name = candidate.reading.name
    for number in count(2):
        if name not in found:
            break
        name = f"{candidate.reading.name}-{number}"
    found[name] = replace(candidate, reading=replace(candidate.reading, name=name))
