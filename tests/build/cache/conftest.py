import pytest

from tierwise.build.cache.entries import Entry


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """The folder of an empty cache."""
    monkeypatch.setenv("TIERWISE_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("TIERWISE_NO_CACHE")
    return tmp_path / "cache/builds"


@pytest.fixture
def stored(monkeypatch):
    """The names of the steps whose results have been stored."""
    names, store = [], Entry.store

    def spy(entry, fill):
        names.append(entry._name.rpartition("-")[0])
        return store(entry, fill)

    monkeypatch.setattr(Entry, "store", spy)
    return names
