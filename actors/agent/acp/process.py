"""One life of an agent's process, in a view of its own."""

import re
from collections.abc import Callable
from typing import Any, Protocol

import trio

from stagedoor.actors.agent.acp import schema
from stagedoor.actors.agent.acp.connection import Breach, CallError, Connection, Request
from stagedoor.actors.agent.acp.enclosure import Enclosure
from stagedoor.actors.agent.acp.program import Program
from stagedoor.actors.agent.host import Bounds, Host
from stagedoor.actors.agent.interface import Surroundings, TurnFailed
from stagedoor.actors.draft.interface import View
from stagedoor.actors.workspace.changes import Refusal
from stagedoor.protocol.text import clean
from stagedoor.runtime.sandbox.processes import Exit, Tree

_LAST_WORDS_BYTES = 2000
_DRAIN_SECONDS = 2
_COLOURS = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")


class Audience(Protocol):
    def updated(self, update: Any) -> None: ...

    def requested(self, request: Request) -> None: ...

    def withdrew(self, params: Any) -> None: ...

    def tell(self, news: str) -> None: ...


class AgentProcess:
    """Its view stays until `close`, so that what a crashed agent had offered can still be decided."""

    def __init__(self, program: Program, surroundings: Surroundings, chat: Host, bounds: Bounds) -> None:
        self.program = program
        self.enclosure = Enclosure(program, chat, bounds)
        self.root = surroundings.root
        self.view: View | None = None
        self.audience: Audience | None = None  # the turn; without one, as in a replay, nothing counts
        self.on_update: Callable[[Any], None] = lambda update: None  # for what outlasts a turn
        self.connection = Connection(self, chat.services.limits.agent_line_bytes, program.keys)
        self.failure: TurnFailed | None = None  # set once it is gone
        self._surroundings = surroundings
        self._chat = chat
        self._tree: Tree | None = None
        self._reason: TurnFailed | None = None
        self._last_words = b""
        self._placed = trio.Event()
        self._gone = trio.Event()
        self._closing = trio.Event()
        self._closed = trio.Event()

    async def start(self, nursery: trio.Nursery) -> None:
        """Return once `root` is known. A failure shows in the first call."""
        nursery.start_soon(self._live)
        await self._placed.wait()

    def kill(self, code: str, what_it_did: str) -> None:
        if self._reason is None:
            self._reason = TurnFailed(code, f"{self.program.name} {what_it_did}, and was stopped.")
        if self._tree:
            self._tree.stop()

    async def stop(self) -> None:
        """Return once all of its processes are gone."""
        self.kill("agent_stopped", "was no longer needed")
        await self._gone.wait()

    async def close(self) -> None:
        """Stop it, and discard what was not reviewed."""
        await self.stop()
        self._closing.set()
        await self._closed.wait()

    def last_words(self) -> str:
        text = self.connection.redacted(self._last_words)[-_LAST_WORDS_BYTES:].decode(errors="replace")
        text = _COLOURS.sub("", text).strip()
        return f" Its last output:\n{text}" if text else ""

    def notified(self, method: str, params: Any) -> None:
        if method == "session/update" and isinstance(params, dict):
            self.on_update(params.get("update"))
            if self.audience:
                self.audience.updated(params.get("update"))
        elif self.audience and method == "$/cancel_request":
            self.audience.withdrew(params)

    def requested(self, request: Request) -> None:
        if self.audience:
            self.audience.requested(request)
        elif request.method == "session/request_permission":
            request.answer({"outcome": {"outcome": "cancelled"}})
        elif request.method == "elicitation/create":
            request.answer({"action": "cancel"})
        elif request.method.startswith(("fs/", "terminal/")):
            request.answer(CallError(schema.REQUEST_CANCELLED, "No turn is running."))
        else:
            request.answer(CallError(schema.METHOD_NOT_FOUND, "Method not found"))

    def printed(self, line: bytes) -> None:
        # More than is shown, so that no cut splits a key before it is redacted.
        self._last_words = (self._last_words + line)[-2 * _LAST_WORDS_BYTES :]

    async def _live(self) -> None:
        name = self.program.name
        try:
            try:
                await self._open_view()
                self._placed.set()
                exit = await self._run()
                how = f"with code {exit.code}" if exit.signal is None else f"by signal {exit.signal}"
                crash = TurnFailed("agent_crashed", f"{name} exited {how}.{self.last_words()}")
                self.failure = self._reason or crash
            except Refusal as refusal:
                self.failure = TurnFailed(refusal.code, f"Cannot start {name}: {refusal.text}")
            except OSError as error:
                self.failure = TurnFailed("agent_missing", clean(f"Cannot start {name}: {error.strerror}"))
            self.connection.close(self.failure)
            self._placed.set()
            self._gone.set()
            await self._closing.wait()
        finally:
            if self.view:
                await self.view.close()
            self._closed.set()

    async def _open_view(self) -> None:
        self.view = await self._chat.open_view(self.enclosure.access)
        if self.view:
            self.root = self.view.root
            self.view.limit(lambda cause: self.kill("draft_full", f"took too much room: {cause}"))

    def _tell(self, news: str) -> None:
        self.audience.tell(news) if self.audience else self._chat.tell_agent(news)

    async def _run(self) -> Exit:
        async with (
            self.enclosure.around(self.view, self._surroundings.root, self._tell) as launch,
            self._chat.services.processes.spawn(launch, stdin=True) as tree,
        ):
            self._tree = tree
            if self._reason:
                tree.stop()
            async with trio.open_nursery() as helpers:
                assert tree.stdin is not None
                helpers.start_soon(self.connection.write_all, tree.stdin)
                helpers.start_soon(self.enclosure.keep_links, self.view, tree)
                async with trio.open_nursery() as readers:
                    readers.start_soon(self._read, tree, lambda: helpers.start_soon(_stop_soon, tree))
                    readers.start_soon(self._read_errors, tree)
                    exit = await tree.wait()
                    readers.cancel_scope.deadline = trio.current_time() + _DRAIN_SECONDS
                helpers.cancel_scope.cancel()
        self._tree = None
        return exit

    async def _read(self, tree: Tree, at_end: Callable[[], None]) -> None:
        try:
            await self.connection.read_all(tree.stdout, self._chat.caught_up)
        except Breach as breach:
            self.kill("agent_protocol", str(breach))
        at_end()

    async def _read_errors(self, tree: Tree) -> None:
        async for data in tree.stderr:
            self.printed(bytes(data))


async def _stop_soon(tree: Tree) -> None:
    """An agent that has closed its output is of no use, even if it lives."""
    await trio.sleep(_DRAIN_SECONDS)
    tree.stop()
