import os
import re
from pathlib import Path

import pytest
import trio

from tests.support.server import wait_until
from tests.ui.helpers import BOTH, FIRST, OLD, SECOND, Terminal, cli, output, stage_edit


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


@pytest.mark.parametrize(("keys", "lands"), [("y\ny\n", True), ("a\n", False)])
async def test_a_contested_change_lands_whole_only_if_each_hunk_was_seen(serve, root, tmp_path, keys, lands):
    gate = tmp_path / "gate"
    gate.mkdir()
    server = serve(f'[view]\nwritable = ["{gate}"]\n')
    (root / "notes.txt").write_text(OLD)
    script = f"sed -i.log 's/^line 2$/line two/' notes.txt; rm *.log; touch {gate}/wrote; "
    script += f"until test -e {gate}/go; do sleep 0.05; done"
    async with server.connect() as wire:
        chat = await wire.chat()
        await chat.answer(await chat.stage("run_shell", command=script), "accept")
        await trio.to_thread.run_sync(wait_until, (gate / "wrote").exists)
        (root / "notes.txt").write_text(SECOND)
        (gate / "go").touch()
        await trio.to_thread.run_sync(wait_until, lambda: "notes.txt" in server.cli("pending").stdout)
        text = (await cli(server, "review", input=keys)).stdout
        assert "conflicts with the file on disk" in text and "Read the file as it is now" not in text
        assert (root / "notes.txt").read_text() == (FIRST if lands else SECOND)


async def test_review_names_the_protection(serve):
    server = serve('[view]\nkind = "none"\n', args=["--no-path-guard"])
    async with server.connect() as wire:
        await (await wire.chat()).stage("run_shell", command="true")
        assert "no view, not confined · path guard off" in output(await cli(server, "review", input="s\n"))


async def test_invisible_characters_in_edited_text_are_shown_before_it_is_accepted(server, root):
    async with server.connect() as wire:
        chat = await wire.chat()
        (root / "a").write_text(OLD)
        await chat.tool("read_file", path="a")
        await chat.stage("write_file", path="a", content=FIRST.replace("line 19", "line\u202e 19"))
        env = {**os.environ, "VISUAL": "true"}
        text = output(await cli(server, "review", input="e\n", env=env))
        assert "19: line<U+202E> 19" in text.partition("Accept the edited text")[0]


async def test_a_conflict_goes_on_waiting_and_the_editor_gets_both_sides(server, root):
    async with server.connect() as wire:
        await stage_edit(await wire.chat(), root)
        (root / "notes.txt").write_text(FIRST.replace("two", "mine"))
        text = (await cli(server, "review", input="y\ny\n")).stdout
        assert "Hunk 0 clashes" in text and "Hunk 1 clashes" not in text and "1 approval left waiting" in text
        env = {**os.environ, "VISUAL": "sed -i.bak '/^[<=>]/d'"}
        output(await cli(server, "review", input="e\ny\n", env=env))
        assert (root / "notes.txt").read_text() == BOTH.replace("line two", "line mine\nline two")


async def test_review_answers_a_commands_changes_as_one(server, root):
    async with server.connect() as wire:
        chat = await wire.chat()
        await chat.answer(command := await chat.stage("run_shell", command="touch a b c"))
        await wire.until(lambda: len(chat.offered(command["op"])) == 4)
        assert "applied 2 of 3 files" in output(await cli(server, "review", input="n\ng\n"))
        assert sorted(path.name for path in root.iterdir()) == ["b", "c"]


async def test_a_change_that_expired_is_listed_and_applied(server, root):
    async with server.connect() as wire:
        chat = await wire.chat()
        id = (await stage_edit(chat, root))["id"]
        server.stop()
    server.start()
    assert "notes.txt" in output(await cli(server, "pending", "--expired", "--chat", chat.id))
    refused = await cli(server, "accept", id[:8], "--chat", chat.id, "--note", "nobody would hear this")
    assert refused.returncode == 1 and "takes only --hunks" in refused.stderr
    output(await cli(server, "accept", id[:8], "--chat", chat.id))
    assert (root / "notes.txt").read_text() == BOTH
