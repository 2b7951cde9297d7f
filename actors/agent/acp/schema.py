"""The parts of an agent's messages that Stagedoor reads. Other fields are ignored."""

from typing import Annotated, Any

from msgspec import Meta, Struct, field

VERSION = 1
INVALID_PARAMS, METHOD_NOT_FOUND, INTERNAL_ERROR = -32602, -32601, -32603
REQUEST_CANCELLED, AUTH_REQUIRED, NOT_FOUND = -32800, -32000, -32002

Count = Annotated[int, Meta(ge=0, lt=2**53)]


class Shape(Struct, kw_only=True, rename="camel"):
    meta: dict[str, Any] | None = field(default=None, name="_meta")


class PromptCapabilities(Shape, kw_only=True):
    image: bool = False
    embedded_context: bool = False


class Capabilities(Shape, kw_only=True):
    load_session: bool = False
    prompt_capabilities: PromptCapabilities = field(default_factory=PromptCapabilities)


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


class NewSession(Shape, kw_only=True):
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
    entries: list[Step]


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


class ReadRequest(Shape, kw_only=True):
    path: str
    line: Count | None = None
    limit: Count | None = None


class WriteRequest(Shape, kw_only=True):
    path: str
    content: str


class Variable(Shape, kw_only=True):
    name: str
    value: str


class TerminalRequest(Shape, kw_only=True):
    command: str
    args: list[str] | None = None
    env: list[Variable] | None = None
    cwd: str | None = None
    output_byte_limit: Count | None = None


class TerminalName(Shape, kw_only=True):
    terminal_id: str
