"""A build from a clean checkout, with `--keep-deployed`."""

import gzip
import hashlib
import json
import shutil

import pytest
from werkzeug import Response

from tests.support import models
from tests.support.fleet import free_port
from tests.support.hosting import ScriptedServer, drop_connection
from tests.support.projects import CAT, edit_project, make_project, tierwise_in_process
from tierwise import TierwiseError
from tierwise.build.publish import earlier
from tierwise.build.publish.destination import prepare
from tierwise.build.publish.hosts import script_name, script_tag
from tierwise.lab.devices.server import Site
from tierwise.published import current_id, history

MODEL = b"a model" * 100
SHA256 = hashlib.sha256(MODEL).hexdigest()
URI = f"files/my model.{SHA256[:16]}.onnx"
SCRIPTS = [b"// an older loader", b"// the loader"]


def deploy(folder, *uris):
    """One release for each URI. Returns their ids."""
    pins = ({"uri": uri, "sha256": SHA256, "size": len(MODEL)} for uri in uris)
    releases = [json.dumps({"n": n, "of a later format": [pin]}) for n, pin in enumerate(pins)]
    ids = [hashlib.sha256(release.encode()).hexdigest() for release in releases]
    files = {f"releases/{id}.json": text for id, text in zip(ids, releases, strict=True)}
    files["history.json"] = json.dumps({"releases": ids, "scripts": [script_name(SCRIPTS[0])]})
    files["release.json"] = json.dumps({"release": f"releases/{ids[-1]}.json"})
    files |= {script_name(script): script.decode() for script in SCRIPTS}
    files |= {URI: MODEL.decode(), "tierwise.js": SCRIPTS[1].decode(), f"notices/{ids[0]}.txt": "©"}
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    return ids


def names_in(folder):
    found = (path for path in folder.rglob("*.*") if path.suffix not in (".gz", ".br"))
    return {path.relative_to(folder).as_posix() for path in found}


@pytest.fixture
def cdn(tmp_path):
    with ScriptedServer(Site({"/dist/": tmp_path / "cdn"})).running() as server:
        yield server


@pytest.fixture
def take(cdn, tmp_path):
    """Gives what was said."""
    (project := tmp_path / "app").mkdir()
    (project / "tierwise.toml").write_text('[model]\nsource = "a.onnx"\nsizes = [32]')

    def run(url=f"{cdn.url}/dist"):
        prepare(project, (said := []).append, deployed=url)
        return "\n".join(said)

    return run


def test_all_that_is_deployed_is_taken_once(take, cdn, tmp_path):
    ids = deploy(tmp_path / "cdn", URI, URI)
    zipped = Response(gzip.compress(MODEL), headers={"Content-Encoding": "gzip"})
    cdn.answers[".onnx"] = lambda _: zipped
    assert "Kept 2 earlier" in take() and "Kept 2 earlier" in take()
    dist = tmp_path / "app/dist"
    assert (history(dist), current_id(dist), (dist / URI).read_bytes()) == (ids, ids[1], MODEL)
    assert names_in(dist) == names_in(tmp_path / "cdn") | {f"ids/{id[:12]}.json" for id in ids}
    assert json.loads((dist / "history.json").read_text())["scripts"] == sorted(
        map(script_name, SCRIPTS)
    )
    assert sum(".onnx" in url for url in cdn.requests) == 1


def test_a_model_is_taken_from_models_url_and_one_that_is_gone_is_named(take, cdn, tmp_path):
    deploy(tmp_path / "cdn", URI)
    cdn.site.mounts["/models/"] = (tmp_path / "cdn/files").rename(tmp_path / "models")
    assert f"{URI} is not there" in take()
    edit_project(tmp_path / "app", config={"models_url": "/models"})
    assert "not there" not in take()
    assert (tmp_path / "app/dist" / URI).read_bytes() == MODEL


def test_the_baseline_that_the_config_names_is_taken_unless_dist_has_one(take, cdn, tmp_path):
    deploy(tmp_path / "cdn", URI)
    for elsewhere in ("../baseline.json", "/baseline.json", f"{cdn.url}/baseline.json"):
        edit_project(tmp_path / "app", config={"baseline": elsewhere})
        take()
    assert not any("baseline" in url for url in cdn.requests)
    edit_project(tmp_path / "app", config={"baseline": "baseline.json"})
    assert "baseline.json is not there" in take()
    for deployed in ("measured", "measured elsewhere"):
        (tmp_path / "cdn/baseline.json").write_text(deployed)
        take()
        assert (tmp_path / "app/dist/baseline.json").read_text() == "measured"


def test_a_first_deployment_is_told_from_a_host_that_is_away(take):
    assert "this release is the first" in take()
    with pytest.raises(TierwiseError, match="earlier releases cannot be kept"):
        take(f"http://127.0.0.1:{free_port()}/dist/")
    with pytest.raises(TierwiseError, match="whole address"):
        take("/dist/")


@pytest.mark.parametrize(
    ("part", "answer", "cause"),
    [
        (".json", lambda _: Response(status=403), "403.*without --keep-deployed"),
        (".json", b"<!doctype html>", "not the file that.*without --keep-deployed"),
        ("history", lambda _: Response(status=503), "503"),
        ("history", b'{"releases": ["../../a"]}', "history.json is not the file"),
        ("history", b'{"releases": [], "scripts": ["../a.js"]}', "history.json is not the file"),
        ("history", b"[" * 5000, "history.json is not the file"),
        ("history", json.dumps({"releases": [f"{n:064}" for n in range(201)]}), "over 200"),
        ("releases/", b"{}", "does not have the SHA-256"),
        ("releases/", lambda _: Response(status=404), "has none of them"),
        (script_name(SCRIPTS[0]), b"evil()", "does not have the SHA-256"),
        (".onnx", MODEL.upper(), "does not have the SHA-256"),
        (".onnx", MODEL * 2, "is over 700 bytes"),
        (".onnx", drop_connection, "cannot be kept"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_host_that_fails_stops_the_build(take, cdn, tmp_path, part, answer, cause):
    deploy(tmp_path / "cdn", URI)
    cdn.answers[part] = answer
    with pytest.raises(TierwiseError, match=cause):
        take()
    assert not (tmp_path / "app/dist").exists()


@pytest.mark.parametrize("start", ["../", "files/../../", "/tmp/", "files/..\\", "files/c:", ""])
def test_no_name_leads_out_of_the_folder(take, cdn, tmp_path, start):
    deploy(tmp_path / "cdn", f"{start}a.{SHA256[:16]}.onnx")
    with pytest.raises(TierwiseError, match="which no build writes"):
        take()
    assert not any(".onnx" in url for url in cdn.requests)


def test_the_bytes_of_all_files_have_a_limit(take, tmp_path, monkeypatch):
    deploy(tmp_path / "cdn", URI)
    monkeypatch.setattr(earlier, "MOST_BYTES", earlier.MAX_BYTES + 100)
    with pytest.raises(TierwiseError, match="--prune"):
        take()


def test_an_open_page_a_pinned_tag_and_a_rollback_survive_a_deploy_that_deletes(host, tmp_path):
    (first := tmp_path / "first").mkdir()
    source, model_keys = models.plain_classifier((1, 3, "h", "w")), {"sizes": [64, 32]}
    dist = make_project(first, source, model=model_keys, backends=["compiled"], min_agreement=0)
    old, hosting = current_id(dist), host(dist)
    # As an earlier Tierwise would have left it.
    script = (dist / "tierwise.js").read_bytes() + b"\n"
    for name in ("tierwise.js", script_name(script)):
        (dist / name).write_bytes(script)
    hosting.origin.answers["/page"] = (
        script_tag(script, f"{hosting.cdn.url}/dist/") + '<input id="file" type="file">'
    )
    agent = hosting.start(variant="fp32-32", optional_download_mb=0)

    left_out = shutil.ignore_patterns("dist", ".tierwise")
    checkout = shutil.copytree(first, tmp_path / "checkout", ignore=left_out)
    edit_project(checkout, model={"sizes": [48]})
    url = f"{hosting.cdn.url}/dist/"
    assert (
        tierwise_in_process("build", "--url", url, "--keep-deployed", cwd=checkout).returncode == 0
    )
    hosting.cdn.site.mounts = {"/dist/": checkout / "dist"}
    hosting.cdn.requests.clear()
    assert history(checkout / "dist") == [old, current_id(checkout / "dist")]

    agent.configure({"variant": "fp32-64"})
    assert agent.infer(CAT)["plan"]["variant"] == "fp32-64" and hosting.fetched("fp32-64")
    newcomer = host(checkout / "dist")
    newcomer.origin.answers["/page"] = hosting.origin.answers["/page"]
    rolled_back = newcomer.start(release=old[:12])
    assert (rolled_back.explain()["release"], bool(rolled_back.infer(CAT))) == (old, True)
