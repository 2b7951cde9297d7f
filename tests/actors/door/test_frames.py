"""Frames as another websocket library reads them."""

import json
import socket

import msgspec
import pytest
import trio
from websockets.sync.client import connect

from stagedoor.runtime.sockets import Line
from tests.support.http import shake_hands

PING = b"\x89"


def open_socket(server, **options):
    headers = {"Authorization": f"Bearer {server.token}"}
    return connect(server.url, additional_headers=headers, max_size=None, proxy=None, **options)


def call_with_id(id):
    return {"jsonrpc": "2.0", "id": id, "method": "inbox.unwatch"}


@pytest.mark.parametrize("binary", [False, True])
def test_answers_of_each_length_near_a_change_of_header_arrive_whole(server, binary):
    codec = msgspec.msgpack if binary else msgspec.json
    lengths = set()
    with open_socket(server) as client:
        for size in (*range(60, 130), *range(65_470, 65_540)):
            client.send(codec.encode(call_with_id("é" + "x" * size)), text=not binary)
            answer = client.recv()
            assert isinstance(answer, bytes) == binary
            assert codec.decode(answer)["id"] == "é" + "x" * size
            lengths.add(len(answer if binary else answer.encode()))
    assert lengths >= {125, 126, 127, 65_535, 65_536}


def test_a_pong_does_not_land_inside_a_frame_that_is_half_sent(server):
    narrow = socket.socket()
    narrow.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    narrow.connect(("127.0.0.1", server.port))
    id = "x" * 8_000_000
    with open_socket(server, sock=narrow) as client:
        client.send(json.dumps(call_with_id(id)))
        while True:
            assert client.ping().wait(60)
            try:
                answer = client.recv(timeout=0)
                break
            except TimeoutError:
                continue
    assert json.loads(answer)["id"] == id


def test_a_client_whose_pong_waits_behind_a_slow_upload_is_kept(serve):
    server = serve("[limits]\nkeepalive_seconds = 1")
    call = json.dumps(call_with_id(1)).encode()
    with socket.create_connection(("127.0.0.1", server.port), timeout=60) as raw:
        assert shake_hands(raw, {"Authorization": f"Bearer {server.token}"}) == 101
        raw.sendall(bytes([0x81, 0x80 | len(call)]) + bytes(4))
        for part in (call[:1], call[1:]):
            assert raw.recv(100).startswith(PING)
            raw.sendall(part)
        assert json.loads(raw.recv(100)[2:])["id"] == 1


async def test_nothing_follows_a_frame_that_was_cut_short():
    ours, theirs = trio.socket.socketpair()
    with ours, theirs:
        line = Line(trio.SocketStream(ours), b"", send_seconds=0.01)
        with pytest.raises(trio.TooSlowError):
            await line.send_all(bytes(8_000_000))
        await theirs.recv(8_000_000)
        with pytest.raises(trio.BrokenResourceError):
            await line.send_all(b"close")
