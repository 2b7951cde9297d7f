"""The `[agents.NAME]` and `[mcp.NAME]` tables of the config."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, structs

from stagedoor.protocol.limits import Limits
from stagedoor.runtime.sandbox.hosts import check_rules

Positive = Annotated[int, Meta(gt=0)]

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
# What chat completions take and the Responses API refuses.
CHAT_ONLY_OPTIONS = frozenset(
    [
        "audio",
        "frequency_penalty",
        "function_call",
        "functions",
        "logit_bias",
        "logprobs",
        "max_completion_tokens",
        "max_tokens",
        "messages",
        "modalities",
        "n",
        "prediction",
        "presence_penalty",
        "reasoning_effort",
        "response_format",
        "seed",
        "stop",
        "verbosity",
        "web_search_options",
    ]
)


def _check_headers(headers: Mapping[str, str]) -> None:
    """A value may be a key, so no error quotes it."""
    for name, value in headers.items():
        if not _HEADER_NAME.fullmatch(name):
            raise ValueError("the name of a header takes only letters, digits and marks such as `-`")
        if not (value.isascii() and value.isprintable() and value == value.strip()):
            raise ValueError(f"the header `{name}` must be one line of ASCII, with no space at its ends")


class BaseSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, tag_field="kind"):
    pass


class ModelSettings(BaseSettings, frozen=True, kw_only=True):
    model: str
    base_url: str | None = None
    api_key_env: str | None = None
    headers: dict[str, str] = {}
    context_tokens: Positive = 128_000
    max_output_tokens: Positive | None = None
    extra_body: dict[str, Any] = {}  # merged into each request: reasoning effort, temperature
    # Where the provider takes less than `[limits]` allows. 0 turns the kind off.
    image_base64_bytes: Annotated[int, Meta(ge=0)] | None = None
    pdf_base64_bytes: Annotated[int, Meta(ge=0)] | None = None
    request_base64_bytes: Positive | None = None
    attachments_per_message: Positive | None = None
    image_edge_pixels: Positive | None = None

    def __post_init__(self) -> None:
        _check_headers(self.headers)


class OpenAISettings(ModelSettings, frozen=True, kw_only=True, tag="openai"):
    api: Literal["responses", "chat"] | None = None

    @property
    def uses_responses(self) -> bool:
        if self.api:
            return self.api == "responses"
        return not self.base_url and CHAT_ONLY_OPTIONS.isdisjoint(self.extra_body)


class AnthropicSettings(ModelSettings, frozen=True, kw_only=True, tag="anthropic"):
    pass


class AcpSettings(BaseSettings, frozen=True, kw_only=True, tag="acp"):
    command: Annotated[list[str], Meta(min_length=1)]
    env: dict[str, str] = {}
    writable: list[str] = []  # paths outside the workspace that it may write, such as its home folder
    pass_env: list[str] = []  # variables of the server's that hold its keys; no command sees them
    hosts: list[str] = []  # that it reaches unasked behind the gate, besides its model's
    mode: str | None = None  # the agent's own mode in which it asks first; "" leaves its mode alone
    assume_version_1: bool = False  # it names a later version of the protocol, and speaks the first

    def __post_init__(self) -> None:
        check_rules(self.hosts)


class ScriptedSettings(BaseSettings, frozen=True, kw_only=True, tag="scripted"):
    """The demo's agent."""


AgentSettings = OpenAISettings | AnthropicSettings | AcpSettings | ScriptedSettings


_SECRET_HEADER = re.compile("authorization|key|token|secret", re.IGNORECASE)


class McpSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A server of tools: a `command` that speaks MCP on stdio, or a `url`."""

    command: list[str] = []
    env: dict[str, str] = {}
    pass_env: list[str] = []  # variables of the server's that hold its keys; no command sees them
    url: str | None = None
    headers: dict[str, str] = {}
    api_key_env: str | None = None  # sent as a bearer token
    wait_seconds: Annotated[float, Meta(ge=0)] = 15  # for its tools, before a turn goes on without them
    timeout_seconds: Annotated[float, Meta(gt=0)] = 300  # for one call

    def __post_init__(self) -> None:
        if bool(self.command) == (self.url is not None):
            raise ValueError("give either `command` or `url`")
        if self.url is None and (self.headers or self.api_key_env):
            raise ValueError(
                "`headers` and `api_key_env` go with a `url`; a command takes `env` and `pass_env`"
            )
        if self.url is not None and (self.env or self.pass_env):
            raise ValueError(
                "`env` and `pass_env` go with a `command`; a URL takes `headers` and `api_key_env`"
            )
        if self.url is not None and not self.url.startswith(("http://", "https://")):
            raise ValueError("`url` must start with http:// or https://")
        _check_headers(self.headers)

    def key_problem(self, environ: Mapping[str, str]) -> str | None:
        if self.api_key_env and not ((key := self._key(environ)) and key.isascii() and key.isprintable()):
            return f"set {self.api_key_env} to its key in the server's environment"
        return None

    def variables(self, environ: Mapping[str, str]) -> dict[str, str]:
        """The environment for a `command`, or the headers for a `url`."""
        if self.url is None:
            return self._passed(environ) | self.env
        if (key := self._key(environ)) and "authorization" not in map(str.lower, self.headers):
            return {"Authorization": f"Bearer {key}", **self.headers}
        return self.headers

    def secrets(self, environ: Mapping[str, str]) -> list[str]:
        headers = [value for name, value in self.headers.items() if _SECRET_HEADER.search(name)]
        without_scheme = [value.rpartition(" ")[2] for value in headers]
        return [*filter(None, (self._key(environ), *self._passed(environ).values(), *without_scheme))]

    def _key(self, environ: Mapping[str, str]) -> str:
        return environ.get(self.api_key_env or "", "").strip()

    def _passed(self, environ: Mapping[str, str]) -> dict[str, str]:
        names = (name for name in self.pass_env if name in environ and not name.startswith("STAGEDOOR_"))
        return {name: environ[name] for name in names}


_PROVIDER_LIMITS = (
    "image_base64_bytes",
    "pdf_base64_bytes",
    "request_base64_bytes",
    "attachments_per_message",
    "image_edge_pixels",
)


def provider_limits(limits: Limits, settings: AgentSettings | None) -> Limits:
    """`limits`, lowered to what the agent's provider takes."""
    if not isinstance(settings, ModelSettings):
        return limits
    lower = {
        name: min(value, getattr(limits, name))
        for name in _PROVIDER_LIMITS
        if (value := getattr(settings, name)) is not None
    }
    return structs.replace(limits, **lower) if lower else limits
