"""Hands models and their inputs to a tool under Node."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tierwise.build.causes import stop_if_machine_fault
from tierwise.build.toolchain.node import node_tool, npm_packages
from tierwise.errors import TierwiseError
from tierwise.formats.model import Tensors


@dataclass(frozen=True)
class Job:
    model: Path
    feeds: Tensors


def under_node(tool: str, jobs: Sequence[Job], scratch: Path, **settings: object) -> Any:
    """What the tool writes, or why it ended: a large model may end Node, and still suit a box."""
    described = []
    for index, job in enumerate(jobs):
        inputs = {}
        for slot, (name, tensor) in enumerate(job.feeds.items()):
            tensor.tofile(data := scratch / f"{index}-{slot}.bin")
            inputs[name] = {"type": tensor.dtype.name, "dims": tensor.shape, "data": str(data)}
        described.append({"model": str(job.model), "inputs": inputs})
    (scratch / "jobs.json").write_text(json.dumps({"jobs": described, **settings}))
    npm_packages()  # a failure to fetch them is no fault of the model's
    try:
        node_tool(tool, scratch / "jobs.json", scratch / "answers.json")
    except TierwiseError as error:
        if error.code == "missing_tool":
            raise
        stop_if_machine_fault(error)
        return str(error).strip().splitlines()[-1]
    return json.loads((scratch / "answers.json").read_bytes())
