"""Whatever happens to the cache, a step gives what it would give afresh."""

import errno
import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Barrier
from uuid import uuid4

import pytest

from tierwise import TierwiseError
from tierwise.build.cache import entries, keys
from tierwise.build.cache.entries import cached, limit_bytes, tidy
from tierwise.build.cache.keys import Key
from tierwise.build.cache.steps import draft, step

pytestmark = pytest.mark.usefixtures("cache")


class Maker:
    def __init__(self):
        self.times, self.id = 0, uuid4().hex

    def fill(self, folder):
        self.times += 1
        (folder / "a.txt").write_text("whole" * 200)

    def __call__(self, *inputs):
        return cached("thing", [self.id, *inputs], self.fill) / "a.txt"


def overwrite_unseen(file):
    was = file.stat()
    file.write_bytes(bytes(was.st_size))
    os.utime(file, ns=(was.st_atime_ns, was.st_mtime_ns))


@pytest.mark.parametrize(
    "damage",
    [
        overwrite_unseen,
        Path.unlink,
        lambda file: file.write_text("who"),
        lambda file: (file.parent.parent / "hashes.json").unlink(),
        lambda file: (file.parent.parent / "hashes.json").write_text('{"a.t'),
        lambda file: (file.parent.parent / "hashes.json").write_text("7"),
    ],
)
def test_a_damaged_entry_is_made_again_once(damage):
    make = Maker()
    damage(make())
    assert [make().read_text(), make().read_text(), make.times] == ["whole" * 200] * 2 + [2]


def test_an_interrupted_step_leaves_nothing(cache):
    def fill(folder):
        (folder / "a.txt").write_text("half")
        raise KeyboardInterrupt

    make = Maker()
    with pytest.raises(KeyboardInterrupt):
        cached("thing", [make.id], fill)
    assert make().read_text() == "whole" * 200


@pytest.mark.parametrize("has_locks", [True, False])
def test_builds_at_once_all_get_a_whole_entry(has_locks, monkeypatch):
    make, together = Maker(), Barrier(1 if has_locks else 4, timeout=60)

    def refuse(_):
        raise OSError(errno.ENOLCK, "No locks available")

    def fill(folder):
        make.fill(folder)
        together.wait()

    if not has_locks:
        monkeypatch.setattr(entries, "FileLock", refuse)
    with ThreadPoolExecutor(4) as threads:
        folders = list(threads.map(lambda _: cached("thing", [make.id], fill), range(4)))
    assert {(folder / "a.txt").read_text() for folder in folders} == {"whole" * 200}
    assert (make.times, tidy(1e9)) == (1 if has_locks else 4, "")


@pytest.mark.parametrize("fault", ["no folder", "full"])
def test_a_cache_that_takes_nothing_is_done_without_and_named(fault, cache, monkeypatch):
    def fill_up(source, target, **_):
        target.mkdir()
        raise shutil.Error([(source, target, "No space left on device")])

    def rename(path, target, rename=Path.rename):
        if cache in target.parents and cache not in path.parents:
            raise OSError(errno.EXDEV, "Invalid cross-device link")
        return rename(path, target)

    if fault == "full":
        monkeypatch.setattr(Path, "rename", rename)
        monkeypatch.setattr(shutil, "copytree", fill_up)
    else:
        cache.parent.write_text("a file, where the cache should be")
    make = Maker()
    assert [make().read_text(), make().read_text(), make.times] == ["whole" * 200] * 2 + [1]
    assert not list(cache.glob("*/"))
    assert "The cache cannot be written" in tidy(1e9) and not tidy(1e9)


def test_what_was_used_longest_ago_goes_first_and_what_is_in_use_stays(cache):
    make = Maker()
    files = [make(number) for number in range(5)]
    (litter := cache / "killed.partial").mkdir()
    for hours, path in enumerate([litter, *(file.parent.parent for file in files[1:])], 1):
        os.utime(path, (time.time() - 3600 * hours,) * 2)
    make(4)
    size = sum(path.lstat().st_size for path in files[0].parent.parent.rglob("*"))
    tidy(3.5 * size)
    assert [path.exists() for path in (*files, litter)] == [True, True, False, False, True, False]
    (cache / entries.LAST_PRUNING).unlink()
    tidy(0)
    assert [file.exists() for file in files] == [True, False, False, False, True]


def test_a_limit_that_is_no_number_is_refused(monkeypatch):
    monkeypatch.setenv("TIERWISE_CACHE_GB", "5 GB")
    with pytest.raises(TierwiseError, match="a number of gigabytes"):
        limit_bytes()


def test_a_step_whose_file_changed_under_it_is_not_kept(tmp_path):
    (file := tmp_path / "model").write_text("old")
    key = Key.of(file)
    file.write_text("newer")
    assert step("read", [key], file.read_text) == "newer"
    file.write_text("old")
    assert step("read", [file], file.read_text) == step("read", [Key.of(file)], file.read_text)


def test_a_file_that_is_replaced_with_its_old_size_and_time_has_a_new_key(tmp_path, monkeypatch):
    monkeypatch.setattr(keys, "SETTLED_NS", 0)
    (file := tmp_path / "model").write_text("old")
    before = Key.of(file).digest
    while file.stat().st_ctime_ns == file.stat().st_mtime_ns:  # until the clock has ticked
        overwrite_unseen(file)
    assert Key.of(file).digest != before


def test_a_value_whose_draft_is_damaged_is_made_again():
    def make():
        return step("model", [], lambda: [draft("a.onnx", b"graph"), TierwiseError("code", "said")])

    overwrite_unseen(Path(make()[0].uri))
    for file, error in (make(), make()):
        assert (Path(file.uri).read_bytes(), error.code, str(error)) == (b"graph", "code", "said")


def test_a_value_that_cannot_be_kept_is_still_returned():
    assert step("odd", [], lambda: lambda: 7)() == 7


@pytest.mark.parametrize("changed", ["tierwise/vision/stage.py", "numpy-9.dist-info"])
def test_other_code_or_another_library_gives_other_keys(tmp_path, monkeypatch, changed):
    def key():
        return keys._installation.__wrapped__().digest

    (tmp_path / "tierwise/vision").mkdir(parents=True)
    (tmp_path / "tierwise/vision/stage.py").write_text("1")
    monkeypatch.setattr(keys, "PACKAGE", tmp_path / "tierwise")
    monkeypatch.syspath_prepend(tmp_path)
    before = key()
    assert key() == before
    (tmp_path / changed).write_text("2")
    assert key() != before
