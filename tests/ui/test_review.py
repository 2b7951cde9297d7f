import re
from pathlib import Path

import pytest
import trio

from tests.ui.helpers import FIRST, OLD, SECOND, Terminal, cli, output, stage_edit


async def test_answers_can_come_from_a_pipe(server, root):
    async with server.connect() as wire:
        chat = await wire.chat(title="Tidy up")
        edit = await stage_edit(chat, root)
        await stage_edit(chat, root, "skipped.txt")
        await stage_edit(chat, root, "dropped.txt")
        await stage_edit(chat, root, "unfinished.txt")
        keys = ["you should not", "y", "k", "n", "m", "half will do", "y", "s", "d", "y"]
        text = output(await cli(server, "review", input="\n".join(keys) + "\n"))
        assert "Tidy up" in text and "drop this hunk" in text and "2 approvals left waiting" in text
        assert (root / "notes.txt").read_text() == SECOND
        assert "half will do" in (await chat.outcome(edit["op"]))["text"]
        waiting = (await chat.call("pending.list"))["pending"]
        assert [pending["path"] for pending in waiting] == ["skipped.txt", "unfinished.txt"]
        assert {(root / f"{name}.txt").read_text() for name in ("skipped", "dropped", "unfinished")} == {OLD}


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
async def test_the_editor_gets_the_hunks_kept_so_far(server, root, ending):
    async with server.connect() as wire:
        chat = await wire.chat()
        (root / "a b.txt").write_bytes(OLD.replace("\n", ending).encode())
        await chat.tool("read_file", path="a b.txt")
        edits = [
            {"old_text": "line 2\n", "new_text": "2a\n2b\n"},
            {"old_text": "line 19", "new_text": "line nineteen"},
        ]
        await chat.stage("edit_file", path="a b.txt", edits=edits)
        with Terminal(server, "review", env={"EDITOR": "sed -i.bak s/nineteen/XIX/"}) as terminal:
            for question, key in (("(1/2)", "n"), ("(2/2)", "e"), ("Accept the edited text", "y")):
                terminal.asks(question)
                terminal.type(f"{key}\r")
            assert terminal.exit_code() == 0
        assert (root / "a b.txt").read_bytes() == OLD.replace("line 19", "line XIX").replace(
            "\n", ending
        ).encode()


async def test_edited_text_that_does_not_land_is_kept(server, root, tmp_path):
    async with server.connect() as wire:
        await stage_edit(await wire.chat(), root)
        env = {"EDITOR": "sed -i.bak s/two/II/", "TMPDIR": str(tmp_path)}
        with Terminal(server, "review", env=env, columns=300) as terminal:
            terminal.asks("(1/2)")
            terminal.type("e\r")
            terminal.asks("Accept the edited text")
            (root / "notes.txt").write_text(FIRST.replace("two", "mine"))
            terminal.type("y\r")
            assert terminal.exit_code() == 1
        assert "line II" in Path(re.search(r"is kept in (\S+)", terminal.text)[1]).read_text()
        assert "mine" in (root / "notes.txt").read_text()


async def test_a_failed_editor_answers_nothing(server, root):
    async with server.connect() as wire:
        await stage_edit(await wire.chat(), root)
        with Terminal(server, "review", env={"EDITOR": "false"}) as terminal:
            terminal.asks("(1/2)")
            terminal.type("e\r")
            terminal.sees("exited with 1")
            terminal.asks("(1/2)")
            terminal.type("q\r")
            terminal.sees("1 approval left waiting")


async def test_keys_typed_early_or_for_another_approval_answer_nothing(server, root):
    async with server.connect() as wire:
        chat = await wire.chat()
        with Terminal(server, "review", "--follow") as terminal:
            terminal.sees("Waiting for more")
            terminal.type("y\r")
            terminal.sees("\ny")
            first = await chat.stage("write_file", path="a", content="a\n")
            await trio.to_thread.run_sync(terminal.asks, "Create this file")
            await chat.answer(first, "reject")
            await chat.stage("write_file", path="b", content="b\n")
            terminal.type("y\r")
            terminal.sees("answered or withdrawn elsewhere")
            terminal.asks("Create this file")
            terminal.type("\x03")
            assert terminal.exit_code() == 130
        assert list(root.iterdir()) == []
