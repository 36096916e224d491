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
MIGRATE = """from tierwise.collector import database, migrations
database.Database("fleet.db"), database.Database("fleet.db", only_reads=True)
assert migrations.newest_version() > 0
print(migrations.FOLDER.absolute())"""
pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


def run(*command, cwd, **environment):
    environment = {**os.environ, "PYTHONPATH": "", **environment}
    outcome = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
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


@pytest.fixture(scope="module")
def empty_at_first(tmp_path_factory):
    folder = tmp_path_factory.mktemp("env")
    run(sys.executable, "-m", "venv", "--without-pip", folder, cwd=folder)
    return folder


@pytest.fixture
def env(empty_at_first):
    """An environment without Tierwise. A later test finds its dependencies there already."""
    yield empty_at_first
    pip(empty_at_first, "uninstall", "--yes", "tierwise")


def pip(env, *arguments):
    run(sys.executable, "-m", "pip", "--python", env, "--quiet", *arguments, cwd=env)


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_a_fresh_install_classifies_a_photo(repository, env, tmp_path, origin):
    requirement, cache = f"git+{repository.as_uri()}", {}
    if origin == "wheel":
        run(sys.executable, "-m", "build", "--outdir", tmp_path, cwd=repository)
        requirement = next(tmp_path.glob("*.whl"))
        cache = {"TIERWISE_CACHE": str(tmp_path / "cache")}  # as on a new machine
    pip(env, "install", "--no-compile", requirement)
    command, project = env / "bin/tierwise", tmp_path / "project"
    source = models.save(models.plain_classifier(), tmp_path / "model.onnx")
    run(command, "init", project, "--model", source, "--preprocess", "usual", cwd=tmp_path)
    run(command, "build", cwd=project, **cache)
    result = json.loads(run(command, "run", CAT, "--json", cwd=project))
    assert (result["task"], len(result["predictions"])) == ("classify", 5)
    for arguments, extra in ((["collect"], "collector"), (["run", "--native", "camera"], "native")):
        refusal = subprocess.run([command, *arguments], cwd=project, capture_output=True, text=True)
        assert f"needs the `{extra}` extra" in refusal.stderr
    # This Python has the collector's dependencies. It is given the installed package alone.
    (tmp_path / "tierwise").symlink_to(next(env.glob("lib/*/site-packages/tierwise")))
    assert run(sys.executable, "-c", MIGRATE, cwd=tmp_path).startswith(str(tmp_path))
