import pytest

from tests.support.model import ModelServer


@pytest.fixture
def model():
    with ModelServer() as model:
        yield model


@pytest.fixture
def agent_server(serve, model):
    """A server whose agent is the scripted model."""
    return serve(model.config())
