import gzip
import os
import socket
import ssl
from http.client import HTTPConnection, HTTPSConnection, RemoteDisconnected

import pytest
import trustme

from tierwise import TierwiseError
from tierwise.lab.devices import link as link_module
from tierwise.lab.devices.link import Link
from tierwise.lab.devices.server import Server, Site
from tierwise.lab.devices.tiers import Network
from tierwise.listening import is_own_host

SCRIPT = b"console.log(0123456789);"


@pytest.fixture
def site(tmp_path):
    files = {
        "dist/files/a.js": SCRIPT,
        "dist/files/a.js.gz": gzip.compress(SCRIPT),
        "dist/files/a.js.br": b"brotli",
        "dist/release.json": b"{}",
        "page/index.html": b"home",
        "page/caf\xe9/index.html": b"menu",
        "page/empty/.keep": b"",
        "page/.git/config": b"secret",
        "outside.txt": b"secret",
    }
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
    return Site({"/dist/": tmp_path / "dist", "/": tmp_path / "page"})


@pytest.fixture(params=[Server, Link])
def server(request, site):
    with request.param(site).running() as running:
        yield running


def ask(server, path, method="GET", body=None, **headers):
    connection = HTTPConnection("127.0.0.1", server.port, timeout=30)
    connection.request(method, path, body, {k.replace("_", "-"): v for k, v in headers.items()})
    with connection.getresponse() as response:
        return response.status, response.read(), response.headers


@pytest.mark.parametrize(
    ("wanted", "part", "named"),
    [("0-6", b"console", "0-6"), ("20-", b"89);", "20-23"), ("-2", b");", "22-23")],
)
def test_a_range_gives_that_part_of_the_file(server, wanted, part, named):
    status, body, headers = ask(server, "/dist/files/a.js", Range=f"bytes={wanted}")
    assert (status, body, headers["Content-Range"]) == (206, part, f"bytes {named}/24")


def test_a_range_past_the_end_is_refused(server):
    status, _, headers = ask(server, "/dist/files/a.js", Range="bytes=99-")
    assert (status, headers["Content-Range"]) == (416, "bytes */24")


def test_a_file_is_sent_again_only_once_it_has_changed(server, tmp_path):
    tag = ask(server, "/dist/release.json")[2]["ETag"]
    assert ask(server, "/dist/release.json", If_None_Match=tag)[:2] == (304, b"")
    (tmp_path / "dist/release.json").write_bytes(b"[1]")
    assert ask(server, "/dist/release.json", If_None_Match=tag)[:2] == (200, b"[1]")


@pytest.mark.parametrize(
    ("accepted", "encoding", "suffix"),
    [("gzip, br", "br", ".br"), ("gzip, br;q=0", "gzip", ".gz"), ("identity", None, "")],
)
def test_the_best_accepted_copy_is_sent(server, tmp_path, accepted, encoding, suffix):
    _, body, headers = ask(server, "/dist/files/a.js", Accept_Encoding=accepted)
    assert body == (tmp_path / f"dist/files/a.js{suffix}").read_bytes()
    names = ("Content-Encoding", "Content-Type", "Vary")
    assert [headers[name] for name in names] == [encoding, "text/javascript", "Accept-Encoding"]


def test_a_copy_that_is_older_than_its_file_is_not_sent(server, tmp_path):
    os.utime(tmp_path / "dist/files/a.js.gz", (0, 0))
    assert ask(server, "/dist/files/a.js", Accept_Encoding="gzip")[1] == SCRIPT


@pytest.mark.parametrize(
    ("path", "is_immutable", "is_shared"),
    [
        ("/dist/files/a.js", True, True),
        ("/dist/files/missing.js", False, True),
        ("/dist/release.json", False, True),
        ("/", False, False),
    ],
)
def test_only_pinned_files_last_and_only_the_release_is_shared(
    server, path, is_immutable, is_shared
):
    headers = ask(server, path)[2]
    [caching] = headers.get_all("Cache-Control")
    assert caching.endswith("immutable" if is_immutable else "no-cache")
    assert ("Access-Control-Allow-Origin" in headers) is is_shared
    assert headers["Cross-Origin-Embedder-Policy"] == "require-corp"


@pytest.mark.parametrize(
    "path",
    ["/.git/config", "/%2egit/config", "/../outside.txt", "/empty/", "/a%00", "/" + "a" * 300],
    ids=range(6),
)
def test_what_is_hidden_outside_or_absent_is_not_found(server, path):
    assert ask(server, path)[0] == 404


def test_a_folder_gives_its_index_page_at_the_address_with_a_slash(server):
    status, _, headers = ask(server, "/caf%C3%A9?table=2")
    assert (status, headers["Location"]) == (301, "caf%C3%A9/?table=2")
    assert ask(server, "/caf%C3%A9/")[:2] == (200, b"menu")


@pytest.mark.parametrize(
    ("name", "status"),
    [("localhost:1", 200), ("[::1]", 200), ("elsewhere.example", 403), ("", 403)],
)
def test_only_this_machines_names_are_answered(server, name, status):
    assert [ask(server, path, Host=name)[0] for path in ("/", "/dist/release.json")] == [status] * 2


def test_a_server_on_the_network_answers_to_addresses_and_its_own_names_alone():
    machine = socket.gethostname().partition(".")[0]
    for name in ("192.168.1.20:8000", "[fe80::1]:8000", f"{machine}.local:8000", "Tunnel.example"):
        assert is_own_host(name, "0.0.0.0", ["tunnel.example"])
    for name in ("elsewhere.example", "192.168.1.20.example", "localhost.example", "[", ""):
        assert not is_own_host(name, "0.0.0.0", ["tunnel.example"])
    assert not is_own_host("192.168.1.20:8000", "127.0.0.1")


def test_a_port_in_use_is_named(server, site):
    with pytest.raises(TierwiseError, match=f"{server.port}.*Choose another --port") as refusal:
        Server(site, port=server.port)
    assert refusal.value.code == "port_in_use"


def test_over_tls_a_connection_that_says_nothing_holds_nobody_up(site, tmp_path):
    authority, pem, trust = trustme.CA(), tmp_path / "tls.pem", ssl.create_default_context()
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    authority.configure_trust(trust)
    server = Server(site)
    server.use_tls(pem, pem)
    with server.running(), socket.create_connection(("127.0.0.1", server.port)):
        connection = HTTPSConnection("127.0.0.1", server.port, context=trust, timeout=30)
        connection.request("GET", "/")
        assert connection.getresponse().read() == b"home"
    assert server.url.startswith("https://")


def test_a_link_paces_and_counts_its_bytes_and_can_be_cut(site, tmp_path, monkeypatch):
    class Clock:
        now = 100.0

        def monotonic(self):
            return self.now

        def sleep(self, seconds):
            self.now += seconds

    clock = Clock()
    monkeypatch.setattr(link_module, "time", clock)
    (tmp_path / "dist/model").write_bytes(bytes(1_000_000))
    with Link(site, Network(mbps=4, latency_ms=500)).running() as link:
        assert len(ask(link, "/dist/model")[1]) == link.bytes_sent == 1_000_000
        assert clock.now == pytest.approx(102.5, abs=0.03)
        link.is_cut = True
        with pytest.raises(RemoteDisconnected):
            ask(link, "/dist/model")
        assert (ask(link, "/")[0], link.refused) == (200, 1)


def test_a_link_takes_posts_of_a_bounded_size_at_its_inboxes_alone(site):
    with Link(site).running() as link:
        link.inboxes["/inbox"] = lambda body: body.decode().upper()
        assert ask(link, "/inbox", "POST", b"hello")[:2] == (200, b"HELLO")
        assert ask(link, "/elsewhere", "POST", b"hello")[0] == 400
        assert ask(link, "/inbox", "POST", Content_Length="1000001")[0] == 400
