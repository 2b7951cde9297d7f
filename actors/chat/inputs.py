"""What becomes of a message that a person sends, and of the queue that it may wait in."""

import hashlib
import os
from collections.abc import Callable
from functools import partial
from typing import Any

from msgspec import Struct, json, structs

from stagedoor.actors.chat.commands import Commands
from stagedoor.actors.chat.ledger import Ledger
from stagedoor.actors.chat.messages import Caller
from stagedoor.actors.chat.ports import Ports
from stagedoor.actors.chat.queue import Queue, Waiting
from stagedoor.actors.chat.turns import Turns
from stagedoor.actors.input.attachments import Prepared, may_attach, prepare, provider_limits
from stagedoor.actors.input.routes import Routed, route
from stagedoor.actors.journal.store import Store
from stagedoor.protocol.commands.base import Done
from stagedoor.protocol.commands.conversation import (
    InputParse,
    InputSend,
    Parsed,
    QueueEdit,
    QueuePromote,
    QueueRemove,
    QueueResume,
    Sent,
)
from stagedoor.protocol.errors import RpcError
from stagedoor.protocol.events import ChatChanged, InputReceived
from stagedoor.protocol.shapes import Message, Route
from stagedoor.protocol.text import shorten
from stagedoor.runtime.reply import Reply

_TITLE_CHARS = 80
_MAX_NAMED_ATTACHMENTS = 1000  # those past the limit on attachments are still listed, as dropped
_SHOWN_COMMAND_CHARS = 4000


class _Receipt(Struct):
    fingerprint: bytes
    sent: Sent


class Inputs:
    __slots__ = (
        "_commands",
        "_last",
        "_ledger",
        "_overtaken",
        "_ports",
        "_queue",
        "_receipts",
        "_sends",
        "_turns",
    )

    def __init__(
        self, ledger: Ledger, ports: Ports, queue: Queue, turns: Turns, commands: Commands, receipts: set[str]
    ) -> None:
        self._ledger = ledger
        self._ports = ports
        self._queue = queue
        self._turns = turns
        self._commands = commands
        self._receipts = receipts
        self._sends: list[tuple[InputSend, Caller, Reply[Sent]]] = []  # the first reads its attachments
        self._overtaken: list[str] = []  # for each of the first sends: who has cancelled the chat since
        self._last: dict[Caller, tuple[float, str]] = {}  # when each sender last added to which message

    def parse(self, command: InputParse, reply: Reply[Parsed]) -> None:
        routed = self._route(command)

        def answer(prepared: Prepared, reply: Reply[Parsed]) -> None:
            reply.send(Parsed(**_parsed_fields(routed, prepared)))

        self._prepare(command, routed, None, answer, reply, lambda: None)

    def send(self, command: InputSend, caller: Caller, reply: Reply[Sent]) -> None:
        if len(self._sends) >= self._ports.limits.queue_entries:
            raise RpcError("overloaded", "too many messages wait for their attachments to be read")
        self._sends.append((command, caller, reply))
        if len(self._sends) == 1:
            self._take_first()

    def cancel_sent(self, by: str) -> None:
        """A cancel does not wait for attachments to be read, but it holds for what was sent before it."""
        self._overtaken = [by] * len(self._sends)

    def _take_first(self) -> None:
        command, caller, reply = self._sends[0]
        try:
            routed = self._route(command)
            if command.id not in self._receipts:
                folder = os.path.join(self._ports.services.attachments, command.chat)
                store = folder if self._ledger.row.agent else None
                accept = partial(self._accept, command, caller, routed)
                return self._prepare(command, routed, store, accept, reply, self._take_next)
            self._ports.serve(reply, partial(_repeat, command))
        except RpcError as error:
            self._ledger.fail(reply, error)
        self._take_next()

    def _take_next(self) -> None:
        del self._sends[0], self._overtaken[:1]
        if self._sends:
            self._take_first()

    def _route(self, command: InputParse | InputSend) -> Routed:
        self._check_length(command.text)
        if len(command.attachments) > _MAX_NAMED_ATTACHMENTS:
            raise RpcError("too_large", f"a message may name {_MAX_NAMED_ATTACHMENTS} attachments")
        return route(command.text, command.route)

    def _check_length(self, text: str) -> None:
        if len(text) > self._ports.limits.input_chars:
            raise RpcError("too_large", f"a message may have {self._ports.limits.input_chars} characters")

    def _prepare(
        self,
        command: InputParse | InputSend,
        routed: Routed,
        store: str | None,
        then: Callable[[Prepared, Reply[Any]], None],
        reply: Reply[Any],
        finally_: Callable[[], None],
    ) -> None:
        ports, services, row = self._ports, self._ports.services, self._ledger.row

        def finish(prepared: Prepared | OSError) -> None:
            if isinstance(prepared, OSError):
                self._ledger.fail(
                    reply, RpcError("internal", f"cannot store attachments: {prepared.strerror}")
                )
            else:
                ports.guarded(partial(then, prepared), reply)
            finally_()

        async def read() -> None:
            limits = provider_limits(services.limits, services.agents.settings.get(row.agent or ""))
            work = partial(
                prepare,
                routed.text,
                command.attachments,
                root=row.root,
                hidden=services.hidden,
                limits=limits,
                store=store,
            )
            try:
                async with services.attachment_slots:
                    ports.resume(partial(finish, await services.offload(work, abandon=True)))
            except OSError as error:
                ports.resume(partial(finish, error))

        if routed.route == "shell" and command.attachments:
            raise RpcError("invalid_params", "a command takes no attachments")
        if routed.route != "shell" and (command.attachments or may_attach(routed.text)):
            ports.spawn(read)
        else:
            finish(Prepared([], False))

    def _accept(
        self, command: InputSend, caller: Caller, routed: Routed, prepared: Prepared, reply: Reply[Sent]
    ) -> None:
        ledger = self._ledger
        ledger.check_room(self._ports.limits, urgent=routed.bare_stop)
        if command.id and len(command.id) > self._ports.limits.id_chars:
            raise RpcError("too_large", f"`id` may have {self._ports.limits.id_chars} characters")
        message = Message(
            id=command.id or self._ports.services.new_id(),
            text=routed.text,
            route=routed.route,
            attachments=prepared.attachments,
        )
        busy = [op for op in ledger.ops.values() if op.tool != "job"]
        if routed.route == "shell":
            op = self._run_command(message, caller)
        elif routed.bare_stop and busy and not message.attachments:
            ledger.emit(InputReceived(message=message, by=caller.name))
            op = (self._turns.current or busy[0]).id
            self._turns.hold_back()
            for each in busy:
                ledger.cancel(each, caller.name)
        else:
            plain = command.route is None and routed.route == "steer" and routed.text == command.text
            op, final = self._give_to_agent(message, caller, plain)
            if final == "coalesce":
                routed = structs.replace(routed, route=final, reason="joined to the sender's last line")
            elif final != routed.route:
                routed = structs.replace(routed, route=final, reason="there was no line to join")
        if self._overtaken:
            self._turns.hold_back()
            if started := ledger.ops.get(op):
                ledger.cancel(started, self._overtaken[0])
        sent = Sent(**_parsed_fields(routed, prepared), id=message.id, op=op)
        if command.id:
            self._receipts.add(command.id)
            ledger.step.records["receipt", command.id] = json.encode(_Receipt(_fingerprint(command), sent))
        ledger.send(reply, sent)

    def _run_command(self, message: Message, caller: Caller) -> str:
        args = {"command": shorten(message.text, _SHOWN_COMMAND_CHARS)}
        op = self._ledger.start(f"shell-{self._ports.services.new_id()}", "run_shell", args, by=caller.name)
        self._commands.run_for_person(op, message.text)
        return op.id

    def _give_to_agent(self, message: Message, caller: Caller, plain: bool) -> tuple[str, Route]:
        ledger, queue, turn, limits = self._ledger, self._queue, self._turns.current, self._ports.limits
        if ledger.row.agent is None:
            raise RpcError("no_agent", "this chat has no agent: create one with `agent`, or send `$ command`")
        if not message.text.strip() and not message.attachments:
            raise RpcError("invalid_params", "the message is empty")
        earlier = self._joinable(message, caller, plain) if turn else None
        if turn and not earlier and len(queue.entries) >= limits.queue_entries:
            raise RpcError("overloaded", f"{limits.queue_entries} messages already wait in this chat")
        if earlier or message.route == "coalesce":
            message.route = "coalesce" if earlier else "steer"
        ledger.emit(InputReceived(message=message, by=caller.name))
        entry = earlier or Waiting(message, f"turn-{self._ports.services.new_id()}")
        self._last = {who: last for who, last in self._last.items() if self._waits(last[1])}
        self._last[caller] = self._ports.services.now(), entry.message.id
        if turn is None:
            self._name_chat(message)
            self._turns.advance(entry)
            return entry.op, message.route
        if earlier:
            queue.amend(earlier, _joined(earlier.message, message))
        else:
            queue.add(entry)
        if message.route == "interrupt":
            self._turns.interrupt(caller.name)
        self._turns.advance()
        return self._destination(entry), message.route

    def _destination(self, entry: Waiting) -> str:
        turn = self._turns.current
        return turn.id if turn and entry.message.route != "queue" and not turn.cancel_requested else entry.op

    def _joinable(self, message: Message, caller: Caller, plain: bool) -> Waiting | None:
        limits = self._ports.limits
        sent_at, id = self._last.get(caller, (0, ""))
        quick = plain and self._ports.services.now() - sent_at <= limits.coalesce_seconds
        if not (quick or message.route == "coalesce") or not self._waits(id):
            return None
        earlier = self._queue.find(id)
        fits = (
            len(earlier.message.text) + len(message.text) < limits.input_chars
            and len(earlier.message.attachments + message.attachments) <= limits.attachments_per_message
        )
        return earlier if fits else None

    def _waits(self, id: str) -> bool:
        return any(entry.message.id == id for entry in self._queue.entries)

    def _name_chat(self, message: Message) -> None:
        row = self._ledger.row
        if not row.title and (words := message.text[: _TITLE_CHARS * 4].split()):
            row.title = shorten(" ".join(words), _TITLE_CHARS)
            self._ledger.emit(ChatChanged(title=row.title, mode=row.mode))

    def change_queue(
        self, command: QueueEdit | QueueRemove | QueuePromote | QueueResume, reply: Reply[Done]
    ) -> None:
        queue = self._queue
        if isinstance(command, QueueResume):
            queue.resume()
        elif isinstance(command, QueuePromote):
            queue.reroute(queue.find(command.id), "steer")
        elif isinstance(command, QueueRemove):
            entry = queue.find(command.id)
            queue.remove([entry])
            self._turns.forget(entry)
        else:
            entry = queue.find(command.id)
            self._check_length(command.text)
            if not command.text.strip() and not entry.message.attachments:
                raise RpcError("invalid_params", "the message is empty; queue.remove takes it out")
            queue.amend(entry, _edited(entry.message, command.text))
        self._turns.advance()
        self._ledger.send(reply, Done())


def _joined(first: Message, second: Message) -> Message:
    shift = len(first.text) + 1
    moved = [
        structs.replace(each, span=each.span and (each.span[0] + shift, each.span[1] + shift))
        for each in second.attachments
    ]
    return structs.replace(first, text=f"{first.text}\n{second.text}", attachments=first.attachments + moved)


def _edited(message: Message, text: str) -> Message:
    """A pasted attachment follows its path to the new place, and goes if the path was taken out."""
    attachments = []
    for each in message.attachments:
        if each.span is None:
            attachments.append(each)
        elif (start := text.find(pasted := message.text[slice(*each.span)])) >= 0:
            attachments.append(structs.replace(each, span=(start, start + len(pasted))))
    return structs.replace(message, text=text, attachments=attachments)


def _parsed_fields(routed: Routed, prepared: Prepared) -> dict[str, Any]:
    return {"route": routed.route, "reason": routed.reason, "text": routed.text, **structs.asdict(prepared)}


def _fingerprint(command: InputSend) -> bytes:
    return hashlib.blake2b(json.encode(command), digest_size=16).digest()


def _repeat(command: InputSend, store: Store) -> Sent:
    receipt = json.decode(store.record(command.chat, "receipt", command.id or "") or b"", type=_Receipt)
    if receipt.fingerprint != _fingerprint(command):
        raise RpcError("op_reused", f"the message id {command.id!r} was used for another message")
    return receipt.sent
