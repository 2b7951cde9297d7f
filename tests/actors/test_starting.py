"""What the server refuses before it listens, and what it runs for its user."""

import json
import sqlite3
import subprocess
from contextlib import closing

import pytest

from tests.support.conversation import say
from tests.support.server import STAGEDOOR
from tests.support.wire import eventually


def refusal(*args):
    done = subprocess.run(
        [STAGEDOOR, "serve", *args, "--port", "0"], capture_output=True, text=True, timeout=60
    )
    assert done.returncode == 1
    assert done.stderr.count("\n") == 1, done.stderr
    return done.stderr


async def test_a_second_server_on_one_state_is_refused_and_the_first_goes_on(server, root):
    assert f"pid {server.process.pid}" in refusal(root, "--state", server.state)
    assert json.loads((server.state / "server.json").read_text())["pid"] == server.process.pid
    async with server.connect() as wire:
        assert await wire.call("chat.create")


def test_a_state_from_a_newer_version_is_refused_untouched(server, root):
    server.stop()
    journal = server.state / "journal.sqlite"
    with closing(sqlite3.connect(journal)) as db:
        db.execute("PRAGMA user_version = 999")
    before = journal.read_bytes()
    assert "newer" in refusal(root, "--state", server.state)
    assert journal.read_bytes() == before
    journal.write_bytes(b"not a database" * 100)
    assert "cannot open the journal" in refusal(root, "--state", server.state)


def test_bad_folders_and_addresses(root):
    (root / "sub").mkdir()
    assert "not a folder" in refusal(root / "missing")
    assert "overlap" in refusal(root, root / "sub")
    assert "--behind-proxy" in refusal(root, "--host", "0.0.0.0")
    assert "certificate" in refusal(root, "--tls-cert", root / "missing.pem")
    assert "cannot read the config" in refusal(root, "--config", root / "missing.toml")


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        (b"[limits]\npending_totl = 1", "did you mean `pending_total`"),
        (b"[limits]\npending_total = 0", "pending_total"),
        (b"[limits\n", "line 1"),
        (b'[agents.mine]\nkind = "openai"', "[agents.mine]: Object missing required field `model`"),
        (b'[shell]\nallow = ["a && b"]', "a && b"),
        (b"# caf\xe9", "UTF-8"),
    ],
)
def test_a_bad_config_names_its_cause(root, tmp_path, config, cause):
    (tmp_path / "config.toml").write_bytes(config)
    assert cause in refusal(root, "--config", tmp_path / "config.toml")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
async def test_a_config_saved_on_windows(server, encoding):
    server.stop()
    server.config.write_bytes("[limits]\r\npending_total = 7\r\n".encode(encoding))
    server.start()
    async with server.connect() as wire:
        assert (await wire.call("server.info"))["limits"]["pending_total"] == 7


def test_logs_as_json(serve):
    server = serve(args=["--log-format", "json"], by_script=True)
    server.stop()
    records = [json.loads(line) for line in server.log.splitlines() if line.startswith("{")]
    assert [(record["message"], record.get("url")) for record in records] == [
        ("listening", server.url),
        ("stopped", None),
    ]


async def test_the_notify_command_gets_the_details_as_data(serve, tmp_path):
    heard = tmp_path / "heard"
    script = 'printf "%s%s\\n" "$(cat)" "$STAGEDOOR_SUMMARY" >> "$0"'
    command = json.dumps(["sh", "-c", script, str(heard)])
    server = serve(f'[notify]\ncommand = {command}\n[agents.demo]\nkind = "scripted"')
    async with server.connect() as wire:
        chat = await wire.chat(agent="demo")
        pending = await chat.stage("write_file", path="$(id) `id`", content="x")
        await chat.call("input.send", text="hello")
        await eventually(lambda: heard.exists() and heard.read_text().count("\n") == 2)
    (waiting, _), (ended, _) = map(json.JSONDecoder().raw_decode, heard.read_text().splitlines())
    assert (waiting["event"], waiting["pending"]) == ("waiting", pending["id"])
    assert (ended["event"], ended["status"], ended["chat"]) == ("turn_ended", "ok", chat.id)
    assert "}Waiting: create $(id) `id`\n" in heard.read_text()


@pytest.mark.parametrize("renames", [0, 5000], ids=["whole", "cut inside an operation"])
async def test_a_forks_copied_transcript_is_no_news(serve, tmp_path, renames):
    heard = tmp_path / "heard"
    command = json.dumps(["sh", "-c", 'echo "$STAGEDOOR_EVENT $STAGEDOOR_CHAT" >> "$0"', str(heard)])
    server = serve(f'[notify]\ncommand = {command}\n[agents.demo]\nkind = "scripted"')
    async with server.connect() as wire:
        chat = await wire.chat(agent="demo")
        pending = await chat.stage("write_file", path="a", content="x")
        for _ in range(renames // 50):
            for call in [await wire.send("chat.rename", chat=chat.id, title=str(n)) for n in range(50)]:
                await wire.result(call)
        await chat.answer(pending)
        await say(chat, "hello")
        await chat.call("chat.fork")
        last = await wire.chat()
        await last.stage("write_file", path="b", content="x")
        await eventually(lambda: heard.exists() and last.id in heard.read_text())
    assert heard.read_text() == f"waiting {chat.id}\nturn_ended {chat.id}\nwaiting {last.id}\n"


def test_tokens_that_cannot_be_stored_are_refused_in_one_line(root, tmp_path):
    state = tmp_path / "blocked"
    (state / "tokens.new").mkdir(parents=True)
    assert "tokens.json" in refusal(root, "--state", state)
