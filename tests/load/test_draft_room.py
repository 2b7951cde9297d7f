"""A draft that grows too large, a copy with no room, and a copy that is cancelled."""

import os
from pathlib import Path

import httpx2
import pytest

from stagedoor.actors.draft.places import copies_folder
from tests.actors.agent.acp.stage import Stage
from tests.support.wire import eventually

MIB = 1024 * 1024
KINDS = pytest.mark.parametrize("kind", ["overlay", "copy"])


async def says(chat, command):
    outcome = await chat.tool("run_shell", command=command)
    assert (outcome["status"], outcome["exit_code"]) == ("ok", 0), outcome
    return outcome.get("stdout", "")


@KINDS
async def test_a_command_that_fills_the_disk_fails_and_all_else_goes_on(small_disk, serve, kind):
    server = serve(f"[view]\nkind = '{kind}'", disk=small_disk)
    async with server.connect() as wire:
        draft, plain, other = [await wire.chat(mode="sandboxed", draft=on) for on in (True, False, True)]
        await says(draft, "echo work > earlier")
        job = await other.tool("run_shell", command="sleep 60", background=True)
        for chat, command in [
            (plain, 'head -c 100M /dev/zero > "$TMPDIR/large"'),
            (draft, "head -c 100M /dev/zero > large"),
            (plain, "mkdir many; for n in $(seq 200); do head -c 500K /dev/zero > many/$n; done; sleep 60"),
            (draft, "for n in $(seq 20); do head -c 1M /dev/urandom > $n; done"),  # with no room for versions
        ]:
            outcome = await chat.tool("run_shell", command=command)
            assert (outcome["status"], outcome["code"]) == ("failed", "draft_full"), outcome
            assert "kept for other chats" in outcome["text"]
            assert httpx2.get(f"{server.http}/healthz").text == "ok\n"
            assert await says(other, "echo fine | tee note") == "fine\n"
        assert await says(draft, "cat *") == "work\n"
        assert not wire.seen("op_ended", op=job["job"])
    assert "crashed" not in server.log


@KINDS
async def test_a_draft_stops_at_its_limit_and_can_be_tidied(small_disk, serve, root, kind):
    (root / "real").write_bytes(bytes(3 * MIB))  # whose copy does not count
    server = serve(f"[view]\nkind = '{kind}'\n[limits]\ndraft_bytes = {8 * MIB}", disk=small_disk)
    async with server.connect() as wire:
        chat = await wire.chat(mode="sandboxed", draft=True)
        await says(chat, 'head -c 6M /dev/zero > "$TMPDIR/kept"')

        def shown():
            metrics = httpx2.get(
                f"{server.http}/metrics", headers={"Authorization": f"Bearer {server.token}"}
            )
            values = dict(
                line.rsplit(" ", 1) for line in metrics.text.splitlines() if not line.startswith("#")
            )
            return int(values.get(f'stagedoor_chat_draft_bytes{{chat="{chat.id}"}}', 0)) // MIB

        await eventually(lambda: shown() == 6)
        refused = await chat.tool("write_file", path="a", content="x" * 2 * MIB)
        assert refused["code"] == "draft_full" and "draft_bytes" in refused["text"]
        started = await chat.tool(
            "run_shell", command="head -c 9M /dev/zero > log; sleep 60", background=True
        )
        ended = await chat.outcome(started["job"])
        assert (ended["status"], ended["code"]) == ("failed", "draft_full") and "draft_bytes" in ended["text"]
        assert await says(chat, 'ls; rm "$TMPDIR/kept"') == "real\n"
        await eventually(lambda: shown() == 0)
        assert (await chat.tool("write_file", path="a", content="x" * 2 * MIB))["status"] == "ok"
    server.stop()
    server.start()
    await eventually(lambda: shown() == 4)  # the file, and its version
    assert "DRAFT_BYTES" in server.cli("status").stdout


async def test_an_acp_agent_that_passes_the_limit_is_stopped_and_its_chat_goes_on(serve, tmp_path):
    stage = Stage(serve, tmp_path)
    async with stage.chat(f"[limits]\ndraft_bytes = {8 * MIB}", mode="auto", draft=True) as chat:
        steps = ["shell", "echo work > earlier"], ["shell", "head -c 20M /dev/urandom > log; sleep 60"]
        outcome = await stage.play(chat, *steps)
        assert (outcome["status"], outcome["code"]) == ("failed", "draft_full"), outcome
        assert [file["path"] for file in (await chat.call("draft.get"))["files"]] == ["earlier"]
        assert (await stage.play(chat, ["say", "again"]))["status"] == "ok"


async def test_a_copy_larger_than_the_free_space_is_refused_and_leaves_nothing(small_disk, serve, root):
    server = serve("[view]\nkind = 'copy'", disk=small_disk)
    for number in range(5):
        (root / f"{number}").write_bytes(bytes(10 * MIB))
    async with server.connect() as wire:
        chat, other = await wire.chat(mode="auto"), await wire.chat(mode="auto")
        free = small_disk.free
        outcome = await chat.tool("run_shell", command="true")
        assert (outcome["status"], outcome["code"]) == ("failed", "no_view")
        assert "no room for a copy" in outcome["text"]
        assert small_disk.free > free - MIB
        assert (await other.tool("write_file", path="a", content="x"))["status"] == "ok"
        for number in range(1, 5):
            (root / f"{number}").unlink()
        assert await says(chat, "ls") == "0\na\n"


async def test_copies_leave_threads_for_others_and_a_cancel_stops_them(serve, root, tmp_path):
    (root / "0").touch()
    for number in range(1, 20_000):
        os.link(root / "0", root / f"{number}")
    (small := tmp_path / "small").mkdir()
    server = serve("[view]\nkind = 'copy'", roots=[root, small])
    copies = Path(copies_folder(str(server.state)))
    async with server.connect() as wire:
        chats = [await wire.chat(mode="auto") for _ in range(8)]
        ops = [await chat.start("run_shell", command="true") for chat in chats]

        def begun():
            return [folder for folder in copies.glob("*/w/project") if os.listdir(folder)]

        await eventually(begun)
        await says(await wire.chat(mode="auto", workspace="small"), "true")
        assert not wire.seen("op_running", chat=chats[0].id) and len(begun()) <= 4
        for chat, op in zip(chats, ops, strict=True):
            await wire.send("op.cancel", chat=chat.id, op=op)
        for chat, op in zip(chats, ops, strict=True):
            assert (await chat.outcome(op))["status"] == "cancelled"
        await eventually(lambda: not list(copies.glob("*/w/project")))
