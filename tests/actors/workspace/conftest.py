import pytest

from tests.actors.workspace.driver import Project


@pytest.fixture
def project(root):
    return Project(root)
