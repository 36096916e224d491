"""`dist/` has the licence notices of all that it redistributes."""

import re
import zipfile
from dataclasses import replace

import pytest

from tests.support import models
from tests.support.projects import RESNET18, edit_project, make_project, release_of
from tierwise import TierwiseError
from tierwise.build.builder import build
from tierwise.build.project import ModelEntry, Project, load_project
from tierwise.build.publish.history import prune
from tierwise.build.publish.notices.content import model_notices, picture_notices
from tierwise.build.publish.notices.notice import notices_file
from tierwise.build.publish.notices.software import software_notices
from tierwise.build.recipes import init_recipe
from tierwise.build.toolchain.wheels import browser_wheel
from tierwise.formats.release import Package, PinnedFile
from tierwise.published import current_id

pytestmark = pytest.mark.slow
APACHE, MOZILLA = "TERMS AND CONDITIONS FOR USE, REPRODUCTION", "Mozilla Public License Version 2.0"
MIT = "Permission is hereby granted, free of charge"


def entry_for(content, name):
    """A work's entry in a file of notices, followed by the texts that it refers to."""
    listing, *texts = re.split(r"\n=+ \[\d+\] =+\n", content.decode("utf-8-sig"))
    [entry] = [entry for entry in listing.split("\n\n") if entry.startswith(name)]
    return entry + "".join(texts[int(number) - 1] for number in re.findall(r"\[(\d+)\]", entry))


def test_each_work_has_its_text_and_no_release_asks_for_them(tiny):
    content = (tiny / "NOTICES.txt").read_bytes()
    assert content == (tiny / f"notices/{current_id(tiny)}.txt").read_bytes()
    expected = {
        "Tierwise 0": [APACHE],
        "pyodide ": [MOZILLA, "github.com/pyodide/pyodide"],
        "CPython": ["PYTHON SOFTWARE FOUNDATION LICENSE"],
        "Software within CPython": ["Mersenne Twister", "Stefan Krah"],
        "numpy ": ["NumPy Developers", "University of Tennessee", "Max-Planck-Society"],
        "onnxruntime-web ": ["Microsoft Corporation", MIT, "google/XNNPACK"],
        "protobufjs ": ["Daniel Wirtz"],
        "guid-typescript ": ["Permission to use, copy, modify"],
        "The verification picture cat.jpg": ["CC0", "Stefan van der Walt"],
    }
    for name, phrases in expected.items():
        assert [phrase for phrase in phrases if phrase not in entry_for(content, name)] == [], name
    assert not re.search(rb"\n(micropip|esbuild)", content)
    assert not [file for file in release_of(tiny).files if "notices" in file.uri.lower()]


def test_packages_are_covered_when_a_release_has_them(tiny, tmp_path):
    with zipfile.ZipFile(tmp_path / "own.whl", "w") as wheel:
        wheel.writestr("own-1.dist-info/METADATA", "Name: own\nVersion: 1\nLicense: Own terms\n")
        wheel.writestr("own/vendored/COPYING", "Keep this with it.")
        wheel.writestr("own/license.py", "secret = 1")
    wheels = (tmp_path / "own.whl", browser_wheel("micropip"))
    release = replace(
        release_of(tiny),
        packages=tuple(Package(path.name, PinnedFile(str(path), "", 0)) for path in wheels),
    )
    notices = list(software_notices(release, lambda file: tiny / file.uri))
    content = notices_file(notices)
    assert re.search(r"(?s)Own terms.*Keep this with it\.\s*$", entry_for(content, "own 1"))
    assert MOZILLA in entry_for(content, "micropip")
    assert {n.licence for n in notices if not n.full_texts} == {"public domain"}


def test_hub_and_recipe_models_bring_their_own_licences(tmp_path):
    init_recipe(tmp_path, "pose")
    said = []
    [hub] = model_notices(Project(ModelEntry(RESNET18, (224,))), tmp_path, said.append)
    assert "huggingface.co/timm/resnet18" in hub.credit
    packaged = list(model_notices(load_project(tmp_path), tmp_path, said.append))
    assert {"mediapipe", "@mediapipe/pose"} == {one.credit.split()[3] for one in packaged}
    assert all(APACHE in "".join(one.full_texts) for one in (hub, *packaged))
    assert said == []


def test_a_user_states_what_cannot_be_found_out(tmp_path):
    (tmp_path / "terms.txt").write_text("For our customers only.")
    edit = {"source": "private/model.onnx", "sizes": (64,)}

    def stated(**keys):
        said = []
        notices = model_notices(Project(ModelEntry(**edit, **keys)), tmp_path, said.append)
        return entry_for(notices_file(notices), "The model"), "".join(said)

    entry, said = stated()
    assert ("not stated" in entry, "private" in entry, "Set `licence` " in said) == (
        True,
        False,
        True,
    )
    entry, said = stated(licence="MIT", credit="Copyright Example Ltd")
    assert (MIT in entry, "Example Ltd" in entry, said) == (True, True, "")
    assert "Set `licence_file`" in stated(licence="AGPL-3.0")[1]
    assert "For our customers only." in stated(licence_file="terms.txt")[0]
    with pytest.raises(TierwiseError, match=r"none\.txt"):
        stated(licence_file="none.txt")
    own = Project(ModelEntry(**edit), verify_images=("a", "b"), verify_images_licence="Ours")
    assert [notice.licence for notice in picture_notices(own, ())] == ["Ours"]


def test_each_release_keeps_its_own_notices_until_it_is_pruned(tmp_path):
    model_keys = {"sizes": [32], "precisions": ["fp32"], "webgl_sizes": [], "licence": "MIT"}
    dist = make_project(tmp_path, models.save_timm_resnet(tmp_path), model=model_keys)
    ids = [current_id(dist)]
    for budget_ms, licence in ((70, "ISC"), (80, "Apache-2.0")):
        edit_project(tmp_path, model={"licence": licence}, config={"budget_ms": budget_ms})
        ids.append(build(tmp_path))
    oldest, middle, newest = ((dist / f"notices/{one}.txt").read_bytes() for one in ids)
    assert "NumPy Developers" in entry_for(oldest, "numpy ")
    assert "Licence: MIT" in entry_for(oldest, "The model ")
    assert "Licence: ISC" in entry_for(middle, "The model ")
    assert "Licence: Apache-2.0" in entry_for(newest, "The model ")
    assert (dist / "NOTICES.txt").read_bytes() == newest
    prune(tmp_path, dist, 1, [ids[1]])
    assert {path.stem for path in dist.glob("notices/*")} == set(ids[1:])
