import pytest

from tierwise.build.project import load_project


@pytest.mark.parametrize(
    ("keys", "resize"),
    [
        ('task = "detect"', "stretch"),
        ('task = "segment"\ninput = { color = "BGR" }', "stretch"),
        ('task = "detect"\ninput = { resize = "crop" }', "crop"),
        ('task = "segment"\ninput = { crop_fraction = 0.9 }', "crop"),
        ("", "crop"),
    ],
)
def test_a_model_that_locates_things_sees_the_edges_unless_told_otherwise(tmp_path, keys, resize):
    other = '[[more_models]]\nname = "lite"\nsource = "lite.onnx"'
    text = f'[model]\nsource = "model.onnx"\nsizes = [64]\n{keys}\n{other}'
    (tmp_path / "tierwise.toml").write_text(text)
    assert [entry.input.resize for entry in load_project(tmp_path).entries] == [resize] * 2
