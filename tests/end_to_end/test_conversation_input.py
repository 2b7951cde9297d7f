"""Routes, the queue and attachments, over the wire."""

import base64

import pytest

from tests.support.conversation import queued, say, send, streamed, turn_outcome, waiting
from tests.support.media import PDF, image, opened
from tests.support.model import KINDS, Failure, Gate, Reply, call
from tests.support.routes import ROUTED_LINES
from tests.support.wire import Chat, Refused, eventually

# Lines sent by a test follow each other faster than anyone types.
NO_COALESCING = "[limits]\ncoalesce_seconds = 1e-9\n"


@pytest.fixture
def server(serve, model):
    return serve(NO_COALESCING + model.config())


def upload(pdf):
    return {"name": "a.pdf", "data": base64.b64encode(pdf).decode()}


async def busy(wire, model, **reply):
    """A chat whose first turn is held in the middle of its answer: the chat, the turn and the gate."""
    gate = Gate()
    model.script(Reply("Working.", hold=gate, **reply))
    chat = await wire.chat(agent="model")
    turn = await send(chat, "<first>")
    await wire.until(lambda: streamed(chat))
    return chat, turn, gate


async def test_parsing_routes_every_line_and_changes_nothing(server):
    async with server.connect() as wire:
        chat = await wire.chat(agent="model")
        before = (await chat.call("chat.watch"))["seq"]
        for line, route, text in ROUTED_LINES:
            parsed = await chat.call("input.parse", text=line)
            assert (parsed["route"], parsed["text"], parsed["attachments"]) == (route, text, [])
            assert parsed["reason"]
            assert parsed["attachment_only"] is False
        assert (await chat.call("input.parse", text="$ ls", route="queue"))["route"] == "queue"
        assert (await chat.call("chat.watch"))["seq"] == before


async def test_in_an_idle_chat_any_text_starts_a_turn(server, model):
    async with server.connect() as wire:
        chat = await wire.chat(agent="model")
        for line, text in [("hi", "hi"), ("> docs", "docs"), ("! tabs", "tabs"), ("no", "no"), ("+ a", "a")]:
            assert (await say(chat, line))["status"] == "ok"
            assert model.requests[-1].body["messages"][-1]["content"] == text


async def test_a_steer_reaches_the_next_step_and_a_queued_message_its_own_turn(server, model):
    async with server.connect() as wire:
        chat, turn, gate = await busy(wire, model, calls=[call("list_directory")])
        await send(chat, "then <second>")
        assert await send(chat, "<steer>") == turn
        await send(chat, "> <third>")
        gate.open()
        assert (await turn_outcome(chat, 3))["status"] == "ok"
    newest = [request.body["messages"][-1]["content"] for request in model.requests]
    assert newest == ["<first>", "<steer>", "then <second>", "<third>"]


async def test_the_op_of_a_queued_message_is_the_turn_that_answers_it(server, model):
    async with server.connect() as wire:
        chat, turn, gate = await busy(wire, model)
        model.script(Reply("the second answer"))
        later = await send(chat, "> <second>")
        assert later != turn
        outcome = await wire.send("op.wait", chat=chat.id, op=later)
        gate.open()
        assert (await wire.result(outcome))["text"] == "the second answer"


async def test_the_turn_of_a_queued_message_can_be_cancelled(server, model):
    async with server.connect() as wire:
        chat, _, gate = await busy(wire, model)
        dropped, kept = await send(chat, "> <dropped>"), await send(chat, "> <kept>")
        outcome = await wire.send("op.wait", chat=chat.id, op=dropped)
        assert await chat.call("op.cancel", op=dropped) == {"state": "cancelled"}
        assert (await wire.result(outcome))["status"] == "cancelled"
        gate.open()
        assert (await chat.outcome(kept))["status"] == "ok"
    assert "<dropped>" not in model.requests[-1].text


async def test_each_of_several_quick_interrupts_can_be_waited_for(server, model):
    async with server.connect() as wire:
        chat, _, _ = await busy(wire, model)
        calls = [await wire.send("input.send", chat=chat.id, text=t) for t in ("! <a>", "! <b>", "+ <c>")]
        ops = [(await wire.result(each))["op"] for each in calls]
        outcomes = [await chat.call("op.wait", op=op) for op in ops]
        assert outcomes[-1]["status"] == "ok"
    assert [model.requests[-1].text.count(text) for text in ("<a>", "<b>", "<c>")] == [1, 1, 1]


async def test_an_interrupt_waits_for_the_true_end_and_loses_no_queued_message(server, model):
    async with server.connect() as wire:
        chat, turn, gate = await busy(wire, model)
        await send(chat, "> <queued>")
        urgent = await send(chat, "wait, <urgent>")
        assert (await chat.outcome(turn))["status"] == "cancelled"
        assert (await chat.outcome(urgent))["status"] == "ok"
        assert (await wire.event("op_ended", op=turn))["seq"] < (await wire.event("op_started", op=urgent))[
            "seq"
        ]
        await eventually(lambda: gate.abandoned)
        assert "Working." in model.requests[1].said("assistant")
        assert "<queued>" not in model.requests[1].text
        await chat.call("queue.resume")
        await turn_outcome(chat, 3)
    assert model.requests[-1].text.count("<queued>") == 1


@pytest.mark.parametrize("how", ["stop", "chat.cancel"])
async def test_after_a_stop_the_queue_stays_paused(server, model, how):
    async with server.connect() as wire:
        chat, turn, _ = await busy(wire, model)
        await send(chat, "<steer>")
        await send(chat, "> <queued>")
        await (send(chat, "STOP!") if how == "stop" else chat.call("chat.cancel"))
        assert (await chat.outcome(turn))["status"] == "cancelled"
        assert await queued(chat) == (["<steer>", "<queued>"], True)
        assert len(model.requests) == 1
        await chat.call("queue.resume")
        await wire.until(lambda: "<queued>" in str(wire.seen("input_delivered")))
        await chat.outcome(wire.seen("input_delivered")[-1]["op"])
    assert [model.requests[-1].text.count(text) for text in ("<steer>", "<queued>", "STOP")] == [1, 1, 0]


@pytest.mark.parametrize("ending", ["ends", "fails"])
async def test_a_steer_as_the_turn_ends_is_delivered_once(serve, model, ending):
    server = serve(f"{NO_COALESCING}model_retries = 1\n{model.config()}")
    async with server.connect() as wire:
        chat, turn, gate = await busy(wire, model, break_off=ending == "fails")
        if ending == "fails":
            model.script(Failure(401))
        went_to = await send(chat, "<steer>")
        gate.open()
        assert (await chat.outcome(turn))["status"] == ("ok" if ending == "ends" else "failed")
        if ending == "ends":
            await chat.outcome(went_to)
            assert "<steer>" in model.requests[-1].text
        await say(chat, "> <last>")
        await chat.call("queue.resume")
        await say(chat, "> <really last>")
    assert [model.requests[-1].text.count(text) for text in ("<first>", "<steer>")] == [1, 1]


async def test_no_message_is_lost_or_doubled_in_a_race_with_turns(server, model):
    async with server.connect() as wire:
        chat = await wire.chat(agent="model")
        marks = [f"<{number}>" for number in range(60)]
        for number, mark in enumerate(marks):
            await send(chat, ("", "> ", "", "! ")[number % 4] + mark)
        await chat.call("queue.resume")
        assert (await say(chat, "> <last>"))["status"] == "ok"
        assert await queued(chat) == ([], False)
    assert [model.requests[-1].text.count(mark) for mark in marks] == [1] * len(marks)


async def test_quick_lines_of_one_sender_are_joined(serve, model):
    server = serve(f"[limits]\ncoalesce_seconds = 60\n{model.config()}")
    async with server.connect() as wire, server.connect() as other:
        chat, _, gate = await busy(wire, model)
        sent = [await chat.call("input.send", text=text) for text in ("> one", "two")]
        sent.append(await Chat(other, chat.id).call("input.send", text="three"))
        assert [each["route"] for each in sent] == ["queue", "coalesce", "steer"]
        assert sorted((await queued(chat))[0]) == ["one\ntwo", "three"]
        gate.open()
        await chat.outcome(sent[1]["op"])
    assert model.requests[-1].text.count("one\ntwo") == 1


async def test_a_shell_line_runs_at_once_unasked_and_the_agent_sees_it_later(server, model, root):
    async with server.connect() as wire:
        chat, turn, gate = await busy(wire, model)
        outcome = await say(chat, "$ echo $((6 * 7))x | tee made")
        assert (outcome["status"], outcome["stdout"]) == ("ok", "42x\n")
        assert (root / "made").exists()
        gate.open()
        await chat.outcome(turn)
        assert len(model.requests) == 1
        await say(chat, "what did it print?")
        assert not wire.seen("pending_added")
    assert model.requests[-1].text.count("42x") == 1


async def test_every_ui_sees_the_queue_and_can_change_it(server, model):
    async with server.connect() as wire, server.connect() as other:
        chat, turn, gate = await busy(wire, model, calls=[call("list_directory")])
        ids = [(await chat.call("input.send", text=f"> <{name}>"))["id"] for name in "abc"]
        theirs = Chat(other, chat.id)
        assert [message["id"] for message in (await theirs.call("chat.watch"))["queue"]] == ids
        await theirs.call("queue.edit", id=ids[0], text="<edited>")
        await theirs.call("queue.remove", id=ids[1])
        await theirs.call("queue.promote", id=ids[2])
        assert await theirs.refusal("queue.remove", id=ids[1]) == "unknown_entry"
        await wire.until(lambda: "<edited>" in str(wire.seen("queue_changed")))
        gate.open()
        await chat.outcome(turn)
        await turn_outcome(chat, 2)
    assert [r.body["messages"][-1]["content"] for r in model.requests] == ["<first>", "<c>", "<edited>"]


async def test_a_resend_and_a_kill_neither_lose_nor_double_a_message(server, model):
    async with server.connect() as wire:
        chat, turn, _ = await busy(wire, model)
        sent = await chat.call("input.send", text="> <queued>", id="m1")
        assert await chat.call("input.send", text="> <queued>", id="m1") == sent
        assert await chat.refusal("input.send", text="other", id="m1") == "op_reused"
        await send(chat, "<steer>")
    server.kill()
    server.start()
    async with server.connect() as wire:
        chat = Chat(wire, chat.id)
        assert (await chat.outcome(turn))["status"] == "lost"
        assert await chat.call("input.send", text="> <queued>", id="m1") == sent
        texts, paused = await queued(chat)
        assert (sorted(texts), paused, len(model.requests)) == (["<queued>", "<steer>"], True, 1)
        await chat.call("queue.resume")
        await say(chat, "> <last>")
    assert [model.requests[-1].text.count(text) for text in ("<first>", "<queued>", "<steer>")] == [1, 1, 1]


async def test_a_message_that_takes_the_id_of_a_waiting_one_is_not_lost(server, model):
    async with server.connect() as wire:
        chat, _, gate = await busy(wire, model)
        named_by_server = await chat.call("input.send", text="> <a>")
        await send(chat, "> <b>", id=named_by_server["id"])
        last = await send(chat, "> <c>")
        gate.open()
        await chat.outcome(last)
    assert [model.requests[-1].text.count(text) for text in ("<a>", "<b>", "<c>")] == [1, 1, 1]


async def test_the_queue_is_bounded_in_bytes_too(server, model):
    long = "x" * 900_000
    async with server.connect() as wire:
        chat, _, _ = await busy(wire, model)
        ids = [(await chat.call("input.send", text=f"> {text}"))["id"] for text in ("short", *[long] * 5)]
        assert await chat.refusal("input.send", text="> more") == "overloaded"
        assert await chat.refusal("input.send", text="more", route="coalesce") == "overloaded"
        assert await chat.refusal("queue.edit", id=ids[0], text=long) == "overloaded"
        await chat.call("queue.edit", id=ids[1], text="shorter")
        await send(chat, "> more")


async def test_text_never_answers_an_approval(server, model, root):
    model.script(Reply(calls=[call("write_file", path="a", content="x")]))
    async with server.connect() as wire:
        chat = await wire.chat(agent="model")
        turn = await send(chat, "write")
        (pending,) = await waiting(chat)
        for text in ("yes", "y", "accept"):
            await send(chat, text)
        assert (await chat.call("pending.list"))["pending"] == [pending]
        assert not (root / "a").exists()
        await chat.answer(pending, "reject")
        await chat.outcome(turn)
    assert "accept" in model.requests[1].said("user")


async def test_bad_input_is_refused_clearly(serve, model):
    server = serve(f"{NO_COALESCING}queue_entries = 2\ninput_chars = 50\n{model.config()}")
    async with server.connect() as wire:
        assert await (await wire.chat()).refusal("input.send", text="hi") == "no_agent"
        chat, turn, _ = await busy(wire, model)
        assert await chat.refusal("input.send", text=" \n") == "invalid_params"
        assert await chat.refusal("input.send", text="x" * 51) == "too_large"
        assert await chat.refusal("input.send", text="x", attachments=[{"path": "a"}] * 1001) == "too_large"
        await send(chat, "> a")
        await send(chat, "> b")
        assert await chat.refusal("input.send", text="> c") == "overloaded"
        await send(chat, "stop")
        assert (await chat.outcome(turn))["status"] == "cancelled"


@pytest.mark.parametrize("kind", KINDS)
async def test_attachments_reach_the_model_also_after_a_restart(serve, model, kind, root, tmp_path):
    server = serve(model.config(kind))
    screenshot = tmp_path / "Screenshot at 9.41.00\u202fPM.png"
    screenshot.write_bytes(image(format="JPEG"))
    (root / "strip.png").write_bytes(image((9000, 1)))
    (root / "empty.png").touch()
    (root / ".env").write_text("TOKEN=hunter2")
    (tmp_path / "outside.txt").write_text("far away")
    explicit = [{"path": path} for path in ("strip.png", "empty.png", ".env", "../outside.txt")]
    explicit.append({"path": str(server.state / "server.json"), "allow_outside": True})
    explicit.append(upload(PDF))
    async with server.connect() as wire:
        chat = await wire.chat(agent="model")
        message = {"text": f"> {screenshot.as_uri()}", "attachments": explicit}
        parsed, sent = await chat.call("input.parse", **message), await chat.call("input.send", **message)
        assert parsed["attachments"] == sent["attachments"]
        assert sent["attachment_only"]
        assert sent["attachments"][0]["span"] == [0, len(sent["text"])]
        assert ["dropped" in each for each in sent["attachments"]] == [
            False,
            False,
            True,
            True,
            True,
            True,
            False,
        ]
        assert (await chat.outcome(sent["op"]))["status"] == "ok"
    screenshot.unlink()
    server.stop()
    server.start()
    async with server.connect() as wire:
        assert (await say(Chat(wire, chat.id), "and now?"))["status"] == "ok"
    for request in model.requests:
        assert [media_type for media_type, _ in request.media] == [
            "image/jpeg",
            "image/png",
            "application/pdf",
        ]
        assert opened(request.media[1][1]).size == (2576, 1)
        assert not any(secret in request.text for secret in ("hunter2", "far away", server.agent_token))


async def test_a_slow_attachment_keeps_its_place_in_the_order(server, model, root):
    (root / "big.png").write_bytes(image((3000, 600), noise=1))
    async with server.connect() as wire:
        chat, _, _ = await busy(wire, model)
        calls = [
            await wire.send("input.send", chat=chat.id, text=t) for t in (f"> {root}/big.png", "> after")
        ]
        for each in calls:
            await wire.result(each)
        assert (await queued(chat))[0] == [f"{root}/big.png", "after"]


async def test_a_cancel_does_not_overtake_a_slow_attachment(server, model, root):
    (root / "big.png").write_bytes(image((3000, 600), noise=1))
    model.script(Reply("Working.", hold=Gate()))
    async with server.connect() as wire:
        chat = await wire.chat(agent="model")
        calls = [
            await wire.send("input.send", chat=chat.id, text=t) for t in (f"{root}/big.png", "$ sleep 60")
        ]
        await chat.call("chat.cancel")
        for each in calls:
            assert (await chat.outcome((await wire.result(each))["op"]))["status"] == "cancelled"


async def test_a_long_line_of_messages_may_wait_behind_an_attachment(serve, model, root):
    (root / "big.png").write_bytes(image((4000, 2000), noise=1))
    async with serve(f"[limits]\nqueue_entries = 1000\n{model.config()}").connect() as wire:
        chat = await wire.chat(agent="model")
        first = await wire.send("input.send", chat=chat.id, text=f"{root}/big.png")
        for each in [await wire.send("input.send", chat=chat.id, text=" ") for _ in range(600)]:
            with pytest.raises(Refused, match="is empty"):
                await wire.result(each)
        assert (await chat.outcome((await wire.result(first))["op"]))["status"] == "ok"


async def test_a_resent_upload_is_known_by_its_content(server, model):
    async with server.connect() as wire:
        chat = await wire.chat(agent="model")
        sent = await chat.call("input.send", text="a", id="m", attachments=[upload(PDF)])
        await chat.outcome(sent["op"])
        assert await chat.call("input.send", text="a", id="m", attachments=[upload(PDF)]) == sent
        other = upload(PDF[:-1] + b" ")
        assert await chat.refusal("input.send", text="a", id="m", attachments=[other]) == "op_reused"
    assert len(model.requests) == len(list(server.state.glob("attachments/*/*"))) == 1


async def test_a_refused_message_leaves_no_attachment(serve, model):
    server = serve(f"[limits]\nqueue_entries = 1\n{model.config()}")
    message = {"text": "a", "attachments": [upload(PDF)]}
    async with server.connect() as wire:
        assert await (await wire.chat()).refusal("input.send", **message) == "no_agent"
        chat, _, _ = await busy(wire, model)
        assert await chat.refusal("input.send", **message, id="x" * 201) == "too_large"
        await send(chat, "> fills the queue")
        assert await chat.refusal("input.send", **message, route="queue") == "overloaded"
    assert not list(server.state.glob("attachments/*/*"))


async def test_an_attachment_that_the_provider_refuses_wrecks_nothing(server, model, root):
    (root / "bad.png").write_bytes(image(noise=1)[:60])
    async with server.connect() as wire:
        chat = await wire.chat(agent="model")
        assert (await say(chat, f"see {root}/bad.png"))["status"] == "ok"
        assert "bad.png" in (await wire.event("notice", kind="attachment"))["text"]
        assert (await say(chat, "go on"))["status"] == "ok"
    assert model.refusals.pop() == "Could not process image"


async def test_spans_stay_true_through_joins_and_edits(serve, model, root):
    one, two = root / "1.png", root / "2.png"
    for path in (one, two):
        path.write_bytes(image())

    async def chips():
        (message,) = (await chat.call("queue.list"))["queue"]
        return [message["text"][slice(*each["span"])] for each in message["attachments"]]

    async with serve(f"[limits]\ncoalesce_seconds = 60\n{model.config()}").connect() as wire:
        chat, _, _ = await busy(wire, model)
        first = await chat.call("input.send", text=f"see {one}")
        await send(chat, f"and {two}")
        assert await chips() == [str(one), str(two)]
        await chat.call("queue.edit", id=first["id"], text=f"only {two}")
        assert await chips() == [str(two)]
        assert await chat.refusal("queue.edit", id=first["id"], text=" ") == "invalid_params"
