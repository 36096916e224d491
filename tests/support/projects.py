"""Makes, edits and reads projects and their releases."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir, redirect_stderr, redirect_stdout
from functools import lru_cache
from io import StringIO
from unittest.mock import patch

import pytest
import tomlkit
from PIL import Image

from tests.support.models import save
from tierwise.assets import PHOTOS
from tierwise.build.builder import build
from tierwise.build.judge.samples.samples import gather_samples
from tierwise.build.project import load_project
from tierwise.build.publish.dist import staging_for
from tierwise.build.scaffold import init
from tierwise.build.stage_variants import make_variants
from tierwise.cli.main import main
from tierwise.formats.release import read_release
from tierwise.formats.schema import merge, to_data
from tierwise.formats.settings import VisionSettings
from tierwise.native.runtime.cpu import CpuModel
from tierwise.vision.input.pillow import open_image
from tierwise.vision.stage import Stage

CAT, COFFEE = PHOTOS / "cat.jpg", PHOTOS / "coffee.jpg"
RESNET18 = "hf://timm/resnet18.a1_in1k@491b427b45c94c7fb0e78b5474cc919aff584bbf/model.safetensors"


def edit_project(folder, **changes):
    path = folder / "tierwise.toml"
    path.write_text(tomlkit.dumps(merge(tomlkit.parse(path.read_text()).unwrap(), changes)))


def painted(path, *patches, size=(512, 512), background="black"):
    """Saves a picture of (colour, box) patches."""
    image = Image.new("RGB", size, background)
    for colour, box in patches:
        image.paste(colour, box)
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path)
    return path


def colour_samples(folder):
    """Enough pictures of what `colour_yolo` finds to give it lighter variants."""
    for index, colour in enumerate(["red", "lime", "blue"] * 3):
        cell, around = (colour, (128, 256, 256, 384)), "gray" if index > 2 else "black"
        painted(folder / "samples" / f"{index}.png", cell, background=around)
    return "samples"


def make_project(folder, source, task=None, say=lambda _: None, reading=None, **changes):
    if not isinstance(source, str | os.PathLike):
        source = save(source, folder / "model.onnx")
    init(folder, str(source), task, None, reading=reading, preprocess="usual")
    edit_project(folder, **changes)
    build(folder, say)
    return folder / "dist"


def judged(folder, source, model, say=lambda _: None, **keys):
    """What a build finds out about a model's variants. Nothing is published."""
    save(source, folder / "model.onnx")
    described = {"source": "model.onnx", "input": {"resize": "stretch"}, **model}
    (folder / "tierwise.toml").write_text(tomlkit.dumps({**keys, "model": described}))
    project = load_project(folder)
    samples = gather_samples(project, folder)
    script = (folder / project.script).read_text() if project.script else ""
    return make_variants(project, folder, samples, script, say)


def release_data(dist):
    return json.loads(
        (dist / json.loads((dist / "release.json").read_text())["release"]).read_text()
    )


def release_of(dist):
    return read_release(release_data(dist))


def variant_of(dist, name):
    return next(variant for variant in release_of(dist).variants if variant.id == name)


def republish(dist, target, change):
    """A copy of `dist` whose release `change` has edited in place."""
    shutil.copytree(dist, target, copy_function=os.link)
    data = release_data(dist)
    change(data)
    data["guesses"] = []  # they were made for the release as it stood
    content = json.dumps(data).encode()
    name = f"releases/{hashlib.sha256(content).hexdigest()}.json"
    for path, text in ((name, content), ("release.json", json.dumps({"release": name}).encode())):
        (target / path).unlink(missing_ok=True)  # it is a link to the original
        (target / path).write_bytes(text)
    return target


def with_script(dist, folder, file, **changes):
    """A copy of `dist` in `folder`, whose release has that script."""
    with staging_for(folder / "staged") as staging:
        script = staging.add(file.name, file.read_bytes())
    copy = republish(dist, folder / "dist", lambda r: r.update(script=to_data(script), **changes))
    shutil.copyfile(file, copy / script.uri)
    return copy


@lru_cache(maxsize=2)
def _loaded(model_file):
    return CpuModel(model_file.read_bytes())


def run_on_host(dist, name, image, settings=None):
    """Pillow and native onnxruntime, on the very file that the browser runs."""
    variant, settings = variant_of(dist, name), settings or VisionSettings()
    stage = Stage(release_of(dist).models[variant.model], variant.width, variant.height)
    feeds, context = stage.prepare(open_image(image), settings)
    return stage.decode(_loaded(dist / variant.file.uri)(feeds), context, settings)


def tierwise(*arguments, cwd, **environment):
    return subprocess.run(
        [sys.executable, "-m", "tierwise", *map(str, arguments)],
        cwd=cwd,
        env={**os.environ, **environment},
        capture_output=True,
        text=True,
        timeout=240,
    )


def tierwise_in_process(*arguments, cwd):
    """As `tierwise`, without the second that Python takes to start. Not for a browser or a box."""
    command, out, err = ["tierwise", *map(str, arguments)], StringIO(), StringIO()
    with (
        chdir(cwd),
        patch("sys.argv", command),
        redirect_stdout(out),
        redirect_stderr(err),
        pytest.raises(SystemExit) as ending,
    ):
        main()
    return subprocess.CompletedProcess(command, ending.value.code, out.getvalue(), err.getvalue())


def in_a_thread(function, *arguments):
    """For code that starts Playwright, since the main thread's is taken."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(function, *arguments).result()
