"""What an agent writes, by itself or through us."""

import json
import os
import subprocess

import pytest

from tests.support.conversation import streamed, waiting

POEM = "one\ntwo\nthree\nfour\nfive\n"
LOUD = "ONE\ntwo\nthree\nfour\nFIVE\n"


async def ended(chat, pending):
    return await chat.outcome(pending["op"])


def answers(outcome):
    return [json.loads(line) for line in outcome["text"].splitlines()]


@pytest.mark.parametrize("kind", ["auto", "copy"])
async def test_its_own_writes_are_held_once_and_its_view_follows_the_verdicts(stage, root, kind):
    (root / "poem").write_text(POEM)
    async with stage.chat(f'[view]\nkind = "{kind}"') as chat:
        steps = [["write", "poem", LOUD], ["write", "new/file", "x"], ["use", "think", {}]]
        turn = await stage.start(chat, *steps, ["show", "poem"], ["show", "new/file"])
        (edit,) = await waiting(chat)
        assert (edit["kind"], edit["path"], (root / "poem").read_text()) == ("edit", "poem", POEM)
        assert await chat.answer(edit, hunks=[1]) == "applied"
        (create,) = await waiting(chat)
        assert await chat.answer(create, "reject") == "rejected"
        kept = POEM.replace("five", "FIVE")
        assert (await chat.outcome(turn))["text"] == kept + "(no file)"
        assert os.listdir(root) == ["poem"] and (root / "poem").read_text() == kept
        assert len(chat.wire.seen("pending_added")) == 2
        started = await chat.wire.event("op_started", op=edit["op"])
        assert (started["tool"], started["args"], started["parent"]) == ("write_file", {"path": "poem"}, turn)
        assert (await ended(chat, edit))["merged"] and (await ended(chat, create))["status"] == "rejected"

        await chat.call("change.undo")
        assert (await stage.play(chat, ["show", "poem"]))["text"] == POEM
        for news in (
            "From the proposal to what landed",
            "rejected the change to new/file",
            "undid your edit",
        ):
            assert stage.told()[1].count(news) == 1


async def test_writes_outside_any_call_and_in_parallel_calls(stage, root):
    async with stage.chat() as chat:
        turn = await stage.start(chat, ["write_together", {"a": "1", "b": "2"}])
        first, second = sorted(await waiting(chat, 2), key=lambda pending: pending["path"])
        for pending in (first, second):
            assert (await chat.wire.event("op_started", op=pending["op"]))["args"] == {
                "path": pending["path"]
            }
        await chat.call("pending.resolve_all", action="accept")
        await chat.outcome(turn)

        turn = await stage.start(chat, ["sneak", "c", "3"])
        (pending,) = await waiting(chat)
        assert (await chat.wire.event("op_started", op=pending["op"]))["tool"] == "changes"
        assert not (root / "c").exists() and not chat.wire.seen("op_ended", op=turn)
        await chat.answer(pending)
        assert (await chat.outcome(turn))["status"] == "ok"
        assert [(root / name).read_text() for name in "abc"] == ["1", "2", "3"]


async def test_a_note_gets_a_prompt_in_the_same_turn_and_a_rejected_edit_does_not_come_back(stage, root):
    (root / "poem").write_text(POEM)
    async with stage.chat() as chat:
        turn = await stage.start(chat, ["write", "a", "1"])
        await chat.answer((await waiting(chat))[0], "reject", note="Call it b.")
        assert (await chat.outcome(turn))["status"] == "ok"
        assert "Call it b." in stage.told()[1]

        turn = await stage.start(chat, ["write", "poem", LOUD], ["write", "poem", LOUD + "six\n"])
        await chat.answer((await waiting(chat))[0], "reject")
        assert (await chat.outcome(turn))["status"] == "ok"
        assert "Read the file again" in stage.told()[3]
        assert len(chat.wire.seen("pending_added")) == 2 and (root / "poem").read_text() == POEM


async def test_a_users_edit_during_the_review_is_merged_or_a_conflict(stage, root):
    (root / "poem").write_text(POEM)
    async with stage.chat(quirks="steering") as chat:
        turn = await stage.start(chat, ["write", "poem", LOUD], ["until_steered"], ["show", "poem"])
        (pending,) = await waiting(chat)
        (root / "poem").write_text(POEM.replace("three", "3"))
        assert await chat.answer(pending) == "applied"
        assert (await chat.outcome(turn))["text"] == LOUD.replace("three", "3") == (root / "poem").read_text()
        assert "those edits were kept" in stage.told("_session/steering")[0]

        turn = await stage.start(chat, ["write", "poem", "agent\n"])
        (pending,) = await waiting(chat)
        (root / "poem").write_text("user\n")
        assert await chat.answer(pending) == "conflict"
        assert (await ended(chat, pending))["status"] == "conflict"
        await chat.outcome(turn)
        assert (await stage.play(chat, ["show", "poem"]))["text"] == "user\n"


@pytest.mark.parametrize("kind", ["auto", "copy", "none"])
async def test_fs_writes_are_held_and_keep_the_files_encoding(stage, root, kind):
    (root / "menu").write_bytes(b"caf\xe9\r\ntea\r\n")
    read = ["ask", "fs/read_text_file", {"path": str(root / "menu")}]
    write = ["ask", "fs/write_text_file", {"path": str(root / "menu"), "content": "café\r\nthé\r\n"}]
    async with stage.chat(f'[view]\nkind = "{kind}"') as chat:
        turn = await stage.start(chat, read, write, write)
        await chat.answer((await waiting(chat))[0], "reject", note="Ask again.")
        (pending,) = await waiting(chat)
        assert (root / "menu").read_bytes() == b"caf\xe9\r\ntea\r\n"
        await chat.answer(pending)
        await chat.outcome(turn)
        content, refusal, written = map(json.loads, streamed(chat).splitlines())
        assert (content, written) == ({"content": "café\r\ntea\r\n"}, {})
        assert "Ask again." in refusal["message"] and "Ask again." in stage.told()[1]
        assert (root / "menu").read_bytes() == b"caf\xe9\r\nth\xe9\r\n"

        (root / "menu").write_text("mine")
        assert "changed since you read it" in (await stage.play(chat, write))["text"]
        assert (root / "menu").read_text() == "mine"


async def test_fs_reads_are_guarded_and_agree_with_its_view(stage, root, tmp_path):
    subprocess.run(["git", "init", "-q", root], check=True)
    for name, text in {".gitignore": "out\n", ".env": "KEY=1", "poem": POEM, "../outside": "no"}.items():
        (root / name).write_text(text)

    def read(path, **params):
        return ["ask", "fs/read_text_file", {"path": str(root / path), **params}]

    async with stage.chat() as chat:
        steps = [
            read("poem", line=2, limit=2),
            read("out"),
            read("nothing"),
            read(".env"),
            read("../outside"),
        ]
        steps += [read(stage.server.state / "server.json"), ["ask", "fs/read_text_file", {}]]
        outcome = await stage.play(chat, ["sneak", "out", "built"], *steps, ["ask", "craft/other", {}])
        part, built, *errors = answers(outcome)
        assert (part, built) == ({"content": "two\nthree\n"}, {"content": "built"})
        assert [error["code"] for error in errors] == [-32002, -32603, -32603, -32603, -32602, -32601]
        assert not (root / "out").exists() and not chat.wire.seen("pending_added")

        turn = await stage.start(chat, ["write", "both", "x", True])
        await chat.answer((await waiting(chat))[0], "reject")
        await chat.outcome(turn)
        assert len(chat.wire.seen("pending_added")) == 1
        assert (await stage.play(chat, ["show", "both"]))["text"] == "(no file)"


async def test_without_a_view_its_edit_is_asked_for_and_the_chat_says_so(stage, root):
    async with stage.chat('[view]\nkind = "none"') as chat:
        turn = await stage.start(chat, ["write", "a", "some text"])
        (pending,) = await waiting(chat)
        assert "some text" in pending["command"] and "Views are off" in pending["remarks"][-1]
        assert os.listdir(root) == []
        await chat.answer(pending)
        await chat.outcome(turn)
        assert (root / "a").read_text() == "some text"
        assert "unreviewed" in (await chat.wire.event("notice", kind="protection"))["text"]


async def test_in_a_draft_its_own_writes_outlast_its_next_steps(stage, root):
    async with stage.chat(draft=True) as chat:
        await stage.play(chat, ["write", "one", "1"], ["use", "think", {}], ["write", "two", "2"])
        assert (await stage.play(chat, ["show", "one"], ["show", "two"]))["text"] == "12"
        assert [each["path"] for each in (await chat.call("draft.get"))["files"]] == ["one", "two"]
        assert not os.listdir(root)
