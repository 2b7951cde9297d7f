"""Holding and answering, over the wire."""

import pytest

from tests.support.wire import Chat, Refused

LINES = "".join(f"line {n}\n" for n in range(20))
TWO_HUNKS = LINES.replace("line 2\n", "two\n").replace("line 15\n", "fifteen\n")


async def stage_two_hunks(chat, root, path="f.txt"):
    (root / path).write_text(LINES)
    await chat.tool("read_file", path=path)
    return await chat.stage("write_file", path=path, content=TWO_HUNKS)


async def test_a_ui_that_comes_later_sees_the_approval_once_and_can_answer(server, root):
    async with server.connect() as agent:
        chat = await agent.chat()
        async with server.connect() as first_ui:
            await first_ui.call("chat.watch", chat=chat.id)
            pending = await chat.stage("write_file", path="new/a.txt", content="hi\n")
        assert list(root.iterdir()) == []
        async with server.connect() as ui:
            assert (await ui.call("chat.watch", chat=chat.id))["pending"] == [pending]
            assert (await ui.call("inbox.watch"))["pending"] == [pending]
            assert await Chat(ui, chat.id).answer(pending) == "applied"
            assert (root / "new/a.txt").read_text() == "hi\n"
            assert [event["type"] for event in ui.events] == ["pending_resolved", "op_ended"]
        assert (await chat.outcome(pending["op"]))["status"] == "ok"


async def test_of_two_answers_the_first_wins_and_both_uis_see_it(server, root):
    async with server.connect() as one, server.connect() as two:
        chat = await one.chat()
        await two.call("chat.watch", chat=chat.id)
        pending = await chat.stage("write_file", path="a", content="x")
        calls = [
            (wire, await wire.send("pending.resolve", chat=chat.id, id=pending["id"], action=action))
            for wire, action in ((one, "accept"), (two, "reject"))
        ]
        results = []
        for wire, call in calls:
            try:
                results.append((await wire.result(call))["result"])
            except Refused as refused:
                results.append(refused.code)
        assert results in (["applied", "unknown_pending"], ["unknown_pending", "rejected"])
        assert (root / "a").exists() == ("applied" in results)
        assert await one.event("pending_resolved") == await two.event("pending_resolved")


async def test_an_answer_counts_once_and_only_in_its_own_chat(server, root):
    async with server.connect() as wire:
        chat, other = await wire.chat(), await wire.chat()
        old = await chat.stage("write_file", path="a", content="1")
        await chat.answer(old, "reject")
        new = await chat.stage("write_file", path="a", content="2")
        assert await chat.refusal("pending.resolve", id=old["id"], action="accept") == "unknown_pending"
        assert await other.refusal("pending.resolve", id=new["id"], action="accept") == "unknown_pending"
        assert await other.refusal("pending.get", id=new["id"]) == "unknown_pending"
        assert (await chat.call("pending.list"))["pending"] == [new]
        assert not (root / "a").exists()


async def test_neither_text_nor_a_new_mode_decides_what_waits(serve, root):
    server = serve('[agents.demo]\nkind = "scripted"')
    async with server.connect() as wire:
        chat = await wire.chat(agent="demo")
        pending = await chat.stage("write_file", path="a", content="x")
        await chat.outcome((await chat.call("input.send", text="yes"))["op"])
        await chat.call("chat.set_mode", mode="auto")
        assert (await chat.tool("write_file", path="b", content="y"))["status"] == "ok"
        assert (await chat.call("pending.list"))["pending"] == [pending]
        assert sorted(path.name for path in root.iterdir()) == ["b"]


@pytest.mark.parametrize(("action", "status"), [("accept", "ok"), ("reject", "rejected")])
async def test_a_note_reaches_the_agent(server, root, action, status):
    async with server.connect() as wire:
        chat = await wire.chat()
        pending = await chat.stage("write_file", path="deep/new/a", content="x")
        await chat.answer(pending, action, note="use tabs")
        outcome = await chat.outcome(pending["op"])
    assert outcome["status"] == status
    assert "use tabs" in outcome["text"]
    assert (root / "deep").exists() == (action == "accept")


async def test_keeping_hunks(server, root):
    async with server.connect() as wire:
        chat = await wire.chat()
        for hunks, result, resolution, content in [
            ([1], "applied", "merged", LINES.replace("line 15\n", "fifteen\n")),
            ([1, 0], "applied", "accepted", TWO_HUNKS),
            ([], "rejected", "rejected", LINES),
        ]:
            pending = await stage_two_hunks(chat, root)
            assert await chat.answer(pending, hunks=hunks) == result
            assert (root / "f.txt").read_text() == content
            assert wire.seen("pending_resolved", id=pending["id"])[0]["resolution"] == resolution
            outcome = await chat.outcome(pending["op"])
            assert outcome.get("merged", False) == (resolution == "merged")
            if resolution == "merged":
                assert "-two\n+line 2" in outcome["text"]


async def test_a_merge_down_to_an_empty_file_is_a_merge(server, root):
    async with server.connect() as wire:
        chat = await wire.chat()
        for pending in (
            await stage_two_hunks(chat, root),
            await chat.stage("write_file", path="new", content="x"),
        ):
            assert await chat.answer(pending, text="") == "applied"
            assert (root / pending["path"]).read_bytes() == b""
            assert wire.seen("pending_resolved", id=pending["id"], resolution="merged")


async def test_a_wrong_answer_is_named_and_leaves_the_approval_waiting(serve, root):
    server = serve("[limits]\nfile_bytes = 1000\nnote_chars = 10")
    (root / "old").write_bytes(b"caf\xe9\n")
    (root / "gone").write_text("x\n")
    async with server.connect() as wire:
        chat = await wire.chat()
        await chat.tool("read_file", path="old")
        await chat.tool("read_file", path="gone")
        edit = await chat.stage("edit_file", path="old", edits=[{"old_text": "caf", "new_text": "th"}])
        delete = await chat.stage("delete_file", path="gone")
        for pending, params, code in [
            (delete, {"hunks": [0]}, "merge_not_applicable"),
            (delete, {"text": ""}, "merge_not_applicable"),
            (edit, {"text": "日本"}, "merge_not_applicable"),
            (edit, {"text": "x", "action": "reject"}, "merge_not_applicable"),
            (edit, {"hunks": [1]}, "invalid_params"),
            (edit, {"hunks": [-1]}, "invalid_params"),
            (edit, {"hunks": [0], "text": "x"}, "invalid_params"),
            (edit, {"hunk": [0]}, "invalid_params"),
            (edit, {"always": True}, "invalid_params"),
            (edit, {"text": "x" * 1001}, "too_large"),
            (edit, {"note": "x" * 11}, "too_large"),
            ({"id": " "}, {}, "blank_id"),
        ]:
            params = {"id": pending["id"], "action": "accept", **params}
            assert await chat.refusal("pending.resolve", **params) == code, params
        assert (await chat.call("pending.list"))["pending"] == [edit, delete]


async def test_one_held_change_to_a_path_however_it_is_spelled(server, root):
    (root / "sub").mkdir()
    (root / "link").symlink_to("sub")
    async with server.connect() as wire:
        chat = await wire.chat()
        pending = await chat.stage("write_file", path="./link/a", content="1")
        assert pending["path"] == "sub/a"
        for path in ("sub/a", "sub//a", "link/../sub/a", str(root / "link/a")):
            assert (await chat.tool("write_file", path=path, content="2"))["code"] == "path_busy"
        assert (await chat.tool("write_file", path=" ", content="2"))["code"] == "blank_path"


async def test_one_connection_fills_a_chat_and_accepts_all_in_order(server, root):
    async with server.connect() as wire:
        chat = await wire.chat()
        ops = [await chat.start("write_file", path=f"f{n}", content=f"{n}") for n in range(256)]
        assert (await chat.tool("write_file", path="more", content="x"))["code"] == "too_many_pending"
        waiting = (await chat.call("pending.list"))["pending"]
        assert [pending["op"] for pending in waiting] == ops
        shown = [pending["id"] for pending in waiting[:-1]]
        answer = await chat.call("pending.resolve_all", action="accept", ids=[*shown[::-1], "stale"])
        assert [(each["id"], each["result"]) for each in answer["results"]] == [
            (id, "applied") for id in shown
        ]
        assert [e["op"] for e in wire.seen("op_ended") if e["outcome"]["status"] == "ok"] == ops[:-1]
        answer = await chat.call("pending.resolve_all", action="reject")
        assert [each["result"] for each in answer["results"]] == ["rejected"]
        assert await chat.call("pending.resolve_all", action="accept") == {"results": []}
    assert {path.name: path.read_text() for path in root.iterdir()} == {f"f{n}": f"{n}" for n in range(255)}


async def test_budgets_span_chats_and_come_back(serve):
    server = serve("[limits]\npending_total = 2\npending_bytes = 100")
    async with server.connect() as wire:
        one, two = await wire.chat(), await wire.chat()
        await one.stage("write_file", path="a", content="x" * 90)
        assert "pending_bytes" in (await two.tool("write_file", path="b", content="x" * 11))["text"]
        await one.stage("write_file", path="b", content="x")
        assert "pending_total" in (await two.tool("write_file", path="b", content="x"))["text"]
        await one.call("chat.delete")
        await two.stage("write_file", path="b", content="x" * 100)


@pytest.mark.parametrize("binary", [False, True])
async def test_the_largest_change_is_truncated_in_events_and_can_be_fetched(server, root, binary):
    size = 4 * 1024 * 1024
    old, new = ('"\\\t' * 21 + "\n") * (size // 64), ("\\" * 63 + "\n") * (size // 64)
    (root / "big").write_text(old)
    async with server.connect(binary=binary) as wire:
        chat = await wire.chat()
        await chat.tool("read_file", path="big", limit=1)
        assert (await chat.tool("write_file", path="big", content=new + "x"))["code"] == "too_large"
        pending = await chat.stage("write_file", path="big", content=new)
        assert pending["truncated"]
        assert len(str(pending)) < 100_000
        whole = await chat.call("pending.get", id=pending["id"])
        assert (whole["old_text"] == old, whole["new_text"] == new, whole["truncated"]) == (True, True, False)
        assert await chat.answer(pending) == "applied"
    assert ((root / "big").read_text() == new) is True


async def test_writes_under_git_and_secrets_are_held_in_auto_mode(server):
    async with server.connect() as wire:
        chat = await wire.chat(mode="auto")
        for path in (".git/hooks/pre-commit", ".env"):
            assert (await chat.stage("write_file", path=path, content="x"))["remarks"]


async def test_a_new_file_has_the_same_diff_whether_or_not_it_waited(serve, root):
    async with serve("[limits]\nresult_diff_bytes = 200").connect() as wire:
        asking, auto = await wire.chat(), await wire.chat(mode="auto")
        for content in ("", "é\r\nno end", "long line\n" * 100):
            pending = await asking.stage("write_file", path="new", content=content)
            await asking.answer(pending)
            waited = await asking.outcome(pending["op"])
            (root / "new").unlink()
            assert (await auto.tool("write_file", path="new", content=content))["diff"] == waited["diff"]
            (root / "new").unlink()
