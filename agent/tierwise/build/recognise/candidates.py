"""Tests every task's readings of a model against the evidence, and keeps those that fit."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

from tierwise.build.recognise.readings import PROPOSERS, WEIGHERS
from tierwise.build.recognise.readings.reading import BYTE_RANGE, Evidence, Reading, Verdict
from tierwise.formats.model import OutputSpec
from tierwise.vision.tasks import TASKS

# Gives the evidence for a task, with pixels scaled by these keys of [model.input].
EvidenceFor = Callable[[str, Mapping[str, Any]], Evidence]


@dataclass(frozen=True)
class Candidate:
    task: str
    reading: Reading
    verdict: Verdict
    # Why this reading needs the user's confirmation. It is empty if it needs none.
    reservation: str
    # The outputs that the reading neither reads nor explains.
    unread: tuple[str, ...] = ()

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
    evidence = evidence_for("raw", {})
    for task, propose in PROPOSERS:
        for reading in propose(evidence) if only_task in (None, task) else ():
            verdict = _verdict(task, reading, evidence_for)
            known = {*outputs_read(task, reading, evidence.shapes), *reading.spare}
            unread = tuple(name for name in evidence.shapes if name not in known)
            caveat = f"it would leave {', '.join(unread)} unread" if unread else ""
            caveat = "" if reading.declared_by else caveat or reading.caveat * (not only_task)
            reservation = reading.unproven or verdict.doubt or caveat
            _add(found, Candidate(task, reading, verdict, reservation, unread))
    return list(found.values())


def outputs_read(task: str, reading: Reading, outputs: Iterable[str]) -> set[str]:
    if TASKS[task].reads_every_output:
        return set(outputs)
    return set(reading.spec.tensor_names(TASKS[task].tensor_keys(reading.spec)).values())


def _verdict(task: str, reading: Reading, evidence_for: EvidenceFor) -> Verdict:
    """A model may find nothing only because its pixels are 255 times too small."""
    verdict = weigh(task, reading.spec, evidence_for(task, reading.input))
    if not verdict.finds_nothing or reading.family_for("scale"):
        return verdict
    again = weigh(task, reading.spec, evidence_for(task, {**reading.input, **BYTE_RANGE}))
    return verdict if again.objection or again.doubt else again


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
    left = declared or [c for c in left if not _is_far_fetched(c)]
    most_moves = max((c.verdict.moves for c in left), default=0)
    left = [c for c in left if 2 * c.verdict.moves > most_moves] or left
    return [c for c in left if not c.reservation] or left


def is_decided(fits: list[Candidate]) -> bool:
    return len(fits) == 1 and not fits[0].reservation


def _is_far_fetched(candidate: Candidate) -> bool:
    """Such a reading is not even offered."""
    reading, verdict, unread = candidate.reading, candidate.verdict, candidate.unread
    is_refuted = verdict.doubt and not verdict.is_open and not verdict.moves
    if is_refuted and TASKS[candidate.task].needs_a_layout:
        return True
    read = outputs_read(candidate.task, reading, ())
    return bool(unread) and (len(unread) > len(read) or bool(reading.caveat))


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
