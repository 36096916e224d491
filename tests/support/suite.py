"""A pytest plugin for the suite as a whole: what is slow, what runs first, and what may skip."""

import gc
import os
import sys

import pytest

SLOW_FIXTURES = {"browsers", "tiny", "shallow", "resnet"}
# A worker takes a whole file, so a long one at the end would leave the others idle. The first has
# `resnet` built while the next ones, which would not wait for it, keep the other workers busy.
FIRST_FILES = (
    *("test_infer.py", "test_install.py", "test_faults.py", "test_background.py"),
    *("test_built_in_tiers.py", "test_audit.py", "test_matrix.py", "test_commands.py"),
)

# Hundreds of processes start in a run. Without these, each would compile its Python again,
# and numpy would start threads that spin.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def pytest_addoption(parser):
    parser.addoption("--fail-skipped", action="store_true", help="A test that skips fails.")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if SLOW_FIXTURES & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)
    slow_files = {item.path for item in items if item.get_closest_marker("slow")}
    places = {name: place for place, name in enumerate(FIRST_FILES)}
    items.sort(key=lambda it: (places.get(it.path.name, len(places)), it.path not in slow_files))


def pytest_collection_finish():
    gc.freeze()  # what has been imported stays, so the garbage collector need not visit it again


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    return _held_to_account((yield), item)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _held_to_account((yield), collector)


def _held_to_account(report, node):
    is_excused = hasattr(report, "wasxfail") or node.get_closest_marker("may_skip")
    if report.skipped and node.config.getoption("fail_skipped") and not is_excused:
        report.outcome, report.longrepr = "failed", f"{report.longrepr[2]} (--fail-skipped)"
    return report
