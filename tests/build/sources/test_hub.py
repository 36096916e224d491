"""Only the hub's own word that a file does not exist is taken to mean so."""

import hashlib
import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest
from huggingface_hub import constants

from tests.support.models import plain_classifier
from tierwise import TierwiseError
from tierwise.build.project import load_project
from tierwise.build.scaffold import init

COMMIT = "a" * 40
SOURCE = f"hf://some/model@{COMMIT}/model.onnx"
PROCESSOR = "preprocessor_config.json"
STATED = {"do_normalize": True, "image_mean": [0.1, 0.2, 0.3], "image_std": [0.5, 0.5, 0.5]}


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """The files of a hub on loopback. A number is an HTTP status, and 0 drops the connection.
    With an answer for "*", it is a mirror, which sends no error codes."""
    files = {"model.onnx": plain_classifier().SerializeToString()}

    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            found = files.get(self.path.rpartition("/")[2], files.get("*", 404))
            status, body = (found, b"") if isinstance(found, int) else (200, found)
            if not status:
                return
            self.send_response(status)
            self.send_header("X-Repo-Commit", COMMIT)
            self.send_header("ETag", hashlib.sha256(body).hexdigest())
            self.send_header("Content-Length", str(len(body)))
            if status == 404 and "*" not in files:
                self.send_header("X-Error-Code", "EntryNotFound")
            self.end_headers()
            self.wfile.write(body if self.command == "GET" else b"")

        do_HEAD = do_GET  # noqa: N815

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", url)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
        monkeypatch.setattr("time.sleep", lambda _: None)  # the client waits between its tries
        yield files
        server.shutdown()


@pytest.mark.parametrize("failure", [503, 429, 403, 0])
def test_a_hub_that_fails_stops_init_until_it_answers_again(hub, tmp_path, failure):
    hub[PROCESSOR] = failure
    with pytest.raises(TierwiseError, match=f"Could not fetch .*{PROCESSOR}: .*{failure or ''}"):
        init(tmp_path, SOURCE, "classify", None)
    assert not (tmp_path / "tierwise.toml").exists()
    hub[PROCESSOR] = json.dumps(STATED).encode()
    init(tmp_path, SOURCE, "classify", None)
    assert list(load_project(tmp_path).model.input.mean) == STATED["image_mean"]


def test_a_mirrors_plain_404_is_a_missing_file(hub, tmp_path):
    hub["*"] = 404
    assumed, *_ = init(tmp_path, SOURCE, "classify", None, preprocess="usual")
    assert "mean" in assumed


def test_what_the_hub_once_said_is_missing_needs_no_second_answer(hub, tmp_path):
    init(tmp_path / "first", SOURCE, "classify", None, preprocess="usual")
    hub["*"] = 503
    init(tmp_path / "second", SOURCE, "classify", None, preprocess="usual")
    assert load_project(tmp_path / "second") == load_project(tmp_path / "first")
