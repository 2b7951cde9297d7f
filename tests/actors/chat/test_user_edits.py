"""No work of the user's is lost: merges, conflicts, stale reads and undo, over the wire."""

import os

import pytest

TEXT = "a\nb\nc\nd\ne\nf\n"


def edit(old, new, path="f"):
    return {"path": path, "edits": [{"old_text": old, "new_text": new}]}


async def reader(wire, root, content=TEXT, **params):
    (root / "f").write_bytes(content.encode() if isinstance(content, str) else content)
    chat = await wire.chat(**params)
    await chat.tool("read_file", path="f")
    return chat


async def test_an_edit_elsewhere_is_merged_and_the_agent_is_told(server, root):
    async with server.connect() as wire:
        chat = await reader(wire, root)
        pending = await chat.stage("edit_file", **edit("a", "A"))
        assert await chat.call("pending.check", id=pending["id"]) == {"disk": "unchanged"}
        (root / "f").write_text(TEXT.replace("f", "mine"))
        assert (await chat.call("pending.get", id=pending["id"]))["disk"] == "mergeable"
        assert await chat.answer(pending) == "applied"
        outcome = await chat.outcome(pending["op"])
        assert outcome["merged"]
        assert "+mine" in outcome["text"]
        assert (await chat.tool("write_file", path="f", content="A\n"))["code"] == "stale_read"
    assert (root / "f").read_text() == "A\nb\nc\nd\ne\nmine\n"


@pytest.mark.parametrize(
    ("tool", "args"),
    [
        ("edit_file", edit("a", "A")),
        ("delete_file", {"path": "f"}),
        ("write_file", {"path": "new", "content": "theirs"}),
    ],
)
async def test_a_clash_is_a_conflict_and_writes_nothing(server, root, tool, args):
    async with server.connect() as wire:
        chat = await reader(wire, root)
        pending = await chat.stage(tool, **args)
        (root / args["path"]).write_text(TEXT.replace("a", "mine"))
        assert (await chat.call("pending.get", id=pending["id"]))["disk"] == "conflict"
        standing = await chat.call("pending.check", id=pending["id"])
        assert standing["disk"] == "conflict"
        assert "since" in standing["conflict"]
        assert "Read the file" not in standing["conflict"]
        assert await chat.answer(pending) == "conflict"
        assert (await chat.outcome(pending["op"]))["status"] == "conflict"
    assert (root / args["path"]).read_text() == TEXT.replace("a", "mine")


async def test_the_comparison_is_by_content(server, root):
    async with server.connect() as wire:
        chat = await reader(wire, root)
        pending = await chat.stage("edit_file", **edit("a", "A"))
        (root / "f").unlink()
        (root / "f").write_text(TEXT)
        assert await chat.answer(pending) == "applied"
        pending = await chat.stage("edit_file", **edit("b", "B"))
        stat = (root / "f").stat()
        (root / "f").write_text("A\nx\nc\nd\ne\nf\n")
        os.utime(root / "f", ns=(stat.st_atime_ns, stat.st_mtime_ns))
        assert await chat.answer(pending) == "conflict"


async def test_a_file_must_be_read_in_this_chat_and_be_fresh_for_a_whole_write(server, root):
    async with server.connect() as wire:
        chat, stranger = await reader(wire, root, mode="auto"), await wire.chat()
        for tool, args in [
            ("write_file", {"path": "f", "content": "x"}),
            ("edit_file", edit("no such text", "x")),
            ("delete_file", {"path": "f"}),
        ]:
            assert (await stranger.tool(tool, **args))["code"] == "not_read"
        (root / "f").write_text(TEXT + "mine\n")
        assert (await chat.tool("edit_file", **edit("a", "A")))["status"] == "ok"
        # Its edit did not show it the user's line.
        assert (await chat.tool("write_file", path="f", content="x"))["code"] == "stale_read"
        await chat.tool("read_file", path="f")
        for content in ("x", "y"):
            assert (await chat.tool("write_file", path="f", content=content))["status"] == "ok"


@pytest.mark.parametrize(("second_line", "results"), [("f", 2), ("a", 1)])
async def test_two_chats_on_one_file_both_land_or_one_conflicts(server, root, second_line, results):
    async with server.connect() as wire:
        chats = [await reader(wire, root), await reader(wire, root)]
        staged = [
            await chats[0].stage("edit_file", **edit("a", "one")),
            await chats[1].stage("edit_file", **edit(second_line, "two")),
        ]
        calls = [
            await wire.send("pending.resolve", chat=p["chat"], id=p["id"], action="accept") for p in staged
        ]
        applied = [(await wire.result(call))["result"] == "applied" for call in calls]
    assert sum(applied) == results
    assert [word in (root / "f").read_text() for word in ("one", "two")] == applied


async def test_calls_sent_together_happen_in_order(server, root):
    (root / "f").write_text("0\n")
    async with server.connect() as wire:
        chat = await wire.chat(mode="auto")
        ops = [await chat.start("read_file", path="f")]
        ops += [await chat.start("edit_file", **edit(f"{n}", f"{n + 1}")) for n in range(9)]
        assert (await chat.tool("read_file", path="f"))["text"] == "9\n"
        assert {(await chat.outcome(op))["status"] for op in ops} == {"ok"}


async def test_files_as_people_have_them(server, root):
    async with server.connect() as wire:
        for before, old, new, after in [
            (b"a\r\nb\r\n", "a\nb", "a\nx\nb", b"a\r\nx\r\nb\r\n"),
            (b"\xef\xbb\xbfa\nb", "b", "c", b"\xef\xbb\xbfa\nc"),
            ("a\nb\n".encode("utf-16"), "b", "é", "a\né\n".encode("utf-16")),
            (b"caf\xe9\nb\n", "b", "c", b"caf\xe9\nc\n"),
            (b"a\n", "a", r"$& \1 \g<0>", rb"$& \1 \g<0>" + b"\n"),
        ]:
            chat = await reader(wire, root, before)
            assert await chat.answer(await chat.stage("edit_file", **edit(old, new))) == "applied"
            assert (root / "f").read_bytes() == after
            await chat.call("change.undo")
            assert (root / "f").read_bytes() == before
        chat = await reader(wire, root, b"caf\xe9\n")
        assert (await chat.tool("edit_file", **edit("caf", "日本")))["status"] == "failed"


async def test_mode_and_link_stay_and_a_new_file_follows_the_umask(serve, root):
    old_umask = os.umask(0o027)
    try:
        server = serve(by_script=True)
    finally:
        os.umask(old_umask)
    async with server.connect() as wire:
        chat = await reader(wire, root, mode="auto")
        (root / "f").chmod(0o755)
        (root / "link").symlink_to("f")
        await chat.tool("edit_file", **edit("a", "A", "link"))
        await chat.tool("write_file", path="new", content="x")
        assert (root / "link").is_symlink()
        assert (root / "f").read_text().startswith("A")
        assert (root / "new").stat().st_mode & 0o777 == 0o640
        await chat.tool("delete_file", path="f")
        await chat.call("change.undo")
        assert (root / "f").stat().st_mode & 0o777 == 0o755


async def test_the_guard_is_checked_again_when_writing(server, root, tmp_path):
    (root / "sub").mkdir()
    (outside := tmp_path / "outside").mkdir()
    async with server.connect() as wire:
        chat = await wire.chat()
        pending = await chat.stage("write_file", path="sub/a", content="x")
        (root / "sub").rmdir()
        (root / "sub").symlink_to(outside)
        assert await chat.answer(pending) in ("failed", "conflict")
    assert list(outside.iterdir()) == []


async def test_undo_takes_back_only_its_own_chats_change_and_keeps_later_edits(server, root):
    async with server.connect() as wire:
        one, two = await reader(wire, root, mode="auto"), await wire.chat(mode="auto")
        (change,) = (await one.tool("edit_file", **edit("a", "A")))["changes"]
        await two.tool("write_file", path="b", content="b")
        (root / "f").write_text("A\nb\nc\nd\ne\nmine\n")
        assert await two.refusal("change.undo", id=change) == "unknown_change"
        assert (await one.call("change.undo", id=change))["results"][0]["result"] == "applied"
        assert await one.refusal("change.undo", id=change) == "unknown_change"
        assert [each["undone"] for each in (await one.call("change.list"))["changes"]] == [True]
    assert (root / "f").read_text() == "a\nb\nc\nd\ne\nmine\n"
    assert (root / "b").exists()


async def test_undo_since_a_point_goes_newest_first_and_reports_conflicts(server, root):
    async with server.connect() as wire:
        chat = await reader(wire, root, mode="auto")
        await chat.tool("edit_file", **edit("a", "kept"))
        since = wire.events[-1]["seq"]
        await chat.tool("edit_file", **edit("f", "1"))
        await chat.tool("edit_file", **edit("1", "2"))
        await chat.tool("write_file", path="made/here/x", content="x")
        await chat.tool("write_file", path="y", content="y")
        (root / "y").write_text("mine")
        server.stop()
    server.start()
    async with server.connect() as wire:
        results = (await wire.call("change.undo", chat=chat.id, since=since))["results"]
    assert [each["result"] for each in results] == ["conflict", "applied", "applied", "applied"]
    assert {path.name: path.read_text() for path in root.iterdir()} == {"f": "kept" + TEXT[1:], "y": "mine"}


@pytest.mark.parametrize(("path", "data"), [("a.png", b"\x89PNG\r\n\x1a\n\0\0"), (".env", b"KEY=1\n")])
async def test_a_file_whose_content_is_withheld_can_be_deleted_after_a_read(server, root, path, data):
    (root / path).write_bytes(data)
    async with server.connect() as wire:
        chat = await wire.chat()
        assert (await chat.tool("delete_file", path=path))["code"] == "not_read"
        assert (await chat.tool("read_file", path=path))["status"] == "failed"
        assert await chat.answer(await chat.stage("delete_file", path=path)) == "applied"
    assert not (root / path).exists()
