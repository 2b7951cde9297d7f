"""`kill -9` while drafts are written and accepted: no ended write is lost, and no accept is half done."""

import itertools
import os
import random
from collections import Counter

from tests.end_to_end.test_kills import content, load_and_kill
from tests.support.wire import Chat, Refused

KILLS = int(os.environ.get("SOAK_KILLS", "4"))
NAMES = ("a", "b", "deep/er/c", "deep/d", "e")
_ops = itertools.count(1)


class DraftWorker:
    """One chat that changes several of its own files, by tools and commands, and then has them accepted."""

    def __init__(self, chat, root):
        self.chat = chat
        self.root = root
        self.rng = random.Random(next(_ops))
        self.real = {}  # its files, as the answers say they are
        self.draft = {}
        self.told = False
        self.in_hand = None  # an op or "accept", and the draft's files after it

    async def work(self, wire):
        chat = Chat(wire, self.chat)
        while True:
            for name in self.rng.sample(NAMES, 3):
                await self._change(chat, f"{self.chat}/{name}")
            version = (await chat.call("draft.get"))["version"]
            self.in_hand = "accept", self.draft
            self.told = True  # from here on, the kill may come
            assert (await chat.call("draft.accept", version=version))["result"] == "applied"
            self.real, self.in_hand = self.draft, None

    async def check(self, wire):
        """After a restart. Returns what became of the work that was in hand."""
        chat, (op, after) = Chat(wire, self.chat), self.in_hand or (None, self.draft)
        self.in_hand, self.told = None, False
        assert (await chat.call("chat.watch"))["ops"] == []
        found = (path for path in (self.root / self.chat).rglob("*") if path.is_file())
        real = {str(path.relative_to(self.root)): path.read_text() for path in found}
        draft = await self._picture(chat, real)
        assert real == self.real or (op == "accept" and real == after), "half an accept"
        begun = {path: "" if text != self.draft.get(path) else text for path, text in after.items()}
        possible = [self.draft, after] + [begun] * str(op).startswith(
            "command"
        )  # opened, and not yet written
        assert draft in possible, "the draft is not as its ended operations left it"
        if op == "accept":
            fate = "accept landed" if real != self.real else "accept did not land"
        else:
            fate = op and f"write {await _status(chat, op)}"
            assert fate != "write ok" or draft == after
        self.real, self.draft = real, draft
        return fate

    async def _change(self, chat, path):
        luck = self.rng.random()
        op = f"{'command' if luck < 0.1 else 'tool'}-{next(_ops)}"
        text = content(op, self.rng.choice((1, 50, 2000)))
        tool, args = "write_file", {"path": path, "content": text}
        if path in self.draft:
            await chat.tool("read_file", path=path, limit=1)
        if luck < 0.1:
            text = content(op, 1)
            tool, args = "run_shell", {"command": f'mkdir -p $(dirname {path}) && printf "{text}" > {path}'}
        elif luck < 0.3 and path in self.draft:
            tool, args, text = "delete_file", {"path": path}, None
        after = {name: text for name, text in (self.draft | {path: text}).items() if text}
        self.in_hand = op, after
        assert (await chat.call("tool.call", op=op, tool=tool, args=args))["status"] == "ok"
        self.draft, self.in_hand = after, None

    async def _picture(self, chat, real):
        picture = dict(real)
        for file in (await chat.call("draft.get"))["files"]:
            assert not file.get("conflict"), file
            picture.pop(file.get("from", file["path"]), None)
            if file["kind"] != "delete":
                picture[file["path"]] = (await chat.call("draft.file", path=file["path"]))["new_text"]
        return picture


async def _status(chat, op):
    try:
        return (await chat.outcome(op))["status"]
    except Refused as refused:
        assert refused.code == "unknown_op"
        return "never taken"


async def test_a_kill_at_any_moment_leaves_each_draft_and_accept_whole(server, root):
    async with server.connect() as wire:
        chats = [await wire.call("chat.create", mode="sandboxed", draft=True) for _ in range(4)]
    workers = [DraftWorker(each["chat"], root) for each in chats]
    rng, fates = random.Random(0), Counter()
    for kills in range(KILLS + 1):
        async with server.connect() as wire:
            fates.update([await worker.check(wire) for worker in workers])
            assert {path.name for path in root.iterdir()} <= {worker.chat for worker in workers}
            if kills < KILLS:
                await load_and_kill(server, wire, workers, rng, in_io_process=False)
        if kills < KILLS:
            server.start()
    del fates[None]
    assert fates, "no kill met any work"
    print(f"{KILLS:,} kills, with drafts; the work in hand ended as {dict(fates)}")
