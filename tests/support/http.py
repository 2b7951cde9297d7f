"""HTTP by hand, for requests that no well-behaved client would make."""

import http.client
import socket
import subprocess
from contextlib import closing, suppress


def exchange(port, method, path, headers=None, context=None):
    if context:
        connection = http.client.HTTPSConnection("127.0.0.1", port, timeout=30, context=context)
    else:
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=30)
    with closing(connection):
        connection.request(method, path, headers=headers or {})
        response = connection.getresponse()
        return response.status, response.read()


def shake_hands(raw, headers):
    """The status of a websocket handshake on a connected socket."""
    headers = {
        "Host": f"127.0.0.1:{raw.getpeername()[1]}",
        "Connection": "Upgrade",
        "Upgrade": "websocket",
        "Sec-WebSocket-Version": "13",
        "Sec-WebSocket-Key": "MDEyMzQ1Njc4OWFiY2RlZg==",
        **headers,
    }
    head = (
        "GET /ws HTTP/1.1\r\n" + "".join(f"{name}: {value}\r\n" for name, value in headers.items()) + "\r\n"
    )
    raw.sendall(head.encode())
    answer = raw.recv(65536)
    return int(answer.split()[1]) if answer.startswith(b"HTTP/") else None


def upgrade(port, headers, then=None):
    """The status of a websocket handshake. With `then`, send those bytes and wait for the server to close."""
    with socket.create_connection(("127.0.0.1", port), timeout=30) as raw:
        status = shake_hands(raw, headers)
        if then is not None and status == 101:
            with suppress(ConnectionError):
                raw.sendall(then)
                while raw.recv(65536):
                    pass
        return status


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def make_certificate(folder):
    certificate, key = folder / "cert.pem", folder / "key.pem"
    command = "openssl req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=localhost -addext"
    names = "subjectAltName=IP:127.0.0.1,DNS:localhost"
    subprocess.run(
        [*command.split(), names, "-out", certificate, "-keyout", key], check=True, capture_output=True
    )
    return certificate, key
