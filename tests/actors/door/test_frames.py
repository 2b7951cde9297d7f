"""Frames as another websocket library reads them."""

import json
import socket

import msgspec
import pytest
from websockets.sync.client import connect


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
