"""One configured model: its requests, with retries."""

import random
from collections.abc import Callable, Mapping
from urllib.parse import urlsplit

import trio

from stagedoor.actors.agent.interface import TurnFailed
from stagedoor.actors.agent.models.anthropic import AnthropicDialect
from stagedoor.actors.agent.models.dialect import Answer, Dialect, Prompt
from stagedoor.actors.agent.models.errors import ModelError
from stagedoor.actors.agent.models.openai_chat import ChatDialect
from stagedoor.actors.agent.models.openai_responses import ResponsesDialect
from stagedoor.actors.agent.models.response import Response, Show
from stagedoor.actors.agent.models.spliced import SplicedJson
from stagedoor.actors.agent.models.transport import Transport
from stagedoor.actors.agent.redact import Redactor, redact_error
from stagedoor.actors.agent.settings import ModelSettings, OpenAISettings
from stagedoor.protocol.limits import Limits
from stagedoor.protocol.text import shorten

FIRST_RETRY_SECONDS = 0.5
MAX_BACKOFF_SECONDS = 30
MAX_RETRY_AFTER_SECONDS = 120
MAX_ERROR_CHARS = 1000


class Model:
    """Shared by all chats of one agent. Raises `TurnFailed` where the settings cannot work."""

    def __init__(
        self,
        settings: ModelSettings,
        key_name: str | None,
        environ: Mapping[str, str],
        limits: Limits,
    ) -> None:
        self.settings = settings
        self._limits = limits
        self._key_name = key_name
        self._key = _read_key(key_name, environ)
        try:
            self._dialect = _dialect(settings)
            url, private = self._dialect.url, self._dialect.key_header(self._key) if self._key else {}
            private |= {name.lower(): value for name, value in settings.headers.items()}
            self._transport = Transport(url, self._dialect.headers, private, limits.model_idle_seconds)
        except ValueError as error:
            raise TurnFailed("bad_config", f"The agent's base_url cannot be used: {error}.") from None
        self._host = urlsplit(url).netloc
        self.max_media = self._dialect.max_media

    async def ask(self, prompt: Prompt, show: Show, notice: Callable[[str, str], None]) -> Answer:
        """Stream one answer. After a `retry` notice, what was shown is void. Raises `ModelError`."""
        body = self._dialect.encode(prompt)
        retries, allowed = 0, self._limits.model_retries
        while True:
            try:
                return await self._request(body, show)
            except ModelError as error:
                failure = self._presentable(error)
            if failure.kind == "invalid":
                remark = self._dialect.adapt(failure.text)
                if (adapted := self._dialect.encode(prompt)) != body:
                    if remark:
                        notice("model", remark)
                    body = adapted
                    continue
            if failure.kind != "transient" or retries == allowed:
                raise failure
            retries += 1
            seconds = _pause_seconds(failure, retries)
            notice("retry", f"{failure.text.rstrip('.')}. Retry {retries} of {allowed} in {seconds:.3g} s.")
            await trio.sleep(seconds)

    async def aclose(self) -> None:
        await self._transport.aclose()

    async def _request(self, body: SplicedJson, show: Show) -> Answer:
        response = Response(self._dialect.reader(), show, self._key)
        try:
            async with self._transport.post(body) as reply:
                await response.read(reply)
        except ModelError as error:
            return response.answer(broken=error)
        return response.answer(broken=None)

    def _presentable(self, error: ModelError) -> ModelError:
        words = (word for value in self.settings.headers.values() for word in value.split())
        text = Redactor(words).whole(redact_error(error.text, self._key))  # a header may hold a key too
        text = f"{self._host}: {shorten(text, MAX_ERROR_CHARS)}"
        if error.status == 401:
            text += f" (check {self._key_name})" if self._key_name else " (no api_key_env is set)"
        return ModelError(error.kind, text, status=error.status, retry_seconds=error.retry_seconds)


def _dialect(settings: ModelSettings) -> Dialect:
    if not isinstance(settings, OpenAISettings):
        return AnthropicDialect(settings)
    return ResponsesDialect(settings) if settings.uses_responses else ChatDialect(settings)


def _read_key(name: str | None, environ: Mapping[str, str]) -> str:
    if name is None:
        return ""
    key = environ.get(name, "").strip()
    if not key:
        raise TurnFailed("no_key", f"Set {name} in the server's environment, and start it again.")
    if not (key.isascii() and key.isprintable()):
        raise TurnFailed("no_key", f"{name} holds characters that no API key has.")
    return key


def _pause_seconds(error: ModelError, retry: int) -> float:
    if error.retry_seconds is not None:
        return min(error.retry_seconds, MAX_RETRY_AFTER_SECONDS)
    backoff = min(FIRST_RETRY_SECONDS * 2.0 ** min(retry - 1, 16), MAX_BACKOFF_SECONDS)
    return round(backoff * random.uniform(0.75, 1.25), 1)  # so that chats do not retry in step
