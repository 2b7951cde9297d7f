"""Routing: a chat's commands go to its actor, and those about the server are answered here."""

import sqlite3
from collections import Counter
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, Protocol, TypeVar

import trio
from msgspec import structs

from stagedoor.actors.chat.directory import Chats
from stagedoor.actors.chat.messages import Caller
from stagedoor.actors.chat.review.approvals import within_budget
from stagedoor.actors.chat.services import Services
from stagedoor.actors.door.new_chats import NewChats
from stagedoor.actors.door.outbox import Outbox
from stagedoor.actors.door.watchers import Watchers
from stagedoor.actors.journal.actor import Query
from stagedoor.actors.journal.listing import Cursor, Wanted, list_chats
from stagedoor.actors.journal.store import Deletions, Store
from stagedoor.actors.journal.workspaces import find_root
from stagedoor.protocol.commands import chats, review, server
from stagedoor.protocol.commands.base import Command, Done
from stagedoor.protocol.errors import RpcError
from stagedoor.protocol.limits import Limits
from stagedoor.protocol.shapes import Rule
from stagedoor.runtime.actor import ActorDied
from stagedoor.runtime.reply import Reply

R = TypeVar("R")


class Peer:
    """What the rest of the server knows of a connection. Cancelling `scope` drops it."""

    def __init__(self, caller: Caller, limits: Limits) -> None:
        self.caller = caller
        self.scope = trio.CancelScope()
        self.outbox = Outbox(limits, self.scope)


class Operator(Protocol):
    """What only the whole server knows."""

    def facts(self) -> server.ServerFacts: ...

    def state(self) -> server.ServerState: ...

    async def add_workspace(self, path: str) -> server.WorkspaceAdded: ...

    async def remove_workspace(self, name: str) -> Done: ...

    def rotate(self, command: server.TokenRotate, connection: Peer, reply: Reply[server.Tokens]) -> None: ...


class ToolCalls:
    """The count of unanswered tool calls, in all and by chat."""

    def __init__(self) -> None:
        self.total = 0
        self.by_chat: dict[str, int] = {}

    def add(self, chat: str, change: int) -> None:
        self.total += change
        if count := self.by_chat.pop(chat, 0) + change:
            self.by_chat[chat] = count


class Router:
    def __init__(
        self, services: Services, chats: Chats, watchers: Watchers, operator: Operator, deletions: Deletions
    ) -> None:
        self.services = services
        self.chats = chats
        self.watchers = watchers
        self.connections: dict[Peer, None] = {}
        self.bytes_in_flight = 0
        self.tool_calls = ToolCalls()
        self.counters = Counter(calls_total=0, overloaded_total=0, connections_dropped_total=0)
        self.errands: trio.Nursery | None = None  # the door's, while it lives
        self.deletions = deletions
        self._new_chats = NewChats(services, chats)
        self._operator = operator

    def handle(self, command: Command[Any], connection: Peer, reply: Reply[Any]) -> None:
        watchers, outbox = self.watchers, connection.outbox
        match command:
            case chats.ChatCreate(key=None):
                self._new_chats.create(command, connection.caller, reply)
            case chats.ChatCreate():
                self._run(partial(self._new_chats.create_once, command, connection.caller), reply)
            case review.InboxWatch():
                listing = within_budget(watchers.inbox.values(), self.services.limits.listing_hunk_bytes)
                reply.send(review.Pendings(pending=listing))
                watchers.of_inbox.add(outbox)
            case review.InboxUnwatch():
                watchers.of_inbox.discard(outbox)
                reply.send(Done())
            case chats.ChatList():
                self._list(command, reply)
            case chats.ChatsWatch():

                def subscribe(page: chats.ChatPage) -> None:
                    reply.send(page)
                    if connection in self.connections:
                        watchers.of_list.add(outbox)

                self._list(chats.ChatList(needs_first=command.needs_first), Reply(subscribe, reply.fail))
            case chats.ChatsUnwatch():
                watchers.of_list.discard(outbox)
                reply.send(Done())
            case server.ServerInfo():
                reply.send(self._operator.facts())
            case server.ServerStatus():
                reply.send(self._operator.state())
            case server.TokenRotate():
                self._operator.rotate(command, connection, reply)
            case server.WorkspaceAdd():
                self._run(partial(self._operator.add_workspace, command.path), reply)
            case server.WorkspaceRemove():
                self._run(partial(self._operator.remove_workspace, command.name), reply)
            case server.RuleList():
                reply.send(server.Rules(rules=list(map(self._shown, self.services.rulebook.rules.values()))))
            case server.RuleRemove():
                self._remove_rule(command.id, reply)
            case _:
                raise RpcError.unknown("method", command.method)

    def _run(self, errand: Callable[[], Awaitable[R]], reply: Reply[R]) -> None:
        """Answer a call from a task, which goes on if its client leaves."""

        async def answer() -> None:
            try:
                reply.send(await errand())
            except (RpcError, ActorDied, sqlite3.OperationalError) as error:
                reply.fail(error)
            finally:
                reply.fail(ActorDied("the door ended before it answered"))

        if self.errands is None:
            raise RpcError("shutting_down", "the server is stopping")
        self.errands.start_soon(answer)

    def _list(self, command: chats.ChatList, reply: Reply[chats.ChatPage]) -> None:
        limits, name = self.services.limits, command.workspace
        limit = min(command.limit or limits.page_items, limits.page_items)
        if len(command.query or "") > limits.query_chars:
            raise RpcError("too_large", f"`query` is over {limits.query_chars} characters")
        try:
            after = Cursor.parse(command.cursor) if command.cursor else Cursor()
        except ValueError:
            raise RpcError("invalid_params", "`cursor` must be the `next` of an earlier page") from None

        def load(store: Store) -> chats.ChatPage:
            root = None
            if name is not None and (root := find_root(store.db, name)) is None:
                raise RpcError.unknown("workspace", name)
            query = (command.query or "").strip()
            wanted = Wanted(query=query, status=command.status, root=root, needs_first=command.needs_first)
            rows, following = list_chats(store.db, wanted, after, limit)
            return chats.ChatPage(
                chats=[row.info() for row in rows], next=str(following) if following else None
            )

        self.services.journal.post(Query(load, reply))

    def _shown(self, rule: Rule) -> Rule:
        """A rule is stored for a folder, and clients know a served folder by its name."""
        served = self.services.workspaces.get(rule.workspace or "")
        return structs.replace(rule, workspace=served.name) if served else rule

    def _remove_rule(self, id: str, reply: Reply[Done]) -> None:
        rules = self.services.rulebook.rules
        if id not in rules:
            raise RpcError.unknown("rule", id)
        if rules[id].source == "config":
            raise RpcError("forbidden", "this rule comes from the config: remove it there, and restart")

        def removed(_: None) -> None:
            rules.pop(id, None)
            reply.send(Done())

        self.services.journal.post(Query(lambda store: store.remove_rule(id), Reply(removed, reply.fail)))
