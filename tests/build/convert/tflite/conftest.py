import pytest

from tierwise.build.convert.tflite import check, interpreter


@pytest.fixture(autouse=True)
def litert_in_this_process(monkeypatch):
    """Starting a process for each of these many models would take most of their time."""
    monkeypatch.setattr(check, "interpret_apart", interpreter.interpret)
