"""Has each released commit write the reports that take too long to make in every test run.

Run it as `python -m tests.released.make_reports`. Reports that are already there stay.
"""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.released.projects import build_project
from tests.released.versions import HERE, RELEASED, check_out

COMMANDS = {
    "envelope.json": "envelope record --native --variant fp32-256",
    "baseline.json": "baseline --native --seconds 0.2",
    "matrix-report/matrix.json": "matrix --tier kiosk",
}

if __name__ == "__main__":
    for commit in RELEASED:
        with TemporaryDirectory() as source, TemporaryDirectory() as folder:
            version = check_out(commit, Path(source))
            if version.reports.exists():
                continue
            project = build_project(version, Path(folder))
            shutil.copy(HERE / "user/tiers.toml", project)
            for command in COMMANDS.values():
                version.tierwise(*command.split(), cwd=project, TIERWISE_STATE=f"{folder}/state")
            version.reports.mkdir(parents=True)
            for report in COMMANDS:
                shutil.copy(project / report, version.reports)
