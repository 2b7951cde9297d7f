"""What RFC 9112, RFC 9110 and RFC 6455 ask of a server."""

import socket
from contextlib import contextmanager
from http.client import parse_headers

UPGRADE = {
    "Connection": "keep-alive, Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "MDEyMzQ1Njc4OWFiY2RlZg==",
}


@contextmanager
def sent(server, line, headers):
    headers = {"Host": "localhost", "Authorization": f"Bearer {server.token}", **headers}
    head = "".join(f"{name}: {value}\r\n" for name, value in headers.items() if value is not None)
    with socket.create_connection(("127.0.0.1", server.port), timeout=30) as raw, raw.makefile("rwb") as file:
        send(file, f"{line} HTTP/1.1\r\n{head}\r\n".encode())
        yield file


def send(file, data):
    file.write(data)
    file.flush()


def head_of(file):
    return int(file.readline().split()[1]), parse_headers(file)


def answer(server, line, headers=()):
    with sent(server, line, dict(headers)) as file:
        return head_of(file)


def test_an_absolute_target_is_served_and_its_host_is_the_one_judged(server):
    for line, headers, status in [
        (f"GET {server.http}/healthz?x=1", {}, 200),
        ("GET HTTP://LOCALHOST", {}, 200),
        ("GET http://localhost/healthz", {"Host": "other.example"}, 200),
        ("GET http://other.example/healthz", {}, 403),
        ("GET http://localhost@other.example/healthz", {}, 403),
        ("GET http://localhost/metrics", {"Authorization": None}, 401),
        ("GET //localhost/healthz", {}, 404),
        (f"GET {server.http}/ws", UPGRADE, 101),
    ]:
        assert answer(server, line, headers)[0] == status, line


def test_a_client_that_expects_100_is_told_to_go_on_or_refused_before_its_body(server):
    expect = {"Expect": "100-Continue", "Content-Length": 2}
    with sent(server, "POST /signin", expect) as file:
        assert head_of(file)[0] == 100
        send(file, b"{}")
        assert head_of(file)[0] == 200
    assert answer(server, "POST /signin", expect | {"Authorization": None})[0] == 401
    assert answer(server, "POST /signin", expect | {"Content-Length": 2**30})[0] == 413
    with sent(server, "POST /signin", {"Transfer-Encoding": "chunked"}) as file:
        send(file, b"no size\r\n")
        assert head_of(file)[0] == 400


def test_each_wrong_handshake_gets_an_answer(server):
    status, headers = answer(server, "GET /ws", UPGRADE | {"Sec-WebSocket-Version": "8"})
    assert (status, headers["Sec-WebSocket-Version"], headers["Upgrade"]) == (426, "13", "websocket")
    assert "Upgrade" in headers["Connection"]
    assert answer(server, "GET /ws", UPGRADE | {"Connection": None})[0] == 426
    for wrong in ({"Sec-WebSocket-Protocol": "é"}, {"Sec-WebSocket-Extensions": "é"}):
        assert answer(server, "GET /ws", UPGRADE | wrong)[0] == 400
