"""Frames that would cost far more than their size are refused, by a server under a memory cap."""

import json
import re
import resource
from contextlib import contextmanager
from pathlib import Path

import msgspec
import psutil
import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

MIB = 1024 * 1024
EDIT = {"old_text": "a", "new_text": "b"}


@pytest.fixture
def server(serve):
    """With no more in its memory than a user's has."""
    return serve(by_script=True)


@contextmanager
def capped(server, spare_bytes=None):
    """A client of a server with 1.5 GB of address space, or with this much more than it has taken."""
    headers = {"Authorization": f"Bearer {server.token}"}
    with connect(server.url, additional_headers=headers, proxy=None, compression=None) as client:
        client.chat = ask(client, request("chat.create"))["result"]["chat"]
        (server.root / "a.txt").write_text("a\n")
        assert ask(client, tool(client, "read", "read_file", path="a.txt"))["result"]["status"] == "ok"
        taken = psutil.Process(server.process.pid).memory_info().vms
        cap = taken + spare_bytes if spare_bytes else 1_500_000_000
        resource.prlimit(server.process.pid, resource.RLIMIT_AS, (cap, cap))
        yield client


def request(method, **params):
    return {"jsonrpc": "2.0", "method": method, "params": params, "id": 7}


def tool(client, op, name, **args):
    return request("tool.call", chat=client.chat, op=op, tool=name, args=args)


def ask(client, call, codec=msgspec.json):
    client.send(codec.encode(call), text=codec is msgspec.json)
    answer = codec.decode(client.recv(60))
    assert answer["id"] == call["id"]
    return answer


def refusal(answer):
    return answer["error"]["data"]["code"], answer["error"]["message"]


def peak_bytes(server):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024


def test_millions_of_values_are_refused_in_memory_near_the_frames_size(server):
    with capped(server) as client:
        before = peak_bytes(server)
        few = ask(client, tool(client, "few", "edit_file", path="a.txt", edits=[EDIT] * 1001))["result"]
        assert (few["status"], few["code"]) == ("failed", "too_large")
        for op, codec in (("json", msgspec.json), ("msgpack", msgspec.msgpack)):
            many = tool(client, op, "edit_file", path="a.txt", edits=[EDIT] * 1_800_000)  # 54 MiB of JSON
            assert ask(client, many, codec)["result"] == few | {"op": op}
            lists = tool(client, "lists", "edit_file", path="a.txt", edits=[[[]] * 10_000_000])
            code, message = refusal(ask(client, lists, codec))
            assert code == "too_large" and "frame_values" in message
        client.send("[" + "[]," * 10_000_000)  # not even JSON
        assert refusal(json.loads(client.recv(60)))[0] == "too_large"
        assert peak_bytes(server) - before < 4 * 54 * MIB
        assert (server.root / "a.txt").read_text() == "a\n"


def test_values_in_edits_that_come_as_a_string_are_counted_too(server):
    with capped(server) as client:
        before = peak_bytes(server)
        call = tool(client, "string", "edit_file", path="a.txt", edits="[" + "[]," * 10_000_000 + "[]]")
        assert ask(client, call)["result"]["code"] == "too_large"
        assert peak_bytes(server) - before < 4 * 54 * MIB


def test_sixty_million_wide_characters_are_refused_and_the_connection_stays(server):
    with capped(server) as client:
        code, message = refusal(
            ask(client, tool(client, "w", "write_file", path="b", content="語" * 60_000_000))
        )
        assert code == "too_large" and "bytes of UTF-8" in message
        assert len(ask(client, request("chat.list"))["result"]["chats"]) == 1


def test_a_server_with_no_memory_for_a_frame_says_so_as_it_hangs_up(server):
    with capped(server, spare_bytes=90 * MIB) as client, pytest.raises(ConnectionClosed) as closed:
        ask(client, tool(client, "w", "write_file", path="b", content="x" * 60 * MIB))
    assert closed.value.rcvd.code == 1009 and "memory" in closed.value.rcvd.reason
    assert server.cli("chats").returncode == 0


def test_a_low_frame_limit_counts_characters_and_is_named_in_the_close(serve):
    with capped(serve("[limits]\nframe_bytes = 10000")) as client:
        assert ask(client, request("input.parse", chat=client.chat, text="語" * 9000))["result"]["route"]
        with pytest.raises(ConnectionClosed) as closed:
            ask(client, request("input.parse", chat=client.chat, text="x" * 10_000))
    assert closed.value.rcvd.code == 1009 and "10000" in closed.value.rcvd.reason
