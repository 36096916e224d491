"""The product as a user gets it: in an empty environment, outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import models
from tests.support.projects import CAT

CHECKOUT = Path(__file__).parents[1]
pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


def run(*command, cwd, **environment):
    outcome = subprocess.run(
        command, cwd=cwd, env={**os.environ, **environment}, capture_output=True, text=True
    )
    assert outcome.returncode == 0, outcome.stderr
    return outcome.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a commit, so that uncommitted changes are tested too."""
    folder = tmp_path_factory.mktemp("repository")
    for name in run("git", "ls-files", "-co", "--exclude-standard", cwd=CHECKOUT).splitlines():
        if (CHECKOUT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, folder / name)
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    for command in (("init",), ("add", "."), (*identity, "commit", "-m", "Snapshot")):
        run("git", *command, cwd=folder)
    return folder


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_a_fresh_install_classifies_a_photo(repository, tmp_path, origin):
    requirement, cache = f"git+{repository.as_uri()}", {}
    if origin == "wheel":
        run(sys.executable, "-m", "build", "--outdir", tmp_path, cwd=repository)
        requirement = next(tmp_path.glob("*.whl"))
        cache = {"TIERWISE_CACHE": str(tmp_path / "cache")}  # as on a new machine
    run(sys.executable, "-m", "venv", "--without-pip", "env", cwd=tmp_path)
    pip = (sys.executable, "-m", "pip", "--python", "env")
    run(*pip, "install", "--quiet", "--no-compile", requirement, cwd=tmp_path)
    command, project = tmp_path / "env/bin/tierwise", tmp_path / "project"
    source = models.save(models.plain_classifier(), tmp_path / "model.onnx")
    run(command, "init", project, "--model", source, cwd=tmp_path)
    run(command, "build", cwd=project, **cache)
    result = json.loads(run(command, "run", CAT, "--json", cwd=project))
    assert (result["task"], len(result["predictions"])) == ("classify", 5)
    for arguments, extra in ((["collect"], "collector"), (["run", "--native", "camera"], "native")):
        refusal = subprocess.run([command, *arguments], cwd=project, capture_output=True, text=True)
        assert f"needs the `{extra}` extra" in refusal.stderr
