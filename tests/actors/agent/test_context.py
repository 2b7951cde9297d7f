"""Summaries, attachments and the step limit."""

import hashlib

import pytest

from stagedoor.actors.agent.interface import TurnFailed
from stagedoor.actors.chat.conversation.content import sniff
from stagedoor.protocol.shapes import Attachment
from tests.support.media import PDF, image
from tests.support.model import Failure, Reply, call, overflow


def attached(talk, name, data, **fields):
    kind, media_type = sniff(data)
    sha256 = hashlib.sha256(data).hexdigest()
    talk.data[sha256] = data
    return Attachment(
        name=name, kind=kind, media_type=media_type, sha256=sha256, size=len(data), source="upload", **fields
    )


async def test_attachments_reach_the_model_and_dropped_ones_are_only_named(model, talk_to, kind):
    talk = talk_to(kind)
    files = {"a.png": image(), "b.pdf": PDF, "c.txt": b"plain words", "gone.txt": b"lost"}
    attachments = [attached(talk, *each) for each in files.items()]
    del talk.data[attachments[-1].sha256]
    await talk.say("", *attachments, attached(talk, ".env", b"A=hidden", dropped="it holds credentials"))
    request = model.requests[0]
    assert request.media == [("image/png", image()), ("application/pdf", PDF)]
    for words in ("plain words", ".env is left out: it holds credentials", "gone.txt is left out"):
        assert words in request.text
    assert "hidden" not in request.text


async def test_the_oldest_attachments_make_room(model, talk_to, kind):
    talk = talk_to(kind, request_base64_bytes=1000)
    for number in range(3):
        await talk.say("see", attached(talk, f"{number}.pdf", PDF.ljust(300 + number)))
    assert [len(data) for _, data in model.requests[-1].media] == [301, 302]
    assert "0.pdf is left out" in model.requests[-1].text
    assert talk.notices("attachment") == ["To make room, the model no longer sees 0.pdf."]


async def test_a_refused_attachment_is_left_out_from_then_on(model, talk_to, kind):
    talk = talk_to(kind)
    await talk.say("one", attached(talk, "good.png", image()))
    damaged = attached(talk, "bad.png", image(noise=1)[:60])
    assert await talk.say("two", damaged, attached(talk, "b.pdf", PDF)) == "done"
    assert await talk.say("three") == "done"
    assert model.requests[-1].media == [("image/png", image()), ("application/pdf", PDF)]
    assert model.refusals.pop()
    assert "without bad.png" in talk.notices("attachment")[0]
    assert [sha256 for event in talk.events for sha256 in getattr(event, "attachments", ())] == [
        damaged.sha256
    ]


async def test_an_unrelated_refusal_costs_no_attachment(model, talk_to):
    model.script(Failure(400), Failure(400))
    talk = talk_to("openai")
    with pytest.raises(TurnFailed):
        await talk.say("one", attached(talk, "a.png", image()))
    await talk.say("two")
    assert model.requests[-1].media


async def test_a_nearly_full_context_is_summarised_in_mid_turn(model, talk_to, kind):
    model.script(Reply("long story", [call("list_jobs")], input_tokens=9000), Reply("the gist"))
    talk = talk_to(kind, context_tokens=10_000)
    assert await talk.say("the task") == "done"
    _, summarising, after = model.requests
    assert "the task" in summarising.text
    assert not summarising.tools
    assert "the gist" in after.text
    assert "long story" not in after.text
    assert talk.notices("summary")
    assert "the gist" not in talk.shown()


async def test_an_overflow_is_summarised_and_keeps_the_new_message_whole(model, talk_to, kind):
    def small_window(request):
        too_long = len(request.text) > 6000
        return overflow(kind) if too_long else Reply("done" if request.tools else "the gist")

    model.script(Reply("story " * 5000))
    model.default = small_window
    talk = talk_to(kind)
    await talk.say("one")
    assert await talk.say("the new message", attached(talk, "a.png", image())) == "done"
    assert "the gist" in model.requests[-1].text
    assert model.requests[-1].text.count("the new message") == 1
    assert model.requests[-1].media

    with pytest.raises(TurnFailed, match="does not fit"):
        await talk.say("huge " * 5000)
    assert await talk.say("small again") == "done"


async def test_a_turn_has_a_step_limit(model, talk_to):
    model.default = Reply(calls=[call("list_jobs")])
    with pytest.raises(TurnFailed, match="after 3 model requests"):
        await talk_to("openai", limits={"turn_steps": 3}).say("go")
    assert len(model.requests) == 3
