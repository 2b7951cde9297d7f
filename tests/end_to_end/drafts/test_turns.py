"""An agent's turns in a draft: what it hears, and going back."""

import pytest

from tests.end_to_end.drafts.project import Working
from tests.support.conversation import say, send
from tests.support.model import Gate, Reply, call
from tests.support.wire import eventually

one_kind = pytest.mark.parametrize("kind", ["overlay"])


async def turn(chat, model, text, command):
    model.script(Reply(calls=[call("run_shell", command=command)]), Reply(f"did {text}"))
    outcome = await say(chat, text)
    assert outcome["status"] == "ok", outcome
    return outcome["op"]


async def two_turns(chat, model):
    return (
        await turn(chat, model, "alpha", "echo 1 >b; echo 1 >first; git add first; git commit -qm one"),
        await turn(
            chat, model, "beta", "echo 2 >b; rm d/c first; git commit -qam two; mkdir out; touch out/o"
        ),
    )


async def heard(chat, model):
    model.script(Reply("ok"))
    await say(chat, "go on")
    return model.requests[-1].text


@one_kind
async def test_the_agent_hears_what_was_kept_and_what_clashes(project, model):
    async with project.chat(agent="model") as chat:
        await turn(chat, model, "work", "echo agent | tee a b d/c")
        assert "draft" in model.requests[0].system
        await chat.accept(files=[{"path": "a"}], note="well done")
        await chat.decide("discard", files=[{"path": "b"}])
        project.person("echo mine >d/c")
        text = await heard(chat, model)
        for news in ("accepted a", "well done", "discarded your changes to b", "real folder to d/c"):
            assert news in text


@one_kind
async def test_a_child_works_in_its_parents_draft(project, model):
    async with project.chat(agent="model") as chat:
        await chat.says("echo parent >b")
        model.script(
            Reply(calls=[call("delegate", task="help")]),
            Reply(calls=[call("run_shell", command="cp b copy"), call("write_file", path="n", content="x")]),
            Reply("helped"),
            Reply("done"),
        )
        await say(chat, "go")
        assert await chat.says("cat copy n") == "parent\nx"
        assert project.person("git status --porcelain") == ""


async def test_a_turn_is_shown_alone_and_rewound(project, model):
    before = project.tree(skipped=())
    async with project.chat(agent="model") as chat:
        first, second = await two_turns(chat, model)
        assert await chat.kinds(turn=first) == {"b": "edit", "first": "create"}
        assert await chat.kinds(turn=second) == {"b": "edit", "d/c": "delete", "first": "delete"}
        assert (await chat.call("draft.file", path="b", turn=second))["old_text"] == "1\n"
    project.server.kill()
    project.server.start()
    async with project.chat(chat.id) as chat:
        await chat.call("chat.rewind", op=second)
        assert await chat.says("cat b first d/c; git log --format=%s; ls out") == "1\n1\nc\none\nfirst\no\n"
        text = await heard(chat, model)
        assert "did alpha" in text and "beta" not in text
        assert await chat.refusal("chat.rewind", op=second) == "unknown_op"
        await chat.call("chat.rewind", op=first)
        assert (await chat.files(), await chat.says("git status --short; git log --format=%s")) == (
            {},
            "first\n",
        )
        assert project.tree(skipped=()) == before


@one_kind
@pytest.mark.parametrize("only", ["files", "conversation"])
async def test_files_and_conversation_are_rewound_apart(project, model, only):
    async with project.chat(agent="model") as chat:
        _, second = await two_turns(chat, model)
        await chat.call("chat.rewind", op=second, only=only)
        assert await chat.says("cat b") == ("1\n" if only == "files" else "2\n")
        assert ("did beta" in await heard(chat, model)) == (only == "files")


@one_kind
async def test_a_chat_at_work_is_not_rewound(project, model):
    async with project.chat(agent="model") as chat:
        model.script(Reply("thinking", hold=(gate := Gate())))
        op = await send(chat, "go")
        await eventually(lambda: gate.reached)
        assert await chat.refusal("chat.rewind", op=op) == "chat_busy"
        fork = Working(chat.wire, (await chat.call("chat.fork"))["chat"])
        assert (await fork.outcome(op))["status"] == "cancelled"
        gate.open()
        assert (await chat.outcome(op))["status"] == "ok"


async def test_a_fork_goes_its_own_way(project, model):
    async with project.chat(agent="model") as chat:
        first, second = await two_turns(chat, model)
        now = Working(chat.wire, (await chat.call("chat.fork"))["chat"])
        earlier = Working(chat.wire, (await chat.call("chat.fork", op=second))["chat"])
        await chat.call("chat.delete")
        assert await now.says("cat b; git log -1 --format=%s; ls out; echo 3 >b") == "2\ntwo\no\n"
        assert await earlier.says("cat b first; git log -1 --format=%s") == "1\n1\none\n"
        assert "did beta" in await heard(now, model)
        text = await heard(earlier, model)
        assert "did alpha" in text and "beta" not in text
        events = (await earlier.call("chat.events", after=0))["events"]
        assert [each["seq"] for each in events] == list(range(1, len(events) + 1))
        said = [each["messages"][0]["text"] for each in events if each["type"] == "input_delivered"]
        assert said == ["alpha", "go on"]
        await earlier.call("chat.rewind", op=first)
        assert await earlier.files() == {}


@one_kind
async def test_a_rewind_leaves_no_half_of_a_large_files_move(project, model):
    project.person("head -c 300000 /dev/zero >large")
    async with project.chat(agent="model") as chat:
        await turn(chat, model, "alpha", "mv large moved")
        await chat.call("chat.rewind", op=await turn(chat, model, "beta", "echo more >>moved"))
        assert await chat.files() == {}
