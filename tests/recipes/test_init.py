from dataclasses import replace

import pytest

from tests.support.projects import tierwise_in_process
from tierwise.build.project import load_project
from tierwise.build.recipes import init_recipe, recipes
from tierwise.build.sources.fetch import fetch_source
from tierwise.errors import TierwiseError


def test_init_alone_lists_the_recipes_with_sizes_and_licences(tmp_path):
    done = tierwise_in_process("init", cwd=tmp_path)
    rows = [line.split() for line in done.stdout.splitlines() if " MB " in line]
    assert [row[0] for row in rows] == [
        "selfie",
        "face",
        "face-mesh",
        "iris",
        "hands",
        "pose",
        "classify",
    ]
    assert done.returncode == 0 and all("Apache-2.0," in row for row in rows)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("app", "--recipe", "facemesh"), 'Did you mean "face-mesh"'),
        (("app", "--recipe", "pose,hand"), 'Did you mean "hands"'),
        (("app", "--recipe", "pose,pose"), "do the same job"),
        (("app", "--recipe", "iris,face-mesh"), "do the same job"),
        (("app", "--recipe", "pose,classify"), "does not combine"),
        (("app",), "--recipe NAME"),
        (("--recipe", "pose"), "init DIR"),
        (("app", "--recipe", "pose", "--model", "m.onnx"), "takes no other option"),
    ],
)
def test_a_wrong_call_writes_nothing(tmp_path, arguments, message):
    done = tierwise_in_process("init", *arguments, cwd=tmp_path)
    assert done.returncode and message in " ".join(done.stderr.split())
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("names", "budget_ms", "give_up"),
    [
        ("pose,hands,face-mesh", 150, ["objects", "frames"]),
        ("selfie, iris, face, hands, pose", 150, ["objects"]),
        ("face,selfie", 66, ["objects"]),
    ],
)
def test_recipes_combine_as_the_stages_that_each_has_alone(tmp_path, names, budget_ms, give_up):
    init_recipe(tmp_path, names)
    project, count = load_project(tmp_path), 0
    for place, name in enumerate(names.replace(" ", "").split(",")):
        init_recipe(tmp_path / name, name)
        alone, root = load_project(tmp_path / name), name if place else "model"
        assert vars(alone.model).items() <= vars(project.entries_of(root)[0]).items()
        for stage, entry in alone.stages.items():
            moved = replace(entry, crop=replace(entry.crop, of=root))
            assert project.entries_of(stage) == (moved, *alone.entries_of(stage)[1:])
        count += 1 + len(alone.stages)
    assert 1 + len(project.stages) == count
    config = project.config
    assert (config["budget_ms"], config["give_up"], config["threshold"]) == (
        budget_ms,
        give_up,
        0.5,
    )


def test_a_project_and_a_page_are_never_overwritten(tmp_path):
    (tmp_path / "index.html").write_text("mine")
    init_recipe(tmp_path, "face")
    with pytest.raises(TierwiseError, match="already exists"):
        init_recipe(tmp_path, "pose")
    assert (tmp_path / "index.html").read_text() == "mine" and not load_project(tmp_path).stages


@pytest.mark.slow
@pytest.mark.parametrize("name", recipes())
def test_the_listed_size_is_that_of_the_pinned_files(tmp_path, name):
    init_recipe(tmp_path, name)
    project = load_project(tmp_path)
    entries = (project.model, *project.stages.values(), *project.more_models)
    assert all(entry.sha256 for entry in entries)
    size = sum(fetch_source(e.source, tmp_path, e.sha256).path.stat().st_size for e in entries)
    assert round(size / 1e6, 1) == recipes()[name].megabytes


@pytest.mark.slow
@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("pypi:mediapipe#model.tflite", "one version of a package"),
        ("npm:--global@1.0.0#model.tflite", "one version of a package"),
        ("pypi:mediapipe==0.10.14#mediapipe/absent.tflite", "has no file mediapipe/absent"),
    ],
)
def test_a_wrong_address_in_a_package_is_named(tmp_path, address, message):
    with pytest.raises(TierwiseError, match=message):
        fetch_source(address, tmp_path)
