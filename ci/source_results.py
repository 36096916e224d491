"""What a project's source model finds, read as its `tierwise.toml` says, without a build."""

from pathlib import Path
from typing import Any

from tierwise.build.project import load_project, parse_sizes
from tierwise.build.recognise.alphabet import with_characters
from tierwise.build.recognise.outputs import with_output_names
from tierwise.build.sources.fetch import fetch_source
from tierwise.formats.config import Layers
from tierwise.native.runtime.cpu import CpuModel
from tierwise.vision.input.pillow import open_image
from tierwise.vision.stage import Stage


def source_result(folder: Path, picture: Path, **config: Any) -> Any:
    project = load_project(folder)
    spec, size = project.model.spec(folder), parse_sizes(project.model.sizes)[0]
    settings = Layers().add(project.config | config, "the project").resolve()
    feeds, view = Stage(spec, *size).prepare(open_image(picture), settings)
    model = fetch_source(project.model.source, folder).load(size)
    outputs = CpuModel(model.SerializeToString())(feeds)
    spec = with_characters(spec, model, outputs)
    return Stage(with_output_names(spec, outputs, size), *size).decode(outputs, view, settings)
