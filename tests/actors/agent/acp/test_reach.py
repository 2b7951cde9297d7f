import pytest

from stagedoor.actors.agent.acp.presets import PRESETS
from stagedoor.actors.agent.acp.reach import model_hosts

OTHERS = {"OPENAI_BASE_URL": "https://other.test", "API_BASE_URL": "https://app.test"}


@pytest.mark.parametrize(
    ("env", "settings", "hosts"),
    [
        (
            OTHERS,
            '{"env": {"DATABASE_URL": "https://db.test"}}',
            ["api.anthropic.com:443", "platform.claude.com:443"],
        ),
        ({"ANTHROPIC_BASE_URL": "http://me:key@localhost:11434/v1"}, "", ["localhost:11434"]),
        ({}, '{"env": {"ANTHROPIC_BASE_URL": "https://Gateway.test/a"}}', ["gateway.test:443"]),
        ({}, "# base_url = \"https://old.test\"\nbase_url = 'http://[::1]:8080'", ["[::1]:8080"]),
    ],
)
def test_only_its_own_models_hosts_are_allowed(env, settings, hosts):
    assert list(map(str, model_hosts(PRESETS["claude"], env, [settings]))) == hosts
