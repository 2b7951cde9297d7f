"""`chat.create`: what may be asked for, and the key that makes asking twice safe."""

import hashlib
import os

import trio

from stagedoor.actors.agent.catalog import NO_AGENT_HINT
from stagedoor.actors.agent.settings import AcpSettings
from stagedoor.actors.chat.directory import Chats
from stagedoor.actors.chat.dispatch import check_title
from stagedoor.actors.chat.messages import Caller
from stagedoor.actors.chat.services import Services
from stagedoor.actors.journal.actor import query
from stagedoor.actors.journal.rows import ChatRow
from stagedoor.actors.journal.store import Store
from stagedoor.actors.journal.writing import purge
from stagedoor.actors.workspace.jobs import WorkspaceRef
from stagedoor.protocol.commands.chats import ChatCreate, ChatCreated
from stagedoor.protocol.errors import RpcError
from stagedoor.protocol.shapes import DraftInfo
from stagedoor.runtime.reply import Future, Reply

_OPTIONS_CHARS = 4000
# What a new chat adds to the journal, roughly, with its indexes and the search for its title.
_ROW_BYTES, _TITLE_COPIES = 1024, 5
_NO_DRAFTS = "a draft needs a view of the folder, and views are off here; see `stagedoor doctor`"


class NewChats:
    def __init__(self, services: Services, chats: Chats) -> None:
        self._services = services
        self._chats = chats
        self._under_way: dict[str, trio.Event] = {}

    def create(self, command: ChatCreate, caller: Caller, reply: Reply[ChatCreated]) -> None:
        row = self._row(command, caller, self._services.new_id())
        self._create(row, Reply(lambda _: reply.send(ChatCreated(chat=row.id)), reply.fail))

    async def create_once(self, command: ChatCreate, caller: Caller) -> ChatCreated:
        """The chat's id follows from the key, so the key holds for as long as the chat, across restarts."""
        assert command.key is not None
        if not command.key.strip():
            raise RpcError("blank_id", "`key` is blank")
        if len(command.key) > (most := self._services.limits.id_chars):
            raise RpcError("too_large", f"`key` is over {most} characters")
        id = hashlib.sha256(f"{caller.agent_token} {command.key}".encode()).hexdigest()[:16]
        wanted = self._row(command, caller, id)

        def load(store: Store) -> ChatRow | None:
            purge(store.db)  # a deleted chat may have had this id
            return store.chat(id)

        while id in self._under_way:
            await self._under_way[id].wait()
        self._under_way[id] = trio.Event()
        try:
            row = await query(self._services.journal, load)
            if row is None:
                created: Future[None] = Future()
                self._create(wanted, created.reply)
                await created.wait()
            elif (row.root, row.agent, bool(row.draft)) != (wanted.root, wanted.agent, command.draft):
                raise RpcError("op_reused", "this `key` made a chat with another workspace, agent or draft")
        finally:
            self._under_way.pop(id).set()
        return ChatCreated(chat=id)

    def _create(self, row: ChatRow, reply: Reply[None]) -> None:
        share = self._services.disk_share
        share.check(row.taker)
        self._chats.create(row, reply)
        share.charge(row.taker, _ROW_BYTES + _TITLE_COPIES * len(row.title.encode()))

    def _row(self, command: ChatCreate, caller: Caller, id: str) -> ChatRow:
        services, mode = self._services, command.mode or "supervised"
        if caller.agent_token and mode != "supervised":
            raise RpcError("forbidden", "the agent token may create only supervised chats")
        workspace = self._workspace(command.workspace)
        if command.agent is not None and command.agent not in services.agents.settings:
            names = [each.name for each in services.agents.infos()]  # which looks again
            if command.agent not in names:
                hint = f"the server has: {', '.join(names)}" if names else NO_AGENT_HINT
                raise RpcError("unknown_agent", f"no agent {command.agent!r}; {hint}")
        if command.draft and services.protection.kind == "none":
            raise RpcError("draft_failed", _NO_DRAFTS)
        if command.options:
            self._check_options(command, caller)
        check_title(command.title or "", services.limits.title_chars)
        now = services.now()
        return ChatRow(
            id=id,
            workspace=workspace.name,
            root=workspace.root,
            mode=mode,
            title=command.title or "",
            created=now,
            updated=now,
            agent=command.agent,
            by_agent_token=caller.agent_token,
            connection=caller.connection,
            draft=DraftInfo(files=0) if command.draft else None,
            network=command.network,
            options=command.options,
        )

    def _check_options(self, command: ChatCreate, caller: Caller) -> None:
        if caller.agent_token:
            raise RpcError("forbidden", "the agent token may not set an agent's options")
        if not isinstance(self._services.agents.settings.get(command.agent or ""), AcpSettings):
            raise RpcError("option_refused", "only an ACP agent has options")
        if sum(len(name + value) + 1 for name, value in command.options.items()) > _OPTIONS_CHARS:
            raise RpcError("too_large", f"`options` is over {_OPTIONS_CHARS} characters")

    def _workspace(self, wanted: str | None) -> WorkspaceRef:
        """By its name or its path, or by its folder's own name where only one has that."""
        served = self._services.workspaces.values()
        if exact := next((each for each in served if wanted in (None, each.name, each.root)), None):
            return exact
        if len(alike := [each for each in served if os.path.basename(each.root) == wanted]) == 1:
            return alike[0]
        names = ", ".join(each.name for each in served)
        raise RpcError("unknown_workspace", f"no workspace {wanted!r}; the server has: {names}")
