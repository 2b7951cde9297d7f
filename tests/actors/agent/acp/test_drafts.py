"""An agent in a chat with `draft` on."""

import os

from tests.end_to_end.drafts.project import Working
from tests.support.conversation import say
from tests.support.wire import eventually


async def test_a_cancel_keeps_the_draft_and_a_review_in_mid_turn_is_heard(stage, root):
    async with stage.chat(quirks="steering") as plain:
        chat = Working(plain.wire, (await plain.wire.chat(agent="actor", draft=True, mode="auto")).id)
        by_client = ["ask", "fs/write_text_file", {"path": str(root / "b"), "content": "2"}]
        steps = [["write", "a", "1"], by_client, ["say", "ready"], ["until_file", "go"]]
        turn = await stage.start(chat, *steps, ["shell", "touch c; sleep 618"])
        await chat.wire.until(lambda: any("ready" in each["text"] for each in chat.wire.seen("output")))
        await chat.decide("discard", files=[{"path": "b"}], note="No b.")
        (stage.notes / "go").touch()
        await eventually(lambda: stage.processes("618"))
        assert "private draft" in stage.told()[0] and "No b." in stage.told("_session/steering")[0]

        await chat.call("chat.cancel")
        assert (await chat.outcome(turn))["status"] == "cancelled"
        assert "stays in the draft" in chat.wire.seen("op_ended")[-2]["outcome"]["text"]
        assert await chat.kinds() == {"a": "create", "c": "create"} and os.listdir(root) == []
        assert not chat.wire.seen("pending_added")


async def test_a_rewind_or_a_fork_gets_a_new_session_with_a_recap_and_the_options(stage):
    async with stage.chat(quirks="options") as plain:
        wire = plain.wire
        chat = await wire.chat(agent="actor", draft=True, options={"model": "large"})
        await say(chat, "First: quince.")
        second = await stage.play(chat, ["write", "a", "medlar"])
        fork = Working(wire, (await chat.call("chat.fork"))["chat"])
        await chat.call("chat.rewind", op=second["op"])

        assert (await stage.play(chat, ["show", "a"]))["text"] == "(no file)"
        assert "quince" in stage.told()[-1] and "medlar" not in stage.told()[-1]
        assert (await stage.play(fork, ["show", "a"], ["tell_values"]))["text"].startswith("medlarlarge")
        assert all(word in stage.told()[-1] for word in ("quince", "medlar", "private draft"))
        assert len(stage.heard("session/new")) == 3 and not stage.heard("session/load")
