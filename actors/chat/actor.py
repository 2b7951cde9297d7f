"""The actor around a chat's rules: it loads them, feeds them, and commits what they decide."""

import os
import shutil
from collections.abc import Callable
from copy import copy
from functools import partial

from stagedoor.actors.chat import recovery
from stagedoor.actors.chat.budget import Account
from stagedoor.actors.chat.dispatch import Dispatch
from stagedoor.actors.chat.messages import ChatMessage, Disconnected, Drain, Mirror, Request, Resume, Sync
from stagedoor.actors.chat.ports import Ports
from stagedoor.actors.chat.services import Directory, Services
from stagedoor.actors.chat.step import Ledger, Thunk
from stagedoor.actors.draft.interface import DraftNews
from stagedoor.actors.journal.actor import Commit, query
from stagedoor.actors.journal.rows import ChatRow, Entry, Step, StoredChat
from stagedoor.actors.workspace.set_writing import remove_tree
from stagedoor.protocol.codec import EncodedEvent
from stagedoor.protocol.commands.base import Done
from stagedoor.protocol.commands.chats import ChatDelete
from stagedoor.protocol.errors import RpcError
from stagedoor.protocol.events import ChatDeleted
from stagedoor.runtime.actor import Actor, ActorDied, Mailbox
from stagedoor.runtime.reply import Reply


class Chat(Actor[ChatMessage]):
    """One life of a chat. Its state is the journal's, so after any crash the next life starts from there."""

    def __init__(
        self,
        mailbox: Mailbox[ChatMessage],
        id: str,
        services: Services,
        directory: Directory,
        new: ChatRow | None = None,
    ) -> None:
        super().__init__(mailbox)
        self._id = id
        self._services = services
        self._directory = directory
        self._new = new
        self._account: Account | None = None
        self._absent: RpcError | None = None  # why there is no chat here to talk to
        self._listed: object = None  # what the chat list last heard
        self._unpublished: list[list[Thunk]] = []  # the replies of each commit that is under way
        self._broken = False
        self._when_quiet: list[Callable[[], None]] = []
        self._deleters: list[Reply[Done]] = []
        self._resting = False
        self.is_lingering = False
        self.journal_added = 0  # bytes, in this life

    async def start(self) -> None:
        services = self._services
        try:
            stored = await self._load()
            findings = await recovery.examine(stored, services, doomed=self.mailbox.holds(_deletes))
        except RpcError as error:
            if error.code == "internal":  # the journal failed; a later life may find it well
                raise
            self._absent = error
            self._retire()
            return
        self._ledger = ledger = Ledger(stored.row, stored.known_ops, services.now)
        ledger.closing = "shutdown" if self._directory.draining else None
        self._ports = Ports(ledger, self.mailbox, self.nursery, services, self._directory)
        self._account = Account(services.budget, stored.row.taker)
        self._rules = rules = Dispatch(stored, ledger, self._ports, self._account)
        self._listed = None if self._new else _listing_of(stored.row)
        recovery.conclude(stored, findings, ledger, rules.approvals.announce, rules.queue)
        if stored.open_ops or stored.row.draft:
            rules.draft.recount()
        self.after_batch()

    async def _load(self) -> StoredChat:
        if self._new:
            return StoredChat(row=self._new)
        stored = await query(self._services.journal, lambda store: store.load_chat(self._id))
        # A life that was woken before its chat existed has been replaced by the one that created it.
        if stored is None or self.mailbox.closed:
            raise RpcError.unknown("chat", self._id)
        return stored

    def receive(self, message: ChatMessage) -> None:
        if self._absent:
            if isinstance(message, Drain):
                message.reply.send(None)
            elif isinstance(message, Request | Sync):
                message.reply.fail(self._absent)
            return
        rules = self._rules
        if isinstance(message, Resume):
            if message.life is self._ports:
                message.work()
        elif isinstance(message, Request):
            self._ports.guarded(partial(self._request, message), message.reply)
        elif isinstance(message, Disconnected):
            rules.calls.disconnected(message.caller)
            rules.visits.end(message.caller)
        elif isinstance(message, DraftNews):
            rules.draft.heard(message)
        elif isinstance(message, Mirror):
            rules.children.mirror(message.event)
        elif isinstance(message, Sync):
            self._ledger.send(message.reply, None)
        elif isinstance(message, Drain):
            self._ledger.closing = self._ledger.closing or "shutdown"
            self._ledger.row.cut_off |= bool(self._ledger.ops)
            rules.cancel_all("the server, as it stops")
            rules.visits.end()
            self._when_quiet.append(partial(self._ledger.send, message.reply, None))
        rules.settle()
        if rules.seal_step:
            rules.seal_step = False
            self._commit()

    def _request(self, request: Request, reply: Reply[Done]) -> None:
        ledger = self._ledger
        if request.caller.agent_token and not ledger.row.by_agent_token:
            raise RpcError("forbidden", "the agent token works only in chats that it created")
        if not isinstance(request.command, ChatDelete):
            return self._rules.handle(request, reply)
        self._deleters.append(reply)
        if len(self._deleters) == 1:
            ledger.closing = "deleted"
            self._rules.cancel_all(request.caller.name)
            self._rules.visits.end()
            self._when_quiet.append(partial(self._ports.spawn, self._clear_up))

    def after_batch(self) -> None:
        if self._absent:
            return
        ledger, ports = self._ledger, self._ports
        while self._when_quiet and not ledger.ops and not ports.tasks:
            self._when_quiet.pop(0)()
        # If nobody waits for this step, a result that is near may join it, which saves a commit.
        self.is_lingering = ports.result_is_near and not (ledger.replies or ledger.effects or ports.queries)
        if self.is_lingering:
            self._directory.nudge_soon(self._id)
        else:
            self._commit()
        ports.result_is_near = False
        idle = not ledger.ops and not ports.tasks
        if (idle or self._resting) and not self.mailbox.closed:
            limits = ports.limits
            seconds = (
                limits.agent_idle_seconds if self._rules.turns.has_agent_running else limits.chat_idle_seconds
            )
            self._directory.rest(self._id, seconds if idle else None)
            self._resting = idle

    @property
    def counts_with(self) -> str:
        """The chat whose shares it draws on. Known once it has started."""
        return self._ledger.row.taker.chat

    @property
    def may_leave_memory(self) -> bool:
        return not (self._unpublished or self.mailbox.owed or len(self.mailbox) or self._ports.awaited)

    def ended(self) -> None:
        if self._account:
            self._account.close()
        if not self.mailbox.closed:  # a crash: the next life must recover before the chat may rest
            self._directory.rest(self._id, None)

    def _commit(self) -> None:
        ledger, ports, journal = self._ledger, self._ports, self._services.journal
        if self._broken:  # what follows a lost step must not be stored; the crash is on its way
            return
        step, replies = ledger.take_step(), ledger.replies
        if ledger.effects:
            replies.append(partial(ports.resume, partial(_run_all, ledger.effects)))
            ledger.effects = []
        if step or self._listed is None:
            step = step or Step()
            self._rules.refresh_row()
            listed, self._listed = self._listed, _listing_of(ledger.row)
            entry = Entry(
                copy(ledger.row), step, [EncodedEvent.of(e) for e in step.events], listed != self._listed
            )
            self.journal_added += (size := entry.size)
            self._services.disk_share.charge(ledger.row.taker, size)
            ledger.replies = []
            self._unpublished.append(replies)
            journal.post(Commit(entry, Reply(self._published, self._not_stored)))
        elif replies:
            ledger.replies = []
            if self._unpublished:
                self._unpublished[-1] += replies
            else:
                _run_all(replies)
        if ports.queries:
            queries, ports.queries = ports.queries, []
            for each in queries:
                journal.post(each)

    def _published(self, _: None) -> None:
        _run_all(self._unpublished.pop(0))

    def _not_stored(self, error: Exception) -> None:
        self._broken = True
        self._absent = None  # it may be the erasure that failed
        self._ports.crash(error)

    async def _clear_up(self) -> None:
        """Remove all that belongs to the chat, and its rows last, so that a crash leaves no orphan."""
        services = self._services
        await self._rules.turns.stop_agent()
        for child in await query(services.journal, lambda store: store.children(self._id)):
            try:
                await self._rules.children.request(ChatDelete(chat=child)).wait()
            except (RpcError, ActorDied) as error:
                if not isinstance(error, RpcError) or error.code != "unknown_chat":
                    return self._ports.resume(partial(self._stay, child, error))
        if services.drafts:
            await services.drafts.forget(self._id)
        if self._ledger.row.agent:
            folder = services.attachments_of(self._id)
            await services.offload(partial(shutil.rmtree, folder, ignore_errors=True))
        if os.path.isdir(displaced := os.path.join(services.displaced, self._id)):
            await services.offload(partial(remove_tree, displaced))
        self._ports.resume(self._erase)

    def _stay(self, child: str, cause: Exception) -> None:
        self._ledger.closing = "shutdown" if self._directory.draining else None
        code = cause.code if isinstance(cause, RpcError) else "internal"
        error = RpcError(code, f"not deleted, since its child chat {child} could not be: {cause}")
        while self._deleters:
            self._ledger.fail(self._deleters.pop(), error)

    def _erase(self) -> None:
        if self._broken:  # an absent chat would not hear of the crash that is on its way
            return
        ledger = self._ledger
        ledger.emit(ChatDeleted())
        ledger.step.erase = True
        ledger.replies.append(self._erased)
        self._commit()
        self._absent = RpcError.unknown("chat", self._id)

    def _erased(self) -> None:
        if not (row := self._ledger.row).owner:
            self._services.disk_share.forget(row.taker)
        for reply in self._deleters:
            reply.send(Done())
        self.mailbox.abandon(self._absent)
        self._retire()

    def _retire(self) -> None:
        if not self.mailbox.closed:  # or else the id may be another life's by now
            self._directory.retire(self._id)


def _deletes(message: ChatMessage) -> bool:
    return isinstance(message, Request) and isinstance(message.command, ChatDelete)


def _listing_of(row: ChatRow) -> object:
    return row.status, row.pending_count, row.title, row.mode, row.cut_off, row.draft


def _run_all(thunks: list[Thunk]) -> None:
    for thunk in thunks:
        thunk()
