import re
import signal
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from tests.support import models
from tests.support.projects import CAT, edit_project
from tierwise.build.scaffold import init

pytestmark = pytest.mark.slow
PATIENT = {"timeout": 200_000}


def test_the_open_page_follows_each_edit_and_outlasts_a_failed_build(tmp_path, browsers):
    def name_the_classes(word):
        edit_project(tmp_path, model={"labels": "names.txt"})
        (draft := tmp_path / ".names").write_text("".join(f"{word} {n}\n" for n in range(10)))
        draft.replace(tmp_path / "names.txt")

    init(tmp_path, str(models.save_timm_resnet(tmp_path)), None, None)
    model = {"sizes": [32], "precisions": ["fp32"], "webgl_sizes": [], "labels": "absent.txt"}
    edit_project(tmp_path, model=model, backends=["compiled"])
    command = [sys.executable, "-m", "tierwise", "serve", "--watch", "--port", "0"]
    with (
        subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as server,
        browsers().new_page() as page,
    ):
        try:
            page.goto(re.search(r"http://\S+", server.stderr.readline())[0])
            panel, label = page.locator("#tierwise-build"), page.locator("li").first
            expect(panel).to_contain_text("Cannot read absent.txt", **PATIENT)

            name_the_classes("first")
            expect(page.locator("#status")).to_contain_text("Ready", **PATIENT)
            expect(panel).to_have_count(0, **PATIENT)

            edit_project(tmp_path, model={"labels": "<b>bold</b>.txt"})
            expect(panel).to_contain_text("Cannot read <b>bold</b>.txt", **PATIENT)
            page.set_input_files("#photo", CAT)
            expect(label).to_contain_text("first", **PATIENT)

            name_the_classes("second")
            expect(label).to_contain_text("second", **PATIENT)
            expect(panel).to_have_count(0, **PATIENT)

            html = tmp_path / "index.html"
            html.write_text(html.read_text().replace("Try the model", "Edited"))
            expect(page.locator("h1")).to_have_text("Edited", **PATIENT)
        finally:
            server.send_signal(signal.SIGINT)
            said = server.communicate()[1]
        expect(panel).to_contain_text("has stopped", **PATIENT)
    assert "the last good release stays" in said and "Traceback" not in said
