"""`python -m ci.bench.projects NAME...` builds recipes into `build/recipes/`, with MediaPipe's
copy of their models. `pose-alone` is the last stage of `pose` as a project of its own."""

import shutil
import sys
from pathlib import Path

import tomlkit
from filelock import FileLock

from ci.bench.bundles import for_tasks
from ci.bench.rig import RECIPES
from tierwise.build.builder import build
from tierwise.build.project import PROJECT_FILE
from tierwise.build.recipes import init_recipe
from tierwise.textfiles import read_toml

PIPELINE_KEYS = ("crop", "track", "helper_keypoints")


def make(name: str) -> None:
    folder, recipe = RECIPES / name, name.removesuffix("-alone")
    shutil.rmtree(folder, ignore_errors=True)
    init_recipe(folder, recipe)
    if name != recipe:
        _keep_last_stage(folder / PROJECT_FILE)
    elif recipe != "face-mesh":
        (folder / "mediapipe.bin").write_bytes(for_tasks(recipe))
    build(folder)


def _keep_last_stage(file: Path) -> None:
    project = read_toml(file)
    (stage,) = project.pop("stages").values()
    project.pop("more_models", None)
    project["model"] = {key: value for key, value in stage.items() if key not in PIPELINE_KEYS}
    project["model"].setdefault("labels", ["subject"])
    file.write_text(tomlkit.dumps(project))


if __name__ == "__main__":
    RECIPES.mkdir(parents=True, exist_ok=True)
    # A build times its models, so builds take turns even under `make --jobs`.
    with FileLock(RECIPES / "lock"):
        for name in sys.argv[1:]:
            make(name)
