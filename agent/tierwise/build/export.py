"""Exports timm and transformers vision models to ONNX. It needs the `convert` extra."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
import transformers

from tierwise.build.causes import machine_faults_explained, model_fault
from tierwise.build.project import Size
from tierwise.build.recognise.sidecars import read_preprocessing
from tierwise.build.sources.fetch import fetch_source
from tierwise.build.sources.hub import WEIGHTS, HubFile
from tierwise.errors import TierwiseError
from tierwise.native.runtime.cpu import CpuModel

OPSET = 18
# The end of a transformers class name gives the outputs to keep.
OUTPUTS = {
    "ForObjectDetection": ["logits", "pred_boxes"],
    "ForImageClassification": ["logits"],
    "ForSemanticSegmentation": ["logits"],
    "Model": ["last_hidden_state"],
}


@machine_faults_explained()
def convert(address: str, target: Path, size: Size | None, is_dynamic: bool) -> None:
    named = HubFile.parse(address)
    source = fetch_source(str(HubFile(named.repo, named.revision, WEIGHTS)), Path())
    config = source.json_beside("config.json")
    width, height = size or read_preprocessing(source).size or (224, 224)
    hub = HubFile.parse(source.address)
    model, names = (
        _from_timm(hub) if "pretrained_cfg" in config else _from_transformers(hub, config)
    )
    example = torch.randn(1, 3, height, width, generator=torch.Generator().manual_seed(0))
    free = {2: torch.export.Dim.AUTO, 3: torch.export.Dim.AUTO}
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        program = torch.onnx.export(
            model.eval(),
            (example,),
            input_names=["pixel_values"],
            output_names=names,
            opset_version=OPSET,
            dynamic_shapes=(free,) if is_dynamic else None,
            verbose=False,
        )
    except Exception as error:  # the exporter passes on whatever the model's code raises
        cause = model_fault(error.__cause__ or error, 400)
        cure = "Try without --dynamic, or at the model's own --size."
        raise TierwiseError(
            "bad_model", f"{address} could not be exported: {cause} {cure}"
        ) from None
    content = program.model_proto.SerializeToString()
    _require_same_outputs(model, CpuModel(content), example)
    target.write_bytes(content)
    for name in ("config.json", "preprocessor_config.json"):  # for `init` to read
        if (path := source.sibling(name)) and not (target.parent / name).exists():
            shutil.copyfile(path, target.parent / name)


class _Outputs(torch.nn.Module):  # type: ignore[misc]
    """A model as a function from pixels to a tuple of tensors."""

    def __init__(self, model: Any, pick: Callable[[Any], list[Any]]) -> None:
        super().__init__()
        self.model, self._pick = model, pick

    def forward(self, pixel_values: Any) -> tuple[Any, ...]:
        return tuple(self._pick(self.model(pixel_values)))


def _from_timm(hub: HubFile) -> tuple[Any, list[str]]:
    model = timm.create_model(f"hf-hub:{hub.repo}@{hub.revision}", pretrained=True)
    return _Outputs(model, lambda output: [output]), [
        "logits" if model.num_classes else "embedding"
    ]


def _from_transformers(hub: HubFile, config: dict[str, Any]) -> tuple[Any, list[str]]:
    architecture = str(next(iter(config.get("architectures", ())), ""))
    names = next((names for end, names in OUTPUTS.items() if architecture.endswith(end)), None)
    kind = getattr(transformers, architecture, None)
    if not names or getattr(kind, "main_input_name", "") != "pixel_values":
        problem = f"{hub.repo} is a {architecture or 'model of no known kind'}"
        raise TierwiseError("bad_model", f"{problem}. Name one that takes only an image.")
    model = getattr(transformers, architecture).from_pretrained(hub.repo, revision=hub.revision)
    return _Outputs(model, lambda outputs: [outputs[name] for name in names]), names


def _require_same_outputs(model: Any, exported: CpuModel, example: Any) -> None:
    with torch.no_grad():
        expected = [tensor.numpy() for tensor in model(example)]
    for ours, theirs in zip(
        exported({"pixel_values": example.numpy()}).values(), expected, strict=True
    ):
        if np.linalg.norm(ours - theirs) > 0.01 * np.linalg.norm(theirs):
            raise TierwiseError("bad_model", "The export does not answer as the model does.")
