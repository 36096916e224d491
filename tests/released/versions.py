"""The released commits, and how to run one of them, or today's code, in a process of its own."""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import pytest

from tests.support.fleet import Collector

ROOT = Path(__file__).parents[2]
HERE = Path(__file__).parent

# To freeze another release, add its commit and the module of its `Config` class, then run
# `python -m tests.released.make_reports`. Every test in this folder runs once for each row.
RELEASED = {
    "ca7019e371a2b2f3e7c3483829e6fa7eeafe62d8": "tierwise.core.config",
    "370d557f8ce09307b175e81a0cd3d3b8e17d9f1e": "tierwise.formats.config",
}
# Backends that are gone. Stored files that name them still open, and the changelog has the step.
RETIRED = ("litert", "litert-webgpu")


@dataclass(frozen=True)
class Version:
    name: str
    root: Path
    config_module: str

    @property
    def environment(self):
        return {**os.environ, "PYTHONPATH": str(self.root / "agent")}

    @property
    def reports(self):
        """What `make_reports.py` had this version write."""
        return HERE / "reports" / self.name

    def python(self, *arguments, cwd=None, **variables):
        """Returns its standard output. It must succeed."""
        outcome = subprocess.run(
            [sys.executable, *map(str, arguments)],
            cwd=cwd,
            env=self.environment | variables,
            capture_output=True,
            text=True,
            timeout=240,
        )
        assert outcome.returncode == 0, f"{self.name} failed:\n{outcome.stdout}{outcome.stderr}"
        return outcome.stdout

    def tierwise(self, *arguments, cwd=None, **variables):
        return self.python("-m", "tierwise", *arguments, cwd=cwd, **variables)

    def collector(self, db):
        """A running one, to use in a `with` block."""
        with patch.dict(os.environ, self.environment):
            return _Started(db).start()


class _Started(Collector):
    def __enter__(self):
        return self


TODAY = Version("today", ROOT, "tierwise.formats.config")


def check_out(commit, folder):
    def git(*arguments):
        return subprocess.run(["git", *arguments], cwd=ROOT, capture_output=True, timeout=120)

    if git("cat-file", "-e", commit).returncode:
        git("fetch", "--depth=1", "origin", commit)
    archive = git("archive", commit, "agent", "web", "wheels", "pyproject.toml")
    if archive.returncode:
        pytest.fail(
            f"The released commit {commit} is not in this clone, and could not be fetched. "
            f"Run `git fetch --unshallow`. Git said: {archive.stderr.decode()}",
            pytrace=False,
        )
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    for wheel in ROOT.glob("wheels/*.whl"):  # pip checks their hashes, and need not fetch them
        (folder / "wheels" / wheel.name).write_bytes(wheel.read_bytes())
    version = Version(commit[:7], folder, RELEASED[commit])
    imported = version.python("-c", "import tierwise; print(tierwise.__file__)", cwd=folder)
    assert Path(imported.strip()).is_relative_to(folder), "today's code hides the released code"
    return version
