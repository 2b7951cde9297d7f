"""Streamed POSTs to one model server. httpx2 keeps the connections, and is loaded off the event loop."""

import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import trio

from stagedoor.actors.agent.models.errors import ModelError
from stagedoor.actors.agent.models.spliced import SplicedJson

if TYPE_CHECKING:
    import httpx2

CONNECT_SECONDS = 30
MAX_IDLE_CONNECTIONS = 100
MAX_IDLE_SECONDS = 60
MAX_REDIRECTS = 5

_HEADERS = {"content-type": "application/json", "accept": "text/event-stream", "user-agent": "stagedoor"}
DIRECT_TO_LOOPBACK = dict.fromkeys(
    ("all://localhost", "all://*.localhost", "all://127.0.0.0/8", "all://[::1]")
)


class Transport:
    """`private_headers` follow no redirect to another server. Raises `ValueError` for an unusable URL."""

    def __init__(
        self, url: str, headers: Mapping[str, str], private_headers: Mapping[str, str], silence_seconds: float
    ) -> None:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError("it must start with http:// or https:// and name a host")
        if "@" in parts.netloc:
            raise ValueError("it must not hold credentials; use api_key_env")
        self._url = url
        self._headers = {**_HEADERS, **headers, **private_headers}
        self._private_headers = private_headers
        self._silence_seconds = silence_seconds
        self._client: httpx2.AsyncClient | None = None
        self._one_builder = trio.CapacityLimiter(1)

    @asynccontextmanager
    async def post(self, body: SplicedJson) -> AsyncIterator["httpx2.Response"]:
        """Raises `ModelError` if the network fails. A cancel closes the connection, which stops the model."""
        client = self._client or await trio.to_thread.run_sync(self._build, limiter=self._one_builder)
        import httpx2

        headers = {"content-length": str(body.size)}
        try:
            async with client.stream("POST", self._url, headers=headers, content=body) as reply:
                yield reply
        except (httpx2.ReadTimeout, httpx2.WriteTimeout):
            raise ModelError("transient", f"silent for {self._silence_seconds:g} s") from None
        except (httpx2.SSEError, httpx2.TooManyRedirects, httpx2.InvalidURL, UnicodeError) as error:
            raise ModelError("fatal", str(error)) from None
        except httpx2.HTTPError as error:
            raise network_error(error) from None

    async def aclose(self) -> None:
        if self._client:
            await self._client.aclose()

    def _build(self) -> "httpx2.AsyncClient":
        import httpx2

        async def keep_private(request: httpx2.Request) -> None:
            here, there = httpx2.URL(self._url), request.url
            if (there.host, there.port) != (here.host, here.port) or there.scheme not in (
                here.scheme,
                "https",
            ):
                for name in self._private_headers:
                    request.headers.pop(name, None)

        try:
            self._client = self._client or httpx2.AsyncClient(
                headers=self._headers,
                verify=httpx2.create_ssl_context(),
                mounts=DIRECT_TO_LOOPBACK,
                timeout=httpx2.Timeout(self._silence_seconds, connect=CONNECT_SECONDS),
                limits=httpx2.Limits(
                    max_connections=None,
                    max_keepalive_connections=MAX_IDLE_CONNECTIONS,
                    keepalive_expiry=MAX_IDLE_SECONDS,
                ),
                follow_redirects=True,
                max_redirects=MAX_REDIRECTS,
                event_hooks={"request": [keep_private]},
            )
        except OSError as error:
            raise ModelError("fatal", f"SSL_CERT_FILE cannot be used: {error}") from None
        except (ValueError, httpx2.InvalidURL):  # the message could hold the proxy's password
            text = "HTTPS_PROXY, HTTP_PROXY or ALL_PROXY is not an http, https or socks5 URL"
            raise ModelError("fatal", text) from None
        return self._client


def network_error(error: BaseException) -> ModelError:
    """In the words of its deepest cause."""
    causes = [error]
    while len(causes) < 10 and (cause := _cause(causes[-1])):
        causes.append(cause)
    lasting = any(isinstance(cause, ssl.SSLCertVerificationError) for cause in causes)
    text = next((text for cause in reversed(causes) if (text := str(cause))), "no answer")
    return ModelError("fatal" if lasting else "transient", text)


def _cause(error: BaseException) -> BaseException | None:
    wrapped = (*getattr(error, "exceptions", ()), error.__cause__, *error.args)
    return next((each for each in wrapped if isinstance(each, BaseException)), None)
