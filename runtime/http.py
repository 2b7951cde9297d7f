"""Plain HTTP requests and responses, for what shares the websocket's port."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Request:
    method: str
    path: str  # without the query, and not percent-decoded
    headers: Mapping[str, str]  # names in lower case
    body: bytes = b""


@dataclass(frozen=True, slots=True)
class Response:
    status: int
    body: bytes = b""
    content_type: str = "text/plain; charset=utf-8"
    headers: Mapping[str, str] = field(default_factory=dict)


# Answers a request, or gives None for a path that is not its own.
Pages = Callable[[Request], Awaitable[Response | None]]
