"""`stagedoor run`: one turn, for scripts. The answer goes to stdout, and all else to stderr."""

import signal
import sys
import uuid
from argparse import Namespace

import trio

from stagedoor.protocol import events
from stagedoor.protocol.commands.conversation import InputSend, QueueRemove, Sent
from stagedoor.protocol.commands.operations import OpCancel, OpWait
from stagedoor.protocol.lifecycle import Status
from stagedoor.protocol.shapes import Outcome
from stagedoor.ui.cli import diffs
from stagedoor.ui.cli.failure import Failure
from stagedoor.ui.cli.lookup import create_chat, find_chat, refuse_new_chat_options
from stagedoor.ui.cli.printing import plain, remark, say, say_json, terminal_width
from stagedoor.ui.cli.protection import protection_lines
from stagedoor.ui.cli.session import connected
from stagedoor.ui.cli.transcript import VOID, Transcript, settled_turn
from stagedoor.ui.cli.uploads import upload
from stagedoor.ui.client import ChatFeed, Client, HistoryGone, RpcError
from stagedoor.ui.tasks import open_nursery

PATIENCE_SECONDS = 60

EXIT_CODES: dict[Status, int] = {
    "ok": 0,
    "failed": 1,
    "rejected": 3,
    "conflict": 4,
    "lost": 5,
    "timed_out": 124,
    "cancelled": 130,
}


def run(args: Namespace) -> int:
    prompt = sys.stdin.buffer.read().decode("utf-8-sig", "replace") if args.prompt == "-" else args.prompt
    if not prompt.strip() and not args.attach:
        raise Failure("the prompt is empty")
    if args.chat is not None:
        refuse_new_chat_options(args)
    return trio.run(_run, args, prompt)


async def _run(args: Namespace, prompt: str) -> int:
    async with connected(args, patience_seconds=PATIENCE_SECONDS) as client:
        attachments = [upload(path, client.server.limits) for path in args.attach]
        chat = await (create_chat(client, args) if args.chat is None else find_chat(client, args.chat))
        # The route is named, so that a prompt which starts with `$` is never run as a command.
        send = InputSend(chat=chat, text=prompt, route="queue", attachments=attachments, id=uuid.uuid4().hex)
        async with client.watch_chat(chat) as feed:
            snapshot = feed.snapshot
            remark(f"chat {chat}, {snapshot.info.mode}", "dim")
            say(
                protection_lines(snapshot.protection, snapshot.path_guard, terminal_width(sys.stderr)),
                sys.stderr,
            )
            outcome = await _Turn(client, send, as_json=args.json).run(feed)
    if outcome.status != "ok":
        remark(f"stagedoor: {outcome.status}: {' '.join(outcome.text.split())}")
    return EXIT_CODES[outcome.status]


class _Answer:
    """The turn's text on stdout. A retry voids what its request streamed, so a pipe gets only what stands."""

    def __init__(self) -> None:
        self._live = sys.stdout.isatty()
        self._begin()

    def _begin(self) -> None:
        self._transcript = Transcript(lambda: terminal_width(sys.stdout))
        self._unsettled: list[events.Output] = []

    def add(self, output: events.Output) -> None:
        self._unsettled.append(output)
        if self._live:
            say(self._transcript.tell(output))

    def settle(self) -> None:
        if not self._live:
            say(line for output in self._unsettled for line in self._transcript.tell(output))
        say(self._transcript.finish())
        self._begin()

    def void(self) -> None:
        if self._live and self._unsettled:
            say([*self._transcript.finish(), plain(VOID, "yellow")])
        self._begin()


class _Turn:
    def __init__(self, client: Client, send: InputSend, *, as_json: bool) -> None:
        self._client = client
        self._send = send
        self._chat = send.chat
        self._as_json = as_json
        self._op: str | None = None
        self._accepted = trio.Event()
        self._delivered = trio.Event()
        self._answer = _Answer()
        self._work = Transcript(lambda: terminal_width(sys.stderr))

    async def run(self, feed: ChatFeed) -> Outcome:
        with trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
            async with open_nursery() as nursery:

                async def obey_signals() -> None:
                    await anext(signals)
                    remark("Cancelling… Once more to leave without the outcome.", "yellow")
                    nursery.start_soon(self._cancel)
                    await anext(signals)
                    raise KeyboardInterrupt

                nursery.start_soon(obey_signals)
                sent = await self._client.call(self._send)
                self._accepted.set()
                outcome = await self._follow(feed, sent)
                nursery.cancel_scope.cancel()
        return outcome

    async def _follow(self, feed: ChatFeed, sent: Sent) -> Outcome:
        queued = False
        async for event in feed:
            if isinstance(event, HistoryGone):
                remark("Some events are no longer kept.", "yellow")
                self._op = self._op or sent.op
                self._delivered.set()
                return await self._client.call(OpWait(chat=self._chat, op=self._op))
            self._tell(event)
            match event:
                case events.InputDelivered() if any(message.id == sent.id for message in event.messages):
                    self._op = event.op
                    self._delivered.set()
                case events.QueueChanged() if self._op is None:
                    was_queued, queued = queued, any(message.id == sent.id for message in event.queue)
                    if was_queued and not queued:
                        return Outcome(op=sent.op, status="cancelled", text="The prompt left the queue.")
                    if queued and event.paused:
                        remark(
                            f"waiting for you: the queue is paused (stagedoor chat {self._chat})", "yellow"
                        )
                    elif queued and not was_queued:
                        remark("The prompt waits behind the chat's running turn.", "dim")
                case events.OpEnded() if event.op == self._op:
                    return event.outcome
        raise Failure("the chat was deleted")

    def _tell(self, event: events.Event) -> None:
        if self._as_json:
            say_json(event)
        else:
            self._tell_answer(event)
            self._tell_work(event)
        if isinstance(event, events.PendingAdded):
            pending = event.pending
            waits = f"waiting for you: {pending.kind} {diffs.subject(pending)}"
            how = f" (stagedoor accept {pending.id}, or stagedoor review)"
            say([plain(waits, "yellow") + plain(how, "dim")], sys.stderr)

    def _tell_answer(self, event: events.Event) -> None:
        match event:
            case events.Output(op=self._op, stream="text"):
                self._answer.add(event)
            case events.Notice(op=self._op, kind="retry"):
                self._answer.void()
            case _ if settled_turn(event) == self._op:
                self._answer.settle()

    def _tell_work(self, event: events.Event) -> None:
        match event:
            case events.Output(stream="text") | events.OpEnded(op=self._op):
                pass  # the answer, and the exit code
            case events.InputDelivered():
                for file in (file for message in event.messages for file in message.attachments):
                    if file.dropped:
                        remark(f"{file.name} was not sent: {file.dropped}", "yellow")
            case _:
                say(self._work.tell(event), sys.stderr)

    async def _cancel(self) -> None:
        await self._accepted.wait()
        try:
            await self._client.call(QueueRemove(chat=self._chat, id=self._send.id or ""))
        except RpcError as error:
            if error.code != "unknown_entry":
                raise
            await self._delivered.wait()
            await self._client.call(OpCancel(chat=self._chat, op=self._op or ""))
