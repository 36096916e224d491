import sys
import zipfile
from types import SimpleNamespace

import huggingface_hub
import pytest

from tests.support.tflite_models import small_model, zipped
from tierwise.build.convert.tflite import archive
from tierwise.build.convert.tflite.convert import tflite_to_onnx
from tierwise.build.sources.fetch import fetch_source, hash_file
from tierwise.errors import TierwiseError
from tierwise.lab.devices.server import Server, Site

PALM, HAND = small_model(1), small_model(2, files={"labels.txt": "a\nb\nc"})
INNER = zipped({"hand.tflite": HAND})
BUNDLE = zipped({"palm.tflite": PALM, "landmarks.task": INNER}, start=b"\0\0")


def loaded(folder, content, name="m.task", fragment=""):
    (folder / name).write_bytes(content)
    return fetch_source(name + fragment, folder).load()


@pytest.mark.parametrize(
    ("content", "name", "fragment"),
    [
        (HAND, "m.tflite", ""),
        (HAND, "download", ""),
        (HAND, "take#2.tflite", ""),
        (INNER, "m.task", ""),
        (zipped({"a.task": INNER, "geometry.binarypb": b"\1\2"}), "download", ""),
        (
            zipped(
                {"m/1.tflite": HAND, "__MACOSX/m/._1.tflite": b"\0\5\26\7"},
                method=zipfile.ZIP_DEFLATED,
            ),
            "m.zip",
            "",
        ),
        (BUNDLE, "m.task", "#hand.tflite"),
        (BUNDLE, "download", "#landmarks.task/hand.tflite"),
    ],
    ids=range(8),
)
def test_a_model_is_found_by_its_content(tmp_path, content, name, fragment):
    assert loaded(tmp_path, content, name, fragment) == tflite_to_onnx(HAND, "m")


def test_a_member_is_picked_from_a_url_and_the_hash_is_the_bundle_s(tmp_path, monkeypatch):
    monkeypatch.setenv("TIERWISE_CACHE", str(tmp_path / "cache"))
    (tmp_path / "m.task").write_bytes(BUNDLE)
    with Server(Site({"/": tmp_path})).running() as server:
        address = f"http://127.0.0.1:{server.port}/m.task#palm.tflite"
        source = fetch_source(address, tmp_path)
    assert (source.address, source.sha256) == (address, hash_file(tmp_path / "m.task"))
    assert source.load() == tflite_to_onnx(PALM, "m")


def test_a_hub_repository_s_only_bundle_is_found_and_pinned(tmp_path, monkeypatch):
    (tmp_path / "blob").write_bytes(BUNDLE)
    files = [SimpleNamespace(rfilename=name) for name in ("README.md", "m.task")]
    monkeypatch.setattr(
        huggingface_hub,
        "model_info",
        lambda *_, **__: SimpleNamespace(sha="a" * 40, siblings=files),
    )
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *_, **__: tmp_path / "blob")
    source = fetch_source("hf://maker/hands#palm.tflite", tmp_path)
    assert source.address == f"hf://maker/hands@{'a' * 40}/m.task#palm.tflite"
    assert source.load() == tflite_to_onnx(PALM, "m")


def nested(depth):
    return zipped({"a.task": nested(depth - 1)}) if depth else HAND


REFUSALS = {
    "several": (
        BUNDLE,
        "",
        "holds several models. It has landmarks.task/hand.tflite, palm.tflite. Name one, as in m.task#landmarks.task/hand.tflite.",
    ),
    "misnamed": (
        BUNDLE,
        "#foot.tflite",
        "no single model named foot.tflite. It has landmarks.task/hand.tflite, palm.tflite.",
    ),
    "none": (zipped({"data.pkl": b"weights"}), "", "no TFLite model in it"),
    "no bundle": (HAND, "#hand.tflite", "Leave out #hand.tflite"),
    "cut early": (BUNDLE[:500], "", "cut short"),
    "cut after an inner bundle": (BUNDLE[:-30], "", "cut short"),
    "a changed byte": (
        BUNDLE[:300] + bytes([BUNDLE[300] ^ 1]) + BUNDLE[301:],
        "#palm.tflite",
        "Bad CRC",
    ),
    "deep": (nested(5), "", "which no model bundle does"),
    "crowded": (
        zipped(dict.fromkeys(map(str, range(1001)), b"")),
        "",
        "which no model bundle does",
    ),
    "bzip2": (
        zipped({"a.tflite": HAND}, method=zipfile.ZIP_BZIP2),
        "",
        "a method that bundles do not use",
    ),
    "pointer": (b"version https://git-lfs.github.com/spec/v1\n", "#hand.tflite", "git lfs pull"),
    "a web page": (b"<!doctype html>", "", "is not a TFLite model or bundle. Fetch it again."),
    "empty": (b"", "", "is not a TFLite model or bundle"),
}


@pytest.mark.parametrize("case", REFUSALS)
def test_a_bad_bundle_is_refused_by_its_cause(tmp_path, case):
    content, fragment, cause = REFUSALS[case]
    with pytest.raises(TierwiseError) as caught:
        loaded(tmp_path, content, fragment=fragment)
    assert cause in str(caught.value)


@pytest.mark.parametrize(
    ("start", "limit"),
    [(b"", "LARGEST_UNPACKED_BYTES"), (PALM, "LARGEST_TEXT_BYTES")],
    ids=["bundle", "labels"],
)
def test_a_zip_bomb_is_refused_before_it_is_unpacked(tmp_path, monkeypatch, start, limit):
    monkeypatch.setattr(archive, limit, 100_000)
    monkeypatch.setattr(archive, "_read", None)
    with pytest.raises(TierwiseError, match=r"unpacks? to over"):
        loaded(tmp_path, zipped({"labels.txt": bytes(100_001)}, start, zipfile.ZIP_DEFLATED))


def test_a_machine_without_litert_is_told_what_to_do(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "tierwise.build.convert.tflite.convert", None)
    with pytest.raises(TierwiseError, match="pip install ai-edge-litert"):
        loaded(tmp_path, HAND)
