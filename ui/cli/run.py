"""`stagedoor run`: one turn, for scripts. The answer goes to stdout, and all else to stderr."""

import signal
import sys
from argparse import Namespace
from contextlib import suppress

import trio

from stagedoor.protocol import events
from stagedoor.protocol.lifecycle import Status
from stagedoor.protocol.shapes import Outcome, Pending
from stagedoor.ui.cli.connecting import command_line, connected
from stagedoor.ui.cli.failure import Failure
from stagedoor.ui.cli.lookup import chat_snapshot, find_chat
from stagedoor.ui.cli.new_chat import refuse_new_chat_options, start_chat
from stagedoor.ui.cli.printing import plain, remark, say, say_json, terminal_width
from stagedoor.ui.cli.protection import protection_lines
from stagedoor.ui.cli.transcript import VOID, Transcript, settled_turn
from stagedoor.ui.cli.uploads import upload
from stagedoor.ui.client import ChatFeed, ClientError, HistoryGone, RpcError
from stagedoor.ui.delivery import Delivery
from stagedoor.ui.tasks import open_nursery
from stagedoor.ui.wording import describe_draft, describe_group, has_work, kind_of, shared_group, subject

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
        chat = await (start_chat(client, args) if args.chat is None else find_chat(client, args.chat))
        delivery = Delivery(client, chat, prompt, attachments)
        async with client.watch_chat(chat) as feed:
            snapshot = feed.snapshot
            info = snapshot.info
            remark(f"chat {chat}, {info.mode}{' draft' * bool(info.draft)}, in {info.workspace}", "dim")
            say(
                protection_lines(snapshot.protection, snapshot.path_guard, terminal_width(sys.stderr)),
                sys.stderr,
            )
            outcome = await _Turn(delivery, chat, args).run(feed)
        with suppress(RpcError, ClientError):  # the outcome stands, whatever has become of the chat
            if info.draft and has_work(draft := (await chat_snapshot(client, chat)).info.draft):
                how = command_line(args, "review", "--chat", chat)
                remark(f"ready for review: {describe_draft(draft)} ({how})", "green")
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
    def __init__(self, delivery: Delivery, chat: str, args: Namespace) -> None:
        self._delivery = delivery
        self._chat = chat
        self._args = args
        self._answer = _Answer()
        self._told_groups: set[str] = set()
        self._work = Transcript(lambda: terminal_width(sys.stderr))

    async def run(self, feed: ChatFeed) -> Outcome:
        with trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
            async with open_nursery() as nursery:

                async def obey_signals() -> None:
                    await anext(signals)
                    remark("Cancelling… Once more to leave without the outcome.", "yellow")
                    nursery.start_soon(self._delivery.cancel)
                    await anext(signals)
                    raise KeyboardInterrupt

                nursery.start_soon(obey_signals)
                await self._delivery.send()
                outcome = await self._follow(feed)
                nursery.cancel_scope.cancel()
        return outcome

    async def _follow(self, feed: ChatFeed) -> Outcome:
        async for event in feed:
            if isinstance(event, HistoryGone):
                remark("Some events are no longer kept.", "yellow")
                return await self._delivery.wait_without_events()
            self._tell(event)
            was_queued = self._delivery.queued
            if outcome := self._delivery.see(event):
                return outcome
            if isinstance(event, events.QueueChanged) and self._delivery.queued:
                if event.paused:
                    how = command_line(self._args, "chat", self._chat)
                    remark(f"waiting for you: the queue is paused ({how})", "yellow")
                elif not was_queued:
                    remark("The prompt waits behind the chat's running turn.", "dim")
        raise Failure("the chat was deleted")

    def _tell(self, event: events.Event) -> None:
        if self._args.json:
            say_json(event)
        else:
            self._tell_answer(event)
            self._tell_work(event)
        if isinstance(event, events.PendingAdded) and not event.pending.moved_to:
            self._say_waiting(event.pending)

    def _say_waiting(self, pending: Pending) -> None:
        what, how = f"{kind_of(pending)} {subject(pending)}", f"stagedoor accept {pending.id}, or "
        if pending.question and pending.question.fields:
            how = f"stagedoor accept {pending.id} --answer NAME=VALUE, or "
        if group := shared_group(pending):
            if pending.op in self._told_groups:
                return
            self._told_groups.add(pending.op)
            what, how = describe_group(group), ""
        say(
            [plain(f"waiting for you: {what}", "yellow") + plain(f" ({how}stagedoor review)", "dim")],
            sys.stderr,
        )

    def _tell_answer(self, event: events.Event) -> None:
        match event:
            case events.Output(op=self._delivery.turn, stream="text"):
                self._answer.add(event)
            case events.Notice(op=self._delivery.turn, kind="retry"):
                self._answer.void()
            case _ if settled_turn(event) == self._delivery.turn:
                self._answer.settle()

    def _tell_work(self, event: events.Event) -> None:
        match event:
            case events.Output(stream="text") | events.OpEnded(op=self._delivery.turn):
                pass  # the answer, and the exit code
            case events.InputDelivered():
                for file in (file for message in event.messages for file in message.attachments):
                    if file.dropped:
                        remark(f"{file.name} was not sent: {file.dropped}", "yellow")
            case _:
                say(self._work.tell(event), sys.stderr)
