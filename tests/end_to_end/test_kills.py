"""`kill -9` at random moments under load: no false outcome, no torn or stray file, no lost event."""

import itertools
import os
import random
from collections import Counter
from contextlib import suppress

import pytest
import trio
from trio_websocket import ConnectionClosed

from tests.support.wire import Chat, Refused

KILLS = int(os.environ.get("SOAK_KILLS", "8"))
MODES = ("supervised", "auto") * 3
_ops = itertools.count(1)


def content(op, lines):
    return f"{op} wrote this line\n" * lines


class Worker:
    """One chat that creates, replaces and deletes its own files, one call at a time."""

    def __init__(self, chat, mode):
        self.chat = chat
        self.mode = mode
        self.rng = random.Random(f"{mode} {next(_ops)}")
        self.files = {}  # as the outcomes say they are
        self.history = []  # every event that a client was sent
        self.checked = 0
        self.told = {}  # outcomes that a client was sent, since the last kill
        self.in_hand = None

    async def work(self, wire):
        chat = Chat(wire, self.chat)
        while True:
            op, name = f"op{next(_ops)}", self.rng.choice(("a", "b", "deep/er/c"))
            path, text = f"{self.chat}/{name}", content(op, self.rng.choice((1, 50, 5000)))
            if path in self.files:
                await chat.call(
                    "tool.call", op=f"read-{op}", tool="read_file", args={"path": path, "limit": 1}
                )
            tool, args = "write_file", {"path": path, "content": text}
            if path in self.files and self.rng.random() < 0.3:
                tool, args, text = "delete_file", {"path": path}, None
            self.in_hand = op, path, text
            call = await wire.send("tool.call", chat=self.chat, op=op, tool=tool, args=args)
            if self.mode == "supervised":
                (pending,) = await wire.until(lambda op=op: chat.offered(op))
                assert await chat.answer(pending) == "applied"
            self.told[op] = await wire.result(call)
            assert self.told[op]["status"] == "ok"
            self._landed()

    async def check(self, wire):
        """After a restart. Returns what became of the write that was in hand."""
        chat, fate = Chat(wire, self.chat), "none in hand"
        if self.in_hand:
            try:
                outcome = await chat.outcome(self.in_hand[0])
            except Refused as refused:
                assert refused.code == "unknown_op"
                fate = "never taken"
            else:
                assert outcome["status"] in ("ok", "lost")
                fate = "ok by recovery" if "killed" in outcome["text"] and outcome.get("changes") else None
                fate = fate or outcome["status"]
                if outcome["status"] == "ok":
                    self._landed()
            self.in_hand = None
        for op, outcome in self.told.items():
            assert await chat.outcome(op) == outcome
        self.told.clear()

        snapshot = await chat.call("chat.watch", after=self.checked)
        assert (snapshot["pending"], snapshot["ops"]) == ([], [])
        assert snapshot["seq"] >= len(self.history)
        await wire.until(lambda: self.checked + len(self._events(wire)) >= snapshot["seq"])
        replayed = self._events(wire)
        assert replayed[: len(self.history) - self.checked] == self.history[self.checked :]
        return fate

    def keep_events(self, wire):
        """Those that were replayed have now been seen after a kill, and the rest will be after the next."""
        events = self._events(wire)
        self.checked, self.history = len(self.history), self.history[: self.checked] + events

    def _events(self, wire):
        return [event for event in wire.events if event["chat"] == self.chat]

    def _landed(self):
        (_, path, text), self.in_hand = self.in_hand, None
        if text is None:
            del self.files[path]
        else:
            self.files[path] = text


async def load_and_kill(server, wire, workers, rng, in_io_process):
    async def work(worker):
        with suppress(ConnectionError, ConnectionClosed):
            await worker.work(wire)

    async with trio.open_nursery() as nursery:
        for worker in workers:
            nursery.start_soon(work, worker)
        await wire.until(lambda: any(worker.told for worker in workers))
        if in_io_process:
            await wire.until(server.io_process)
        await trio.sleep(rng.uniform(0, 0.3))
        server.kill()


@pytest.mark.parametrize("in_io_process", [False, True])
async def test_a_kill_at_any_moment_leaves_the_truth(serve, root, in_io_process):
    server = serve(f"[limits]\nio_process_jobs = {1 if in_io_process else 10**6}")
    count = KILLS // 2 if in_io_process else KILLS
    async with server.connect() as wire:
        workers = [Worker((await wire.call("chat.create", mode=mode))["chat"], mode) for mode in MODES]
    rng, fates = random.Random(0), Counter()
    for kills in range(count + 1):
        async with server.connect() as wire:
            fates.update([await worker.check(wire) for worker in workers])
            on_disk = {str(p.relative_to(root)): p.read_text() for p in root.rglob("*") if p.is_file()}
            expected = {path: text for worker in workers for path, text in worker.files.items()}
            assert sorted(on_disk) == sorted(expected)
            assert [path for path in expected if on_disk[path] != expected[path]] == []
            if kills < count:
                await load_and_kill(server, wire, workers, rng, in_io_process)
        for worker in workers:
            worker.keep_events(wire)
        if kills < count:
            server.start()

    for worker in workers:
        assert [event["seq"] for event in worker.history] == list(range(1, len(worker.history) + 1))
        started, ended = (
            sorted(event["op"] for event in worker.history if event["type"] == type)
            for type in ("op_started", "op_ended")
        )
        assert started == ended == sorted(set(started))
    assert fates["lost"], f"no kill met a write: {fates}"
    del fates["none in hand"]
    events = sum(len(worker.history) for worker in workers)
    print(f"{count:,} kills, {events:,} events; the writes in hand ended as {dict(fates)}")
