import json
from dataclasses import replace

import pytest

from tests.support.typical import RELEASE
from tierwise import TierwiseError
from tierwise.build.judge.timing.records import TIMINGS_FILE, with_timings
from tierwise.formats.release import Cost

VARIANTS = [RELEASE.variant(name) for name in ("fp32-224", "fp16-224", "int8-224")]


class Noisy:
    """A stopwatch that never gives the same time twice."""

    def __init__(self):
        self.timed, self.runtime = [], "1"

    def version(self):
        return self.runtime

    def gflops(self, jobs):
        self.timed += jobs
        return [1.01 * len(self.timed) + index for index in range(len(jobs))]


@pytest.fixture
def stopwatch():
    return Noisy()


@pytest.fixture
def timed(tmp_path, monkeypatch, stopwatch):
    def time(project="a", machine="here", variants=VARIANTS):
        monkeypatch.setenv("TIERWISE_CACHE", str(tmp_path / machine))
        watches = {"wasm": stopwatch}
        found = with_timings(variants, lambda v: v.id, tmp_path / project, print, watches)
        return [variant.timed_gflops.get("wasm") for variant in found]

    return time


def test_timings_are_coarse_and_repeat_from_the_project_or_the_cache(timed, stopwatch):
    assert timed() == timed(machine="elsewhere") == timed(project="b") == [2, None, 3.08]
    assert stopwatch.timed == ["fp32-224", "int8-224"]


def test_another_runtime_or_a_null_is_timed_again_and_old_entries_go(timed, stopwatch, tmp_path):
    timed()
    stopwatch.runtime = "2"
    assert timed() == [4, None, 5.19]
    stored = json.loads((file := tmp_path / "a" / TIMINGS_FILE).read_text())
    first, _ = stored["gflops"]
    stored["gflops"][first] = None
    file.write_text(json.dumps(stored))
    assert timed() == timed(project="b") == [5.19, None, 5.19]


def test_a_tiny_model_is_never_timed(timed, stopwatch, tmp_path):
    small = [replace(v, cost=Cost(0.05, 1), file=replace(v.file, size=20_000)) for v in VARIANTS]
    assert timed(variants=small) == [None] * 3
    assert not stopwatch.timed and not (tmp_path / "a").exists()


def test_a_variant_that_does_not_run_is_named_and_keeps_its_estimate(timed, stopwatch, capsys):
    stopwatch.gflops = lambda _: [1.0, "no such kernel"]
    assert timed() == [1, None, None]
    assert "int8-224 could not be timed on wasm" in capsys.readouterr().out


@pytest.mark.parametrize("text", ["<<<<<<< HEAD", '{"format": 2}', '{"gflops": {"a": -1}}'])
def test_a_damaged_file_is_refused_with_its_cure_and_kept(timed, tmp_path, text):
    (tmp_path / "a").mkdir()
    (file := tmp_path / "a" / TIMINGS_FILE).write_text(text)
    with pytest.raises(TierwiseError, match=f"{TIMINGS_FILE}.*delete it"):
        timed()
    assert file.read_text() == text
