"""The parts of an agent's messages that Stagedoor reads. Other fields are ignored."""

from typing import Annotated, Any

from msgspec import Meta, Struct, field

from stagedoor.protocol.shapes import Answer

VERSION = 1
INVALID_PARAMS, METHOD_NOT_FOUND, INTERNAL_ERROR = -32602, -32601, -32603
REQUEST_CANCELLED, AUTH_REQUIRED, NOT_FOUND = -32800, -32000, -32002

Count = Annotated[int, Meta(ge=0, lt=2**53)]
Bound = Annotated[int, Meta(gt=-(2**53), lt=2**53)] | float | None


class Shape(Struct, kw_only=True, rename="camel"):
    meta: dict[str, Any] | None = field(default=None, name="_meta")


class Exact(Shape, kw_only=True):
    """It is carried out, so no part of it may be dropped."""


class McpCapabilities(Shape, kw_only=True):
    http: bool = False


class PromptCapabilities(Shape, kw_only=True):
    image: bool = False
    embedded_context: bool = False


class Capabilities(Shape, kw_only=True):
    load_session: bool = False
    prompt_capabilities: PromptCapabilities = field(default_factory=PromptCapabilities)
    mcp_capabilities: McpCapabilities = field(default_factory=McpCapabilities)


class AuthMethod(Shape, kw_only=True):
    name: str = ""
    description: str | None = None


class Initialized(Shape, kw_only=True):
    protocol_version: int
    agent_capabilities: Capabilities = field(default_factory=Capabilities)
    auth_methods: list[AuthMethod] = []

    @property
    def can_steer(self) -> bool:
        steering = (self.meta or {}).get("steering")
        return isinstance(steering, dict) and steering.get("supported") is True


class Mode(Shape, kw_only=True):
    id: str
    name: str = ""
    description: str | None = None


class Modes(Shape, kw_only=True):
    current_mode_id: str
    available_modes: list[Mode] = []


class Model(Shape, kw_only=True):
    model_id: str
    name: str = ""
    description: str | None = None


class Models(Shape, kw_only=True):
    current_model_id: str
    available_models: list[Model] = []


class ConfigValue(Shape, kw_only=True):
    value: str | None = None
    name: str = ""
    description: str | None = None


class ConfigGroup(ConfigValue, kw_only=True):
    """A value, or else a group of them."""

    options: list[ConfigValue] = []


class ConfigOption(Shape, kw_only=True):
    id: str
    type: str
    current_value: str
    name: str = ""
    category: str | None = None
    options: list[ConfigGroup] = []


class SessionState(Shape, kw_only=True):
    modes: Modes | None = None
    models: Models | None = None
    config_options: list[ConfigOption] | None = None


class CommandInput(Shape, kw_only=True):
    hint: str = ""


class Command(Shape, kw_only=True):
    name: str
    description: str = ""
    input: CommandInput | None = None


class Commands(Shape, kw_only=True):
    available_commands: list[Command] = []


class NewSession(SessionState, kw_only=True):
    session_id: str


class Tokens(Shape, kw_only=True):
    input_tokens: Count = 0
    output_tokens: Count = 0
    cached_read_tokens: Count | None = None
    cached_write_tokens: Count | None = None
    total_tokens: Count = 0


class Stopped(Shape, kw_only=True):
    stop_reason: str
    usage: Any = None


class Steered(Shape, kw_only=True):
    outcome: str = ""


class Block(Shape, kw_only=True):
    type: str = "text"
    text: str = ""
    uri: str | None = None

    @property
    def shown(self) -> str:
        return self.text if self.type == "text" else f"[{self.uri or self.type}]"


class Chunk(Shape, kw_only=True):
    content: Block
    message_id: str | None = None


class Step(Shape, kw_only=True):
    content: str
    status: str = "pending"


class Plan(Shape, kw_only=True):
    entries: list[Step] = []


class ContextUse(Shape, kw_only=True):
    used: Count
    size: Count


class Advice(Shape, kw_only=True):
    title: str
    description: str | None = None


class CallContent(Shape, kw_only=True):
    type: str
    content: Block | None = None
    path: str | None = None
    old_text: str | None = None
    new_text: str | None = None
    terminal_id: str | None = None


class Location(Shape, kw_only=True):
    path: str


class CallUpdate(Shape, kw_only=True):
    """None leaves a field as it was."""

    tool_call_id: str
    title: str | None = None
    name: str | None = None
    kind: str | None = None
    status: str | None = None
    content: list[CallContent] | None = None
    locations: list[Location] | None = None
    raw_input: Any = None
    raw_output: Any = None


class Option(Shape, kw_only=True):
    option_id: str
    kind: str


class PermissionRequest(Shape, kw_only=True):
    tool_call: CallUpdate
    options: list[Option]


class Titled(Shape, kw_only=True):
    const: str
    title: str = ""
    description: str | None = None


class Choices(Shape, kw_only=True):
    enum: list[str] = []
    one_of: list[Titled] = []
    any_of: list[Titled] = []


class Property(Choices, kw_only=True):
    type: str
    title: str | None = None
    description: str | None = None
    default: Answer | None = None
    format: str | None = None
    items: Choices | None = None
    minimum: Bound = None
    maximum: Bound = None
    min_length: Count | None = None
    max_length: Count | None = None
    min_items: Count | None = None
    max_items: Count | None = None


class Form(Shape, kw_only=True):
    description: str | None = None
    properties: dict[str, Any] = {}
    required: list[str] = []


class Elicitation(Shape, kw_only=True):
    message: str
    mode: str = "form"
    tool_call_id: str | None = None
    requested_schema: Form | None = None
    url: str | None = None


class QwenChoice(Shape, kw_only=True):
    label: str
    description: str = ""


class QwenQuestion(Shape, kw_only=True):
    question: str
    header: str = ""
    options: list[QwenChoice] = []
    multi_select: bool = False


class CancelRequest(Shape, kw_only=True):
    request_id: int | str


class ReadRequest(Exact, kw_only=True):
    path: str
    line: Count | None = None
    limit: Count | None = None


class WriteRequest(Exact, kw_only=True):
    path: str
    content: str


class Variable(Shape, kw_only=True):
    name: str
    value: str


class TerminalRequest(Exact, kw_only=True):
    command: str
    args: list[str] | None = None
    env: list[Variable] | None = None
    cwd: str | None = None
    output_byte_limit: Count | None = None


class TerminalName(Shape, kw_only=True):
    terminal_id: str
