"""An agent takes seconds to start, so each test takes it through several turns."""

import os

import psutil
import pytest

from tests.support.conversation import say, send, streamed, waiting
from tests.support.model import Gate, Reply
from tests.support.wire import eventually

pytestmark = pytest.mark.agents

POEM = "one\ntwo\nthree\nfour\nfive\n"


def files(root):
    return {str(path.relative_to(root)): path.read_text() for path in root.rglob("*") if path.is_file()}


async def held(chat, turn, kind):
    """The one approval that waits, or else a failure that shows how the turn ended."""
    wire = chat.wire
    await wire.until(
        lambda: (
            len(wire.seen("pending_added")) > len(wire.seen("pending_resolved"))
            or wire.seen("op_ended", op=turn)
        )
    )
    assert not wire.seen("op_ended", op=turn), [event["outcome"] for event in wire.seen("op_ended")]
    (pending,) = await waiting(chat)
    assert pending["kind"] == kind, pending
    return pending


async def finished(chat, turn):
    outcome = await chat.outcome(turn)
    assert outcome["status"] == "ok", outcome


async def test_only_what_is_accepted_lands(agent, root):
    (root / "poem.txt").write_text(POEM)
    on_disk = {"poem.txt": POEM}
    async with agent.server.connect() as wire:
        chat = await wire.chat(agent=agent.name)

        agent.will(agent.write("new/made.txt", "made\n"))
        turn = await send(chat, "Create a file.")
        pending = await held(chat, turn, "create")
        assert pending["path"] == "new/made.txt"
        assert os.listdir(root) == ["poem.txt"]
        assert await chat.answer(pending) == "applied"
        await finished(chat, turn)
        on_disk["new/made.txt"] = "made\n"
        assert files(root) == on_disk
        assert "All done." in streamed(chat)

        agent.will(agent.read("poem.txt"), agent.edit("poem.txt", POEM[:-1], "ONE\ntwo\nthree\nfour\nFIVE"))
        turn = await send(chat, "Edit the poem.")
        pending = await held(chat, turn, "edit")
        assert len(pending["hunks"]) == 2
        assert files(root) == on_disk
        assert await chat.answer(pending, hunks=[1]) == "applied"
        await finished(chat, turn)
        on_disk["poem.txt"] = "one\ntwo\nthree\nfour\nFIVE\n"
        assert files(root) == on_disk

        agent.will(agent.write("other/unwanted.txt", "no\n"))
        turn = await send(chat, "Create another.")
        assert (
            await chat.answer(await held(chat, turn, "create"), "reject", note="Not that one.") == "rejected"
        )
        await finished(chat, turn)
        assert sorted(os.listdir(root)) == ["new", "poem.txt"]
        assert "From the proposal to what landed" in agent.heard
        assert "Not that one." in agent.heard

        # What the command copies shows that the agent's view follows the verdicts.
        command = "cat poem.txt other/unwanted.txt > copy.txt; true"
        agent.will(agent.shell(command))
        turn = await send(chat, "Copy them.")
        pending = await held(chat, turn, "command")
        assert pending["command"] == command
        assert await chat.answer(pending) == "started"
        pending = await held(chat, turn, "create")
        assert files(root) == on_disk
        assert await chat.answer(pending) == "applied"
        await finished(chat, turn)
        on_disk["copy.txt"] = on_disk["poem.txt"]
        assert files(root) == on_disk

        agent.will(agent.shell("rm poem.txt"))
        turn = await send(chat, "Remove the poem.")
        assert await chat.answer(await held(chat, turn, "command"), "reject") == "rejected"
        await finished(chat, turn)
        assert files(root) == on_disk

        assert len(wire.seen("pending_added")) == 6
        tools = {event["tool"] for event in wire.seen("op_started")}
        reads = set() if agent.name == "codex" else {"read_file"}
        assert tools == {"turn", "write_file", "edit_file", "run_shell", *reads}
        assert wire.seen("usage")


async def test_a_cancel_leaves_no_process_and_the_session_goes_on(agent, root):
    def sleepers():
        found = []
        for process in psutil.Process(agent.server.process.pid).children(recursive=True):
            try:
                found += [process] * (process.cmdline() in (["sleep", "611"], ["sleep", "612"]))
            except psutil.Error:
                continue
        return found if len(found) == 2 else None

    async with agent.server.connect() as wire:
        chat = await wire.chat(agent=agent.name, mode="auto")
        agent.will(agent.shell("echo half > half.txt; setsid sleep 611 & sleep 612"))
        turn = await send(chat, "Remember the word quince.")
        await eventually(lambda: sleepers() or wire.seen("op_ended", op=turn))
        assert (running := sleepers()), wire.seen("op_ended")
        await chat.call("chat.cancel")
        assert (await chat.outcome(turn))["status"] == "cancelled"
        assert not [process for process in running if process.is_running()]
        assert os.listdir(root) == []

        said = len(wire.seen("op_started"))
        gate = Gate()
        agent.will(Reply("Thinking it over.", hold=gate))
        turn = await send(chat, "Go on.")
        await eventually(lambda: gate.reached)
        assert await send(chat, "And mind the medlars.", route="steer") == turn
        gate.open()
        await finished(chat, turn)
        assert "quince" in agent.heard and "medlars" in agent.heard
        assert not wire.seen("notice", kind="new_session")
        assert len(wire.seen("op_started")) == said + 1
        assert (await say(chat, "Thanks."))["text"] == "All done."
        assert os.listdir(root) == []
