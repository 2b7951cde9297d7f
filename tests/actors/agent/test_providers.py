"""What each provider is asked for, and whether that and the test server's replies fit the vendors' SDKs."""

import collections.abc
import itertools
import types
import typing

import msgspec
import pytest
import typing_extensions

from stagedoor.actors.agent.catalog import Catalog
from stagedoor.actors.agent.history import ResultEntry
from stagedoor.actors.agent.interface import TurnFailed
from stagedoor.actors.agent.settings import CHAT_ONLY_OPTIONS, AgentSettings, OpenAISettings
from stagedoor.protocol.limits import Limits
from tests.actors.agent.test_context import attached
from tests.support.media import PDF, image
from tests.support.model import Failure, Raw, Reply, call, events


def sdk_types(kind):
    """Of a request, and of an event."""
    if kind == "anthropic":
        from anthropic.types import RawMessageStreamEvent
        from anthropic.types.message_create_params import MessageCreateParamsStreaming

        return MessageCreateParamsStreaming, RawMessageStreamEvent
    if kind == "responses":
        from openai.types.responses import ResponseStreamEvent
        from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

        return ResponseCreateParamsStreaming, ResponseStreamEvent
    from openai.types.chat import ChatCompletionChunk
    from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming

    return CompletionCreateParamsStreaming, ChatCompletionChunk


def fits(value, hint):
    """Pydantic would let unknown keys pass, and not look into an `Iterable`."""
    origin, args = typing.get_origin(hint), typing.get_args(hint)
    if origin in (typing.Annotated, typing.Required, typing.NotRequired):
        return fits(value, args[0])
    if origin in (typing.Union, types.UnionType):
        return any(fits(value, each) for each in args)
    if origin in (typing.Literal, typing_extensions.Literal):
        return value in args
    if typing_extensions.is_typeddict(hint):
        fields = typing.get_type_hints(hint, include_extras=True)
        required = {name for name, each in fields.items() if typing.get_origin(each) is typing.Required}
        if not (isinstance(value, dict) and required <= value.keys() <= fields.keys()):
            return False
        return all(fits(each, fields[name]) for name, each in value.items())
    if origin is dict:
        return isinstance(value, dict) and all(fits(each, args[1]) for each in value.values())
    if origin in (list, collections.abc.Iterable, collections.abc.Sequence):
        return isinstance(value, list) and all(fits(each, args[0]) for each in value)
    return isinstance(value, origin or hint)


async def test_requests_and_replies_fit_the_vendors_types(model, talk_to, kind):
    from pydantic import TypeAdapter

    thought = "" if kind == "openai" else "Hm."  # in chat completions only other servers send any
    replies = [
        Reply("Looking.", [call("read_file", path="a.png"), call("list_jobs")], thought),
        Reply(calls=[("write_file", '{"path": "a')], cut_off=True),
        Reply("Done.", reasoning=thought),
        Reply("Well", refusal="Not that."),
    ]
    model.script(*replies)
    talk = talk_to(kind, max_output_tokens=99)
    talk.chat_mode = "supervised"
    media = [attached(talk, "a.png", image()), attached(talk, "b.pdf", PDF)]
    talk.result = lambda call: ResultEntry(call_id=call.id, text="ok", attachments=media)
    await talk.say("look", *media)
    await talk.say("more")
    await talk.say("/compact")

    request_type, event_type = sdk_types(kind)
    assert [len(request.media) for request in model.requests] == [2, 6, 6, 6, 0]
    for request in model.requests:
        assert fits(request.body, request_type)
    assert not fits(model.requests[0].body | {"tools": [{"nmae": "a"}]}, request_type)
    validate = TypeAdapter(event_type).validate_python
    for reply in replies:
        for event in events(reply, model.requests[0], itertools.count()):
            if isinstance(event, dict) and event != {"type": "ping"}:
                validate(event)


def test_openai_is_asked_for_responses_unless_the_config_was_written_for_chat():
    chat, responses = (typing.get_type_hints(sdk_types(kind)[0]).keys() for kind in ("openai", "responses"))
    assert chat - responses == CHAT_ONLY_OPTIONS
    assert Catalog({}, {"OPENAI_API_KEY": "a"}, Limits()).settings["openai"].uses_responses
    assert OpenAISettings(model="m", extra_body={"temperature": 1}).uses_responses
    for keys in (
        {"base_url": "http://127.0.0.1"},
        {"api": "chat"},
        {"extra_body": {"reasoning_effort": "low"}},
    ):
        assert not OpenAISettings(model="m", **keys).uses_responses


async def test_responses_carry_reasoning_between_steps_and_are_not_stored(model, talk_to):
    model.script(Reply("First.", [call("list_jobs")], "Plan."), Reply("Done.", reasoning="Check."))
    model.script(Reply(reasoning="Only a thought.", cut_off=True))
    talk = talk_to("responses", extra_body={"reasoning": {"effort": "high"}})
    for text in ("one", "two", "three"):
        await talk.say(text)
    body = model.requests[-1].body
    assert (body["store"], body["reasoning"]) == (False, {"effort": "high", "summary": "auto"})
    assert [item.get("type") or item.get("phase") or item["role"] for item in body["input"]] == [
        *("user", "reasoning", "commentary", "function_call", "function_call_output"),
        *("reasoning", "final_answer", "user"),
    ]
    assert {tool["strict"] for tool in body["tools"]} == {False}

    model.script(Failure(400, "The encrypted content could not be verified."))  # as after a change of keys
    assert await talk.say("four") == "done"


@pytest.mark.parametrize(("code", "requests"), [("server_error", 2), ("invalid_prompt", 1)])
async def test_a_failed_response_is_retried_only_where_that_may_help(model, talk_to, code, requests):
    failed = {"status": "failed", "error": {"code": code, "message": "the cause"}}
    model.default = Raw([{"type": "response.failed", "response": failed}])
    with pytest.raises(TurnFailed, match="the cause"):
        await talk_to("responses", limits={"model_retries": 1}).say("go")
    assert len(model.requests) == requests


async def test_headers_are_sent_and_not_quoted_in_errors(model, talk_to, kind):
    secret = "gateway-0123456789"
    model.script(Failure(403, f"{secret} has expired"))
    headers = {"anthropic-workspace-id": "w1", "Authorization": f"Basic {secret}"}
    with pytest.raises(TurnFailed, match=r"\[API key\] has expired"):
        await talk_to(kind, {"KEY": "k"}, api_key_env="KEY", headers=headers).say("go")
    sent = model.requests[0].headers
    assert (sent["anthropic-workspace-id"], sent["authorization"]) == ("w1", f"Basic {secret}")


@pytest.mark.parametrize("headers", [{"a b": "hunter2"}, {"a": "hunter2\r\nb: c"}, {"a": "“hunter2”"}])
def test_a_header_that_cannot_be_sent_is_refused_with_the_config(headers):
    with pytest.raises(msgspec.ValidationError, match="header") as refused:
        msgspec.convert({"kind": "openai", "model": "m", "headers": headers}, AgentSettings)
    assert "hunter2" not in str(refused.value)


async def test_claude_streams_long_inputs_with_the_output_limit_of_its_model(model, talk_to):
    model.script(
        Failure(400, "max_tokens: 128000 > 64000, which is the maximum allowed number of output tokens"),
        Failure(400, "tools.0.custom.eager_input_streaming: Extra inputs are not permitted"),
    )
    assert await talk_to("anthropic", model="claude-haiku-4-5").say("go") == "done"
    assert [
        (request.body["max_tokens"], {tool.get("eager_input_streaming") for tool in request.body["tools"]})
        for request in model.requests
    ] == [(128_000, {True}), (64_000, {True}), (64_000, {None})]


async def test_the_cache_lasts_an_hour_where_a_review_may_hold_the_turn(model, talk_to):
    talk = talk_to("anthropic")
    for talk.chat_mode in ("supervised", "sandboxed", "auto"):
        await talk.say("go")
    marked = [(each.body["system"][-1], each.blocks[-1][1]) for each in model.requests]
    assert [{b["cache_control"].get("ttl") for b in blocks} for blocks in marked] == [{"1h"}, {"1h"}, {None}]


async def test_the_servers_word_on_retrying_is_taken(model, talk_to, kind):
    model.script(
        Failure(403, headers={"x-should-retry": "true", "retry-after": "0"}),
        Failure(503, headers={"x-should-retry": "false"}),
    )
    with pytest.raises(TurnFailed, match="HTTP 503"):
        await talk_to(kind).say("go")
    assert len(model.requests) == 2
