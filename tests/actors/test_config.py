"""Mistakes in the config file, and what is said about them."""

import pytest

from stagedoor.actors.server.config import load_config
from stagedoor.runtime.config import StartError

AGENT = '[agents.mine]\nkind = "openai"\nmodel = "m"\n'


@pytest.fixture
def load(tmp_path):
    def load(text):
        (path := tmp_path / "config.toml").write_bytes(text.encode())
        return load_config(path, required=True)

    return load


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[limit]", "did you mean `limits`"),
        ("pending_total = 3", "belongs under [limits]"),
        ("[server]\nallow = []", "belongs under [shell]"),
        ("[shell]\nalow = []", "did you mean `allow`"),
        ("[server]\nport = 1", "[server] has no key `port`"),
        ("[limits]\ncommand_seconds = inf", "`command_seconds` cannot be inf"),
        ("[limits]\r\npending_total =\u00a07", "no-break space (U+00A0)"),
        ("[view]\nkind = “copy”", "left double quotation mark"),
        ("[view]\nkind =\n", "line 2"),
        ("[view]\nkind =", "end of document"),
        ("limits = 3", "$.limits"),
        ('[agents]\nkind = "openai"', "[agents.local]"),
        ('[agents.mine]\nkind = "ollama"', '[agents.mine]: `kind` must be "openai"'),
        ('[agents.mine]\nmodel = "m"', '[agents.mine]: `kind` must be "openai"'),
        ('[agents.gpt-4.1]\nkind = "openai"\nmodel = "m"', '[agents."gpt-4.1"]'),
        (AGENT + 'api_key = "x"', "did you mean `api_key_env`"),
        (AGENT + "api_key_env = 3", "api_key_env"),
    ],
)
def test_a_mistake_is_named_with_its_remedy(load, text, cause):
    with pytest.raises(StartError) as refused:
        load(text)
    assert cause in str(refused.value)


@pytest.mark.parametrize("key", ["sk-proj-abcdef", "gsk_" + "aB3" * 17, "AIzaSy" + "x7" * 16, "0f" * 16])
def test_a_key_in_place_of_its_variable_is_refused_and_not_repeated(load, key):
    with pytest.raises(StartError, match="name of an environment variable") as refused:
        load(f'{AGENT}api_key_env = "{key}"')
    assert key not in str(refused.value)


@pytest.mark.parametrize("name", ["MY_KEY", "openrouter_key_2", "AZURE_OPENAI_GPT4O_EASTUS2_API_KEY"])
def test_a_variable_need_not_be_set_yet(load, name):
    assert load(f'{AGENT}api_key_env = "{name}"').agents["mine"].api_key_env == name
