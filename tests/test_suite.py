import os
import subprocess
import sys

import pytest

from tests.support.manual import ROOT

TESTS = """
import pytest

@pytest.mark.skipif(True, reason="Firefox is not installed")
def test_marked(): pass

def test_in_its_body(): pytest.skip("no adapter")

@pytest.mark.may_skip
def test_excused(): pytest.skip("no wheel")
"""


@pytest.mark.parametrize(
    ("options", "summary"),
    [([], "4 skipped in"), (["--fail-skipped"], "1 failed, 1 skipped, 2 errors in")],
)
def test_in_ci_only_an_excused_test_may_skip(tmp_path, options, summary):
    (tmp_path / "pytest.ini").write_text("[pytest]\nmarkers = may_skip")
    (tmp_path / "test_tests.py").write_text(TESTS)
    (tmp_path / "test_module.py").write_text("import pytest; pytest.importorskip('absent')")
    command = [sys.executable, "-m", "pytest", "-p", "tests.support.suite", *options]
    alone = {**os.environ, "PYTHONPATH": str(ROOT), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command.append("--continue-on-collection-errors")
    outcome = subprocess.run(command, cwd=tmp_path, env=alone, capture_output=True, text=True)
    assert summary in outcome.stdout
