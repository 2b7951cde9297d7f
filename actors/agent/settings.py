"""The `[agents.NAME]` tables of the config."""

from typing import Annotated, Any

from msgspec import Meta, Struct, structs

from stagedoor.protocol.limits import Limits

Positive = Annotated[int, Meta(gt=0)]


class BaseSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, tag_field="kind"):
    pass


class ModelSettings(BaseSettings, frozen=True, kw_only=True):
    model: str
    base_url: str | None = None
    api_key_env: str | None = None
    context_tokens: Positive = 128_000
    max_output_tokens: Positive | None = None
    extra_body: dict[str, Any] = {}  # merged into each request: reasoning effort, temperature
    # Where the provider takes less than `[limits]` allows. 0 turns the kind off.
    image_base64_bytes: Annotated[int, Meta(ge=0)] | None = None
    pdf_base64_bytes: Annotated[int, Meta(ge=0)] | None = None
    request_base64_bytes: Positive | None = None
    attachments_per_message: Positive | None = None
    image_edge_pixels: Positive | None = None


class OpenAISettings(ModelSettings, frozen=True, kw_only=True, tag="openai"):
    pass


class AnthropicSettings(ModelSettings, frozen=True, kw_only=True, tag="anthropic"):
    pass


class AcpSettings(BaseSettings, frozen=True, kw_only=True, tag="acp"):
    command: Annotated[list[str], Meta(min_length=1)]
    env: dict[str, str] = {}
    writable: list[str] = []  # paths outside the workspace that it may write, such as its home folder
    pass_env: list[str] = []  # variables of the server's that hold its keys; no command sees them
    mode: str | None = None  # the agent's own mode in which it asks first; "" leaves its mode alone


class ScriptedSettings(BaseSettings, frozen=True, kw_only=True, tag="scripted"):
    """The demo's agent."""


AgentSettings = OpenAISettings | AnthropicSettings | AcpSettings | ScriptedSettings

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
