"""Real agents, found on PATH by their presets, with a throwaway home and a scripted model on loopback."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.model import ModelServer, Reply, call

INSTALLED = Path(__file__).resolve().parents[2] / "build" / "agents"


@dataclass
class Tools:
    """An agent's names for its tools and their arguments."""

    read: str
    write: str
    edit: str
    shell: str
    path: str = "file_path"
    old: str = "old_string"
    new: str = "new_string"


TOOLS = {
    "claude": Tools("Read", "Write", "Edit", "Bash"),
    "qwen": Tools("read_file", "write_file", "edit", "run_shell_command"),
    "opencode": Tools("read", "write", "edit", "bash", "filePath", "oldString", "newString"),
}


def claude(url, home):
    return {
        "ANTHROPIC_BASE_URL": url.removesuffix("/v1"),
        "ANTHROPIC_API_KEY": "no-key",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "DISABLE_TELEMETRY": "1",
        "DISABLE_AUTOUPDATER": "1",
    }


def qwen(url, home):
    settings = {
        "general": {"enableAutoUpdate": False},
        "ui": {"enableFollowupSuggestions": False},
        "privacy": {"usageStatisticsEnabled": False},
        "telemetry": {"enabled": False},
        "memory": {"enableManagedAutoMemory": False, "enableManagedAutoDream": False},
    }
    (home / ".qwen").mkdir()
    (home / ".qwen" / "settings.json").write_text(json.dumps(settings))
    return {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "no-key", "OPENAI_MODEL": "scripted"}


def opencode(url, home):
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": url, "apiKey": "scripted"},
        "models": {"scripted": {"limit": {"context": 100_000, "output": 4000}}},
    }
    config = {"model": "local/scripted", "provider": {"local": provider}, "enabled_providers": ["local"]}
    config |= {"autoupdate": False, "share": "disabled"}
    off = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS")
    env = {f"OPENCODE_DISABLE_{name}": "1" for name in off}
    return env | {"OPENCODE_CONFIG_CONTENT": json.dumps(config), "npm_config_offline": "true"}


class RealAgent:
    """Scripts the model in the agent's own tools. Requests for a title or a summary take no step."""

    def __init__(self, name, root, model):
        self.name = name
        self.requests = []
        self._tools = TOOLS[name]
        self._root = root
        self._steps = []
        model.default = self._answer

    def will(self, *steps):
        self._steps = list(steps)

    def read(self, path):
        return lambda: call(self._tools.read, **self._at(path))

    def write(self, path, content):
        return lambda: call(self._tools.write, **self._at(path), content=content)

    def edit(self, path, old, new):
        texts = {self._tools.old: old, self._tools.new: new}
        return lambda: call(self._tools.edit, **self._at(path), **texts)

    def shell(self, command):
        return lambda: call(self._tools.shell, command=command, description="A scripted command")

    def _at(self, path):
        """On a machine with no overlay, the agent knows the workspace by the path of its copy."""
        root = next(self.server.state.glob(f"drafts/*/copy/{self._root.name}"), self._root)
        return {self._tools.path: str(root / path)}

    def _answer(self, request):
        if self._tools.shell not in request.tools:
            return Reply("A title")
        self.requests.append(request)
        step = self._steps.pop(0) if self._steps else Reply("All done.")
        return step if isinstance(step, Reply) else Reply(calls=[step()])


@pytest.fixture(params=[claude, qwen, opencode])
def agent(request, root, serve, monkeypatch):
    assert (INSTALLED / "installed").exists(), "run `make test-agents`, which installs the agents"
    monkeypatch.setattr(
        "tests.support.model.check", lambda request: None
    )  # those rules are for our own agent
    for name in list(os.environ):
        if not name.startswith(("HOME", "PATH", "XDG_", "LANG", "LC_", "LD_LIBRARY_PATH", "PYTEST_")):
            monkeypatch.delenv(name)
    with ModelServer() as model:
        folders = [INSTALLED / "node" / "bin", INSTALLED / "node_modules" / ".bin", os.environ["PATH"]]
        env = request.param(model.url, Path(os.environ["HOME"]))
        agent = RealAgent(request.param.__name__, root, model)
        agent.server = serve(env={**env, "PATH": os.pathsep.join(map(str, folders))})
        yield agent
        agent.server.stop()
