"""Routing: a chat's commands go to its actor, and those about the server are answered here."""

import math
from collections import Counter
from typing import Any, Protocol

from msgspec import structs

from stagedoor.actors.chat.directory import Chats
from stagedoor.actors.chat.dispatch import check_title
from stagedoor.actors.chat.messages import Caller
from stagedoor.actors.chat.review.approvals import within_budget
from stagedoor.actors.chat.services import Services
from stagedoor.actors.door.connection import Connection
from stagedoor.actors.door.watchers import Watchers
from stagedoor.actors.journal.actor import Query
from stagedoor.actors.journal.rows import ChatRow
from stagedoor.actors.journal.store import Store
from stagedoor.protocol.commands import chats, review, server
from stagedoor.protocol.commands.base import Command, Done
from stagedoor.protocol.errors import RpcError
from stagedoor.protocol.shapes import DraftInfo, Rule
from stagedoor.runtime.reply import Reply
from stagedoor.runtime.sockets import Socket


class Operator(Protocol):
    """What only the whole server knows."""

    def facts(self) -> server.ServerFacts: ...

    def state(self) -> server.ServerState: ...

    def rotate(
        self, command: server.TokenRotate, connection: Connection, reply: Reply[server.Tokens]
    ) -> None: ...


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
    def __init__(self, services: Services, chats: Chats, watchers: Watchers, operator: Operator) -> None:
        self.services = services
        self.chats = chats
        self.watchers = watchers
        self.connections: dict[Connection, None] = {}
        self.bytes_in_flight = 0
        self.tool_calls = ToolCalls()
        self.counters = Counter(calls_total=0, overloaded_total=0, connections_dropped_total=0)
        self._operator = operator

    async def serve(self, caller: Caller, socket: Socket) -> None:
        connection = Connection(self, caller)
        self.connections[connection] = None
        try:
            await connection.serve(socket)
        finally:
            del self.connections[connection]

    def handle(self, command: Command[Any], connection: Connection, reply: Reply[Any]) -> None:
        watchers, outbox = self.watchers, connection.outbox
        match command:
            case chats.ChatCreate():
                row = self._new_chat(command, connection.caller)
                self.chats.create(
                    row, Reply(lambda _: reply.send(chats.ChatCreated(chat=row.id)), reply.fail)
                )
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

                self._list(chats.ChatList(), Reply(subscribe, reply.fail))
            case chats.ChatsUnwatch():
                watchers.of_list.discard(outbox)
                reply.send(Done())
            case server.ServerInfo():
                reply.send(self._operator.facts())
            case server.ServerStatus():
                reply.send(self._operator.state())
            case server.TokenRotate():
                self._operator.rotate(command, connection, reply)
            case server.RuleList():
                reply.send(server.Rules(rules=list(map(self._shown, self.services.rulebook.rules.values()))))
            case server.RuleRemove():
                self._remove_rule(command.id, reply)
            case _:
                raise RpcError.unknown("method", command.method)

    def _new_chat(self, command: chats.ChatCreate, caller: Caller) -> ChatRow:
        services, mode = self.services, command.mode or "supervised"
        if caller.agent_token and mode != "supervised":
            raise RpcError("forbidden", "the agent token may create only supervised chats")
        served = services.workspaces.values()
        workspace = next((each for each in served if command.workspace in (None, each.name, each.root)), None)
        if workspace is None:
            names = ", ".join(each.name for each in served)
            raise RpcError(
                "unknown_workspace", f"no workspace {command.workspace!r}; the server has: {names}"
            )
        if command.agent is not None and command.agent not in services.agents.settings:
            others = ", ".join(services.agents.settings)
            hint = f"the server has: {others}" if others else self._operator.facts().agent_hint
            raise RpcError("unknown_agent", f"no agent {command.agent!r}; {hint}")
        if command.draft and services.protection.kind == "none":
            raise RpcError(
                "draft_failed",
                "a draft needs a view of the folder, and views are off here; see `stagedoor doctor`",
            )
        check_title(command.title or "", services.limits.title_chars)
        now = services.now()
        return ChatRow(
            id=services.new_id(),
            workspace=workspace.name,
            root=workspace.root,
            mode=mode,
            title=command.title or "",
            created=now,
            updated=now,
            agent=command.agent,
            by_agent_token=caller.agent_token,
            draft=DraftInfo(files=0) if command.draft else None,
            network=command.network,
        )

    def _list(self, command: chats.ChatList, reply: Reply[chats.ChatPage]) -> None:
        most = self.services.limits.page_items
        limit = min(command.limit or most, most)
        try:
            created, id = command.cursor.split("/", 1) if command.cursor else (math.inf, "")
            before = float(created), id
        except ValueError:
            raise RpcError("invalid_params", "`cursor` must be the `next` of an earlier page") from None

        def load(store: Store) -> chats.ChatPage:
            rows = store.chats(before, limit + 1)
            last = rows[limit - 1] if len(rows) > limit else None
            infos = [row.info() for row in rows[:limit]]
            return chats.ChatPage(chats=infos, next=f"{last.created!r}/{last.id}" if last else None)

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
