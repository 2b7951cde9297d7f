"""What an agent asks a person, and what it takes back."""

import json
import os

from tests.support.conversation import waiting

COLOURS = [{"const": "r", "title": "Red", "description": "Warm"}, {"const": "b", "title": "Blue"}]
FIELDS = {
    "colour": {"type": "string", "title": "Colour", "oneOf": COLOURS},
    "sides": {"type": "array", "items": {"type": "string", "enum": ["top", "left"]}, "maxItems": 1},
    "count": {"type": "integer", "minimum": 1, "default": 3},
    "name": {"type": "string", "maxLength": 5, "default": {"an": "object"}},
    "sure": {"type": "boolean"},
    "shape": {"type": "polygon"},
}
FORM = {
    "mode": "form",
    "message": "How shall I paint it?",
    "requestedSchema": {"type": "object", "properties": FIELDS, "required": ["colour"]},
}
ALLOW = [{"optionId": "yes", "name": "Yes", "kind": "allow_once"}]


async def test_a_question_waits_in_every_mode_for_answers_that_fit(stage):
    async with stage.chat(mode="auto") as chat:
        turn = await stage.start(chat, ["ask", "elicitation/create", FORM])
        (pending,) = await waiting(chat)
        assert (await chat.wire.call("inbox.watch"))["pending"] == [pending]
        assert pending["kind"] == "command" and "paint it?\nColour\n- Red: Warm" in pending["command"]
        kinds = [field["kind"] for field in pending["question"]["fields"]]
        assert kinds == ["one", "many", "integer", "text", "boolean"]

        assert (await chat.call("pending.resolve_all", action="accept"))["results"] == []
        wrong = [{"colour": "Red"}, {"sides": ["top", "left"]}, {"count": 0}, {"count": True}, {"count": 1.5}]
        wrong += [{"name": "too long"}, {"sure": "yes"}, {"other": ""}]
        for answers in (None, *({"colour": "r"} | each for each in wrong)):
            params = {"id": pending["id"], "action": "accept", "answers": answers}
            assert await chat.refusal("pending.resolve", **params) == "invalid_params"

        answers = {"colour": "r", "sides": ["top"], "sure": False}
        assert await chat.answer(pending, answers=answers) == "started"
        assert json.loads((await chat.outcome(turn))["text"]) == {"action": "accept", "content": answers}
        assert (await chat.outcome(pending["op"]))["text"] == "Colour: Red\nsides: top\nsure: no"

        turn = await stage.start(chat, ["ask", "elicitation/create", FORM])
        assert await chat.answer((await waiting(chat))[0], "reject", note="Leave it bare.") == "rejected"
        assert json.loads((await chat.outcome(turn))["text"]) == {"action": "decline"}
        assert "Leave it bare." in stage.told()[-1]

        visit = {"mode": "url", "message": "Sign in.", "elicitationId": "1", "url": "https://a.example/in"}
        refused = await stage.play(chat, ["ask", "elicitation/create", visit | {"url": "javascript:1"}])
        assert "must start with https://" in refused["text"]
        turn = await stage.start(chat, ["ask", "elicitation/create", visit])
        (pending,) = await waiting(chat)
        assert pending["question"] == {"text": "Sign in.", "url": visit["url"]}
        await chat.answer(pending)
        assert json.loads((await chat.outcome(turn))["text"]) == {"action": "accept"}


async def test_a_request_that_the_agent_cancels_is_withdrawn(stage, root):
    call = {"toolCallId": "1", "kind": "execute", "rawInput": {"command": "touch a"}}
    requests = [
        ("session/request_permission", {"toolCall": call, "options": ALLOW}, "cancelled"),
        ("elicitation/create", FORM, "cancel"),
        ("fs/write_text_file", {"path": str(root / "a"), "content": "1"}, "-32800"),
        ("terminal/create", {"command": "touch a"}, "-32800"),
    ]
    async with stage.chat() as chat:
        for number, (method, params, answer) in enumerate(requests):
            turn = await stage.start(
                chat, ["ask_and_withdraw", method, params, f"go{number}"], ["until_file", f"end{number}"]
            )
            (pending,) = await waiting(chat)
            (stage.notes / f"go{number}").touch()
            assert (await chat.wire.event("pending_resolved", id=pending["id"]))["resolution"] == "withdrawn"
            (stage.notes / f"end{number}").touch()
            outcome = await chat.outcome(turn)
            assert outcome["status"] == "ok" and answer in outcome["text"]
        assert os.listdir(root) == []
