"""Drafts from the command line, and on a real pty."""

import json
import os
import re
import shlex
import subprocess

import pytest

from tests.support.model import Reply, call
from tests.ui.helpers import BOTH, FIRST, OLD, Terminal, complaint, git, make_project, output, stagedoor

SPELL = "sed -i 's/^line 2$/line two/; s/^line 19$/line nineteen/' notes.txt"


@pytest.fixture
def turn(agent_server, model, root):
    """`turn(command, *options)` has the agent run a command, and gives the chat's id."""
    make_project(root)

    def run(command, *options):
        model.script(Reply(calls=[call("run_shell", command=command)]), Reply("Finished."))
        result = agent_server.cli("run", command, *(options or ("--draft", "--mode", "auto")))
        assert output(result) == "Finished.\n" and "ready for review" in result.stderr
        return re.search(r"chat (\w+), ", result.stderr)[1]

    return run


def test_a_script_reads_tries_branches_and_accepts_only_what_it_saw(agent_server, turn, root, tmp_path):
    server = agent_server
    chat = turn(
        f"{SPELL}; git commit -qam Spell; mv src/old.py src/new.py; "
        "printf '\\0' > blob; mkdir deps; echo 1 > deps/a"
    )
    assert chat[:8] in output(server.cli("draft"))
    shown = output(server.cli("draft", "show"))
    assert all(words in shown for words in ("rename src/old.py → src/new.py", "commit Spell", "ignored deps"))

    diff = server.cli("draft", "diff")
    git(tmp_path, "clone", "-q", root, "copy")
    subprocess.run(["git", "apply"], input=output(diff), text=True, cwd=tmp_path / "copy", check=True)
    assert (tmp_path / "copy/notes.txt").read_text() == BOTH and (
        tmp_path / "copy/blob"
    ).read_bytes() == b"\0"

    tried = stagedoor(
        "shell", chat, "--state", server.state, "--", "sh", "-c", "cat notes.txt; echo > blob; exit 7"
    )
    assert (tried.returncode, tried.stdout) == (7, BOTH)
    accept = shlex.split(diff.stderr.partition("To accept just this: stagedoor ")[2])
    assert "has changed since it was shown" in complaint(stagedoor(*accept))
    assert "--yes" in complaint(server.cli("draft", "accept", chat))
    output(server.cli("draft", "branch", chat, "spelt", "-m", "Move"))
    assert git(root, "log", "--format=%s", "spelt") == "Move\nSpell\nStart"
    assert git(root, "status", "--porcelain", "--ignored") == ""

    output(server.cli("draft", "accept", chat, "notes.txt", "--hunks", "0", "--ignored", "deps", "--yes"))
    assert (root / "notes.txt").read_text() == FIRST and (root / "deps/a").exists()
    assert "--yes" in complaint(server.cli("chats", "delete", chat))
    output(server.cli("draft", "discard", chat, "--yes"))
    output(server.cli("undo"))
    assert git(root, "status", "--porcelain", "--ignored") == ""


def test_the_audit_does_not_call_what_a_person_landed_unasked(agent_server, turn):
    chat = turn(SPELL)
    for command in (("draft", "accept", chat, "--yes"), ("undo",), ("redo",)):
        output(agent_server.cli(*command))
    records = map(json.loads, output(agent_server.cli("audit", chat)).splitlines())
    ends = [(record["kind"], record["action"]) for record in records if record["action"].startswith("ended")]
    assert ends == [("run_shell", "ended_unasked"), ("accept", "ended"), ("redo", "ended")]


def test_a_clash_stops_an_accept_and_the_editor_gets_both_sides(agent_server, turn, root):
    chat = turn(f"{SPELL}; git commit -qam Spell")
    (root / "notes.txt").write_text(OLD.replace("line 2\n", "mine\n"))
    assert "clash in notes.txt" in complaint(agent_server.cli("draft", "accept", chat, "--yes"))
    env = {**os.environ, "VISUAL": "sed -i.bak '/^[<=>]/d'"}
    output(agent_server.cli("review", input="e\ny\ny\n", env=env))
    assert (root / "notes.txt").read_text() == BOTH.replace("line two", "mine\nline two")
    assert agent_server.cli("draft").stdout == ""
    assert "1 commit" in output(agent_server.cli("draft", "discard", chat, "--yes"))


def test_a_fork_keeps_what_a_rewind_drops(agent_server, turn):
    def files(chat):
        return re.findall(r"create (\w+)", output(agent_server.cli("draft", "show", chat)))

    chat = turn("echo 1 > first")
    turn("echo 2 > second", "--chat", chat)
    fork = output(agent_server.cli("fork", chat)).strip()
    assert "echo 2 > second" in output(agent_server.cli("rewind", chat)).splitlines()[2]
    output(agent_server.cli("rewind", chat, "last"))
    assert (files(chat), files(fork)) == (["first"], ["first", "second"])
    assert "echo 2 > second" in output(agent_server.cli("rewind", fork)).splitlines()[2]


def test_a_new_chat_is_a_draft_that_a_shell_enters_and_the_review_walks(agent_server, model, root):
    make_project(root)
    model.script(Reply(calls=[call("write_file", path="new.txt", content="new\n")]), Reply("Finished."))
    with Terminal(agent_server, "chat") as terminal:
        terminal.sees("sandboxed")
        terminal.type("write it\r")
        terminal.sees("Finished.")
        terminal.type(f"$ {SPELL}\r")
        terminal.sees("2 files")
        chat = output(agent_server.cli("draft")).splitlines()[1].split()[0]
        with Terminal(agent_server, "shell", chat, env={"SHELL": "sh"}) as shell:
            shell.type("cat new.txt; rm src/old.py; exit\r")
            assert shell.exit_code() == 0 and "new" in shell.text.split()
            assert "It is not confined" in shell.text
        terminal.sees("3 files")
        assert git(root, "status", "--porcelain") == "" and (root / "notes.txt").read_text() == OLD
        terminal.type("\x0f")
        for question, key in (
            ("Create this file", "y"),
            ("(1/2)", "y"),
            ("(2/2)", "n"),
            ("Delete this file", "n"),
            ("Accept 2 files", "y"),
            ("Discard what you dropped of 2 files", "y"),
        ):
            terminal.asks(question)
            terminal.type(f"{key}\r")
        terminal.sees("discarded the rest")
    assert (root / "notes.txt").read_text() == FIRST
    assert git(root, "status", "--porcelain") == " M notes.txt\n?? new.txt"
    assert agent_server.cli("draft").stdout == ""
