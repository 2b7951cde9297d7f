import csv
import io
import json
import subprocess
import sys

import trio

from stagedoor.ui.cli.arguments import build_parser
from tests.support.http import make_certificate
from tests.support.server import STAGEDOOR
from tests.ui.helpers import (
    BOTH,
    OLD,
    SECOND,
    Terminal,
    cli,
    complaint,
    forget_events,
    output,
    stage_edit,
    stagedoor,
)

NASTY = "\x1b]0;title\x07\u202e\r"
SPELLED = "<U+001B>]0;title<U+0007><U+202E><U+000D>"


def test_help_and_version_import_nothing_heavy():
    script = (
        "import sys; from stagedoor.ui.cli.main import main\n"
        "try: main(['--help'])\n"
        "finally: print(*sys.modules, file=sys.stderr)"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "review" in result.stdout
    assert not {"trio", "msgspec", "asyncio", "prompt_toolkit", "mcp"} & set(result.stderr.split())
    assert output(stagedoor("--version")).startswith("stagedoor 0.")


def test_wrong_options_get_one_line(tmp_path):
    url = ("--url", "ws://127.0.0.1/ws")  # never reached: each command stops before it connects
    assert "no server runs" in complaint(stagedoor("pending"))
    assert "STAGEDOOR_TOKEN" in complaint(stagedoor("pending", *url))
    assert "cannot read the token file" in complaint(
        stagedoor("chats", *url, "--token-file", tmp_path / "no")
    )
    assert "cannot use the CA file" in complaint(stagedoor("chats", "--ca-file", tmp_path / "no"))
    assert "needs a terminal" in complaint(stagedoor("chat"))
    assert "prompt is empty" in complaint(stagedoor("run", "-", input=" \n"))
    result = stagedoor("accept", "a", "--hunks", "0,-1")
    assert result.returncode == 2 and "'-1' is not a whole number" in result.stderr


def test_an_option_counts_before_the_name_of_its_command():
    lines = ("", "demo", "--no-open demo", "demo --no-open", "serve .", "serve . --open")
    opens = [build_parser().parse_args(line.split()).open_page for line in lines]
    assert opens == [True, True, False, False, False, True]


def test_schema_is_json():
    assert "pending.resolve" in json.dumps(json.loads(output(stagedoor("schema"))))


async def test_pending_show_accept_and_reject(server, root):
    async with server.connect() as wire:
        chat = await wire.chat()
        edit = await stage_edit(chat, root)
        create = await chat.stage("write_file", path="new.txt", content="no newline")
        listed = json.loads(output(await cli(server, "pending", "--json")))
        assert listed == [edit, create]
        shown = output(await cli(server, "show", edit["id"][:-1]))
        assert "hunk 1\n line 16\n line 17\n line 18\n-line 19\n+line nineteen\n line 20\n" in shown

        assert "no hunk 2" in complaint(await cli(server, "accept", edit["id"], "--hunks", "2"))
        assert "no waiting approval" in complaint(await cli(server, "accept", "nonesuch"))
        assert "blank" in complaint(await cli(server, "accept", ""))
        assert (root / "notes.txt").read_text() == OLD
        accepted = await cli(server, "accept", edit["id"], "--hunks", "1", "--note", "only this")
        assert output(accepted).startswith("applied notes.txt")
        assert (root / "notes.txt").read_text() == SECOND
        assert "only this" in (await chat.outcome(edit["op"]))["text"]

        assert output(await cli(server, "reject", create["id"], "--note", "no")).startswith(
            "rejected new.txt"
        )
        assert (await chat.outcome(create["op"]))["status"] == "rejected"
        assert output(await cli(server, "pending")) == ""


async def test_an_expired_change_is_shown_by_the_start_of_its_id(server, root):
    async with server.connect() as wire:
        edit = await stage_edit(await wire.chat(), root)
        server.kill()
    server.start()
    assert "give --chat" in complaint(await cli(server, "show", edit["id"]))
    shown = output(await cli(server, "show", edit["id"][:6], "--chat", edit["chat"]))
    assert "no longer waits: expired" in shown and "+line nineteen" in shown and "+2 -2" in shown
    assert "no approval" in complaint(await cli(server, "show", "nonesuch", "--chat", edit["chat"]))


async def test_a_conflict_is_shown_and_fails_the_command(server, root):
    async with server.connect() as wire:
        edit = await stage_edit(await wire.chat(), root)
        mine = OLD.replace("line 2\n", "mine\n")
        (root / "notes.txt").write_text(mine)
        assert "It conflicts with the file on disk" in output(await cli(server, "show", edit["id"]))
        assert complaint(await cli(server, "accept", edit["id"])).startswith("conflict: notes.txt: ")
        assert (root / "notes.txt").read_text() == mine


async def test_foreign_text_cannot_drive_the_terminal(server):
    async with server.connect() as wire:
        chat = await wire.chat(title=f"title{NASTY}x")
        pending = await chat.stage("write_file", path=f"name{NASTY}\nx", content=f"text{NASTY}x\n")
        await chat.stage("run_shell", command=f"echo {NASTY}x\nedit forged.txt")
        for args in (
            ["pending"],
            ["show", pending["id"]],
            ["chats"],
            ["log"],
            ["audit", chat.id, "--format=csv"],
        ):
            text = output(await cli(server, *args))
            assert SPELLED in text and not {"\x1b", "\x07", "\u202e"} & set(text)
            assert args[0] == "audit" or "\nedit forged" not in text
        assert output(await cli(server, "pending", "--json")).isascii()


async def test_colour_is_for_terminals_that_want_it(server, root):
    async with server.connect() as wire:
        edit = await stage_edit(await wire.chat(), root)
        for no_color, coloured in (("", True), ("1", False)):
            with Terminal(server, "show", edit["id"], env={"NO_COLOR": no_color}) as terminal:
                assert terminal.exit_code() == 0
                assert (b"\x1b[" in terminal.raw) == coloured and "+line two" in terminal.text


async def test_a_closed_pipe_ends_a_command_quietly(server):
    async with server.connect() as wire:
        pending = await (await wire.chat()).stage("write_file", path="long", content="line\n" * 100_000)
        command = [STAGEDOOR, "show", pending["id"], "--state", server.state]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
            assert b"create long" in process.stdout.readline()
            process.stdout.close()
            assert (process.stderr.read(), process.wait()) == (b"", 141)


async def test_undo_finds_the_newest_change_an_id_or_all_since(server, root):
    async with server.connect() as wire:
        one, other = await wire.chat(), await wire.chat()
        staged = {}
        for chat, name in ((one, "a"), (one, "b"), (one, "c"), (other, "d"), (one, "e")):
            staged[name] = await chat.stage("write_file", path=name, content=name)
            await chat.answer(staged[name])
        await other.call("chat.rename", title="touched last")

        async def undo(*args):
            output(await cli(server, "undo", *args))
            return "".join(sorted(path.name for path in root.iterdir()))

        assert await undo() == "abcd"
        assert await undo() == "abc"
        assert await undo(staged["b"]["id"][:-1]) == "ac"
        assert output(await cli(server, "undo", "--list")).count("undone") == 3
        (root / "a").write_text("mine")
        result = await cli(server, "undo", "--chat", one.id, "--since", 0)
        assert complaint(result).startswith("conflict in a: it has been edited") and result.stdout.startswith(
            "undone c"
        )
        assert [path.read_text() for path in root.iterdir()] == ["mine"]


async def test_chats_can_be_listed_renamed_switched_and_deleted(serve):
    server = serve("[limits]\npage_items = 2")
    async with server.connect() as wire:
        first, *_ = [await wire.chat() for _ in range(5)]
        await first.stage("write_file", path="a", content="a")
        output(await cli(server, "chats", "rename", first.id[:-1], "Parser work"))
        output(await cli(server, "chats", "mode", first.id, "auto"))
        rows = output(await cli(server, "chats")).splitlines()
        assert len(rows) == 6 and all(part in rows[1] for part in ("waiting (1)", "auto", "Parser work"))
        output(await cli(server, "chats", "delete", first.id))
        assert len(json.loads(output(await cli(server, "chats", "--json")))) == 4
        assert "no chat has the id" in complaint(await cli(server, "chats", "delete", first.id))


async def test_cancel_tells_how_each_operation_ended(server):
    async with server.connect() as wire:
        chat = await wire.chat()
        await chat.stage("write_file", path="a", content="a")
        await chat.call("input.send", text="$ echo begun; sleep 60")
        await wire.event("output")
        lines = output(await cli(server, "cancel", chat.id)).splitlines()
        assert lines == ["cancelled write_file a", "cancelled $ echo begun; sleep 60"]


async def test_always_stores_a_rule_that_can_be_listed_and_removed(server):
    async with server.connect() as wire:
        pending = await (await wire.chat()).stage("run_shell", command="git status")
        assert "always allowed: git status" in output(await cli(server, "accept", pending["id"], "--always"))
        (rule,) = json.loads(output(await cli(server, "rules", "--json")))
        assert rule["pattern"] in output(await cli(server, "rules", "list"))
        output(await cli(server, "rules", "remove", rule["id"][:-1]))
        assert (await wire.call("rule.list"))["rules"] == []


async def test_audit_says_who_decided_what(serve, root):
    server = serve("[limits]\npage_items = 2")
    async with server.connect(headers=[("Stagedoor-Client", "desk")]) as wire:
        chat = await wire.chat()
        await chat.answer(await stage_edit(chat, root), hunks=[0], note="=1+1")
        await chat.call("change.undo")
        await chat.call("chat.set_mode", mode="auto")
        await chat.tool("write_file", path="b", content="b")
        records = [json.loads(line) for line in output(await cli(server, "audit", chat.id)).splitlines()]
        actions = ["proposed", "merged", "ended", "undone", "chat_changed", "ended_unasked"]
        assert [record["action"] for record in records] == actions
        merged = records[1]
        assert (merged["subject"], merged["hunks"], merged["note"]) == ("notes.txt", [0], "=1+1")
        assert "desk" in merged["by"] and merged["time"].endswith("+00:00")
        rows = list(
            csv.DictReader(io.StringIO(output(await cli(server, "audit", chat.id, "--format", "csv"))))
        )
        assert [row["action"] for row in rows] == actions and rows[1]["note"] == "'=1+1"


async def test_log_follows_through_a_restart_with_no_gap(server, root):
    async with server.connect() as wire:
        chat = await wire.chat()
        await chat.answer(await stage_edit(chat, root))
    assert "✓ applied notes.txt" in output(await cli(server, "log"))
    assert (root / "notes.txt").read_text() == BOTH
    command = [STAGEDOOR, "log", chat.id, "--follow", "--json", "--state", server.state]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            first = process.stdout.readline()
            server.stop()
            server.start()
            async with server.connect() as wire:
                await wire.call("chat.rename", chat=chat.id, title="after")
                lines = [first]
                while b'after"' not in lines[-1] or b"chat_changed" not in lines[-1]:
                    lines.append(await trio.to_thread.run_sync(process.stdout.readline))
                    assert lines[-1]
                await wire.call("chat.delete", chat=chat.id)
            logged = [json.loads(line) for line in lines + process.stdout.readlines()]
            assert process.wait() == 0
        finally:
            process.kill()
    assert [event["seq"] for event in logged] == list(range(1, len(logged) + 1))
    assert logged[-1]["type"] == "chat_deleted"


async def test_log_shows_the_end_of_output_that_was_too_long_to_stream(serve):
    server = serve("[limits]\noutput_bytes = 2000\noutput_event_bytes = 4000")
    async with server.connect() as wire:
        chat = await wire.chat()
        await chat.outcome((await chat.call("input.send", text="$ seq 100000; exit 3"))["op"])
    assert "  │ 99999\n  │ 100000\n  ✗ exit 3" in output(server.cli("log"))


async def test_log_says_which_accepted_changes_of_a_command_did_not_land(server, root):
    async with server.connect() as wire:
        chat = await wire.chat()
        command = await chat.stage("run_shell", command="echo a > a; echo b > b")
        await chat.answer(command)
        await wire.until(lambda: len(chat.offered(command["op"])) == 3)
        (root / "a").write_text("mine")
        await chat.call("pending.resolve_all", action="accept")
        await chat.outcome(command["op"])
    assert output(server.cli("log")).endswith(
        "  ✓ applied b\n  ✗ did not land: a\n  applied 1 of 2 files, 1 in conflict\n"
    )


async def test_log_says_which_events_are_no_longer_kept(server):
    async with server.connect() as wire:
        chat = await wire.chat()
        for title in "abc":
            await chat.call("chat.rename", title=title)
    forget_events(server, up_to=2)
    result = server.cli("log", "--json")
    assert (json.loads(output(result))["title"], result.stderr) == (
        "c",
        "Events 1 to 2 are no longer kept.\n",
    )


def test_status_and_token_rotation(server, tmp_path):
    status = output(server.cli("status"))
    assert "├─ journal" in status and "RESTARTS" in status
    old = {"STAGEDOOR_TOKEN": server.token}
    tokens = json.loads(output(stagedoor("token", "rotate", "--url", server.url, env=old)))
    assert "refused the token" in complaint(stagedoor("chats", "--url", server.url, env=old))
    (tmp_path / "token").write_text(tokens["token"] + "\n")
    assert (
        output(stagedoor("chats", "--json", "--url", server.url, "--token-file", tmp_path / "token"))
        == "[]\n"
    )


def test_tls_needs_a_trusted_certificate(serve, tmp_path):
    cert, key = make_certificate(tmp_path)
    server = serve(args=["--tls-cert", cert, "--tls-key", key])
    remote = {"env": {"STAGEDOOR_TOKEN": server.token}}
    assert "not trusted" in complaint(stagedoor("pending", "--url", server.url, **remote))
    assert output(stagedoor("pending", "--json", "--url", server.url, "--ca-file", cert, **remote)) == "[]\n"
