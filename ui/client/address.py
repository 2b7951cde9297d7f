"""Where a server listens, and the token that it takes."""

import ipaddress
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote, urlsplit

import msgspec

from stagedoor.ui.client.errors import ConnectionFailed

_SECURE = {"ws": False, "http": False, "wss": True, "https": True}


@dataclass(frozen=True)
class Address:
    secure: bool
    host: str
    port: int
    resource: str
    token: str = field(repr=False)

    @property
    def authority(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return host if self.port == (443 if self.secure else 80) else f"{host}:{self.port}"

    @property
    def url(self) -> str:
        return f"{'wss' if self.secure else 'ws'}://{self.authority}{self.resource}"

    @property
    def page_url(self) -> str:
        return self.url.replace("ws", "http", 1).removesuffix("ws")


class _Announcement(msgspec.Struct):
    url: str
    pid: int
    token: str
    agent_token: str


def parse_address(url: str, token: str) -> Address:
    """Takes the page's address too: the websocket is `ws` beneath it."""
    try:
        parts = urlsplit(url)
        if parts.scheme not in _SECURE or not parts.hostname:
            raise ValueError("it must look like ws://HOST:PORT/ws or wss://HOST/ws")
        secure = _SECURE[parts.scheme]
        port = parts.port or (443 if secure else 80)
        host = _ascii_host(parts.hostname)
        path = quote(parts.path.rstrip("/"), safe="/%:@")
    except ValueError as error:
        raise ConnectionFailed(f"the URL is not usable: {error}") from None
    if not re.fullmatch(r"[\x21-\x7e]+", token):
        raise ConnectionFailed("the token is empty, or holds a space or a character that no token has")
    return Address(secure, host, port, path if path.endswith("/ws") else f"{path}/ws", token)


def read_address(state: Path, *, as_agent: bool) -> Address:
    path = state / "server.json"
    not_running = ConnectionFailed(f"no server runs on {state}; start one with `stagedoor serve DIR`")
    try:
        announced = msgspec.json.decode(path.read_bytes(), type=_Announcement)
    except FileNotFoundError:
        raise not_running from None
    except OSError as error:
        raise ConnectionFailed(f"cannot read {path}: {error.strerror}") from None
    except (msgspec.DecodeError, UnicodeError) as error:
        raise ConnectionFailed(f"{path} is damaged ({error}); restart the server") from None
    # A killed server leaves its file, and whoever has the port now must not be handed the token.
    if not _alive(announced.pid):
        raise not_running
    return parse_address(announced.url, announced.agent_token if as_agent else announced.token)


def _ascii_host(host: str) -> str:
    try:
        return str(ipaddress.ip_address(host))
    except ValueError:
        name = host.encode("idna").decode()
    if not re.fullmatch(r"[\w.-]+", name):
        raise ValueError(f"{host!r} is not a host name")
    return name


def _alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except (ProcessLookupError, OverflowError):
        return False
    except PermissionError:
        pass
    return True
