"""Each released commit, what it built, and what today's code builds on top of that."""

import os
import shutil

import pytest

from tests.released.projects import build_project, said_by_a_build
from tests.released.versions import RELEASED, TODAY, check_out
from tests.support.projects import edit_project


def pytest_collection_modifyitems(items):
    for item in items:
        if "released" in item.fixturenames:
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session", params=RELEASED, ids=lambda commit: commit[:7])
def released(request, tmp_path_factory):
    return check_out(request.param, tmp_path_factory.mktemp("released"))


@pytest.fixture(scope="session")
def project(released, tmp_path_factory):
    """As the released commit wrote and built it."""
    return build_project(released, tmp_path_factory.mktemp("project"))


@pytest.fixture(scope="session")
def upgraded(project, tmp_path_factory):
    """A copy that today's code has built again, so that its `dist/` holds both releases."""
    folder = tmp_path_factory.mktemp("upgraded")

    def copy(source, target):  # the files that a release pins are large, and never change
        return (os.link if "/dist/files/" in str(source) else shutil.copy)(source, target)

    shutil.copytree(project, folder, copy_function=copy, dirs_exist_ok=True)
    # The two releases must differ, also while today's code is the released code.
    edit_project(folder, config={"settings": {"built": "today"}})
    (folder / "said.txt").write_text("\n".join(said_by_a_build(folder)))
    return folder


@pytest.fixture(scope="session")
def collector(tmp_path_factory):
    """Today's. Tests share it, and each reports under a cohort of its own."""
    with TODAY.collector(tmp_path_factory.mktemp("collector") / "fleet.db") as running:
        yield running
