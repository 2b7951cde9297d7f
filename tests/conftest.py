import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support.model import ModelServer
from tests.support.server import Server

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def own_folders(tmp_path, monkeypatch):
    """No test sees the user's state, config, keys or installed agents."""
    for name in ("XDG_STATE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME", "HOME"):
        folder = tmp_path / "home" if name == "HOME" else tmp_path / "home" / name.lower()
        folder.mkdir(parents=True, exist_ok=True)
        monkeypatch.setenv(name, str(folder))
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "ANTHROPIC_", "STAGEDOOR_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("STAGEDOOR_NO_PRESETS", "1")


@pytest.fixture
def root(tmp_path):
    """An empty project folder."""
    folder = tmp_path / "project"
    folder.mkdir()
    return folder.resolve()


@pytest.fixture
def serve(tmp_path, root):
    """`serve(config_text, args=..., env=...)` starts a real server on `root`, and ends it after the test."""
    servers = []

    def start(config="", **options):
        home = Path(tempfile.mkdtemp(prefix="server-", dir=tmp_path))
        options.setdefault("roots", [root])
        server = Server(home, config=config, **options)
        servers.append(server)
        server.start()
        return server

    yield start
    for server in servers:
        server.stop()
        print(server.log)
        shutil.rmtree(server.state, ignore_errors=True)


@pytest.fixture
def server(serve):
    return serve()


@pytest.fixture
def model():
    """A scripted model server. A test that expects it to refuse a request takes that out of `refusals`."""
    with ModelServer() as server:
        yield server
    assert not server.refusals
