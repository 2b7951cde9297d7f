import pytest

from tests.support.model import ModelServer


@pytest.fixture
def model():
    with ModelServer() as model:
        yield model


@pytest.fixture
def agent_server(serve, model, root, monkeypatch):
    """A server whose agent is the scripted model. Commands are run in its project."""
    monkeypatch.chdir(root)
    return serve(model.config())
