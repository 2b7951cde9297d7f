"""Who gets in, and that nobody's bad bytes hurt the rest."""

import json
import os
import shutil
import socket
import ssl
from contextlib import suppress

import trio

from tests.support.http import exchange, make_certificate, upgrade
from tests.support.wire import Chat, eventually


def test_refusals_come_before_the_upgrade(serve):
    server = serve('[server]\nallowed_hosts = ["box.example"]\nallowed_origins = ["https://app.example"]')
    bearer = {"Authorization": f"Bearer {server.token}"}
    for headers, status in [
        (bearer, 101),
        ({}, 401),
        ({"Authorization": "Bearer wrong"}, 401),
        ({"Authorization": "Bearer é"}, 401),
        ({"Sec-WebSocket-Protocol": f"stagedoor, bearer.{server.token}"}, 101),
        ({**bearer, "Origin": server.http}, 101),
        ({**bearer, "Origin": "https://app.example"}, 101),
        ({**bearer, "Origin": "https://evil.example"}, 403),
        ({**bearer, "Origin": "http://127.0.0.1:1"}, 403),
        ({**bearer, "Origin": "null"}, 403),
        ({**bearer, "Host": "box.example:8443"}, 101),
        ({**bearer, "Host": "evil.example", "Origin": "http://evil.example"}, 403),
        ({**bearer, "Host": "é"}, 403),
    ]:
        assert upgrade(server.port, headers) == status, headers


def test_plain_http(server):
    def get(path, token=None, method="GET"):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        return exchange(server.port, method, path, headers)

    assert get("/healthz") == (200, b"ok\n")
    assert get("/nope")[0] == 404
    assert get("/ws", server.token)[0] == 426
    assert get("/", method="DELETE")[0] == 405
    assert [get("/metrics", token)[0] for token in (None, server.agent_token)] == [401, 403]
    status, body = get("/metrics", server.token)
    samples = dict(line.rsplit(" ", 1) for line in body.decode().splitlines() if not line.startswith("#"))
    assert status == 200
    assert float(samples["stagedoor_pending"]) == 0
    assert float(samples['stagedoor_actor_restarts_total{actor="journal"}']) == 0


async def test_the_agent_token_proposes_and_never_decides(server, root):
    async with server.connect() as person, server.connect(server.agent_token) as agent:
        persons = Chat(agent, (await person.chat(mode="auto")).id)
        own = Chat(agent, (await agent.call("chat.create"))["chat"])
        await person.call("inbox.watch")
        op = await own.start("write_file", path="a", content="x")
        pending = (await person.event("pending_added"))["pending"]
        for chat, method, params in [
            (own, "pending.resolve", {"id": pending["id"], "action": "accept"}),
            (own, "pending.resolve_all", {"action": "accept"}),
            (own, "chat.set_mode", {"mode": "auto"}),
            (own, "input.send", {"text": "$ touch b"}),
            (own, "change.undo", {}),
            (persons, "tool.call", {"op": "o", "tool": "write_file", "args": {"path": "b", "content": ""}}),
            (persons, "op.wait", {"op": "o"}),
            (persons, "chat.cancel", {}),
            (persons, "chat.watch", {}),
        ]:
            assert await chat.refusal(method, **params) == "forbidden", method
        for method, params in [("chat.create", {"mode": "auto"}), ("inbox.watch", {}), ("token.rotate", {})]:
            assert await agent.refusal(method, **params) == "forbidden", method
        assert list(root.iterdir()) == []
        await Chat(person, own.id).answer(pending)
        assert (await own.outcome(op))["status"] == "ok"


async def test_tokens_survive_a_restart_and_can_be_rotated(server):
    old = server.token, server.agent_token
    server.stop()
    server.start()
    assert (server.token, server.agent_token) == old
    assert (server.state / "server.json").stat().st_mode & 0o777 == 0o600
    async with server.connect() as keeper, server.connect(server.agent_token) as agent:
        new = await keeper.call("token.rotate", which="agent_token")
        await eventually(lambda: agent.closed)
    assert new["token"] == old[0]
    assert json.loads((server.state / "server.json").read_text())["agent_token"] == new["agent_token"]
    statuses = [upgrade(server.port, {"Authorization": f"Bearer {t}"}) for t in (old[1], new["agent_token"])]
    assert statuses == [401, 101]
    assert not any(token in server.log for token in (*old, new["agent_token"]))


async def test_broken_handshakes_and_frames_hurt_nobody_else(serve):
    server = serve("[limits]\nframe_bytes = 100000")
    bearer = {"Authorization": f"Bearer {server.token}"}
    async with server.connect() as bystander:
        chat = await bystander.chat()
        pending = await chat.stage("write_file", path="a", content="x")
        for junk in (
            b"",
            b"\x16\x03\x01\x00",
            b"GET /ws HTTP/1.1\r\n\r\n",
            b"GET / HTTP/1.1\r\nA: " + b"a" * 99_999,
        ):
            with socket.create_connection(("127.0.0.1", server.port)) as raw:
                raw.sendall(junk)
        upgrade(server.port, {**bearer, "Sec-WebSocket-Protocol": "é"})
        upgrade(server.port, {**bearer, "Sec-WebSocket-Key": "?"})
        close, ping = b"\x88\x80" + bytes(4), b"\x89\x80" + bytes(4)
        bad_text, endless = b"\x81\x81" + bytes(4) + b"\xff", b"\x82\xff\x7f" + b"\xff" * 7 + bytes(200_000)
        for frames in (b"\x81\x01a", bad_text, endless, close + ping, b"\xff" * 64):
            assert upgrade(server.port, bearer, then=frames) == 101
        async with server.connect() as wire:
            await wire.socket.send_message("{")
            assert (await wire.until(lambda: wire.responses.get(None)))["error"]["code"] == -32700
            assert await wire.refusal("nope") == "unknown_method"
            await wire.socket.send_message("x" * 100_001)
            await eventually(lambda: wire.closed)
        assert await chat.answer(pending) == "applied"
        status = await bystander.call("server.status")
        assert {actor["restarts"] for actor in status["actors"]["children"]} == {0}


async def test_connections_are_limited_and_silent_peers_are_dropped(serve):
    server = serve("[limits]\nconnections = 1\nkeepalive_seconds = 1\nhandshake_seconds = 1")
    bearer = {"Authorization": f"Bearer {server.token}"}
    async with server.connect():
        assert upgrade(server.port, bearer) == 503
    await eventually(lambda: upgrade(server.port, bearer, then=b"") == 101)  # returns once it is closed
    async with await trio.open_tcp_stream("127.0.0.1", server.port) as mute:
        assert await mute.receive_some() == b""


async def test_tls(serve, tmp_path):
    certificate, key = make_certificate(tmp_path)
    server = serve(args=["--tls-cert", certificate, "--tls-key", key])
    assert server.url.startswith("wss://")
    with suppress(ConnectionError):
        assert upgrade(server.port, {}) is None
    async with server.connect(ssl_context=ssl.create_default_context(cafile=certificate)) as wire:
        assert await wire.call("chat.create")


async def test_no_tool_touches_state_or_config_even_with_the_guard_off(serve, tmp_path):
    server = serve(args=["--no-path-guard"])
    (tmp_path / "outside").write_text("hello\n")
    async with server.connect() as wire:
        chat = await wire.chat(mode="auto")
        assert (await wire.call("server.info"))["path_guard"] is False
        assert (await chat.tool("read_file", path="../outside"))["text"] == "hello\n"
        for path in (server.state / "server.json", server.config):
            assert (await chat.tool("read_file", path=os.fspath(path)))["status"] == "failed"
        assert (await chat.tool("write_file", path=f"{server.state}/new", content="x"))["status"] == "failed"


async def test_a_rotation_that_cannot_be_stored_changes_nothing(server):
    announcement, tokens = server.state / "server.json", server.state / "tokens.json"
    before = tokens.read_bytes()
    async with server.connect() as wire:
        announcement.unlink()
        (announcement / "in-the-way").mkdir(parents=True)
        assert await wire.refusal("token.rotate") == "internal"
        shutil.rmtree(announcement)
    assert tokens.read_bytes() == before
