"""A conflict is something to resolve, and a change that expired can still be applied."""

from tests.support.wire import Chat
from tests.ui.helpers import BOTH, FIRST, OLD, SECOND, stage_edit

MINE = "top\n" * 17 + OLD.replace("line 2\n", "mine\n")


async def test_clashes_are_known_by_hunk_and_follow_the_choices(server, root):
    async with server.connect() as wire:
        chat = await wire.chat()
        id = (await stage_edit(chat, root))["id"]

        async def clashes(**choices):
            standing = await chat.call("pending.check", id=id, **choices)
            assert (standing["disk"] == "conflict") == ("clashes" in standing)
            return standing.get("clashes", [])

        (root / "notes.txt").write_text(MINE)
        assert [await clashes(), await clashes(hunks=[1]), await clashes(text=FIRST)] == [[0], [], [0]]
        (root / "notes.txt").write_text(MINE.replace("line 19", "mine too"))
        assert [await clashes(), await clashes(hunks=[1]), await clashes(text=OLD)] == [[0, 1], [1], []]
        assert (await chat.call("pending.get", id=id))["clashes"] == [0, 1]
        (root / "notes.txt").unlink()
        assert await clashes() == [0, 1]
        assert await chat.refusal("pending.check", id=id, hunks=[2]) == "merge_not_applicable"


async def test_a_conflict_goes_on_waiting_until_both_sides_are_combined(server, root):
    file = root / "notes.txt"
    async with server.connect() as wire:
        chat = await wire.chat()
        pending = await stage_edit(chat, root)
        id = pending["id"]
        file.write_text(MINE)
        answer = await chat.call("pending.resolve", id=id, action="accept", keep_waiting=True)
        assert (answer["result"], answer["waiting"], wire.seen("pending_resolved")) == ("conflict", True, [])

        shown = await chat.call("pending.get", id=id, rebased=True)
        assert (shown["old_text"], shown["new_text"], shown["clashes"]) == (MINE, "top\n" * 17 + BOTH, [0])
        combined = shown["new_text"].replace("line two", "mine and two")
        file.write_text(f"{MINE}later\n")
        assert await chat.answer(pending, text=combined, base=shown["base"]) == "conflict"
        file.write_text(MINE)
        assert await chat.answer(pending, text=combined, base=shown["base"]) == "applied"
        assert file.read_text() == combined and (await chat.outcome(pending["op"]))["merged"]
        await chat.call("change.undo", id=id)
        assert file.read_text() == MINE


async def test_an_edit_back_to_the_original_has_nothing_to_write(server, root):
    async with server.connect() as wire:
        chat = await wire.chat()
        id = (await stage_edit(chat, root))["id"]
        answer = await chat.call("pending.resolve", id=id, action="accept", text=OLD)
        assert (answer["unchanged"], answer["text"]) == (True, "Nothing to write.")
        assert (await chat.call("change.list"))["changes"] == []


async def test_an_expired_change_is_applied_once_and_undone_like_any_other(server, root):
    file = root / "notes.txt"
    async with server.connect() as wire:
        chat = await wire.chat()
        id = (await stage_edit(chat, root))["id"]
        server.kill()
    server.start()
    async with server.connect() as wire:
        chat = Chat(wire, chat.id)
        assert (await chat.call("chat.watch"))["info"]["needs"] == "cut_off"
        assert [each["id"] for each in (await chat.call("pending.list", expired=True))["pending"]] == [id]
        file.write_text(MINE)
        assert (await chat.call("pending.apply", id=id))["result"] == "conflict"
        assert await chat.refusal("pending.apply", id=id, hunks=[]) == "invalid_params"
        file.write_text(OLD)
        first = await wire.send("pending.apply", chat=chat.id, id=id, hunks=[1])
        assert await chat.refusal("pending.apply", id=id) == "unknown_pending"
        assert ((await wire.result(first))["result"], file.read_text()) == ("applied", SECOND)
        assert (await chat.outcome(wire.seen("op_started", tool="apply")[-1]["op"]))["changes"] == [id]
        assert (await chat.call("change.get", id=id))["new_text"] == SECOND
        await chat.call("change.undo", id=id)
        assert file.read_text() == OLD
        assert (await chat.call("pending.list", expired=True))["pending"] == []
