"""The built-in agent behind a real server, with a scripted model."""

import itertools
import json

import pytest

from tests.support.conversation import say, send, streamed, waiting
from tests.support.media import PDF, image
from tests.support.model import KINDS, Failure, Gate, Reply, call, overflow
from tests.support.wire import Chat, eventually

KEY = "key-0123456789abcdefghij"


@pytest.fixture
def server(serve, model):
    return serve(model.config())


def write(path, content="x\n"):
    return call("write_file", path=path, content=content)


@pytest.mark.parametrize("kind", KINDS)
async def test_a_turn_reads_stages_a_batch_and_hears_the_verdicts(serve, model, kind, root):
    (root / "AGENTS.md").write_text("Always use tabs.")
    (root / "a").write_text("one\n2\n3\n4\nfive\n")
    edits = [{"old_text": "one", "new_text": "ONE"}, {"old_text": "five", "new_text": "FIVE"}]
    model.script(
        Reply("Reading.", [call("read_file", path="a")], reasoning="Read first.", cached_tokens=40),
        Reply(calls=[call("edit_file", path="a", edits=edits), write("b"), write("c")]),
        Reply(" All done."),
    )
    async with serve(model.config(kind)).connect() as wire:
        chat = await wire.chat(agent="model")
        turn = await send(chat, "shout")
        edit, b, c = await waiting(chat, 3)
        assert sorted(path.name for path in root.iterdir()) == ["AGENTS.md", "a"]
        await chat.answer(c, "reject", note="no c, please")
        await chat.answer(edit, hunks=[0])
        await chat.answer(b, note="nice b")
        outcome = await chat.outcome(turn)
        assert (outcome["status"], outcome["text"]) == ("ok", " All done.")
        await wire.event("op_ended", op=turn)
        assert (streamed(chat), streamed(chat, "reasoning")) == ("Reading. All done.", "Read first.")
        assert [(e["input_tokens"], e.get("cached_tokens", 0)) for e in wire.seen("usage")] == [
            (100, 40),
            (100, 0),
            (100, 0),
        ]

        assert (await chat.call("chat.watch"))["info"]["tokens"] == 330

        _, merged, noted, rejected = model.requests[-1].results
        assert "five" in merged.lower()
        assert "nice b" in noted
        assert "no c, please" in rejected
        assert "Always use tabs." in model.requests[0].system
        assert (root / "a").read_text() == "ONE\n2\n3\n4\nfive\n"

        await chat.call("change.undo", id=b["id"])
        await say(chat, "and now?")
        assert "undid" in model.requests[-1].said("user")


@pytest.mark.parametrize("ending", ["cancel", "kill"])
@pytest.mark.parametrize("moment", ["arguments", "approval", "first of three"])
@pytest.mark.parametrize("kind", KINDS)
async def test_the_history_stays_acceptable(serve, model, kind, root, moment, ending):
    gate = Gate()
    calls = [write("a"), call("list_directory"), write("b")]
    if moment == "first of three":
        calls[0] = call("run_shell", command="echo started; sleep 60", timeout_seconds=60)
    held = {"hold": gate, "hold_in_arguments": True} if moment == "arguments" else {}
    model.script(Reply("Starting.", calls, reasoning="Plan.", **held))
    server = serve(model.config(kind) + '[view]\nkind = "none"')
    async with server.connect() as wire:
        chat = await wire.chat(agent="model")
        turn = await send(chat, "<first>")
        await wire.until(lambda: streamed(chat))
        pending = await (eventually(lambda: gate.reached) if held else waiting(chat))
        if moment == "first of three":
            await chat.answer(pending[0])
            await wire.until(lambda: streamed(chat, "stdout"))
        if ending == "cancel":
            await chat.call("op.cancel", op=turn)
            await chat.outcome(turn)
    if ending == "kill":
        server.kill()
        server.start()
    async with server.connect() as wire:
        chat = Chat(wire, chat.id)
        assert (await chat.outcome(turn))["status"] == ("cancelled" if ending == "cancel" else "lost")
        assert (await chat.call("pending.list"))["pending"] == []
        assert (await say(chat, "go on"))["status"] == "ok"
    assert len(model.requests[-1].results) == (0 if held else 3)
    assert model.requests[-1].text.count("<first>") == 1
    assert not list(root.iterdir())


@pytest.mark.parametrize("kind", KINDS)
async def test_bad_calls_are_not_run_and_the_model_is_told(serve, model, kind, root):
    cut = ("write_file", '{"path": "a", "content": "half')
    model.script(
        Reply(calls=[call("teleport"), call("read_file", file="a"), write("s", "\ud800"), cut], cut_off=True)
    )
    async with serve(model.config(kind)).connect() as wire:
        chat = await wire.chat(agent="model", mode="auto")
        assert (await say(chat, "go"))["status"] == "ok"
    unknown, misnamed, _, broken = model.requests[-1].results
    assert "teleport" in unknown
    assert "file" in misnamed
    assert "JSON" in broken
    assert not (root / "a").exists()


async def test_a_ui_that_joins_in_mid_turn_gets_what_came_so_far(server, model):
    gate = Gate()
    model.script(Reply("void", break_off=True), Reply("So far", reasoning="Hmm", hold=gate))
    async with server.connect() as wire, server.connect() as late:
        chat = await wire.chat(agent="model")
        turn = await send(chat, "go")
        await wire.until(lambda: streamed(chat).endswith("So far"))
        (op,) = (await late.call("chat.watch", chat=chat.id))["ops"]
        assert (op["op"], op["text"], op["reasoning"]) == (turn, "So far", "Hmm")


async def test_a_cancel_ends_a_retry(server, model):
    model.script(Failure(429, "Slow down", {"retry-after": "100"}))
    async with server.connect() as wire:
        chat = await wire.chat(agent="model")
        turn = await send(chat, "go")
        assert "in 100 s" in (await wire.event("notice", kind="retry"))["text"]
        await chat.call("chat.cancel")
        assert (await chat.outcome(turn))["status"] == "cancelled"
        assert (await say(chat, "again"))["status"] == "ok"


async def test_silence_and_endless_steps_fail_the_turn_only(serve, model):
    model.script(Reply(hold=Gate()), Reply(hold=Gate()), *[Reply(calls=[call("list_jobs")])] * 2)
    limits = "[limits]\nmodel_idle_seconds = 0.5\nmodel_retries = 1\nturn_steps = 2\n"
    async with serve(limits + model.config()).connect() as wire:
        chat = await wire.chat(agent="model")
        silent, endless, fine = [await say(chat, text) for text in ("one", "two", "three")]
    assert (silent["status"], endless["code"], fine["status"]) == ("failed", "step_limit", "ok")
    assert "silent" in silent["text"]


@pytest.mark.parametrize("kind", KINDS)
async def test_a_summarised_chat_goes_on_also_after_a_restart(serve, model, kind):
    model.script(Reply("a long story"), overflow(kind), Reply("the gist"))
    server = serve(model.config(kind))
    async with server.connect() as wire:
        chat = await wire.chat(agent="model")
        await say(chat, "<one>")
        assert (await say(chat, "<two>"))["status"] == "ok"
        await say(chat, "<three>")
    server.stop()
    server.start()
    async with server.connect() as wire:
        await say(Chat(wire, chat.id), "<four>")
    for request in model.requests[-2:]:
        assert [request.text.count(t) for t in ("a long story", "the gist", "<two>", "<three>")] == [
            0,
            1,
            1,
            1,
        ]


async def test_trust_lets_the_turns_writes_through_and_ends_with_it(server, model, root):
    command = call("run_shell", command="true")
    model.script(Reply(calls=[write("a"), write("b")]), Reply(calls=[write("c"), command]), Reply("ok"))
    model.script(Reply(calls=[write("d")]))
    async with server.connect() as wire:
        chat = await wire.chat(agent="model")
        turn = await send(chat, "one")
        first, second = await waiting(chat, 2)
        await chat.answer(first, trust_turn=True)
        assert await chat.answer(second, "reject") == "rejected"  # what already waited goes on waiting
        await wire.until(lambda: "command" in [e["pending"]["kind"] for e in wire.seen("pending_added")])
        (asked,) = await waiting(chat)
        await chat.answer(asked, "reject")
        await chat.outcome(turn)
        await send(chat, "two")
        assert (await waiting(chat))[0]["path"] == "d"
    assert sorted(path.name for path in root.iterdir()) == ["a", "c"]


async def test_an_image_that_the_model_saw_counts_as_read(server, model, root):
    for name in ("seen.png", "unseen.png"):
        (root / name).write_bytes(image())
    deletes = [call("delete_file", path=name) for name in ("seen.png", "unseen.png")]
    model.script(Reply(calls=[call("read_file", path="./seen.png"), *deletes]))
    async with server.connect() as wire:
        await say(await wire.chat(agent="model", mode="auto"), "tidy up")
    assert [path.name for path in root.iterdir()] == ["unseen.png"]


@pytest.mark.parametrize("kind", KINDS)
async def test_the_model_sees_images_and_pdfs_of_the_project_also_later(serve, model, kind, root, tmp_path):
    files = {
        "shot": image(),
        "b.pdf": PDF,
        "large.pdf": PDF.ljust(2000),
        "text.png": b"words",
        ".env": image(),
    }
    for name, data in files.items():
        (root / name).write_bytes(data)
    (root / "CLAUDE.md").write_text("Always use tabs.")
    (tmp_path / "outside.png").write_bytes(image())
    model.script(Reply(calls=[call("read_file", path=p) for p in (*files, str(tmp_path / "outside.png"))]))
    async with serve(model.config(kind, extra="pdf_base64_bytes = 2000")).connect() as wire:
        chat = await wire.chat(agent="model", mode="auto")
        await wire.event("op_ended", op=(await say(chat, "look"))["op"])
        (root / "shot").unlink()
        (root / "AGENTS.md").write_text("Always use spaces.")
        await say(chat, "and now?")
        statuses = [event["outcome"]["status"] for event in wire.seen("op_ended")]
    assert statuses[:6] == ["ok", "ok", "failed", "ok", "failed", "failed"]
    _, seeing, later = model.requests
    assert seeing.media == later.media == [("image/png", image()), ("application/pdf", PDF)]
    assert "large.pdf cannot be shown" in seeing.results[2]
    assert seeing.results[3] == "words"
    assert ("use tabs" in seeing.system, "use tabs" in later.system) == (True, False)


async def test_a_secret_file_does_not_reach_the_model(server, model, root):
    (root / ".env").write_text("TOKEN=hunter2\n")
    (root / "secret").write_text("-----BEGIN RSA PRIVATE KEY-----\n" + "hunter2" * 9)
    (root / "AGENTS.md").symlink_to(".env")
    reads = [call("read_file", path=path) for path in (".env", "secret", "AGENTS.md")]
    model.script(Reply(calls=[*reads, call("search", pattern="hunte.2")]))
    async with server.connect() as wire:
        assert (await say(await wire.chat(agent="model", mode="auto"), "look"))["status"] == "ok"
    assert "hunter2" not in json.dumps(model.requests[-1].body)


@pytest.mark.parametrize("kind", ["openai", "anthropic"])
async def test_a_key_is_enough_and_reaches_no_journal_event_log_or_command(serve, model, kind):
    prefix = kind.upper()
    server = serve(env={f"{prefix}_API_KEY": KEY, f"{prefix}_BASE_URL": model.url})
    model.script(Reply(KEY, [call("run_shell", command="env")]), Failure(401, f"Bad key {KEY}"))
    async with server.connect() as wire:
        facts = await wire.call("server.info")
        assert [agent["name"] for agent in facts["agents"]] == [kind]
        chat = await wire.chat(agent=kind, mode="auto")
        outcome = await say(chat, "go")
        assert outcome["status"] == "failed"
        await wire.event("op_ended", op=outcome["op"])
    assert KEY in str(model.requests[0].headers)
    assert "PATH=" in model.requests[1].results[0]
    server.stop()
    stored = b"".join(path.read_bytes() for path in server.state.rglob("*") if path.is_file())
    assert KEY not in f"{facts}{wire.events}{server.log}{stored.decode('latin-1')}"


async def test_with_no_agent_one_line_says_how_to_get_one(serve):
    async with serve().connect() as wire:
        (line,) = (await wire.call("server.info"))["agent_hint"].splitlines()
    assert "OPENAI_API_KEY" in line


async def test_a_childs_approval_shows_in_its_parent_and_the_inbox(serve, model, root):
    model.script(
        Reply(calls=[call("delegate", task="<task>")]), Reply(calls=[write("a")]), Reply("child's answer")
    )
    server = serve(f"[limits]\nchild_depth = 1\n{model.config()}")
    async with server.connect() as wire, server.connect() as late:
        chat = await wire.chat(agent="model")
        turn = await send(chat, "<parent>")
        (pending,) = await waiting(chat)
        assert pending["chat"] == (await wire.event("child_started"))["child"]
        assert (await late.call("inbox.watch"))["pending"] == [pending]
        assert (await late.call("chat.watch", chat=chat.id))["pending"] == [pending]
        assert await Chat(late, pending["chat"]).answer(pending) == "applied"
        assert (await chat.outcome(turn))["status"] == "ok"
        await wire.event("pending_resolved", chat=chat.id, id=pending["id"])
    parent, child, _, resumed = model.requests
    assert ("delegate" in parent.tools, "delegate" in child.tools) == (True, False)
    assert child.said("user") == "<task>"
    assert "child's answer" in resumed.results[0]
    assert (root / "a").exists()


@pytest.mark.parametrize("route", ["interrupt", "queue"])
async def test_a_parent_gets_the_answer_to_what_a_person_typed_in_its_child(server, model, route):
    gate = Gate()
    model.script(Reply(calls=[call("delegate", task="<task>")]), Reply("first", hold=gate), Reply("final"))
    async with server.connect() as wire:
        chat = await wire.chat(agent="model")
        turn = await send(chat, "go")
        child = Chat(wire, (await wire.event("child_started"))["child"])
        await eventually(lambda: gate.reached)
        typed = await send(child, "<more>", route=route)
        gate.open()
        assert (await chat.outcome(turn))["status"] == (await child.outcome(typed))["status"] == "ok"
    assert "<more>" in model.requests[-2].text and model.requests[-1].results == ["final"]


async def test_a_path_in_a_task_attaches_nothing(server, model, tmp_path):
    (tmp_path / "private.pdf").write_bytes(PDF)
    model.script(Reply(calls=[call("delegate", task=f"Read {tmp_path}/private.pdf")]))
    async with server.connect() as wire:
        assert (await say(await wire.chat(agent="model"), "go"))["status"] == "ok"
    assert [request.media for request in model.requests] == [[], [], []]


async def test_only_some_children_work_at_once(server, model):
    model.script(Reply(calls=[call("delegate", task="<task>")] * 10))
    async with server.connect() as wire:
        turn = await send(await wire.chat(agent="model"), "go")
        await wire.event("op_ended", op=turn)
    steps = [{"op_started": 1, "op_ended": -1}.get(e["type"], 0) for e in wire.events if e.get("op") != turn]
    assert max(itertools.accumulate(steps)) == 8
    assert model.requests[-1].results == ["done"] * 10


@pytest.mark.parametrize("ending", ["chat.cancel", "chat.delete", "kill"])
async def test_children_end_with_their_parent(server, model, ending):
    model.script(*[Reply(calls=[call("delegate", task="<task>")])] * 2, Reply(calls=[write("a")]))
    async with server.connect() as wire:
        chat = await wire.chat(agent="model")
        turn = await send(chat, "go")
        (pending,) = await waiting(chat)
        if ending != "kill":
            await chat.call(ending)
    if ending == "kill":
        server.kill()
        server.start()
    async with server.connect() as wire:
        chat, grandchild = Chat(wire, chat.id), Chat(wire, pending["chat"])
        if ending == "chat.delete":
            assert await grandchild.refusal("chat.watch") == "unknown_chat"
        else:
            expected = "lost" if ending == "kill" else "cancelled"
            assert (await chat.outcome(turn))["status"] == expected
            assert (await grandchild.outcome(pending["op"]))["status"] == expected
            events = (await chat.call("chat.events"))["events"]
            assert [e["id"] for e in events if e["type"] == "pending_resolved"] == [pending["id"]]
            assert (await say(chat, "go on"))["status"] == "ok"
        assert (await wire.call("inbox.watch"))["pending"] == []
