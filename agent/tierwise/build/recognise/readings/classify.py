"""Recognises a classifier."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tierwise.build.recognise.readings.reading import (
    Evidence,
    Reading,
    Verdict,
    has_unit_length,
    is_vector,
    sum_to_one,
)
from tierwise.formats.model import OutputSpec

LARGEST_USUAL_LOGIT = 25


def readings(evidence: Evidence) -> Iterator[Reading]:
    name = evidence.main_output("logits")
    if not is_vector(evidence.shapes[name]):
        return
    values = _rows(evidence, name)
    problem, assumed = evidence.config.get("problem_type"), {}
    if _gives_scores(evidence, name) or problem == "regression":
        activation = "none"
    elif problem == "multi_label_classification":
        activation = "sigmoid"
    else:
        activation = "sigmoid" if values.shape[1] == 1 else "softmax"
        if problem is None and "pretrained_cfg" not in evidence.config:
            assumed["activation"] = 'or "sigmoid" if several classes can hold at once'
    others = [other for other in evidence.shapes if other != name]
    declarations = {
        "Ultralytics' metadata": evidence.ultralytics_task == "classify",
        "config.json": evidence.architecture.endswith("ImageClassification") or problem,
        "its labels": evidence.label_count == values.shape[1],
    }
    yield Reading(
        "classes",
        f"{name} has a score for each of {values.shape[1]} classes",
        {"name": name, "activation": activation},
        declared_by=next((what for what, holds in declarations.items() if holds), ""),
        spare=dict.fromkeys(others if name == "logits" else (), "not the logits"),
        assumed=assumed,
    )


def weigh(output: OutputSpec, evidence: Evidence) -> Verdict:
    values = _rows(evidence, output.name)
    if output.activation != "none" and _gives_scores(evidence, output.name):
        return Verdict('its values are probabilities already, so activation must be "none"')
    is_multi_label = evidence.config.get("problem_type") == "multi_label_classification"
    if output.activation == "softmax" and is_multi_label:
        return Verdict('config.json says that it is multi-label, so activation must be "sigmoid"')
    if has_unit_length(values):
        return Verdict(doubt="its values have length 1, as an embedding's do")
    if np.abs(values).mean() > LARGEST_USUAL_LOGIT and output.activation != "none":
        return Verdict(doubt=f"its values average {np.abs(values).mean():.0f}, which logits do not")
    return Verdict()


def _rows(evidence: Evidence, name: str) -> NDArray[Any]:
    return evidence.values(name).reshape(len(evidence.runs), -1)


def _gives_scores(evidence: Evidence, name: str) -> bool:
    is_calibrated = name in (evidence.metadata_value("tflite:calibrated") or ())
    is_activated = evidence.last_operators.get(name) in ("Softmax", "Sigmoid")
    return is_calibrated or is_activated or sum_to_one(_rows(evidence, name))
