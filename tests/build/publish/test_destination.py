import json
import shutil
import urllib.request

import pytest

from tests.support import models
from tests.support.projects import CAT, make_project, tierwise, tierwise_in_process
from tierwise import TierwiseError
from tierwise.build.publish.destination import prepare
from tierwise.lab.devices.page_assets import ProjectSite
from tierwise.lab.devices.server import Server
from tierwise.published import current_id, dist_of, history, require_dist
from tierwise.textfiles import write_text

PROJECT = """# Ours.
format = 1 # for now

# About the model.
[model]
source   = 'café.onnx'  # aligned
sizes = [ 32 ]
"""
HASHED = "files/fp32.0123456789abcdef.onnx"


def project_with(folder, *names):
    for name in names:
        write_text(folder / name, "theirs")
    (folder / "tierwise.toml").write_text(PROJECT, encoding="utf-8")
    return folder


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("encoding", "ending"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
def test_out_is_kept_in_the_project_file_and_nothing_else_there_changes(tmp_path, encoding, ending):
    def saved(text):
        return text.replace("\n", ending).encode(encoding)

    (file := tmp_path / "tierwise.toml").write_bytes(saved(PROJECT))
    assert prepare(tmp_path, print, out=tmp_path / "public/ml") == tmp_path / "public/ml"
    with_out = PROJECT.replace("now\n", 'now\nout = "public/ml"\n')
    assert file.read_bytes() == saved(with_out)
    file.write_bytes(saved(with_out := with_out.replace('ml"', 'ml"  # served')))
    prepare(tmp_path, print, out=tmp_path / "static")
    assert file.read_bytes() == saved(with_out.replace("public/ml", "static"))
    assert prepare(tmp_path, print) == tmp_path / "static"


@pytest.mark.parametrize(
    ("names", "out", "cause"),
    [
        (["dist/index.html", "dist/assets/a.js"], None, "did not write: assets, index.html"),
        (["public/_headers"], "public", "did not write: _headers"),
        (["public/release.json", "public/files/a.pdf"], "public", "files, release.json"),
        ([f"web/{HASHED}", "web/index.html"], "web", "did not write: index.html"),
        ([], ".", "did not write: tierwise.toml"),
        (["notes"], "notes/dist", "notes is a file"),
    ],
)
def test_a_folder_with_other_files_is_refused_and_nothing_changes(tmp_path, names, out, cause):
    before = contents(project_with(tmp_path, *names))
    outcome = tierwise_in_process("build", *(("--out", out) if out else ()), cwd=tmp_path)
    assert (outcome.returncode, cause in outcome.stderr) == (1, True), outcome.stderr
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    "names",
    [
        [".gitkeep", "baseline.json"],
        [HASHED, f"{HASHED}.gz.partial", "_headers"],  # a first build that was interrupted
        [f"releases/{'0' * 64}.json", "index.html", "config.json"],
    ],
)
def test_a_folder_of_its_own_is_accepted(tmp_path, names):
    assert prepare(project_with(tmp_path, *(f"dist/{n}" for n in names)), print).name == "dist"


def test_the_folder_that_vite_empties_is_refused_before_vite_has_run(tmp_path):
    write_text(project_with(tmp_path) / "package.json", '{"devDependencies": {"vite": "8"}}')
    with pytest.raises(TierwiseError, match=r"vite, which empties dist/.*--out"):
        prepare(tmp_path, print)
    assert prepare(tmp_path, print, out=tmp_path / "dist") == tmp_path / "dist"


@pytest.mark.parametrize("out", ["5", '""', r'"public\tierwise"', '"\\u0000"', '["dist"]'])
def test_an_out_that_is_no_path_is_refused(tmp_path, out):
    (tmp_path / "tierwise.toml").write_text(f"out = {out}")
    with pytest.raises(TierwiseError, match=r"tierwise\.toml: out "):
        dist_of(tmp_path)


@pytest.mark.slow
def test_the_releases_move_along_and_the_commands_follow(tmp_path):
    old = make_project(tmp_path, models.plain_classifier(), backends=["compiled"])
    first = current_id(old)
    with (tmp_path / "tierwise.toml").open("a") as file:
        file.write("\n[config.settings]\nbuilt = 2\n")
    assert tierwise_in_process("build", "--out", "static/ml", cwd=tmp_path).returncode == 0
    dist = require_dist(tmp_path)
    assert {path.relative_to(old) for path in contents(old)} <= {
        path.relative_to(dist) for path in contents(dist)
    }
    assert list(tmp_path.glob("static/*")) == [dist]
    shutil.rmtree(old)

    native = ("run", "--native", "--state", tmp_path / ".tierwise/state", CAT)
    assert tierwise(*native, "--release", first[:12], cwd=tmp_path).returncode == 0
    listed = tierwise_in_process("releases", "--json", "--prune", "1", cwd=tmp_path).stdout
    assert [row["id"] for row in json.loads(listed)] == history(dist) != [first]
    assert tierwise(*native, cwd=tmp_path).returncode == 0
    with Server(ProjectSite({"/dist/": dist, "/": tmp_path})).running() as server:
        for path in ("dist", "static/ml"):
            with urllib.request.urlopen(f"{server.url}/{path}/release.json") as response:
                assert current_id(dist) in response.read().decode()
