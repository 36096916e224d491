"""What a model's metadata and the files beside it say about its size, preprocessing and labels."""

import onnx

from tierwise.build.recognise.sidecars.class_names import add_labels
from tierwise.build.recognise.sidecars.contents import Sidecars, Values
from tierwise.build.recognise.sidecars.files import find_beside, json_beside
from tierwise.build.recognise.sidecars.metadata import from_metadata, metadata_of
from tierwise.build.recognise.sidecars.processor_config import from_processor
from tierwise.build.recognise.sidecars.timm_config import from_timm, timm_settings
from tierwise.build.sources.fetch import Source
from tierwise.textfiles import read_yaml

__all__ = ["CONFIG", "Sidecars", "read_preprocessing", "read_sidecars"]
CONFIG, PROCESSOR, METADATA = "config.json", "preprocessor_config.json", "metadata.yaml"


def read_sidecars(source: Source, model: onnx.ModelProto) -> Sidecars:
    metadata = [Values(metadata_of(model), "the model's metadata")]
    if (path := find_beside(source, METADATA)) and isinstance(table := read_yaml(path), dict):
        metadata.append(Values(table, METADATA))
    # Metadata inside the model comes first, because a file beside it may belong to another model.
    in_metadata = [found for values in metadata if (found := from_metadata(values, model))]
    sidecars = next((found for found in in_metadata if found.input), None)
    sidecars = sidecars or read_preprocessing(source)
    if not sidecars.origin and in_metadata:
        sidecars = in_metadata[0]
    config = Values(json_beside(source, CONFIG), CONFIG)
    sidecars.model_type = str(config.get("model_type") or "")
    add_labels(sidecars, source, model, config, metadata)
    return sidecars


def read_preprocessing(source: Source) -> Sidecars:
    """What the config files say. They can be read before there is a graph."""
    config = json_beside(source, CONFIG)
    if settings := timm_settings(config):
        return from_timm(Values(settings, CONFIG))
    if processor := json_beside(source, PROCESSOR):
        return from_processor(processor, PROCESSOR, str(config.get("model_type") or ""))
    return Sidecars()
