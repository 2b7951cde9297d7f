"""The hosts that an agent behind the network gate reaches unasked: its model's, and its MCP servers'."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from urllib.parse import urlsplit

from stagedoor.actors.agent.acp.presets import Preset
from stagedoor.runtime.sandbox.hosts import Host, parse_host

# As a variable or in a settings file: `OPENAI_BASE_URL=…`, `"baseURL": "…"`, `base_url = "…"`.
_BASE_URL = re.compile(r"""(?<![a-z])base_?url["']?\s*[:=]\s*["']?(https?://[^\s"',]+)""", re.IGNORECASE)
_COMMENT = re.compile(r"^\s*(#|//).*", re.MULTILINE)


def model_hosts(preset: Preset, env: Mapping[str, str], settings: Iterable[str]) -> list[Host]:
    """Those that the person has named, or else its provider's.

    `settings` are the texts of the person's own files, since a workspace's could name any host.
    """
    texts = [*(f"{name}={env[name]}" for name in preset.base_urls if name in env), *settings]
    named = hosts_of(url for text in texts for url in _BASE_URL.findall(_COMMENT.sub("", text)))
    return named or [Host(name, 443) for name in preset.hosts]


def hosts_of(urls: Iterable[str]) -> list[Host]:
    hosts = []
    for url in urls:
        with suppress(ValueError):
            parts = urlsplit(url)
            hosts.append(parse_host(parts.netloc.rpartition("@")[2], 443 if parts.scheme == "https" else 80))
    return list(dict.fromkeys(hosts))
