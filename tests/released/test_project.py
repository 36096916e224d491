"""Today's code opens a released project, and the reports that were made of it."""

import json
import re
import shutil
import tomllib

import pytest

from tests.released.comparing import lost
from tests.released.versions import HERE, TODAY
from tests.support.projects import edit_project, release_data
from tierwise.build.publish.destination import prepare
from tierwise.formats.config import Layers
from tierwise.formats.schema import to_data
from tierwise.lab.devices.server import Server, Site
from tierwise.published import current_id, history, load_release


def test_its_project_builds_the_same_variants_and_reads_the_model_the_same_way(project, upgraded):
    def essence(folder):
        release = release_data(folder / "dist")
        keys = ("model", "width", "height", "precision", "needs")
        variants = {
            variant["id"]: {key: variant[key] for key in keys}
            | {"backends": dict.fromkeys(variant["backends"]), "is_good": variant["quality"] > 0.9}
            for variant in release["variants"]
        }
        return {"variants": variants, **{k: release[k] for k in ("models", "pictures", "config")}}

    then, now = essence(project), essence(upgraded)
    # As the changelog says, a variant that loses its subject no longer ships.
    for name in re.findall(r"left out (\S+): .*it loses", (upgraded / "said.txt").read_text()):
        then["variants"].pop(name, None)
    assert len(then["variants"]) == 5
    assert lost(then, now) == []
    assert then["variants"].keys() == now["variants"].keys()


def test_its_release_is_read_whole(project):
    stored = release_data(project / "dist")
    del stored["first_guess"]  # only its own script reads that, from the file itself
    assert lost(stored, to_data(load_release(project / "dist"))) == []


def test_its_history_goes_on_and_a_new_build_keeps_all_that_it_published(project, upgraded):
    old, new = (current_id(folder / "dist") for folder in (project, upgraded))
    assert history(upgraded / "dist") == [old, new]
    listed = json.loads(TODAY.tierwise("releases", "--json", "--prune", "2", cwd=upgraded))
    assert [(row["id"], row["current"]) for row in listed] == [(new, True), (old, False)]
    published = [path.relative_to(project) for path in (project / "dist").rglob("*")]
    assert [path for path in published if not (upgraded / path).exists()] == []


def test_a_clean_checkout_takes_all_that_it_deployed(project, tmp_path):
    shutil.copy(project / "tierwise.toml", tmp_path)
    edit_project(tmp_path, backends=["wasm"])  # for fewer compressed copies
    with Server(Site({"/dist/": project / "dist"})).running() as cdn:
        dist = prepare(tmp_path, print, deployed=f"{cdn.url}/dist/")
    assert history(dist) == history(project / "dist")
    pinned = (p for pattern in ("files/*", "*.js") for p in (project / "dist").glob(pattern))
    uris = (p.relative_to(project / "dist") for p in pinned if p.suffix not in (".gz", ".br"))
    assert [uri for uri in uris if not (dist / uri).exists()] == []


def test_a_config_file_with_every_one_of_its_settings_is_read_whole(released):
    given = json.loads((HERE / "user/config.json").read_text())
    if released.name != "ca7019e":
        given |= {"give_up": ["frames"], "detect_every": 5, "smoothing": {"beta": 40}}
    code = (
        f"import dataclasses, json, sys; from {released.config_module} import Layers; "
        "layers = Layers().add(json.loads(sys.argv[1]), 'the file'); "
        "print(json.dumps([dataclasses.asdict(layers.resolve(tier)) for tier in (None, 'weak')]))"
    )
    then = json.loads(released.python("-c", code, json.dumps(given)))
    layers = Layers().add(given, "the file")
    assert [key for key in then[0] if key not in given] == []
    assert lost(then, to_data([layers.resolve(tier) for tier in (None, "weak")])) == []


def test_its_envelope_is_checked_against(released, upgraded, tmp_path):
    stored = json.loads((released.reports / "envelope.json").read_text())
    stored["release"] = "0" * 64  # or a release that is still in dist/ would be timed again
    (file := tmp_path / "envelope.json").write_text(json.dumps(stored))
    arguments = ("envelope", "check", file, "--json", "--tolerance", "1000000")
    verdicts = json.loads(TODAY.tierwise(*arguments, cwd=upgraded, TIERWISE_STATE=str(tmp_path)))
    assert [(v["plan"], v["outcome"]) for v in verdicts] == [("fp32-256@native", "same")]
    assert verdicts[0]["ratio"] > 0 and abs(verdicts[0]["quality_change"]) < 0.1


def test_its_baseline_is_merged_whole(released, tmp_path):
    stored = released.reports / "baseline.json"
    TODAY.tierwise("baseline", "--merge", stored, cwd=tmp_path)
    then, now = (json.loads(path.read_text()) for path in (stored, tmp_path / "baseline.json"))
    assert len(then["entries"]) >= 3
    assert lost(then["entries"], now["entries"]) == []


@pytest.fixture
def with_tiers(released, project, tmp_path):
    """The project, whose `tiers.toml` has the tiers that came built in and one of the user's."""
    [built_in] = released.root.glob("agent/**/tiers.toml")
    text = built_in.read_text() + (HERE / "user/tiers.toml").read_text()
    (tmp_path / "tiers.toml").write_text(text)
    shutil.copy(project / "index.html", tmp_path)
    shutil.copy(HERE / "user/try_tiers.py", tmp_path / "test_page.py")
    (tmp_path / "dist").symlink_to(project / "dist")
    return tmp_path


def test_a_users_test_runs_on_the_tiers_of_its_tiers_file(with_tiers):
    matrix = tomllib.loads((with_tiers / "tiers.toml").read_text())["matrix"]
    pytest_in = (
        "-m",
        "pytest",
        "-q",
        "-p",
        "no:hypothesispytest",
        "--tierwise-project",
        with_tiers,
    )
    collected = TODAY.python(*pytest_in, "--collect-only", cwd=with_tiers)
    assert re.findall(r"test_it_starts\[(.*)\]", collected) == matrix
    assert "1 passed" in TODAY.python(*pytest_in, "--tierwise-tier", "kiosk", cwd=with_tiers)
