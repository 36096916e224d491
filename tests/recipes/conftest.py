import pytest

from tests.support.people import save_with_answers
from tierwise.build.builder import build
from tierwise.build.recipes import init_recipe


@pytest.fixture(scope="session")
def recipe(made_once):
    """Gives a recipe's project, built, with MediaPipe's answers to its scenes in `scenes/`."""

    def get(name):
        def make(folder):
            init_recipe(folder, name)
            build(folder)
            (folder / "scenes").mkdir()
            save_with_answers(name, folder / "scenes")

        return made_once(f"recipe-{name}", make)

    return get
