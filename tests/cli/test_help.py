import pytest
from typer.main import get_command
from typer.testing import CliRunner

from tierwise.cli.main import app


def commands(command, path=()):
    yield pytest.param(path, command, id=" ".join(path) or "tierwise")
    for name, below in getattr(command, "commands", {}).items():
        yield from commands(below, (*path, name))


def unwrapped(text):
    return "".join(text.split())


def help_of(path):
    outcome = CliRunner().invoke(app, [*path, "--help"], catch_exceptions=False)
    assert outcome.exit_code == 0
    return unwrapped(outcome.output)


@pytest.mark.parametrize(("path", "command"), list(commands(get_command(app))))
def test_help_shows_every_word_that_was_written(path, command):
    shown = help_of(path)
    written = [command.help, *(parameter.help or "" for parameter in command.params)]
    written += [below.help for below in getattr(command, "commands", {}).values()]
    assert [text for text in written if unwrapped(text) not in shown] == []


@pytest.mark.parametrize("text", ["See [model].", "repo[@rev][/file]", "A :cat: or *.onnx*"])
def test_no_help_is_read_as_markup(monkeypatch, text):
    [group] = app.registered_groups
    for command in (app.registered_commands[0], group.typer_instance.registered_commands[0]):
        monkeypatch.setattr(command, "help", text)
        monkeypatch.setattr(command, "short_help", text)
    for path in ([], ["init"], ["envelope"], ["envelope", "record"]):
        assert unwrapped(text) in help_of(path)
