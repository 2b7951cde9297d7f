"""Who may come in: Host, Origin and token, all judged before any upgrade."""

import hmac
import ipaddress
import re
import secrets
from collections.abc import Awaitable, Callable
from functools import partial
from urllib.parse import urlsplit

from stagedoor.actors.chat.messages import Caller
from stagedoor.actors.door.config import ServerSection
from stagedoor.protocol.commands.server import Tokens
from stagedoor.runtime.http import Pages, Request, Response
from stagedoor.runtime.listener import Upgrade
from stagedoor.runtime.sockets import Socket

# A browser cannot set a header on a websocket, so it offers its token as a second subprotocol.
_SUBPROTOCOL = "stagedoor"
_BEARER_SUBPROTOCOL = "bearer."
_UNAUTHORIZED = Response(401, b"A valid token is needed\n", headers={"WWW-Authenticate": "Bearer"})
_UPGRADE_REQUIRED = Response(
    426, b"This path takes a websocket\n", headers={"Upgrade": "websocket", "Sec-WebSocket-Version": "13"}
)
_CLIENT_NAME_CHARS = 60


class Admission:
    def __init__(
        self,
        serve: Callable[[Caller, Socket], Awaitable[None]],
        section: ServerSection,
        host: str,
        tokens: Callable[[], Tokens],
        pages: Pages,
        metrics: Callable[[], str],
        trouble: Callable[[], Awaitable[str | None]],
    ) -> None:
        self._serve = serve
        self._trouble = trouble
        self._tokens = tokens
        self._pages = pages
        self._metrics = metrics
        self._origins = {origin.lower().rstrip("/") for origin in section.allowed_origins}
        names = (host, *section.allowed_hosts, *(urlsplit(origin).netloc for origin in self._origins))
        self._hosts = {"localhost", *map(_host_name, names)} - {""}

    def admit(self, request: Request) -> Response | Upgrade | None:
        headers = request.headers
        host, origin = headers.get("host", "").lower(), headers.get("origin", "").lower()
        if not self._is_own_host(_host_name(host)):
            return Response(403, b"Unknown Host: add it to allowed_hosts under [server]\n")
        if "origin" in headers and origin not in (f"http://{host}", f"https://{host}", *self._origins):
            return Response(403, b"Foreign Origin: add it to allowed_origins under [server]\n")
        offered = [name.strip() for name in headers.get("sec-websocket-protocol", "").split(",")]
        caller = self._identify(request, offered)
        if request.path == "/ws":
            if caller is None:
                return _UNAUTHORIZED
            if not _is_websocket(request):
                return _UPGRADE_REQUIRED
            return Upgrade(
                partial(self._serve, caller),
                _SUBPROTOCOL if _SUBPROTOCOL in offered else None,
            )
        if request.method not in ("GET", "HEAD", "POST"):
            return Response(405, b"Method not allowed\n", headers={"Allow": "GET, HEAD, POST"})
        if request.method == "POST" or request.path == "/metrics":
            if caller is None:
                return _UNAUTHORIZED
            if caller.agent_token:
                return Response(403, b"The agent token may not do that\n")
        return None

    async def respond(self, request: Request) -> Response:
        if request.path == "/healthz":
            trouble = await self._trouble()
            return Response(503, f"{trouble}\n".encode()) if trouble else Response(200, b"ok\n")
        if request.path == "/metrics":
            return Response(200, self._metrics().encode(), "text/plain; version=0.0.4; charset=utf-8")
        return await self._pages(request) or Response(404, b"Not found\n")

    def _is_own_host(self, name: str) -> bool:
        """DNS rebinding needs a name, so any address passes."""
        try:
            return bool(ipaddress.ip_address(name))
        except ValueError:
            return name in self._hosts

    def _identify(self, request: Request, subprotocols: list[str]) -> Caller | None:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            bearers = (name for name in subprotocols if name.startswith(_BEARER_SUBPROTOCOL))
            given = next(bearers, "").removeprefix(_BEARER_SUBPROTOCOL)
        tokens, secret = self._tokens(), given.strip().encode()
        name = re.sub(r"[^ -~]", "?", request.headers.get("stagedoor-client", ""))[:_CLIENT_NAME_CHARS]
        if hmac.compare_digest(secret, tokens.token.encode()):
            return Caller(name or ("browser" if "origin" in request.headers else "client"))
        if hmac.compare_digest(secret, tokens.agent_token.encode()):
            name = f"agent token: {name}" if name else "agent token"
            return Caller(name, agent_token=True, connection=secrets.token_hex(8))
        return None


def _is_websocket(request: Request) -> bool:
    headers = request.headers
    return (
        request.method == "GET"
        and "upgrade" in headers.get("connection", "").lower()
        and headers.get("upgrade", "").lower() == "websocket"
        and headers.get("sec-websocket-version") == "13"
        and "sec-websocket-key" in headers
    )


def _host_name(authority: str) -> str:
    match = re.fullmatch(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9._-]+))(?::[0-9]{1,5})?", authority.lower())
    return (match[1] or match[2]) if match else ""
