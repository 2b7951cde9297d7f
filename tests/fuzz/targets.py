"""One function for each parser of ours. It takes any bytes, and fails if the parser breaks a promise.

All streams are in memory, and no command is run.
"""

import json
from contextlib import suppress
from functools import partial
from types import SimpleNamespace

import h11
import msgspec
import trio
from trio.testing import MockClock, memory_stream_pair

from stagedoor.actors.agent.acp import connection as acp
from stagedoor.actors.door.admission import Admission
from stagedoor.actors.door.config import ServerSection
from stagedoor.actors.shell.rules.judge import check_pattern, judge
from stagedoor.protocol.codec import decode_call, encode_error, encode_result
from stagedoor.protocol.commands.server import Tokens
from stagedoor.protocol.errors import RpcError
from stagedoor.protocol.frame_size import excess
from stagedoor.protocol.limits import Limits
from stagedoor.runtime.http import Response
from stagedoor.runtime.listener import Listener, ListenerLimits
from stagedoor.runtime.sandbox.gate import attend
from stagedoor.runtime.sandbox.hosts import parse_host
from stagedoor.runtime.sandbox.routes import Outbound, Refused
from stagedoor.runtime.sockets import Frame, PeerGone

TOKEN = "the-token"
SMALL = Limits(frame_values=30, edits_per_call=2)


def frames(data):
    """Any frame gives a command or an error, and either can be answered."""
    for frame in (data, data.decode(errors="replace")):
        binary = isinstance(frame, bytes)
        for limits in (Limits(), SMALL):
            call = decode_call(frame, limits)
            id = None if call.id is msgspec.UNSET else call.id
            if isinstance(call.command, RpcError):
                answer = encode_error(id, call.command, binary)
            else:
                answer = encode_result(id, {}, binary)
                msgspec.msgpack.encode(call.command) if binary else msgspec.json.encode(call.command)
            assert (msgspec.msgpack if binary else msgspec.json).decode(answer)["jsonrpc"] == "2.0"
    with suppress(ValueError, RecursionError):
        value = json.loads(data.decode(), object_pairs_hook=lambda pairs: [x for pair in pairs for x in pair])
        count = _count(value)
        assert not excess(data, False, Limits(frame_values=count))
        assert count == 1 or excess(data, False, Limits(frame_values=count - 1))


def _count(value):
    return 1 + sum(map(_count, value)) if isinstance(value, list) else 1


def exchange(serve, data):
    """All that `serve` sends to a client that sends `data`, and then no more."""

    async def run():
        ours, theirs = memory_stream_pair()
        await theirs.send_all(data)
        await theirs.send_eof()
        with trio.fail_after(3600):
            await serve(ours)
        await ours.aclose()
        return b"".join([bytes(piece) async for piece in theirs])

    return trio.run(run, clock=MockClock(autojump_threshold=0))


def _status(answer):
    """Of the final response, which must be well formed."""
    http = h11.Connection(h11.CLIENT)
    http.send(h11.Request(method="GET", target="/", headers=[("Host", "x"), ("Upgrade", "websocket")]))
    http.receive_data(answer)
    while (status := http.next_event().status_code) == 100:
        pass
    return status


def http_heads(data):
    """Any request gets an answer in HTTP, and only the token opens a websocket."""

    async def echo(_caller, socket):
        with suppress(PeerGone):
            while True:
                frame = await socket.receive()
                await socket.send([Frame(frame if isinstance(frame, bytes) else frame.encode(), True)])

    async def pages(request):
        assert request.method != "POST" or TOKEN.encode() in data
        return Response(200, request.body) if request.path == "/" else None

    async def trouble():
        return None

    tokens = Tokens(token=TOKEN, agent_token=f"{TOKEN}-of-agents")
    admission = Admission(echo, ServerSection(), "127.0.0.1", lambda: tokens, pages, lambda: "", trouble)
    limits = ListenerLimits(
        connections=1, frame_bytes=100, handshake_seconds=1, send_seconds=1, keepalive_seconds=1
    )
    answer = exchange(Listener(admission, limits).converse, data)
    if data:
        status = _status(answer)
        assert status != 500 and (status != 101 or TOKEN.encode() in data)


def gate_requests(data):
    """Any request gets an answer in HTTP, and what is passed on names only the host that was allowed."""
    reached = []

    async def record(stream, passed):
        with suppress(trio.WouldBlock):
            passed += stream.get_data_nowait()

    async def reach(host, scheme):
        assert parse_host(str(host)) == host
        if not host.name.endswith(".example"):
            raise Refused(f"{host} is not allowed.")
        near, far = memory_stream_pair()
        passed = bytearray()
        near.send_stream.send_all_hook = partial(record, near.send_stream, passed)
        if host.name != "silent.example":
            await far.send_all(b"HTTP/1.1 204 No Content\r\n\r\n")
        await far.send_eof()
        reached.append((host, scheme, passed))
        return Outbound(near)

    answer = exchange(partial(attend, reach), data)
    if data:
        assert _status(answer) >= 400 or reached
    for host, scheme, passed in reached:
        if scheme == "http" and passed:
            http = h11.Connection(h11.SERVER)
            http.receive_data(bytes(passed))
            request = http.next_event()
            assert request.target.startswith(b"/")
            assert parse_host(dict(request.headers)[b"host"].decode(), 80) == host


def acp_lines(data):
    """An agent's output is taken or named a breach. What is taken can be stored, and answered."""
    asked = []

    def requested(request):
        notified(request.method, request.params)
        asked.append(request.answer({}))

    def notified(method, params):
        msgspec.json.encode([method, params])

    async def serve(stream):
        listener = SimpleNamespace(notified=notified, requested=requested, printed=lambda line: None)
        connection = acp.Connection(listener, 2000, ["the-key"])
        async with trio.open_nursery() as nursery:
            nursery.start_soon(connection.write_all, stream)
            with suppress(acp.Breach):
                await connection.read_all(stream, trio.lowlevel.checkpoint)
            nursery.cancel_scope.deadline = trio.current_time() + 1

    answers = exchange(serve, data + b"\n").splitlines()
    assert [json.loads(line)["result"] for line in answers] == [{}] * len(asked)


def shell_rules(data):
    """The rules suggested for a command are valid, allow it, and as deny rules stop it."""
    # Longer commands, and those with here-documents, would each be parsed in a new process.
    before, redirect, after = data.decode(errors="replace")[:1000].partition("<")
    command = before + redirect + after.replace("<", "")
    with suppress(ValueError):
        check_pattern(command)
    verdict = judge(command, [], ["rm -r", "git push -f"])
    assert verdict.decision != "allow"
    for rule in verdict.suggested:
        check_pattern(rule)
        assert judge(command, verdict.suggested, [rule]).decision != "allow"
    if verdict.suggested:
        assert judge(command, verdict.suggested, []).decision == "allow"


def _both_encodings(*calls):
    requests = [{"jsonrpc": "2.0", "id": 1, "method": method, "params": params} for method, params in calls]
    return [encode(each) for each in requests for encode in (msgspec.json.encode, msgspec.msgpack.encode)]


_EDITS = {"path": "é", "edits": [{"old_text": 'a"\\', "new_text": "[,"}] * 5}
_BEARER = f"Host: localhost\r\nAuthorization: Bearer {TOKEN}\r\n".encode()
_UPGRADE = (
    b"Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n"
    b"Sec-WebSocket-Key: MDEyMzQ1Njc4OWFiY2RlZg==\r\nSec-WebSocket-Protocol: stagedoor\r\n\r\n"
)

# Where each target starts from. An input that once found a fault is added here.
SEEDS = {
    frames: [
        *_both_encodings(
            ("tool.call", {"chat": "c", "op": "o", "tool": "edit_file", "args": _EDITS}),
            ("pending.resolve", {"chat": "c", "id": "p", "action": "accept", "hunks": [0, 2**40]}),
            ("input.send", {"chat": "c", "text": "hi", "attachments": [{"name": "a", "data": b"\xff"}]}),
        ),
        rb'{"jsonrpc": "2.0", "id": 1.5, "method": "chat.create", "params": {"title": "a\ud800b"}}',
        b"\xdd\xff\xff\xff\xff",
    ],
    http_heads: [
        b"GET /healthz HTTP/1.0\r\nHost: [::1]:80\r\nOrigin: http://[::1]:80\r\n\r\n",
        b"HEAD http://localhost/metrics?a HTTP/1.1\r\n" + _BEARER + b"\r\n",
        b"POST / HTTP/1.1\r\n" + _BEARER + b"Expect: 100-continue\r\nContent-Length: 2\r\n\r\n{}",
        b"POST / HTTP/1.1\r\n" + _BEARER + b"Transfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\n\r\n",
        b"GET /ws HTTP/1.1\r\n" + _BEARER + _UPGRADE,
        b"GET /ws HTTP/1.1\r\n" + _BEARER + _UPGRADE + b"\x81\x82\0\0\0\0{}\x89\x80\0\0\0\0\x88\x80\0\0\0\0",
    ],
    gate_requests: [
        b"CONNECT a.example:443 HTTP/1.1\r\nHost: a.example\r\n\r\n\x16\x03\x01",
        b"CONNECT [2001:db8::1]:443 HTTP/1.0\r\n\r\n",
        b"GET http://me@A.example.:8080/a?b#c HTTP/1.1\r\nHost: b.test\r\nUpgrade: websocket\r\n\r\n",
        b"HEAD http://0xc0.0.2.1/ HTTP/1.1\r\nHost: x\r\n\r\n",
        b"PUT http://a.example HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\n\r\n",
        b"PUT http://a.example HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na x\r\nT\r\n",
        b"PUT http://silent.example HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\n\r\ncut",
    ],
    acp_lines: [
        b'a banner\n{"id": 1, "method": "fs/read_text_file", "params": {"path": "the-key"}}\r\n',
        rb'{"method": "session/update", "params": {"text": "the-key \ud83d", "n": [1.5, null]}}',
        b'{"id": "a", "error": {"code": -1, "message": "\xff", "data": {"details": "x"}}}',
        b'{"id": 2, "result": 0}',
    ],
    shell_rules: [
        b"git log --oneline | head -n 5 && npm test 2>&1",
        b"sudo env A=1 bash -c 'ls; rm -r \"$(pwd)\"' </dev/null",
        b'(echo \'a b\' "c\\"" d\\ e; make -j2) & find . -exec cat {} +',
        b"for f in *.py; do git -C x push up -f `id` ${f%.*}; done",
    ],
}
