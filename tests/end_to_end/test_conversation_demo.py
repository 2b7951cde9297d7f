"""The demo's scripted agent, through the real tools."""

import pytest

from stagedoor.actors.agent.builtin.sample import create_sample
from tests.support.conversation import say, send, streamed, waiting


@pytest.fixture
def server(serve, root):
    create_sample(root)
    return serve('[agents.demo]\nkind = "scripted"')


async def run_the_tests(chat, turn):
    (command,) = await waiting(chat)
    assert command["kind"] == "command"
    await chat.answer(command)
    return (await chat.outcome(turn))["text"]


async def test_the_script_tells_the_truth_about_each_review(server, root):
    async with server.connect() as wire:
        chat = await wire.chat(agent="demo")
        turn = await send(chat, "hello")
        edit, create = await waiting(chat, 2)
        assert streamed(chat).startswith("**Scripted demo.**")
        assert (len(edit["hunks"]), create["kind"]) == (3, "create")
        await chat.call("pending.resolve_all", action="reject", note="not like this")
        assert "no tests" in (await chat.outcome(turn))["text"]
        assert "not like this" in streamed(chat)
        assert "has my fix" not in streamed(chat)

        turn = await send(chat, "again")
        edit, create = await waiting(chat, 2)
        await chat.answer(edit, hunks=[0, 2])
        await chat.answer(create)
        assert "The tests do not pass" in await run_the_tests(chat, turn)
        assert "`parse` has my fix.\n- `split` is as it was." in streamed(chat)

        turn = await send(chat, "the rest")
        (edit,) = await waiting(chat)
        assert len(edit["hunks"]) == 1
        await chat.answer(edit)
        assert "The tests pass" in await run_the_tests(chat, turn)
        assert "nothing left" in (await say(chat, "more"))["text"]

        (root / "tab.py").unlink()
        assert "could not read" in (await say(chat, "more"))["text"]


async def test_in_a_draft_the_script_finishes_before_anything_is_asked(server, root):
    source = (root / "tab.py").read_text()
    async with server.connect() as wire:
        chat = await wire.chat(agent="demo", draft=True, mode="sandboxed")
        assert "The tests pass" in (await say(chat, "hello"))["text"]
        assert not wire.seen("pending_added") and (root / "tab.py").read_text() == source
        draft = await chat.call("draft.get")
        assert sorted(file["kind"] for file in draft["files"]) == ["create", "edit"]
        assert (await chat.call("draft.accept", version=draft["version"]))["result"] == "applied"
        assert "nothing left" in (await say(chat, "more"))["text"]
