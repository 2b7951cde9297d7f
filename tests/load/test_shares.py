"""Whatever one chat or one client of the agent token takes, others keep a share."""

from contextlib import ExitStack

import httpx2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stagedoor.actors.draft.forks import standing_still
from stagedoor.actors.draft.thread_shares import VIEW_THREADS
from stagedoor.runtime.quota import Quota, Taker
from tests.support.model import Reply
from tests.support.wire import Chat

NO_VIEWS = "[view]\nkind = 'none'\n"


async def fill(chat, most, watcher=None):
    """Stage up to so many writes, and say how many are held."""
    ops = [await chat.start("write_file", path=f"{chat.id}-{n}", content="x") for n in range(most)]
    chat = Chat(watcher or chat.wire, chat.id)
    await chat.wire.until(lambda: chat.offered(ops[-1]) or chat.wire.seen("op_ended", op=ops[-1]))
    codes = {event["outcome"]["code"] for event in chat.wire.seen("op_ended", chat=chat.id)}
    assert codes <= {"too_many_pending"}
    return len(chat.wire.seen("pending_added", chat=chat.id))


async def takes(wire):
    return {each["chat"]: each["takes"] for each in (await wire.call("server.status")).get("chats", [])}


@given(st.integers(4, 300), st.lists(st.tuples(st.integers(0, 3), st.integers(-200, 200))))
def test_a_quota_leaves_others_half_or_something_free(limit, steps):
    quota, takers = Quota(limit), [Taker("a"), Taker("b"), Taker("c", ("g",)), Taker("d", ("g",))]
    for index, count in steps:
        taker = takers[index]
        quota.add(taker, max(min(count, 0), -quota.by_chat.get(taker.chat, 0)))
        for _ in range(count):
            if quota.admits(taker):
                quota.add(taker, 1)
        a, b, c, d = (quota.by_chat.get(name, 0) for name in "abcd")
        assert a + b + c + d == quota.used <= limit
        assert max(a, b, c + d) < limit
        if count > 0 and quota.used < limit // 2:
            assert quota.by_chat[taker.chat] >= count


async def test_a_command_that_makes_large_files_leaves_bytes_for_others(serve):
    server = serve("[limits]\npending_bytes = 1_600_000")
    async with server.connect() as wire:
        greedy, other = await wire.chat(mode="sandboxed"), await wire.chat()
        op = await greedy.start("run_shell", command="for n in $(seq 18); do truncate -s 100000 $n; done")
        await wire.until(lambda: len(greedy.offered(op)) == 15)
        assert "kept for other" in (await greedy.tool("write_file", path="a", content="ab"))["text"]
        assert await other.answer(await other.stage("write_file", path="b", content="ab")) == "applied"
        assert len(greedy.offered(op)) == 15
        await greedy.call("pending.resolve_all", action="reject")
        await wire.until(lambda: len(greedy.offered(op)) == 18)


async def test_a_client_of_the_agent_token_leaves_approvals_for_another_and_both_for_people(serve):
    server = serve("[limits]\npending_total = 64\npending_per_chat = 8")
    agent = server.agent_token
    async with server.connect() as wire, server.connect(agent) as first, server.connect(agent) as second:

        async def fill_from(client):
            chat = Chat(client, (await client.call("chat.create"))["chat"])
            await wire.call("chat.watch", chat=chat.id)
            return await fill(chat, 8, wire)

        assert sum([await fill_from(first) for _ in range(9)]) == 56
        assert sum([await fill_from(second) for _ in range(2)]) == 4
        assert await fill_from(wire) == 4


async def test_chats_together_reach_the_whole_limit(serve):
    server = serve("[limits]\npending_total = 32")
    async with server.connect() as wire:
        assert [await fill(await wire.chat(), 16) for _ in range(3)] == [16, 16, 0]


async def test_child_chats_draw_on_their_parents_share(serve, model):
    server = serve(f"[limits]\npending_total = 4\n{model.config()}")
    write = ("write_file", '{"path": "a", "content": "x"}')
    model.script(Reply(calls=[("delegate", '{"task": "write"}')]), Reply(calls=[write]))
    async with server.connect() as wire:
        parent = await wire.chat(agent="model")
        await parent.call("input.send", text="go")
        await wire.event("pending_added", chat=parent.id)
        assert await fill(parent, 4) == 3
        assert (await takes(wire))[parent.id]["pending"] == 3
        assert await fill(await wire.chat(), 2) == 1


@pytest.mark.parametrize("background", [False, True])
async def test_long_commands_leave_a_slot_and_status_shows_who_has_the_rest(serve, background):
    server = serve(f"[limits]\njobs_total = 16\njobs_per_chat = 16\n{NO_VIEWS}")
    kind = "jobs" if background else "commands"
    async with server.connect() as wire:
        greedy, other = await wire.chat(mode="auto"), await wire.chat(mode="auto")
        ops = [await greedy.start("run_shell", command="sleep 60", background=background) for _ in range(16)]
        await wire.until(lambda: len(wire.seen("op_running")) == 15)
        if background:
            assert (await greedy.outcome(ops[-1]))["code"] == "too_many_jobs"

        assert (await takes(wire))[greedy.id][kind] == 15
        metrics = httpx2.get(f"{server.http}/metrics", headers={"Authorization": f"Bearer {server.token}"})
        assert f'stagedoor_chat_{kind}{{chat="{greedy.id}"}} 15\n' in metrics.text
        assert f"stagedoor_{kind} 15\n" in metrics.text
        table = [line.split() for line in server.cli("status").stdout.splitlines()]
        head, row = (next(each for each in table if each[:1] == [first]) for first in ("CHAT", greedy.id))
        assert row[head.index(kind.upper())] == "15"

        assert (await other.tool("run_shell", command="true", background=background))["status"] == "ok"
        assert len(wire.seen("op_running", chat=greedy.id)) == 15


async def test_status_shows_which_chat_fills_the_journal(server):
    async with server.connect() as wire:
        greedy, other = await wire.chat(mode="auto"), await wire.chat(mode="auto")
        written = await greedy.tool("write_file", path="large", content="a line\n" * 100_000)
        assert written["status"] == "ok"
        assert (await other.tool("write_file", path="small", content="x"))["status"] == "ok"
        added = {chat: each["journal_added_bytes"] for chat, each in (await takes(wire)).items()}
        assert 0 < added[other.id] < 10_000 and 700_000 < added[greedy.id] < 1_500_000

        await greedy.call("chat.delete")
        assert list(await takes(wire)) == [other.id]


async def test_the_agent_tokens_slow_drafts_leave_threads_for_its_other_clients_and_for_people(server):
    async def new_draft(client):
        chat = Chat(client, (await client.call("chat.create", draft=True))["chat"])
        assert (await chat.tool("write_file", path="first", content="x"))["status"] == "ok"
        return chat

    async def stall(chats):
        for chat in chats:
            backup.enter_context(standing_still(f"{server.state}/drafts/{chat.id}"))
            stalled.append((chat, await chat.start("write_file", path="second", content="x")))
            await chat.tool("list_jobs")  # so the write has begun

    agent, stalled = server.agent_token, []
    async with server.connect() as person, server.connect(agent) as one, server.connect(agent) as other:
        first, second = [[await new_draft(client) for _ in range(VIEW_THREADS)] for client in (one, other)]
        with ExitStack() as backup:
            await stall(first)
            await new_draft(other)
            await stall(second)
            await new_draft(person)
        assert {(await chat.outcome(op))["status"] for chat, op in stalled} == {"ok"}
