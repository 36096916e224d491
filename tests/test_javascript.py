import subprocess

from tierwise.assets import WEB


def test_the_scripts_unit_tests_pass():
    run = subprocess.run(["npm", "test"], cwd=WEB, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
