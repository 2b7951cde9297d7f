"""A chat's rules, put together: a message in, and events, replies and effects out, in the ledger's step."""

from functools import partial
from typing import Any

from stagedoor.actors.chat.budget import Account
from stagedoor.actors.chat.conversation.children import PARENT, Children
from stagedoor.actors.chat.conversation.controls import KnownControls
from stagedoor.actors.chat.conversation.forking import fork
from stagedoor.actors.chat.conversation.inputs import Inputs
from stagedoor.actors.chat.conversation.queue import Queue
from stagedoor.actors.chat.conversation.rewinding import Rewind
from stagedoor.actors.chat.conversation.turns import Turns
from stagedoor.actors.chat.messages import Caller, Request
from stagedoor.actors.chat.ports import Ports
from stagedoor.actors.chat.review import reports
from stagedoor.actors.chat.review.answers import Answers
from stagedoor.actors.chat.review.approvals import Approvals, within_budget
from stagedoor.actors.chat.review.draft_calls import DraftCall, DraftCalls
from stagedoor.actors.chat.review.landing import Lane
from stagedoor.actors.chat.review.offers import Offers
from stagedoor.actors.chat.review.sets import Sets
from stagedoor.actors.chat.review.staging import Staging
from stagedoor.actors.chat.review.undo import Undo
from stagedoor.actors.chat.step import Ledger
from stagedoor.actors.chat.tools.calls import Calls
from stagedoor.actors.chat.tools.commands import Commands
from stagedoor.actors.chat.tools.file_tools import FileTools
from stagedoor.actors.chat.tools.host import ChatHost
from stagedoor.actors.chat.tools.jobs import Jobs
from stagedoor.actors.chat.tools.visits import Visits
from stagedoor.actors.journal.rows import StoredChat
from stagedoor.protocol.commands import chats, conversation, drafts, operations, review
from stagedoor.protocol.commands.base import Done
from stagedoor.protocol.errors import RpcError
from stagedoor.protocol.events import ChatChanged
from stagedoor.protocol.shapes import Controls, Pending
from stagedoor.runtime.reply import Reply


class Dispatch:
    __slots__ = (
        "_answers",
        "_commands",
        "_controls",
        "_files",
        "_inputs",
        "_jobs",
        "_lane",
        "_ledger",
        "_ports",
        "_reports",
        "_undo",
        "approvals",
        "calls",
        "children",
        "draft",
        "queue",
        "seal_step",
        "turns",
        "visits",
    )

    def __init__(self, stored: StoredChat, ledger: Ledger, ports: Ports, account: Account) -> None:
        self._ledger = ledger
        self._ports = ports
        self._lane = lane = Lane()
        self.seal_step = False  # nothing more may join this step
        self.queue = queue = Queue(ledger, stored.state)
        self.approvals = approvals = Approvals(ledger, ports, account)
        staging = Staging(ledger, ports, approvals, lane)
        self._files = files = FileTools(ledger, ports, approvals, staging, lane, stored.reads)
        self._undo = Undo(ledger, ports, lane, queue.tell_agent)
        self._jobs = Jobs(ledger, ports, queue.tell_agent)
        offers = Offers(ledger, ports, approvals, staging)
        self._answers = Answers(offers, lane)
        self._reports = reports.Reports(ledger, ports, approvals)
        self._commands = Commands(offers, self._jobs, queue.tell_agent)
        self.children = Children(ledger, ports, approvals)
        self.calls = Calls(ledger, ports, files, self._commands, self._jobs, self.children)
        settings = ports.services.agents.settings.get(ledger.row.agent or "")
        self._controls = KnownControls(ledger, stored.state, settings)
        host = partial(ChatHost, offers, queue, self._controls, files)
        self.turns = Turns(ledger, ports, queue, self.calls.from_agent, host)
        self._inputs = Inputs(ledger, ports, queue, self.turns, self._commands, stored.receipts)
        self.draft = DraftCalls(ledger, ports, Sets(ledger, ports, lane), queue.tell_agent)
        self.visits = Visits(ledger, ports)

    def settle(self) -> None:
        """After each message: go on with whatever it has set free."""
        self.turns.settle()
        self._lane.advance()

    def refresh_row(self) -> None:
        row = self._ledger.row
        row.busy = bool(self._ledger.ops)
        row.pending_count = len(self.approvals.held) + len(self.approvals.mirrored)
        if row.pending_count:
            row.status = "waiting"
        elif self._ledger.at_work:
            row.status = "working"
        else:
            row.status = "failed" if row.last_turn_failed else "idle"

    def cancel_all(self, by: str | None) -> None:
        if self.turns.current and self.turns.current.cancel_requested:
            self.turns.hold_back()
        for op in list(self._ledger.ops.values()):
            self._ledger.cancel(op, by)

    def handle(self, request: Request, reply: Reply[Any]) -> None:
        command, caller, ledger, ports = request.command, request.caller, self._ledger, self._ports
        match command:
            case operations.ToolCall():
                self.calls.from_client(command, request, reply)
            case review.PendingResolve():
                self._answers.resolve(command, caller, reply)
            case review.PendingResolveAll():
                self._answers.resolve_all(command, caller, reply)
            case operations.OpWait() if caller is PARENT and self.turns.current:
                self.turns.when_all_ended(reply)
            case operations.OpWait():
                if not self.turns.expect(command.op, reply):
                    self.calls.wait(self.queue.joined.get(command.op, command.op), reply)
            case operations.OpCancel():
                self._cancel(self.queue.joined.get(command.op, command.op), caller, reply)
            case chats.ChatWatch():
                self._watch(command.after, reply)
            case conversation.InputSend():
                self._inputs.send(command, caller, reply)
            case conversation.InputParse():
                self._inputs.parse(command, reply)
            case review.PendingList(expired=True):
                reports.list_expired(ports, command, reply)
            case review.PendingList():
                ledger.send(reply, review.Pendings(pending=self._listing()))
            case review.PendingGet() | review.PendingCheck() | review.ChangeGet():
                self._reports.serve(command, reply)
            case review.ChangeList():
                reports.list_changes(ledger, ports, command, reply)
            case review.ChangeUndo() | review.ChangeRedo() | review.PendingApply():
                ledger.check_room(ports.services, urgent=True)
                self._undo.request(command, caller, reply)
            case chats.ChatEvents():
                reports.list_events(ledger, ports, command, reply)
            case chats.ChatCancel():
                self.cancel_all(caller.name)
                self._inputs.cancel_sent(caller.name)
                ledger.send(reply, Done())
            case chats.ChatRename() | chats.ChatSetMode():
                self._change(command, caller)
                ledger.send(reply, Done())
            case chats.ChatDismiss():
                self._dismiss()
                ledger.send(reply, Done())
            case operations.JobList():
                ledger.send(reply, operations.Jobs(jobs=self._jobs.listing()))
            case operations.JobRead():
                self._jobs.read(command.job, reply)
            case operations.JobStop():
                self._jobs.stop(command.job, caller.name, reply)
            case conversation.QueueList():
                messages = [entry.message for entry in self.queue.entries]
                ledger.send(reply, conversation.Queue(queue=messages, paused=self.queue.paused))
            case (
                conversation.QueueEdit()
                | conversation.QueueRemove()
                | conversation.QueuePromote()
                | conversation.QueueResume()
            ):
                self._inputs.change_queue(command, reply)
            case drafts.DraftEnter():
                self.visits.enter(caller, reply)
            case drafts.DraftLeave():
                self.visits.leave(command.visit, reply)
            case drafts.ChatRewind():
                self._rewind(command, caller).start(reply)
            case drafts.ChatFork():
                ledger.check_owns_draft()
                ledger.check_room(ports.services, urgent=True)
                ports.answer(reply, partial(fork, ledger, ports, command.op))
            case _ if isinstance(command, DraftCall):
                self.draft.handle(command, caller, reply)
            case conversation.AgentControls() | conversation.AgentSetOption():
                self._adjust(command, reply)
            case _:
                raise RpcError.unknown("method", command.method)

    def _rewind(self, command: drafts.ChatRewind, caller: Caller) -> Rewind:
        return Rewind(
            ledger=self._ledger,
            ports=self._ports,
            queue=self.queue,
            turns=self.turns,
            deciding=self.draft.deciding,
            forget_reads=self._files.forget_reads,
            command=command,
            by=caller.name,
        )

    def _cancel(self, id: str, caller: Caller, reply: Reply[operations.CancelState]) -> None:
        ledger = self._ledger
        if op := ledger.ops.get(id):
            if op is self.turns.current and op.cancel_requested:
                self.turns.hold_back()
            ledger.send(reply, operations.CancelState(state=ledger.cancel(op, caller.name)))
        elif id in ledger.known_ops:
            ledger.send(reply, operations.CancelState(state="ended"))
        elif self.turns.cancel_queued(id, caller.name):
            ledger.send(reply, operations.CancelState(state="cancelled"))
        else:
            raise RpcError.unknown("op", id)

    def _change(self, command: chats.ChatRename | chats.ChatSetMode, caller: Caller) -> None:
        row = self._ledger.row
        before = row.title, row.mode
        if isinstance(command, chats.ChatRename):
            check_title(command.title, self._ports.limits.title_chars)
            row.title = command.title
        else:
            row.mode = command.mode
            self.children.pass_mode_on()
            self.turns.pass_mode_on()
        if (row.title, row.mode) != before:
            self._ledger.emit(ChatChanged(title=row.title, mode=row.mode, by=caller.name))

    def _adjust(
        self, command: conversation.AgentControls | conversation.AgentSetOption, reply: Reply[Controls]
    ) -> None:
        def answer(_: object = None) -> None:
            self._ledger.send(reply, self._controls.shown or Controls())

        change = (command.option, command.value) if isinstance(command, conversation.AgentSetOption) else None
        if change is None and self._controls.shown:
            return answer()
        if self._ledger.row.agent is None:
            raise RpcError("no_agent", "this chat has no agent")
        self._ledger.check_room(self._ports.services)
        self.turns.resident.adjust(change, self._ports.reply(answer, partial(self._ledger.fail, reply)))

    def _dismiss(self) -> None:
        row = self._ledger.row
        if row.last_turn_failed or row.cut_off:
            row.last_turn_failed = row.cut_off = False
            self._ledger.emit(ChatChanged(title=row.title, mode=row.mode))  # a row is stored with an event

    def _listing(self) -> list[Pending]:
        return within_budget(self.approvals.waiting(), self._ports.limits.listing_hunk_bytes)

    def _watch(self, after: int | None, reply: Reply[chats.Snapshot]) -> None:
        chat, seq = self._ledger.row.id, self._ledger.row.seq

        def checked(kept: bool) -> None:
            if kept:
                self._send_snapshot(reply)
            else:
                text = f"the events past {after} are not kept (the chat is at {seq}); watch without `after`"
                reply.fail(RpcError("history_gone", text))

        if after is None or after >= seq:
            checked(after is None or after == seq)
        else:
            self._ports.query(lambda store: store.has_event(chat, after + 1), checked)

    def _send_snapshot(self, reply: Reply[chats.Snapshot]) -> None:
        ledger, services = self._ledger, self._ports.services
        self.refresh_row()
        snapshot = chats.Snapshot(
            seq=ledger.row.seq,
            pending=self._listing(),
            info=ledger.row.info(),
            ops=[self.turns.describe(op.describe()) for op in ledger.ops.values()],
            queue=self.queue.shown(),
            queue_paused=self.queue.paused,
            protection=services.protection,
            path_guard=services.path_guard,
            controls=self._controls.shown,
        )
        ledger.send(reply, snapshot)
        # The door subscribes as the snapshot arrives, so no later event may be published before it.
        self.seal_step = True


def check_title(title: str, max_chars: int) -> None:
    if len(title) > max_chars:
        raise RpcError("too_large", f"a title may have {max_chars} characters")
