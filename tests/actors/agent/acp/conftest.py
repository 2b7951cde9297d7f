import pytest

from tests.actors.agent.acp.stage import Stage


@pytest.fixture
def stage(serve, tmp_path):
    return Stage(serve, tmp_path)
