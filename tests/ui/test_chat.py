"""The terminal UI, on a real pty."""

import json
import re

import pytest

from tests.support.model import Gate, Reply, call
from tests.ui.helpers import BOTH, FIRST, OLD, Terminal, output

ESCAPE, CTRL_D, CTRL_O, UP = "\x1b", "\x04", "\x0f", "\x1b[A"


@pytest.fixture
def terminal(agent_server):
    with Terminal(agent_server, "chat", "--no-draft", env={"EDITOR": "sed -i.bak s/two/II/"}) as terminal:
        terminal.sees("Ready")
        yield terminal


def propose_edit(model, root):
    (root / "notes.txt").write_text(OLD)
    model.script(
        Reply(calls=[call("read_file", path="notes.txt")]),
        Reply(calls=[call("write_file", path="notes.txt", content=BOTH)]),
    )


def waiting(server):
    return json.loads(output(server.cli("pending", "--json")))


def test_text_streams_while_one_types_and_escape_cancels(terminal, model):
    model.script(Reply("A whole line\x1b[2J.\nHalf a li", hold=Gate()))
    terminal.sees("supervised")
    terminal.type("hello\r")
    terminal.sees("A whole line<U+001B>[2J.\nHalf a li")
    terminal.type("my draft")
    terminal.sees("Enter steers the turn")
    terminal.type(ESCAPE)
    terminal.sees("✗ cancelled: the turn")
    terminal.sees("Ready")
    assert "› my draft" in terminal.text and terminal.text.count("Half a li") == 1
    terminal.type(f"\x03{CTRL_D}")
    assert terminal.exit_code() == 0 and "stagedoor chat " in terminal.text


def test_cancelling_stays_until_the_true_outcome(serve, model):
    server = serve("[limits]\nkill_grace_seconds = 60\n" + model.config())
    with Terminal(server, "chat", "--no-draft") as terminal:
        terminal.sees("Ready")
        terminal.type("$ trap '' TERM; echo $((6 * 7)); until test -e free; do sleep 0.02; done\r")
        terminal.sees("│ 42")
        terminal.type(ESCAPE)
        terminal.sees("Cancelling…")
        assert "cancelled" not in terminal.text
        (server.root / "free").touch()
        terminal.sees("Ready")
        assert "Cancelling…" not in terminal.text


def test_always_allows_a_job_that_escape_leaves_running(terminal, model):
    model.script(
        Reply(calls=[call("run_shell", command="sleep 60", background=True)]), Reply("On.", hold=Gate())
    )
    terminal.type("go\r")
    terminal.sees("Waiting for you")
    terminal.type("/always\r")
    terminal.sees("always allowed: sleep")
    terminal.sees("On.")
    terminal.type(ESCAPE)
    terminal.sees("Ready")
    assert "1 job" in terminal.text
    terminal.type(f"/jobs stop {re.search(r'goes on as job (.+)', terminal.text)[1]}\r")
    terminal.loses("1 job")


def test_typed_text_never_answers_an_approval(agent_server, terminal, model, root):
    propose_edit(model, root)
    terminal.type("go\r")
    terminal.sees("Waiting for you")
    assert "+line nineteen" in terminal.text
    terminal.type("y\r")
    terminal.sees("1. steer: y")
    terminal.type("\x1b[200~/accept\n\x1b[201~\r")
    terminal.until(lambda: terminal.text.count("/accept") > 1 and "› /accept" not in terminal.text)
    assert len(waiting(agent_server)) == 1 and (root / "notes.txt").read_text() == OLD
    terminal.type("/accept 0 only the first\r")
    terminal.sees("✓ applied notes.txt")
    terminal.sees("Ready")
    assert (root / "notes.txt").read_text() == FIRST and "only the first" in model.requests[-1].text
    terminal.type("/undo\r")
    terminal.sees("undone notes.txt")
    assert (root / "notes.txt").read_text() == OLD


def test_an_answer_goes_only_to_what_was_offered_when_typing_began(agent_server, terminal, model, root):
    model.script(Reply(calls=[call("write_file", path=name, content="x\n") for name in "ab"]))
    terminal.type("go\r")
    terminal.sees("then 1 more")
    terminal.type("/accept")
    terminal.sees("› /accept")
    output(agent_server.cli("reject", waiting(agent_server)[0]["id"]))
    terminal.loses("then 1 more")
    terminal.type("\r")
    terminal.sees("no longer waits")
    assert len(waiting(agent_server)) == 1 and list(root.iterdir()) == []
    terminal.type(UP)
    terminal.until(lambda: terminal.text.count("› go") == 2)


def test_review_in_line_keeps_the_draft_and_lends_the_terminal_to_the_editor(terminal, model, root):
    propose_edit(model, root)
    terminal.type("go\r")
    terminal.sees("Waiting for you")
    terminal.type(f"y{CTRL_O}")
    for question, key in (("(1/2)", "y"), ("(2/2)", "e"), ("Accept the edited text", "y")):
        terminal.asks(question)
        terminal.type(f"{key}\r")
    terminal.sees("Ready")
    assert (root / "notes.txt").read_text() == BOTH.replace("two", "II")
    assert "\n› y\n" in terminal.text


def test_the_queue_is_visible_and_editable(terminal, model):
    gate = Gate()
    model.script(Reply("Busy.", hold=gate), Reply("Served."))
    terminal.type("go\r")
    terminal.sees("Busy.")
    terminal.type("> apples\r> pears\r")
    terminal.sees("2. queue: pears")
    terminal.type("/drop 1\r")
    terminal.sees("1. queue: pears")
    terminal.type("/edit 1\r")
    terminal.sees("› pears")
    terminal.type(" and plums\r")
    terminal.sees("1. queue: pears and plums")
    terminal.type(ESCAPE)
    terminal.sees("The queue is paused")
    terminal.type("/resume\r")
    terminal.sees("Served.")
    assert "pears and plums" in model.requests[-1].text and "apples" not in model.requests[-1].text


def test_attach_help_mode_and_mistakes(terminal, model, tmp_path):
    (tmp_path / "my facts.txt").write_text("the sky is green")
    terminal.type("/attach /no/such/file\r")
    terminal.sees("! cannot attach /no/such/file")
    terminal.type(f"/attach '{tmp_path}/my facts.txt'\r")
    terminal.sees("+ my facts.txt")
    terminal.type("two\nlines\r")
    terminal.sees("\ndone")
    assert "the sky is green" in model.requests[-1].text and "two\nlines" in model.requests[-1].text
    terminal.type("/mode auto\r/help\r/acept\r")
    terminal.sees("now auto")
    terminal.sees("Esc cancels, Up recalls")
    terminal.sees("No such command")
    assert len(model.requests) == 1


def test_attaching_shows_the_story_so_far_and_what_waits_once(agent_server, terminal, model, root):
    propose_edit(model, root)
    terminal.type("tidy the notes\r")
    terminal.sees("Waiting for you")
    terminal.type(CTRL_D)
    assert terminal.exit_code() == 0
    with Terminal(agent_server, "chat", "--continue", env={"NO_COLOR": "1"}) as again:
        again.sees("Waiting for you")
        assert "› tidy the notes" in again.text and again.text.count("+line two") == 1
        again.type("/accept\r")
        again.sees("Ready")
        assert b"[32m" not in again.raw and (root / "notes.txt").read_text() == BOTH
        (chat,) = json.loads(output(agent_server.cli("chats", "--json")))
        output(agent_server.cli("chats", "delete", chat["chat"]))
        assert again.exit_code() == 0 and "The chat was deleted" in again.text


def test_a_child_chats_approval_is_answered_from_its_parent(terminal, model, root):
    model.script(
        Reply(calls=[call("delegate", task="make a")]),
        Reply(calls=[call("write_file", path="a", content="a")]),
    )
    terminal.type("go\r")
    terminal.sees("? create a  Ctrl-O")
    terminal.type("/accept\r")
    terminal.sees("Ready")
    assert (root / "a").read_text() == "a"


def test_being_offline_is_plain_and_loses_no_message(agent_server, terminal, model):
    agent_server.kill()
    terminal.sees("Offline")
    terminal.type("are you there\r")
    terminal.sees("1 line to send")
    agent_server.start()
    terminal.sees("\ndone")
    assert terminal.text.count("› are you there") == 1 and len(model.requests) == 1


@pytest.mark.parametrize("keys", ["/accept\r", CTRL_O])
def test_a_conflict_in_a_child_chat_is_told_in_its_parent(terminal, model, root, keys):
    model.script(
        Reply(calls=[call("delegate", task="make a")]),
        Reply(calls=[call("write_file", path="a", content="a")]),
    )
    terminal.type("go\r")
    terminal.sees("? create a  Ctrl-O")
    (root / "a").write_text("mine")
    terminal.type(keys)
    if keys == CTRL_O:
        terminal.asks("Create this file")
        terminal.type("y\r")
    terminal.sees("conflict a")


def test_a_slash_that_is_no_command_of_ours_goes_to_the_agent(terminal, model):
    terminal.type("/tmp is full\r")
    terminal.sees("\ndone")
    assert model.requests[-1].said("user").endswith("/tmp is full")
    terminal.sees(" in all")
    terminal.type("/comp\r")
    terminal.sees("summarise the conversation")
    assert len(model.requests) == 1
    model.script(Reply("A summary."))
    terminal.type("\t")
    terminal.sees("› /compact")
    terminal.type(" the tests\r")
    terminal.sees("› /compact the tests")
    terminal.until(lambda: len(model.requests) == 2)
    assert "the tests" in model.requests[-1].system


def test_a_commands_many_changes_are_told_and_answered_as_one(serve, model, root):
    command = "for n in $(seq 30); do echo $n > f$n; done; sleep 779 & exit 1"
    model.script(Reply(calls=[call("run_shell", command=command)]))
    server = serve("[limits]\npending_per_chat = 16\n" + model.config())
    with Terminal(server, "chat", "--mode", "sandboxed") as terminal:
        terminal.sees("Ready")
        terminal.type("go\r")
        terminal.sees(f"? 30 files changed by `{command}` (exit 1)")
        terminal.sees("then 15 more")
        terminal.type("/accept all\r")
        terminal.sees("applied 30 of 30 files")
        terminal.sees("It left 1 process running, which was stopped.")
        assert len(list(root.iterdir())) == 30 and "f29" not in terminal.text
