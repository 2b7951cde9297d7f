"""One client: reads its calls, routes them, and keeps count of those that wait."""

import logging
from functools import partial
from typing import Any

import trio
from msgspec import UNSET, Struct, structs

from stagedoor.actors.chat.messages import Caller, Disconnected, Request
from stagedoor.actors.chat.tools.calls import fingerprint_of
from stagedoor.actors.door.router import Peer, Router
from stagedoor.actors.door.watchers import Watch
from stagedoor.actors.journal.actor import query
from stagedoor.actors.journal.store import Store
from stagedoor.protocol.codec import decode_call, encode_error, encode_result
from stagedoor.protocol.commands.base import ChatCommand, Command, Done
from stagedoor.protocol.commands.chats import ChatDelete, ChatUnwatch, ChatWatch, Snapshot
from stagedoor.protocol.commands.drafts import DraftEnter
from stagedoor.protocol.commands.operations import OpWait, ToolCall
from stagedoor.protocol.errors import RpcError
from stagedoor.runtime.actor import ActorDied
from stagedoor.runtime.reply import Reply
from stagedoor.runtime.sockets import PeerGone, Socket

log = logging.getLogger(__name__)

_MAX_ASKS_AGAIN = 5


async def serve_connection(router: Router, caller: Caller, socket: Socket) -> None:
    await Connection(router, caller).serve(socket)


class Connection(Peer):
    def __init__(self, router: Router, caller: Caller) -> None:
        super().__init__(caller, router.services.limits)
        self._router = router
        self._limits = router.services.limits
        self._asking: dict[Reply[Any], str | None] = {}  # for outcomes; with the chat, for a tool call
        self._visited: tuple[str, ...] = ()  # chats whose drafts it has entered
        self._counts = [0, 0]  # of other and of urgent calls, so that neither kind keeps the other out
        self._watching: dict[str, Reply[Any]] = {}  # the newest unanswered watch of each chat
        self._replaying = trio.Lock()

    async def serve(self, socket: Socket) -> None:
        self._router.connections[self] = None
        try:
            with self.scope:
                async with trio.open_nursery() as self._nursery:
                    self._nursery.start_soon(self._write, socket)
                    await self._read(socket)
        finally:
            self._close()

    async def _read(self, socket: Socket) -> None:
        try:
            while True:
                self._take(await socket.receive())
        except PeerGone:
            pass
        finally:
            self.scope.cancel()  # before the nursery closes, so that no replay is started in it

    async def _write(self, socket: Socket) -> None:
        try:
            await self.outbox.write_to(socket)
        except trio.TooSlowError:
            self.outbox.overflowed = True
        except PeerGone:
            pass
        self.scope.cancel()

    def _close(self) -> None:
        router = self._router
        del router.connections[self]
        if self.outbox.overflowed:
            router.counters["connections_dropped_total"] += 1
            log.warning("dropped a client that does not read", extra={"client": self.caller.name})
        router.watchers.forget(self.outbox)
        chats = dict.fromkeys(chat for chat in (*self._asking.values(), *self._visited) if chat)
        for reply in list(self._asking):
            reply.fail(PeerGone())
        for chat in chats:
            router.chats.post(chat, Disconnected(self.caller))

    def _take(self, frame: str | bytes) -> None:
        binary = self.outbox.binary = isinstance(frame, bytes)
        call = decode_call(frame, self._limits)
        command = call.command
        self._router.counters["calls_total"] += 1
        try:
            if isinstance(command, RpcError):
                raise command
            self._admit(command, len(frame))
        except RpcError as error:
            return self._refuse(call.id, binary, error)
        reply = self._expect(call.id, binary, command, len(frame))
        try:
            if isinstance(command, ChatCommand):
                self._to_chat(command, reply)
            else:
                self._router.handle(command, self, reply)
        except RpcError as error:
            reply.fail(error)

    def _admit(self, command: Command[Any], size: int) -> None:
        router, limits = self._router, self._limits
        if self.caller.agent_token and not command.for_agents:
            raise RpcError("forbidden", f"the agent token may not call {command.method}")
        if self._counts[command.urgent] >= limits.calls_in_flight:
            raise RpcError("overloaded", f"{limits.calls_in_flight} calls already wait on this connection")
        if not command.urgent and (
            router.bytes_in_flight + size > limits.bytes_in_flight
            or router.services.journal.owed > limits.backlog_messages
            or self._adds_to_backlog(command)
        ):
            raise RpcError("overloaded", "the server is at its capacity; try again shortly")

    def _adds_to_backlog(self, command: Command[Any]) -> bool:
        """A chat with no call under way always gets in, so that busy chats cannot shut it out."""
        calls, held = self._router.tool_calls, self._router.services.budget.count.used
        full = calls.total - held >= self._limits.tool_calls_at_work
        return full and isinstance(command, ToolCall) and command.chat in calls.by_chat

    def _expect(self, call_id: Any, binary: bool, command: Command[Any], size: int) -> Reply[Any]:
        chat = command.chat if isinstance(command, ToolCall) else None
        call = _OpenCall(self, call_id, binary, size, command.urgent, chat, isinstance(command, ChatDelete))
        self._count(call, 1)
        return Reply(call, call)

    def _count(self, call: "_OpenCall", change: int) -> None:
        router = self._router
        self._counts[call.urgent] += change
        router.bytes_in_flight += change * call.size
        router.deletions.count += change * call.deletes
        if call.tool_of:
            router.tool_calls.add(call.tool_of, change)

    def _answer(self, call: "_OpenCall", result: object) -> None:
        self._count(call, -1)
        if isinstance(result, Exception):
            self._refuse(call.id, call.binary, result)
        elif call.id is not UNSET:
            self.outbox.add_reply(encode_result(call.id, result, call.binary), call.binary)

    def _refuse(self, call_id: Any, binary: bool, error: Exception) -> None:
        if not isinstance(error, RpcError):
            error = RpcError("internal", f"{error}; what was asked may or may not have been done")
        if error.code == "overloaded":
            self._router.counters["overloaded_total"] += 1
        if call_id is not UNSET:
            self.outbox.add_reply(encode_error(call_id, error, binary), binary)

    def _to_chat(self, command: ChatCommand[Any], reply: Reply[Any]) -> None:
        watchers = self._router.watchers
        if isinstance(command, ToolCall | OpWait):
            fingerprint = fingerprint_of(command) if isinstance(command, ToolCall) else b""
            return self._ask_outcome(command, fingerprint, reply, _MAX_ASKS_AGAIN)
        if isinstance(command, DraftEnter) and command.chat not in self._visited:
            if len(self._visited) >= self._limits.watches_per_connection:
                raise RpcError("overloaded", "this connection has entered too many drafts")
            self._visited += (command.chat,)
        if isinstance(command, ChatUnwatch):
            self._watching.pop(command.chat, None)
            watchers.unwatch(command.chat, self.outbox)
            return reply.send(Done())
        if isinstance(command, ChatWatch):
            if watchers.count(self.outbox) + len(self._watching) >= self._limits.watches_per_connection:
                raise RpcError("overloaded", "this connection watches too many chats")
            self._watching[command.chat] = reply
            answered = partial(self._watch_answered, command, reply)
            reply = Reply(answered, answered)
        self._router.chats.post(command.chat, Request(command, self.caller, reply))

    def _ask_outcome(
        self,
        command: ToolCall | OpWait,
        fingerprint: bytes,
        reply: Reply[Any],
        tries: int,
        crash: str | None = None,
    ) -> None:
        """If the chat crashes, its next life knows the outcome. So the arguments need not be kept."""
        again = structs.replace(command, args={}) if isinstance(command, ToolCall) else command
        asking = _Asking(self, again, fingerprint, reply, tries)
        inner: Reply[Any] = Reply(asking, asking)
        asking.inner = inner
        self._asking[inner] = command.chat if isinstance(command, ToolCall) else None
        self._router.chats.post(command.chat, Request(command, self.caller, inner, fingerprint, crash))

    def _outcome_heard(self, asking: "_Asking", result: object) -> None:
        assert asking.inner
        del self._asking[asking.inner]
        if isinstance(result, ActorDied) and asking.tries:
            self._ask_outcome(asking.command, asking.fingerprint, asking.reply, asking.tries - 1, str(result))
        elif isinstance(result, Exception):
            asking.reply.fail(result)
        else:
            asking.reply.send(result)

    def _watch_answered(self, command: ChatWatch, reply: Reply[Any], result: Snapshot | Exception) -> None:
        wanted = self._watching.get(command.chat) is reply
        if wanted:
            del self._watching[command.chat]
        if isinstance(result, Exception):
            return reply.fail(result)
        reply.send(result)
        if wanted and not self.scope.cancel_called:
            cursor = result.seq if command.after is None else command.after
            self._router.watchers.watch(Watch(command.chat, self.outbox, cursor, result.seq, self._catch_up))

    def _catch_up(self, watch: Watch) -> None:
        watch.catching_up = True
        if not self.scope.cancel_called:
            self._nursery.start_soon(self._replay, watch)

    async def _replay(self, watch: Watch) -> None:
        """Send stored events no faster than the client takes them, until the watch is live."""
        watchers, journal = self._router.watchers, self._router.services.journal
        while watch.cursor < watch.head and watchers.current(watch):
            async with self._replaying:
                await self.outbox.emptied()
                count = min(self._limits.page_items, watch.head - watch.cursor)
                try:
                    page = await query(
                        journal, partial(Store.events_after, chat=watch.chat, seq=watch.cursor, limit=count)
                    )
                except (ActorDied, RpcError):
                    page = []
                if not watchers.current(watch):
                    return
                if not page or page[0].seq != watch.cursor + 1:
                    return self.scope.cancel()  # better no connection than a gap; resuming tells why
                for event in page:
                    watch.cursor = event.seq
                    self.outbox.add_event(event)
                    if self.outbox.half_full:  # the rest of its room is for live events
                        break
        watch.catching_up = False


class _OpenCall(Struct, frozen=True):
    """A call that waits for its answer. Closures would take five times the memory, in every waiting chat."""

    connection: Connection
    id: Any
    binary: bool
    size: int
    urgent: bool
    tool_of: str | None  # the chat, if it is a tool call
    deletes: bool

    def __call__(self, result: object) -> None:
        self.connection._answer(self, result)


class _Asking(Struct):
    """One try at getting an outcome from a chat."""

    connection: Connection
    command: ToolCall | OpWait
    fingerprint: bytes
    reply: Reply[Any]
    tries: int
    inner: Reply[Any] | None = None

    def __call__(self, result: object) -> None:
        self.connection._outcome_heard(self, result)
