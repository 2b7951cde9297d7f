"""What goes to a provider, and how its answers are read."""

import json

import pytest

from stagedoor.actors.agent.interface import TurnFailed
from stagedoor.protocol.tools import TOOLS
from tests.support.model import Failure, Raw, Reply, call

DONE = b"data: [DONE]\n\n"


def chunk(finish_reason=None, **delta):
    return {"choices": [{"delta": delta, "finish_reason": finish_reason}]}


def part(name=None, arguments=None, **fields):
    return chunk(tool_calls=[{**fields, "function": {"name": name, "arguments": arguments}}])


async def test_a_turn_streams_calls_tools_and_counts_tokens(model, talk_to, kind):
    first = Reply("Let me look.", [call("read_file", path="é")], "I should read.", cached_tokens=60)
    model.script(first, Reply(" It is fine."))
    talk = talk_to(kind, extra_body={"temperature": 0}, max_output_tokens=99)
    assert await talk.say("check") == " It is fine."
    assert (talk.shown(), talk.shown("reasoning")) == ("Let me look. It is fine.", "I should read.")
    assert [(c.tool, json.loads(c.arguments)) for c in talk.calls] == [("read_file", {"path": "é"})]
    usage = talk.events[0]
    assert (usage.input_tokens, usage.cached_tokens, usage.output_tokens) == (100, 60, 10)

    one, two = model.requests
    assert (two.tools, two.results) == (list(TOOLS), ["ok"])
    assert two.body["temperature"] == 0
    assert two.body["max_output_tokens" if kind == "responses" else "max_tokens"] == 99
    assert "I should read." in json.dumps(two.body)
    assert one.client_port == two.client_port


async def test_anthropic_is_told_what_to_cache(model, talk_to):
    model.script(Reply(calls=[call("list_jobs")]), Reply(calls=[call("list_jobs")]))
    await talk_to("anthropic").say("go")
    body = model.requests[-1].body
    assert "cache_control" in body["system"][-1]
    assert ["cache_control" in m["content"][-1] for m in body["messages"]] == [
        False,
        False,
        True,
        False,
        True,
    ]


A, B = '{"path": "a"}', '{"path": "b"}'
NAME = "read_file"


@pytest.mark.parametrize(
    "parts",
    [
        [part(NAME, A[:4], id="x"), part(None, A[4:]), part(NAME, B, id="y")],
        [part(NAME, A[:4], index=0), part(NAME, B, index=1), part(None, A[4:], index=0)],
        [part(NAME, A), part(NAME, B[:4]), part(None, B[4:])],
        [part(NAME, A, index=0, id="x"), part(NAME, B, index=0, id="y")],
        [part(NAME, A, index=0, id="x"), part(NAME, B, index=1, id="x")],
        [part(NAME, A[:4], id="x"), part(NAME, B, id="y"), part(NAME, A[4:], id="x")],
        [part(NAME, A, index=0, id="x"), part(NAME, "", index=0, id="x"), part(NAME, B, index=1, id="")],
        [part(NAME, json.loads(A), index=0), part(NAME, json.loads(B), index=0)],
    ],
    ids=["no index", "no id", "neither", "one index", "one id", "interleaved", "repeated name", "objects"],
)
async def test_sloppy_call_deltas_are_parsed(model, talk_to, parts):
    model.script(Raw([{"choices": []}, {"choices": None}, *parts, {"choices": [{}]}, chunk("stop"), DONE]))
    talk = talk_to("openai")
    await talk.say("go")
    assert [(c.tool, json.loads(c.arguments)["path"]) for c in talk.calls] == [(NAME, "a"), (NAME, "b")]
    assert len({c.id for c in talk.calls}) == 2


async def test_events_may_be_split_anywhere_and_hold_odd_text(model, talk_to):
    stream = (
        ': ping\r\n\r\ndata:{"choices":[{"delta":\r\ndata: {"content":"é\u2028\\ud800"}}]}\r\n\r\n'.encode()
    )
    stream += b"data: " + json.dumps(chunk("stop")).encode()
    model.script(Raw([stream[i : i + 1] for i in range(len(stream))]))
    assert await talk_to("openai").say("go") == "é\u2028\ufffd"


@pytest.mark.parametrize("line_end", ["\n", "\r", "\r\n"])
async def test_a_byte_order_mark_and_any_line_end_lose_no_event(model, talk_to, line_end):
    events = [chunk(content="one "), chunk("stop", content="two")]
    stream = "".join(f"data: {json.dumps(each)}{line_end * 2}" for each in events).encode("utf-8-sig")
    model.script(Raw([stream[:2], stream[2:]]))
    assert await talk_to("openai").say("go") == "one two"


async def test_a_hand_written_server_is_understood(model, talk_to):
    events = [part(NAME, A, id=1), chunk("stop") | {"usage": {"completion_tokens": 2.0}}]
    model.script(Raw([*(f"data: {json.dumps(each)}\n".encode() for each in events), b"data: [DONE]\n"]))
    talk = talk_to("openai")
    await talk.say("go")
    assert [(c.id, c.tool, c.arguments) for c in talk.calls] == [("1", NAME, A)]
    assert talk.events[0].output_tokens == 2


async def test_a_server_that_does_not_stream_is_understood(model, talk_to):
    whole = {"choices": [{"message": {"content": "all at once"}, "finish_reason": "stop"}]}
    model.script(Raw([json.dumps(whole, indent=1).encode()], "application/json"))
    assert await talk_to("openai").say("go") == "all at once"


@pytest.mark.parametrize(
    "body", [b"<html>Welcome</html>", b'{"ok": true}', b"data: " + b"[" * 9999 + b"\n\n"], ids=len
)
async def test_what_is_no_model_server_fails_at_once(model, talk_to, kind, body):
    model.script(Raw([body]))
    with pytest.raises(TurnFailed, match="check base_url"):
        await talk_to(kind).say("go")


@pytest.mark.parametrize("broken", ['{"path": "a', "[1]", '{"path": "\\ud800"}', ""])
async def test_broken_calls_are_recorded_as_they_are_and_sent_back_acceptably(model, talk_to, kind, broken):
    model.script(Reply(calls=[("no such.tool", broken)], cut_off=True))
    talk = talk_to(kind)
    assert await talk.say("go") == "done"
    assert [(c.tool, c.arguments) for c in talk.entries[1].calls] == [("no such.tool", broken)]
    assert not talk.calls
    assert talk.notices("cut_off")


async def test_a_call_with_no_arguments_has_an_empty_object(model, talk_to, kind):
    model.script(Reply(calls=[("list_jobs", "")]))
    talk = talk_to(kind)
    await talk.say("go")
    assert talk.calls[0].arguments == "{}"


async def test_an_empty_answer_does_not_spoil_the_history(model, talk_to, kind):
    model.script(Reply(" \n", reasoning="hm"), Reply("\n", [call("list_jobs")]))
    talk = talk_to(kind)
    await talk.say("")
    assert talk.notices("empty")
    assert await talk.say("again") == "done"


async def test_gateway_signatures_go_back(model, talk_to):
    def detail(**fields):
        return chunk(
            reasoning=fields.get("text"), reasoning_details=[{"type": "reasoning.text", "index": 0, **fields}]
        )

    sealed = {"type": "reasoning.encrypted", "data": "sealed", "index": 1}
    extra = {"google": {"thought_signature": "sig"}}
    pieces = [detail(text="a"), detail(text="b"), detail(signature="s"), chunk(reasoning_details=[sealed])]
    model.script(Raw([*pieces, part(NAME, A, id="x", extra_content=extra), DONE]))
    await talk_to("openai").say("go")
    sent = model.requests[1].body["messages"][2]
    assert sent["reasoning_details"] == [
        {"type": "reasoning.text", "index": 0, "text": "ab", "signature": "s"},
        sealed,
    ]
    assert sent["tool_calls"][0]["extra_content"] == extra


async def test_anthropics_blocks_go_back_in_their_order(model, talk_to):
    blocks = [
        {"type": "redacted_thinking", "data": "one"},
        {"type": "text", "text": "first"},
        {"type": "tool_use", "id": "a", "name": NAME, "input": {"path": "a"}},
        {"type": "redacted_thinking", "data": "two"},
        {"type": "text", "text": "second"},
        {"type": "tool_use", "id": "b", "name": NAME, "input": {"path": "b"}},
    ]
    events = [{"type": "content_block_start", "index": i, "content_block": b} for i, b in enumerate(blocks)]
    model.script(Raw([*events, {"type": "from_the_future"}, {"type": "message_stop"}]))
    await talk_to("anthropic").say("go")
    assert model.requests[1].body["messages"][1]["content"] == blocks


async def test_thinking_that_a_new_system_prompt_voids_is_left_out_once_and_for_all(model, talk_to):
    model.script(Reply("a", reasoning="old thought"), Reply("b", reasoning="new thought"))
    talk = talk_to("anthropic")
    await talk.say("one")
    talk.agents_md = "Use tabs."
    await talk.say("two")
    await talk.say("three")
    assert [b["thinking"] for _, b in model.requests[-1].blocks if b["type"] == "thinking"] == ["new thought"]
    assert model.refusals.pop()


@pytest.mark.parametrize(
    ("kind", "complaint", "field", "value"),
    [
        ("openai", "Extra inputs are not permitted: stream_options", "stream_options", None),
        ("openai", "'max_tokens' is not supported. Use 'max_completion_tokens'.", "max_completion_tokens", 9),
        ("openai", "Use /v1/responses or set reasoning_effort to 'none'.", "reasoning_effort", "none"),
        ("responses", "Encrypted content is not supported with this model.", "include", None),
        ("responses", "Unsupported parameter: 'reasoning.effort'", "reasoning", {"summary": "auto"}),
        (
            "responses",
            "You must be verified to generate reasoning summaries.",
            "reasoning",
            {"effort": "medium"},
        ),
        ("anthropic", "adaptive thinking is not supported on this model", "thinking", None),
    ],
)
async def test_an_option_that_a_server_refuses_is_changed(model, talk_to, kind, complaint, field, value):
    model.script(Failure(400, complaint))
    talk = talk_to(kind, max_output_tokens=9)
    await talk.say("one")
    await talk.say("two")
    assert [request.body.get(field) == value for request in model.requests] == [False, True, True]
    assert bool(talk.notices("model")) == (value == "none")  # that reasoning is off is not left unsaid


async def test_reasoning_that_a_server_will_not_take_back_is_left_out(model, talk_to):
    model.script(Reply("a", reasoning="hm"), Failure(400, "property 'reasoning_content' is unsupported"))
    talk = talk_to("openai")
    await talk.say("one")
    await talk.say("two")
    assert model.requests[-1].body["messages"][2] == {"role": "assistant", "content": "a"}
