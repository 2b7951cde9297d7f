"""A journal that is damaged, gone, or ahead of what the server can settle."""

import json
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import httpx2
import pytest

from stagedoor.actors.journal.database import open_database
from stagedoor.actors.workspace import disk
from stagedoor.runtime.config import StartError
from tests.support.wire import Refused

WAY_OUT = "stagedoor backup"


def zero_first_page_of(table, journal):
    with closing(sqlite3.connect(journal)) as db:
        ((page,),) = db.execute("SELECT rootpage FROM sqlite_master WHERE name = ?", (table,))
        ((size,),) = db.execute("PRAGMA page_size")
    with open(journal, "r+b") as file:
        file.seek((page - 1) * size)
        file.write(bytes(size))


def journal_finding(server):
    return next(line for line in server.cli("doctor").stdout.splitlines() if "Journal" in line)


async def test_a_zeroed_page_is_named_by_the_start_doctor_and_backup(server, root, tmp_path):
    async with server.connect() as wire:
        await (await wire.chat(mode="auto")).tool("write_file", path="a", content="x")
    assert journal_finding(server) == "ok   Journal: whole"
    server.stop()
    zero_first_page_of("events", server.state / "journal.sqlite")

    finding = journal_finding(server)
    assert finding.startswith("FIX") and "damaged" in finding and WAY_OUT in finding
    for done in (server.cli("serve", root, "--port", 0), server.cli("backup", tmp_path / "copy")):
        assert done.returncode == 1 and done.stderr.count("\n") == 1
        assert "damaged" in done.stderr and WAY_OUT in done.stderr
    assert not list(tmp_path.glob("*copy*"))


async def test_damage_in_a_journal_too_large_to_check_at_the_start_fails_calls_and_health(server):
    async with server.connect() as wire:
        chat = await wire.chat(mode="auto")
        await chat.tool("write_file", path="a", content="x")
    server.stop()
    journal = server.state / "journal.sqlite"
    with closing(sqlite3.connect(journal)) as db:
        db.executescript("CREATE TABLE ballast AS SELECT zeroblob(40000000)")
    zero_first_page_of("events", journal)
    server.start()
    async with server.connect() as wire:
        with pytest.raises(Refused, match=WAY_OUT) as refused:
            await wire.call("chat.events", chat=chat.id)
    assert refused.value.code == "journal_damaged"
    response = httpx2.get(f"{server.http}/healthz")
    assert response.status_code == 503 and WAY_OUT in response.text
    assert "Traceback" not in server.log


async def test_doctor_reads_inside_long_rows_which_sqlite_does_not_check(server):
    async with server.connect() as wire:
        await (await wire.chat(mode="auto")).tool("write_file", path="a", content="filler " * 20_000)
    server.stop()
    journal = server.state / "journal.sqlite"
    whole = journal.read_bytes()
    with closing(sqlite3.connect(journal)) as db:
        ((body,),) = db.execute("SELECT body FROM events ORDER BY length(body) DESC LIMIT 1")
    at = whole.index(body[:200]) + 100
    journal.write_bytes(whole[:at] + bytes(50) + whole[at + 50 :])
    assert "a row of events cannot be read" in journal_finding(server)


def test_an_empty_journal_beside_tokens_is_said(server):
    server.stop()
    assert "missing or empty" not in server.log
    (server.state / "journal.sqlite").write_bytes(b"")
    server.start()
    assert "missing or empty" in server.log and WAY_OUT in server.log


async def test_a_chat_killed_in_a_write_can_be_deleted_without_its_workspace(server, tmp_path):
    async with server.connect() as wire:
        chat = await wire.chat()
        await chat.stage("write_file", path="a", content="x")
        server.kill()
    # As a kill leaves it between the journal's note of a write and the write.
    with closing(sqlite3.connect(server.state / "journal.sqlite")) as db, db:
        body = json.loads(db.execute("SELECT body FROM changes").fetchone()[0]) | {"state": "writing"}
        db.execute("UPDATE changes SET state = 'writing', body = ?", (json.dumps(body).encode(),))
    server.roots = [tmp_path / "other"]
    server.roots[0].mkdir()
    server.start()
    async with server.connect() as wire:
        with pytest.raises(Refused, match="serve it to go on, or delete the chat"):
            await wire.call("chat.watch", chat=chat.id)
        await wire.call("chat.delete", chat=chat.id)
        assert (await wire.call("chat.list"))["chats"] == []


def test_an_old_sqlite_is_refused_and_a_new_one_flushes_the_drive(tmp_path, monkeypatch):
    with closing(open_database(tmp_path / "journal")) as db:
        assert db.execute("PRAGMA fullfsync").fetchall() == [(1,)]
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(StartError, match=r"needs 3\.35"):
        open_database(tmp_path / "journal")


def test_on_macos_a_file_is_synced_with_the_drive(tmp_path, monkeypatch):
    asked = []
    monkeypatch.setattr(disk, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(
        disk, "fcntl", SimpleNamespace(F_FULLFSYNC=51, fcntl=lambda _, call: asked.append(call))
    )
    disk.sync_path(tmp_path)
    assert asked == [51]
