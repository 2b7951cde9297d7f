"""Which hosts one process behind the network gate may reach: by the rules, or else by asking."""

from collections.abc import Callable, Sequence
from functools import partial

from msgspec import Struct, structs

from stagedoor.actors.chat.ports import Ports
from stagedoor.actors.chat.review.approvals import Approval, Approvals, Verdict
from stagedoor.actors.chat.step import Ledger, Op
from stagedoor.protocol.commands.review import Answered
from stagedoor.protocol.events import HostReached
from stagedoor.protocol.shapes import Outcome
from stagedoor.runtime.reply import Reply
from stagedoor.runtime.sandbox.hosts import Host, covers

MOST_HOSTS = 1000  # for one command or turn

Objection = str | None  # why a host may not be reached


class Client(Struct, frozen=True, kw_only=True):
    """The process behind a gate. Its functions run in the chat's loop."""

    # The operation for which an answer holds, and what to show of it. None while nobody can be asked.
    doing: Callable[[], tuple[Op, str] | None]
    tell: Callable[[str], None]  # gets each objection once
    pause: Callable[[bool], None] = lambda paused: None
    hosts: Sequence[str] = ()  # rules of its own


class Hosts:
    """Runs in the chat's loop."""

    def __init__(self, ledger: Ledger, ports: Ports, approvals: Approvals, client: Client) -> None:
        self._ledger = ledger
        self._ports = ports
        self._approvals = approvals
        self._client = client
        self._op: Op | None = None
        self._answers: dict[Host, Objection] = {}
        self._reached: set[Host] = set()
        self._waiting: dict[Host, tuple[str, list[Reply[Objection]]]] = {}  # with the approval's id

    def decide(self, host: Host, name: Host | None, reply: Reply[Objection]) -> None:
        """With `name`, `host` is the address off the internet that it led to."""
        doing, book, row = self._look(), self._ports.services.rulebook, self._ledger.row
        allowed = [*self._client.hosts, *book.patterns("allow", row.root, host=True)]
        denials = (rule for rule in book.patterns("deny", row.root, host=True) if covers(rule, host))
        if host in self._waiting:
            return self._waiting[host][1].append(reply)
        if host not in self._answers and len(self._answers) >= MOST_HOSTS:
            return reply.send(f"One command or turn may try {MOST_HOSTS:,} hosts.")
        if rule := next(denials, None):
            self._settle(host, f"The user's rule `{rule}` forbids {host}.")
        elif row.mode == "auto" or any(covers(rule, host) for rule in allowed):
            self._settle(host, None)
        elif host not in self._answers:
            return self._ask(host, name, doing, reply)
        self._ledger.send(reply, self._answers[host])  # once the answer is stored

    def reached(self, host: Host) -> None:
        self._look()
        if self._op and host not in self._reached:
            self._reached.add(host)
            self._ledger.emit(HostReached(op=self._op.id, host=str(host)))

    def withdraw(self) -> None:
        for host, (id, _) in list(self._waiting.items()):
            self._approvals.withdraw_one(id)
            self._release(host, f"Nobody answered whether {host} may be reached.")

    def _look(self) -> tuple[Op, str] | None:
        doing = self._client.doing()
        if doing and doing[0] is not self._op:
            self._op, self._answers, self._reached = doing[0], {}, set()
            self._op.on_end = partial(self._ended, self._op.on_end)
        return doing

    def _ended(self, then: Callable[[Outcome], object] | None, outcome: Outcome) -> None:
        self.withdraw()
        self._answers = {}
        if then:
            then(outcome)

    def _ask(
        self, host: Host, name: Host | None, doing: tuple[Op, str] | None, reply: Reply[Objection]
    ) -> None:
        approvals = self._approvals
        if doing is None or doing[0].cancel_requested:
            return reply.send(f"No rule allows {host}, and no turn runs in which to ask the user.")
        op, command = doing
        if shortage := approvals.account.shortage(len(command)):
            return reply.send(f"The user could not be asked about {host}: {shortage}.")
        remarks = [f"{name} leads to this address, which is not on the internet."] if name else []
        remarks += ["This is a server on your own machine."] * host.is_loopback
        remarks += ["Allowing it once holds until this turn ends."] * (op.tool == "turn")
        id = self._ports.services.new_id()
        pending = approvals.command_pending(
            id, op, command, turn=None, remarks=remarks, suggested=[str(host)]
        )
        self._waiting[host] = id, [reply]
        self._client.pause(True)
        decided = partial(self._decided, id, host)
        approvals.hold(Approval(structs.replace(pending, host=str(host)), op, None, decided))

    def _decided(self, id: str, host: Host, verdict: Verdict, answer: Reply[Answered]) -> None:
        note = f" The reviewer's note: {verdict.note}" if verdict.note else ""
        is_allowed = verdict.action == "accept"
        self._settle(host, None if is_allowed else f"The user refused access to {host}.{note}")
        if is_allowed and note:
            self._client.tell(f"The user allowed access to {host}.{note}")
        self._release(host, self._answers[host])
        self._ledger.send(answer, Answered(id=id, result="started" if is_allowed else "rejected"))

    def _settle(self, host: Host, objection: Objection) -> None:
        if objection and objection != self._answers.get(host):
            self._client.tell(objection)
        self._answers[host] = objection

    def _release(self, host: Host, objection: Objection) -> None:
        for reply in self._waiting.pop(host)[1]:
            self._ledger.send(reply, objection)
        self._client.pause(bool(self._waiting))
