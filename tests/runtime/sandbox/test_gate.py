"""The gate, with a stand-in resolver and connector. Every real connection stays on loopback."""

import base64
import ipaddress
import os
import socket
from functools import partial

import pytest
import trio

from stagedoor.runtime.sandbox.gate import attend
from stagedoor.runtime.sandbox.hosts import Host, covers, parse_host
from stagedoor.runtime.sandbox.loopback import Loopback
from stagedoor.runtime.sandbox.relay import serve
from stagedoor.runtime.sandbox.routes import Outside, Refused

PUBLIC, OTHER_PUBLIC, DOOR = "93.184.216.34", "2606:2800:220:1::1", 8765
OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhi"


class World:
    """Whatever the gate connects to is one server of ours, which answers `reply` and then echoes."""

    def __init__(self):
        self.names = {"index.test": [PUBLIC]}
        self.allowed = {"index.test:80", "index.test:443"}
        self.asked, self.looked_up, self.connected, self.heard = [], [], [], []
        self.reply, self.until, self.silent = OK, b"\r\n\r\n", set()

    async def permit(self, host, name):
        self.asked.append((str(host), name and str(name)))
        if str(host) not in self.allowed:
            raise Refused(f"The person refused {host}:\r\nuse the café's mirror.")

    async def resolve(self, name):
        self.looked_up.append(name)
        if name not in self.names:
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return self.names[name]

    async def connect(self, address, port):
        self.connected.append((address, port))
        if address in self.silent:
            await trio.sleep_forever()
        return await Loopback().connect(*self.server.socket.getsockname())

    async def answer(self, stream):
        heard = b""
        while self.until not in heard:
            heard += await stream.receive_some() or self.until
        self.heard.append(heard)
        await stream.send_all(self.reply)
        async for data in stream:
            await stream.send_all(data)

    async def send(self, data):
        async with await Loopback().connect(*self.gate.socket.getsockname()) as stream:
            await stream.send_all(data)
            await stream.send_eof()
            return b"".join([chunk async for chunk in stream])

    async def tunnel(self, host, data=b"hello\r\n\r\n"):
        return await self.send(f"CONNECT {host} HTTP/1.1\r\nHost: x\r\n\r\n".encode() + data)


@pytest.fixture
async def world(nursery, monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    world = World()
    outside = Outside(door=Host("127.0.0.1", DOOR), resolve=world.resolve, connect=world.connect)
    async with await Loopback().listen() as world.server, await Loopback().listen() as world.gate:
        nursery.start_soon(serve, world.server, world.answer)
        nursery.start_soon(serve, world.gate, partial(attend, partial(outside.reach, permit=world.permit)))
        yield world
        nursery.cancel_scope.cancel()


async def test_a_tunnel_leads_to_the_address_that_was_checked(world):
    world.names["index.test"] = ["127.0.0.1", OTHER_PUBLIC, PUBLIC]
    world.silent = {OTHER_PUBLIC}
    assert await world.tunnel("INDEX.test.:443") == b"HTTP/1.1 200 Connected\r\n\r\n" + OK
    assert world.asked == [("index.test:443", None)]
    assert world.connected == [(OTHER_PUBLIC, 443), (PUBLIC, 443)]
    assert world.heard == [b"hello\r\n\r\n"]


async def test_one_plain_request_goes_to_the_host_of_its_address(world):
    world.until = b"0\r\n\r\n"
    answer = await world.send(
        b"POST http://index.test/a?b=1 HTTP/1.1\r\nHost: other.test\r\nProxy-Authorization: x\r\n"
        b"X-Mine: 1\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n3\r\nabc\r\n0\r\n\r\n"
        b"GET http://other.test/ HTTP/1.1\r\nHost: other.test\r\n\r\n"
    )
    assert answer == b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\nConnection: close\r\n\r\nhi"
    assert world.heard == [
        b"POST /a?b=1 HTTP/1.1\r\nHost: index.test\r\nX-Mine: 1\r\nTransfer-Encoding: chunked\r\n"
        b"Connection: close\r\n\r\n3\r\nabc\r\n0\r\n\r\n"
    ]


async def test_a_websocket_passes(world):
    world.reply = b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\n"
    head = b"GET http://index.test/ HTTP/1.1\r\nHost: index.test\r\nUpgrade: websocket\r\n\r\n"
    assert await world.send(head + b"frame") == world.reply + b"frame"


async def test_a_refused_client_is_told_why_and_its_name_is_not_looked_up(world):
    head, _, body = (await world.tunnel("data.other.test:443")).partition(b"\r\n\r\n")
    said = "Stagedoor's network gate: The person refused data.other.test:443:"
    assert head.startswith(f"HTTP/1.1 403 {said} use the caf?'s mirror.\r\n".encode())
    assert body.decode() == f"{said}\r\nuse the café's mirror.\n"
    assert (await world.tunnel("index.test:22")).startswith(b"HTTP/1.1 403")
    assert world.looked_up == world.connected == []


async def test_an_allowed_name_does_not_lead_off_the_internet(world):
    inward = [
        "127.0.0.1",
        "0.0.0.0",
        "10.1.2.3",
        "192.168.0.1",
        "169.254.1.1",
        "100.64.0.1",
        "224.0.0.1",
        "::1",
    ]
    inward += [
        "::",
        "fe80::1",
        "fd00::1",
        "fec0::1",
        "::ffff:10.0.0.1",
        "64:ff9b::a00:1",
        "2002:a00:1::",
        "::a00:1",
    ]
    for address in inward:
        world.names["index.test"] = [address]
        assert (await world.tunnel("index.test:443")).startswith(b"HTTP/1.1 403"), address
        asked, name = world.asked[-1]
        assert name == "index.test:443" and ipaddress.ip_address(parse_host(asked).name)
    assert world.connected == []
    world.names["index.test"] = ["10.1.2.4", "10.1.2.3"]
    world.allowed |= {"10.1.2.3:443", "localhost:81"}
    assert (await world.tunnel("index.test:443")).endswith(OK)
    assert (await world.tunnel("localhost:81")).endswith(OK)
    assert world.connected == [("10.1.2.3", 443), ("127.0.0.1", 81)]


async def test_nothing_leads_to_the_door(world):
    world.names["index.test"] = ["::ffff:127.0.0.1"]
    hosts = [f"{name}:{DOOR}" for name in ("index.test", "localhost", "127.0.0.1", "0x7f.1", "[::1]", "0")]
    world.allowed |= set(hosts)
    for host in hosts:
        assert b"Stagedoor itself" in await world.tunnel(host)
    assert world.connected == []


async def test_the_persons_proxy_is_used_after_the_same_checks(world, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "me:p%40ss@proxy.test:3128")
    world.names = {}
    world.reply = b"HTTP/1.1 200 Fine\r\n\r\nearly "
    login = b"Proxy-Authorization: Basic " + base64.b64encode(b"me:p@ss")
    assert await world.tunnel("index.test:443", b"echo") == b"HTTP/1.1 200 Connected\r\n\r\nearly echo"
    assert (
        world.heard[0] == b"CONNECT index.test:443 HTTP/1.1\r\nHost: index.test:443\r\n" + login + b"\r\n\r\n"
    )
    world.reply = OK
    assert (await world.send(b"GET http://index.test/a HTTP/1.0\r\n\r\n")).endswith(b"hi")
    assert world.heard[1].startswith(b"GET http://index.test/a HTTP/1.1\r\n") and login in world.heard[1]
    world.reply = b"HTTP/1.1 407 No\r\nContent-Length: 0\r\n\r\n"
    assert b"Your proxy answered 407" in await world.tunnel("index.test:443")
    world.names["index.test"] = ["10.1.2.3"]
    assert (await world.tunnel("index.test:443")).startswith(b"HTTP/1.1 403")
    assert world.connected == [("proxy.test", 3128)] * 3
    monkeypatch.setenv("https_proxy", "socks5://proxy.test")
    world.names["index.test"] = [PUBLIC]
    assert b"only an http or https proxy" in await world.tunnel("index.test:443")
    monkeypatch.setenv("NO_PROXY", "a.test, index.test")
    await world.tunnel("index.test:443")
    assert world.connected[3:] == [(PUBLIC, 443)]


async def test_bad_requests_and_failures_are_named(world):
    for request, expected in [
        (b"\x16\x03\x01\x02\0", b"400 Stagedoor's network gate: Malformed request"),
        (b"GET / HTTP/1.1\r\nHost: index.test\r\n\r\n", b"a whole http:// address"),
        (b"CONNECT index.test HTTP/1.1\r\nHost: x\r\n\r\n", b"not of the form name:port"),
        (b"CONNECT index.test:70000 HTTP/1.1\r\nHost: x\r\n\r\n", b"not of the form name:port"),
        (b"CONNECT <b>.test:443 HTTP/1.1\r\nHost: x\r\n\r\n", b"not a host's name"),
        (b"GET http://[x/ HTTP/1.1\r\nHost: x\r\n\r\n", b"400"),
        (b"GET http://index.test/ HTTP/1.1\r\nA: " + b"a" * 200_000, b"431"),
    ]:
        assert expected in await world.send(request)
    assert world.asked == []
    world.reply = b"SSH-2.0\r\n\r\n"
    assert b"502 Stagedoor's network gate: No answer in HTTP" in await world.send(
        b"GET http://index.test/ HTTP/1.0\r\n\r\n"
    )
    world.names = {}
    assert b"index.test was not found" in await world.tunnel("index.test:443")


@pytest.mark.parametrize(
    ("rule", "covered", "others"),
    [
        ("PyPI.test", ["pypi.test:443", "pypi.test:80"], ["pypi.test:22", "a.pypi.test:443"]),
        (
            "*.pypi.test:8443",
            ["a.b.pypi.test:8443"],
            ["pypi.test:8443", "apypi.test:8443", "a.pypi.test:443"],
        ),
        ("127.0.0.1:81", ["2130706433:81", "[::ffff:7f00:1]:81"], ["localhost:81"]),
    ],
)
def test_rules(rule, covered, others):
    assert [host for host in covered + others if covers(rule, parse_host(host))] == covered
