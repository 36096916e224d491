import pytest

from tests.support.manual import blocks
from tierwise.assets import WEB
from tierwise.cli.project import _holds_the_project
from tierwise.lab.devices.page_assets import ProjectSite

PAGE = """<!-- Edit `tierwise.toml`, and put pictures in "samples/". -->
<link rel=stylesheet href=look/site.css><p id="samples">It's <a href="/">here</a>, and in
<a href="menu/">the menu</a>. <img srcset="small.png 1x, large.png 2x" src="my%20cat.png?v=2">
<script src="dist/tierwise.js" data-config="/config.json"></script><script src="js/app.js"></script>
"""
ASSETS = {
    "index.html": PAGE,
    "look/site.css": "body { background: url(../paper.png) }",
    "js/app.js": """import "./part.js"; // ...
      // See "notes.json".
      fetch("film.webm"); fetch(`frames/a-${n}.jpg`); fetch(`${name}`); fetch("../" + name);""",
    "js/part.js": "fetch('https://elsewhere.example/notes.json')",
    "config.json": '{"models_url": "/models/"}',
    "menu/index.html": '<img src="dish.png">',
    **dict.fromkeys(("paper.png", "small.png", "large.png", "my cat.png", "film.webm"), ""),
    **dict.fromkeys(("frames/a-1.jpg", "models/a.onnx", "menu/dish.png", "dist/release.json"), ""),
}
PRIVATE = (
    *("tierwise.toml", "model.onnx", "decide.py", "labels.txt", "tierwise.db", "notes.json"),
    *("samples/a.jpg", "holiday.jpg", "menu/prices.csv", "matrix-report/matrix.html"),
)


def served(folder, files):
    for name, text in {**dict.fromkeys(PRIVATE, ""), **files}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    site = ProjectSite({"/dist/": folder / "dist", "/": folder})
    assert site.find("/") == folder
    return {name for name in (*files, *PRIVATE) if site.find(f"/{name}")}


def test_only_the_pages_and_what_they_name_are_served(tmp_path):
    assert served(tmp_path, ASSETS) == set(ASSETS)


def test_the_readmes_page_gets_its_photo(tmp_path):
    files = {"index.html": blocks("README.md", "html")[1], "photo.jpg": ""}
    assert served(tmp_path, files) == set(files)


@pytest.mark.parametrize("folder", ["starter", "recipes", "examples/scene-change"])
def test_the_pages_that_tierwise_writes_give_nothing_away(tmp_path, folder):
    files = {"index.html": (WEB / folder / "index.html").read_text()}
    assert served(tmp_path, files) == set(files)


def test_a_folder_is_served_whole_only_if_it_holds_nothing_of_the_project(tmp_path, monkeypatch):
    (project := tmp_path / "project").mkdir()
    (project / "tierwise.toml").write_text('samples = "data/samples"')
    monkeypatch.chdir(project)
    holding = [_holds_the_project(project / name) for name in (".", "..", "data", "www")]
    assert holding == [True, True, True, False]
