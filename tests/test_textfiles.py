"""Any file that a command reads gets a result or a short error, never a traceback."""

import pytest

from tests.support.projects import tierwise_in_process
from tierwise import TierwiseError
from tierwise.cli.options import parse_settings
from tierwise.native.locate import read_document
from tierwise.textfiles import MAX_BYTES, read_json, read_toml, read_yaml

DIGITS, KEY = "9" * 5000, ".".join("a" * 2000)
LAUGHS = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


def from_a_url(path):
    return read_document(path.as_uri())


@pytest.mark.parametrize(
    ("read", "text", "cause"),
    [
        (read_toml, f"a = {DIGITS}", "number with hundreds of digits"),
        (read_toml, f"a = 0x{DIGITS}", "number with hundreds of digits"),
        (read_toml, f"{KEY} = 1", "nested over 64"),
        (read_toml, f"[{KEY}]", "nested over 64"),
        (read_toml, f"b = {{ {KEY} = 1 }}", "nested over 64"),
        (read_toml, "a = " + "[" * 5000, "nested over 64"),
        (read_yaml, "[" * 65 + "]" * 65, "nested over 64"),
        (read_yaml, "&a [*a]", "not valid YAML|nested over 64"),
        (read_yaml, 'a: "\\UFFFFFFFF"', "not valid YAML"),
        *(
            (read, text, cause)
            for read in (read_json, from_a_url)
            for text, cause in (
                (DIGITS, "number with hundreds of digits"),
                ("[" * 65 + "]" * 65, "nested over 64"),
                ("[" * 100_000, "nested over 64"),
                ('"café"', "not UTF-8"),
                ("{}" + " " * MAX_BYTES, "over 16 MB"),
            )
        ),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else None,
)
def test_a_file_is_refused_by_name(tmp_path, read, text, cause):
    (path := tmp_path / "mine").write_text(text, encoding="cp1252")
    with pytest.raises(TierwiseError, match=f"mine .*({cause})"):
        read(path)


def test_what_is_within_the_limits_is_read(tmp_path):
    (path := tmp_path / "file").write_text("[" * 64 + "]" * 64, encoding="utf-16")
    assert read_json(path) == from_a_url(path) != []
    path.write_text(f'a = """\n{"." * 100}"""\nb = "{KEY}" # {KEY}')
    assert read_toml(path)["b"] == KEY
    path.write_text(LAUGHS)
    assert len(read_yaml(path)) == 41


@pytest.mark.parametrize(
    "setting", [f"camera.width={DIGITS}", f"top_k={DIGITS}", f"{KEY}=1"], ids=len
)
def test_set_refuses_the_same(setting):
    with pytest.raises(TierwiseError, match="--set"):
        parse_settings([setting])


@pytest.mark.parametrize("value", ["2027-01-01", "[inf]", "nan"])
def test_a_setting_that_json_cannot_hold_is_refused(tmp_path, value):
    project = f'[model]\nsource = "a.onnx"\nsizes = [32]\n[config.settings]\na = {value}'
    (tmp_path / "tierwise.toml").write_text(project)
    assert "a page cannot read" in tierwise_in_process("build", cwd=tmp_path).stderr


@pytest.mark.parametrize("text", ["[]", "{}", '{"release": 5, "releases": 5}'])
@pytest.mark.parametrize("name", ["release.json", "history.json"])
def test_a_damaged_list_in_dist_is_named(tmp_path, name, text):
    (tmp_path / "dist/releases").mkdir(parents=True)
    (tmp_path / "dist/releases/a.json").write_text("{}")
    (tmp_path / "dist/release.json").write_text('{"release": "releases/a.json"}')
    (tmp_path / "dist" / name).write_text(text)
    outcome = tierwise_in_process("releases", cwd=tmp_path)
    assert (outcome.returncode, name in outcome.stderr) == (1, True)
