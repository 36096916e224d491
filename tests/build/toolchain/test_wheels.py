"""A build takes the pinned wheel and no other."""

import hashlib
import shutil

import pytest

from tierwise import TierwiseError
from tierwise.build.toolchain import node, wheels
from tierwise.build.toolchain.wheels import browser_wheel

pytestmark = pytest.mark.slow


@pytest.fixture
def pinned():
    return browser_wheel("micropip")


@pytest.fixture
def folders(pinned, tmp_path, monkeypatch):
    """An empty index, and an empty folder of wheels. The cache is empty too."""
    index, kept = tmp_path / "index", tmp_path / "kept"
    index.mkdir()
    kept.mkdir()
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(index))
    monkeypatch.setattr(wheels, "wheels_dir", lambda: kept)
    lock = node.pyodide_lock()
    monkeypatch.setattr(node, "pyodide_lock", lambda: lock)  # it comes from the cache
    monkeypatch.setenv("TIERWISE_CACHE", str(tmp_path / "cache"))
    return index, kept


def test_the_pinned_wheel_is_downloaded_once_and_then_needs_no_index(pinned, folders):
    index, _ = folders
    shutil.copy(pinned, index)
    assert browser_wheel("micropip").read_bytes() == pinned.read_bytes()
    shutil.rmtree(index)
    assert browser_wheel("micropip").read_bytes() == pinned.read_bytes()


def test_a_wheel_with_another_hash_is_refused(pinned, folders):
    index, kept = folders
    (index / pinned.name).write_bytes(pinned.read_bytes() + b"\0")
    with pytest.raises(TierwiseError, match="another hash"):
        browser_wheel("micropip")
    assert not [*kept.iterdir(), *kept.parent.glob("cache/**/*.whl")]


def test_without_an_index_the_error_says_what_to_put_where(pinned, folders):
    _, kept = folders
    with pytest.raises(TierwiseError) as refusal:
        browser_wheel("micropip")
    sha256 = hashlib.sha256(pinned.read_bytes()).hexdigest()
    assert all(part in str(refusal.value) for part in ("micropip 0.11.1", sha256, str(kept)))
    shutil.copy(pinned, kept)
    assert browser_wheel("micropip") == kept / pinned.name
