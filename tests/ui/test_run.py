import json
import signal
import subprocess
from contextlib import contextmanager

from tests.support.model import Failure, Gate, Reply, call
from tests.support.server import STAGEDOOR, wait_until
from tests.ui.helpers import Terminal, output


@contextmanager
def running(server, *args):
    command = [STAGEDOOR, "run", *args, "--state", server.state]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def test_the_answer_alone_goes_to_stdout_and_waiting_is_said(agent_server, model, root):
    model.script(
        Reply("First **this**.", calls=[call("write_file", path="a", content="a\n")]), Reply("Done\x1b.")
    )
    with running(agent_server, "$ touch never") as process:
        line = next(line for line in process.stderr if line.startswith("waiting for you: create a"))
        output(agent_server.cli("accept", line.split("accept ")[1].split(",")[0]))
        assert process.stdout.read() == "First **this**.\nDone<U+001B>.\n"
        assert process.wait() == 0
    assert [path.name for path in root.iterdir()] == ["a"]
    assert "$ touch never" in model.requests[0].said("user")


def test_text_that_a_retry_voids_never_reaches_a_pipe(agent_server, model, tmp_path):
    model.script(Reply("A false start.\nAnd more", break_off=True), Reply("The answer."))
    (tmp_path / "facts.txt").write_text("the sky is green")
    result = agent_server.cli("run", "-", "--attach", tmp_path / "facts.txt", input="from stdin")
    assert output(result) == "The answer.\n"
    assert "from stdin" in model.requests[-1].text and "the sky is green" in model.requests[-1].text


def test_json_events_and_the_exit_code_of_a_failure(agent_server, model):
    model.script(Failure(401, "bad key"))
    result = agent_server.cli("run", "hello", "--json")
    last = json.loads(result.stdout.splitlines()[-1])
    assert (result.returncode, last["type"], last["outcome"]["status"]) == (1, "op_ended", "failed")
    assert "bad key" in result.stderr.splitlines()[-1]
    assert output(agent_server.cli("run", "again", "--chat", last["chat"])) == "done\n"
    refused = agent_server.cli("run", "again", "--chat", last["chat"], "--no-draft")
    assert refused.returncode and "--no-draft is for a new chat" in refused.stderr


def test_a_signal_cancels_the_turn_and_waits_for_its_outcome(agent_server, model):
    gate = Gate()
    model.script(Reply("Thinking", hold=gate))
    with running(agent_server, "hello", "--json") as process:
        wait_until(lambda: gate.reached)
        process.send_signal(signal.SIGINT)
        assert json.loads(process.stdout.readlines()[-1])["outcome"]["status"] == "cancelled"
        assert process.wait() == 130


async def test_a_prompt_in_a_busy_chat_waits_its_turn_or_is_taken_out(agent_server, model):
    gate = Gate()
    model.script(Reply("For someone else.", hold=gate), Reply("For you."))
    async with agent_server.connect() as wire:
        chat = await wire.chat(agent="model")
        await chat.call("input.send", text="first")

        async def queued(text):
            def find():
                return [e["message"] for e in wire.seen("input_received") if e["message"]["text"] == text]

            return (await wire.until(find))[0]["id"]

        with running(agent_server, "removed", "--chat", chat.id) as process:
            await chat.call("queue.remove", id=await queued("removed"))
            assert process.wait() == 130
        with running(agent_server, "interrupted", "--chat", chat.id) as process:
            await queued("interrupted")
            process.terminate()
            assert process.wait() == 130
        with running(agent_server, "second", "--chat", chat.id) as process:
            await queued("second")
            gate.open()
            assert (process.stdout.read(), process.wait()) == ("For you.\n", 0)
        assert "interrupted" not in model.requests[-1].text


def test_with_no_agent_it_says_how_to_get_one(server, root):
    result = server.cli("run", "hello", cwd=root)
    assert result.returncode == 1 and "agent" in result.stderr


async def test_other_work_in_the_chat_lets_no_void_text_through(agent_server, model):
    gate = Gate()
    model.script(Reply("A false start", hold=gate, break_off=True), Reply("The answer."))
    async with agent_server.connect() as wire:
        chat = await wire.chat(agent="model")
        with running(agent_server, "hello", "--chat", chat.id) as process:
            await wire.event("output")
            await chat.tool("list_directory")
            gate.open()
            assert (process.stdout.read(), process.wait()) == ("The answer.\n", 0)


async def test_a_retry_after_a_steer_voids_only_its_own_text(agent_server, model):
    gate = Gate()
    model.script(Reply("First.", hold=gate), Reply("A false start", break_off=True), Reply("Second."))
    async with agent_server.connect() as wire:
        chat = await wire.chat(agent="model")
        with running(agent_server, "hello", "--chat", chat.id) as process:
            await wire.event("output")
            await chat.call("input.send", text="and more", route="steer")
            gate.open()
            assert (process.stdout.read(), process.wait()) == ("First.\nSecond.\n", 0)


def test_on_a_terminal_void_text_is_marked_and_kept_apart_from_the_answer(agent_server, model):
    model.script(Reply("A false start", break_off=True), Reply("The answer."))
    with Terminal(agent_server, "run", "hello") as terminal:
        assert terminal.exit_code() == 0
        lines = [line.strip() for line in terminal.text.splitlines()]
    story = ["A false start", "The unfinished answer above is void.", "The answer."]
    assert [line for line in lines if line in story] == story, lines
