"""No history wedges a chat, no refusal runs a tool, no failed summary loses anything, no failure loops."""

import itertools

import pytest

from stagedoor.actors.agent.history import ResultEntry, SummaryEntry
from stagedoor.actors.agent.interface import TurnFailed
from tests.support.model import Failure, Reply, call, overflow

STORY = "story " * 5000
BAD_SUMMARIES = pytest.mark.parametrize(
    "bad",
    [Reply("I cannot", refusal="No."), Reply(" "), Reply("The first ha", cut_off=True), Failure(400)],
    ids=["refused", "empty", "cut off", "error"],
)


def has_summary(talk):
    return any(isinstance(entry, SummaryEntry) for entry in talk.entries)


async def test_a_refusal_runs_nothing_is_explained_and_is_not_sent_again(model, talk_to, kind):
    refusal = Reply("Sure", [call("run_shell", command="true")], refusal="Against the policy.")
    model.script(Reply("fine"), Reply(calls=[call("list_jobs")]))
    model.default = lambda request: refusal if "<bad>" in request.text else Reply("done")
    talk = talk_to(kind)
    await talk.say("<good>")
    await talk.say("<bad>")
    assert [c.tool for c in talk.calls] == ["list_jobs"]
    assert "Against the policy." in talk.shown() + talk.notices("refused")[0]
    await talk.say("<bad> again")
    assert await talk.say("<other>") == "done"
    assert "<good>" in model.requests[-1].text
    assert len(model.requests) == 5


@pytest.mark.parametrize(
    "filtered",
    [Failure(400, "Not that.", code="invalid_prompt"), Failure(403, "Your input was flagged. Not that.")],
)
async def test_a_message_that_a_filter_objects_to_is_not_sent_again(model, talk_to, filtered):
    model.default = lambda request: filtered if "<bad>" in request.text else Reply("done")
    talk = talk_to("responses")
    await talk.say("<good>")
    with pytest.raises(TurnFailed, match="Not that"):
        await talk.say("<bad>")
    assert await talk.say("<other>") == "done"
    assert "<good>" in model.requests[-1].text


@BAD_SUMMARIES
async def test_a_failed_summary_keeps_the_history(model, talk_to, kind, bad):
    model.script(Reply("the whole story", input_tokens=9000))
    model.default = lambda request: Reply("done") if request.tools else bad
    talk = talk_to(kind, context_tokens=10_000)
    await talk.say("one")
    assert await talk.say("two") == "done"
    assert await talk.say("/compact") == "The conversation is as it was."
    await talk.say("three")
    assert "the whole story" in model.requests[-1].said("assistant")
    assert "/compact" not in model.requests[-1].text
    assert not has_summary(talk)


@BAD_SUMMARIES
async def test_a_full_chat_with_no_summary_goes_on_from_an_excerpt(model, talk_to, bad):
    def small_window(request):
        return overflow("openai") if len(request.text) > 6000 else Reply("done") if request.tools else bad

    model.script(Reply(STORY))
    model.default = small_window
    talk = talk_to("openai")
    await talk.say("<task>")
    assert [await talk.say("<two>"), await talk.say("<three>")] == ["done", "done"]
    assert all(words in model.requests[-1].text for words in ("<task>", "<two>", "<three>"))
    assert talk.entries[1].text == STORY


async def test_compact_summarises_and_asks_for_nothing_else(model, talk_to, kind):
    talk = talk_to(kind)
    assert "nothing to summarise" in await talk.say("/compact")
    model.script(Reply("a long story"), Reply("the gist"))
    await talk.say("/compactor is a path")
    assert "replaced by a summary" in await talk.say("/compact keep the paths\n")
    await talk.say("next")
    _, summarising, after = model.requests
    assert "keep the paths" in summarising.system
    assert ("the gist" in after.text, "a long story" in after.text) == (True, False)


@pytest.mark.parametrize("status", [400, 422, 500])
async def test_a_full_context_in_unknown_words_is_summarised(model, talk_to, kind, status):
    def small_window(request):
        if len(request.text) > 6000:
            return Failure(status, "Eingabe zu lang", {"retry-after": "0"})
        return Reply("done" if request.tools else "the gist")

    model.script(Reply(STORY))
    model.default = small_window
    talk = talk_to(kind, limits={"model_retries": 1})
    await talk.say("one")
    if status == 500:  # at first, it looks like an outage
        with pytest.raises(TurnFailed):
            await talk.say("two")
    assert await talk.say("<three>") == "done"
    assert "<three>" in model.requests[-1].text
    assert has_summary(talk)


async def test_an_error_that_a_summary_does_not_mend_costs_no_history(model, talk_to, kind):
    model.script(Reply(STORY))
    model.default = lambda request: Failure(400, "bad option") if request.tools else Reply("the gist")
    talk = talk_to(kind)
    await talk.say("one")
    with pytest.raises(TurnFailed, match="bad option"):
        await talk.say("two")
    assert not has_summary(talk)


@pytest.mark.parametrize("words", ["Unexpected role 'user' after role 'tool'", "Nein"])
async def test_a_server_that_takes_no_message_after_a_result_goes_on(model, talk_to, words):
    def strict(request):
        roles = itertools.pairwise(message["role"] for message in request.messages)
        return Failure(400, words) if ("tool", "user") in roles else Reply("done")

    model.script(Reply(calls=[call("list_jobs")]))
    model.default = strict
    talk = talk_to("openai", limits={"turn_steps": 1})
    with pytest.raises(TurnFailed):  # leaves the history as a cancel does
        await talk.say("one")
    assert [await talk.say("two"), await talk.say("three")] == ["done", "done"]
    assert has_summary(talk) == (words == "Nein")


async def test_a_write_that_is_always_cut_off_is_explained_and_stops_the_turn(model, talk_to, kind):
    lengths = itertools.count(1)
    start = '{"path": "a", "content": "'
    model.default = lambda _: Reply(calls=[("write_file", start + "x" * next(lengths))], cut_off=True)
    talk = talk_to(kind)
    with pytest.raises(TurnFailed, match="write_file keeps failing") as failed:
        await talk.say("go")
    assert (failed.value.code, len(model.requests)) == ("repeated_failure", 5)
    assert "output limit" in model.requests[1].results[0]
    model.default = Reply("done")
    assert await talk.say("in parts, please") == "done"


@pytest.mark.parametrize(
    ("results", "steps"),
    [
        (itertools.cycle(["same"]), 5),
        (itertools.cycle(["one", "other"]), 9),
        (map(str, itertools.count()), 20),
        (itertools.cycle(["same"] * 4 + ["ok"]), 30),
    ],
    ids=["one failure", "two in turn", "all different", "with successes between"],
)
async def test_only_a_turn_that_gets_nowhere_stops_early(model, talk_to, results, steps):
    model.default = Reply(calls=[call("list_jobs")])
    talk = talk_to("openai", limits={"turn_steps": 30})
    talk.result = lambda call: ResultEntry(call_id=call.id, text=(text := next(results)), failed=text != "ok")
    with pytest.raises(TurnFailed):
        await talk.say("go")
    assert len(model.requests) == steps
