import itertools
import signal
import sqlite3
from contextlib import closing

import pytest
import trio

from stagedoor.actors.journal.database import open_database
from stagedoor.actors.journal.listing import Cursor, Wanted, list_chats
from stagedoor.actors.journal.rows import ChatRow, Entry, Step
from stagedoor.actors.journal.store import Store
from stagedoor.protocol.shapes import DraftInfo
from tests.support.conversation import say
from tests.support.model import Reply


async def titles(wire, **params):
    return [each["title"] for each in (await wire.call("chat.list", **params))["chats"]]


async def test_search_finds_titles_messages_and_answers(serve, model):
    server = serve(model.config())
    async with server.connect() as wire:
        login = await wire.chat(agent="model", title="Login")
        model.script(Reply("The Café's cookie expired."), Reply("修复了登录问题"))
        await say(login, "why does parse_header fail, or NOT?")
        await say(login, "and in Chinese")
        other = await wire.chat(title="Cookie banner")
        for query, found in {
            "cookie": ["Cookie banner", "Login"],
            "  COOK": ["Cookie banner", "Login"],
            "login cafe\u0301 chinese header": ["Login"],
            "登录": ["Login"],
            "cookie chinese banner": [],
            "banner OR login": [],
            "NOT cookie": ["Login"],
            '"cookie" (banner*: ^\0': ["Cookie banner"],
            "'; --": [],
            " ": ["Cookie banner", "Login"],
        }.items():
            assert await titles(wire, query=query) == found, query
        assert await wire.refusal("chat.list", query="x" * 1001) == "too_large"
        assert await wire.refusal("chat.list", workspace="nowhere") == "unknown_workspace"
        assert await wire.refusal("chat.list", query="a", cursor="nan/x") == "invalid_params"

        await other.call("chat.rename", title="Footer")
        assert [await titles(wire, query=each) for each in ("banner", "footer")] == [[], ["Footer"]]
        await login.stage("write_file", path="a", content="a")
        assert await titles(wire) == ["Footer", "Login"]
        assert await titles(wire, status="waiting", workspace="project") == ["Login"]
        first, second = (await wire.call("chats.watch", needs_first=True))["chats"]
        assert (first["title"], first["needs"], second.get("needs")) == ("Login", "waiting", None)
        await login.call("chat.delete")
        await wire.chat(title="Next")
        assert await titles(wire, query="cookie") == []
    with closing(sqlite3.connect(server.state / "journal.sqlite")) as db:
        assert db.execute("SELECT title, words FROM search").fetchall() == [("footer", ""), ("next", "")]


def test_every_mix_of_filters_pages_through_the_right_chats():
    states = [
        ({}, None),
        ({"status": "waiting", "busy": True}, "waiting"),
        ({"status": "waiting", "parent": "00"}, None),
        ({"status": "working", "draft": DraftInfo(files=1)}, None),
        ({"status": "failed"}, "failed"),
        ({"cut_off": True}, "cut_off"),
        ({"draft": DraftInfo(files=0)}, None),
        ({"draft": DraftInfo(files=0, commits=1)}, "ready"),
        ({"draft": DraftInfo(files=2)}, "ready"),
    ]
    rows = []
    for n, (title, root, (state, needs)) in enumerate(itertools.product(("red", "blue"), "ab", states)):
        common = {"workspace": root, "mode": "auto", "created": n // 2, "updated": 0}
        rows.append(ChatRow(id=f"{n:02}", root=root, title=title, **common, **state))
        assert rows[-1].info().needs == needs
    with closing(open_database(None)) as db:
        Store(db).transact([Entry(row, Step(), [], True) for row in rows], [])
        choices = ("", "red"), (None, "idle", "waiting", "working"), (None, "a"), (False, True), (1, 4, 99)
        for query, status, root, needs_first, limit in itertools.product(*choices):
            wanted = Wanted(query=query, status=status, root=root, needs_first=needs_first)
            expected = [
                row
                for row in reversed(rows)
                if query in row.title and status in (None, row.status) and root in (None, row.root)
            ]
            expected.sort(key=lambda row: needs_first and not row.needs)
            listed, cursor = [], Cursor()
            while cursor:
                page, cursor = list_chats(db, wanted, Cursor.parse(str(cursor)), limit)
                listed += page
            assert listed == expected, (wanted, limit)


async def test_a_key_makes_one_chat_however_often_it_is_sent(server):
    async with server.connect() as wire, server.connect(server.agent_token) as agent:
        calls = [await wire.send("chat.create", key="k", title="Once") for _ in range(3)]
        (made,) = {(await wire.result(call))["chat"] for call in calls}
        assert await wire.refusal("chat.create", key="k", draft=True) == "op_reused"
        assert await wire.refusal("chat.create", key=" ") == "blank_id"
        assert (await agent.call("chat.create", key="k", title="Agent's", draft=True))["chat"] != made
        assert await agent.refusal("chat.create", draft=True, mode="auto") == "forbidden"
    server.kill()
    server.start()
    async with server.connect() as wire:
        assert await wire.call("chat.create", key="k", title="Once") == {"chat": made}
        listed = (await wire.call("chat.list"))["chats"]
        assert [(each["title"], each.get("draft")) for each in listed] == [
            ("Agent's", {"files": 0}),
            ("Once", None),
        ]
        await wire.call("chat.delete", chat=made)
        await wire.call("chat.create", key="k", title="Anew")
        assert await titles(wire) == ["Anew", "Agent's"]


@pytest.mark.parametrize("signum", [signal.SIGKILL, signal.SIGTERM])
async def test_a_chat_cut_off_by_a_restart_comes_first_until_it_works_again(server, signum):
    async def listed(wire):
        chats = (await wire.call("chat.list", needs_first=True))["chats"]
        return [(each["title"], each.get("needs")) for each in chats]

    async with server.connect() as wire:
        old, new = await wire.chat(title="Old"), await wire.chat(title="New")
        await new.tool("list_directory")
        await old.stage("write_file", path="a", content="a")
        await trio.to_thread.run_sync(server.stop, signum)
    server.start()
    async with server.connect() as wire:
        assert await listed(wire) == [("Old", "cut_off"), ("New", None)]
        await wire.call("tool.call", chat=old.id, op="again", tool="list_directory", args={})
        assert await listed(wire) == [("New", None), ("Old", None)]
