import subprocess
import sys

from stagedoor.actors.agent.catalog import Catalog
from stagedoor.actors.agent.settings import OpenAISettings, ScriptedSettings
from stagedoor.protocol.limits import Limits


def test_keys_imply_agents_after_the_configured_ones():
    environ = {"OPENAI_API_KEY": "a", "ANTHROPIC_API_KEY": "b", "OPENAI_MODEL": "mine"}
    environ["OPENAI_BASE_URL"] = "http://127.0.0.1:1/v1"
    catalog = Catalog({"demo": ScriptedSettings()}, environ, Limits())
    assert [(info.name, info.kind) for info in catalog.infos()] == [
        ("demo", "scripted"),
        ("anthropic", "anthropic"),
        ("openai", "openai"),
    ]
    implied = catalog.settings["openai"]
    assert (implied.model, implied.base_url) == ("mine", "http://127.0.0.1:1/v1")


def test_the_config_wins_and_a_blank_key_is_none():
    mine = OpenAISettings(model="mine", api_key_env="MY_KEY")
    catalog = Catalog({"openai": mine}, {"OPENAI_API_KEY": "a", "ANTHROPIC_API_KEY": " "}, Limits())
    assert catalog.settings == {"openai": mine}
    assert catalog.secret_names() == ["ANTHROPIC_API_KEY", "MY_KEY", "OPENAI_API_KEY"]


def test_heavy_libraries_wait_until_they_are_needed():
    modules = "stagedoor.actors.agent.catalog, stagedoor.actors.agent.builtin.agent"
    code = f"import sys, {modules}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"PIL", "httpx2", "mcp"} & set(loaded.split())
