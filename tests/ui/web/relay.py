"""A proxy on loopback that stands for a bad connection."""

import re
import socket
import socketserver
import threading
from contextlib import suppress


class Proxy(socketserver.ThreadingTCPServer):
    """Serves a server under /stage/, and can swallow what the server says."""

    daemon_threads = True
    request_queue_size = 64

    def __init__(self, server):
        super().__init__(("127.0.0.1", 0), None)
        self.upstream = server.port
        self.link = f"http://127.0.0.1:{self.server_address[1]}/stage/#token={server.token}"
        self.deaf = False
        self.deaf_after = None
        self.strays = []
        self._clients = []
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def finish_request(self, client, _):
        self._clients.append(client)
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.upstream)) as upstream:
            threading.Thread(target=self._forward, args=(client, upstream), daemon=True).start()
            while data := upstream.recv(1 << 16):
                if not self.deaf:
                    client.sendall(data)
                if self.deaf_after and self.deaf_after in data:
                    self.deaf, self.deaf_after = True, None

    def _forward(self, client, upstream):
        with suppress(OSError):
            while data := client.recv(1 << 16):
                self.strays += re.findall(rb"\A(?:GET|POST) (/(?!stage/)\S*)", data)
                data = data.replace(b":%d" % self.server_address[1], b":%d" % self.upstream)
                upstream.sendall(re.sub(rb"\A(GET|POST) /stage/", rb"\1 /", data))
            upstream.shutdown(socket.SHUT_RDWR)

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def cut(self):
        for client in self._clients:
            with suppress(OSError):
                client.shutdown(socket.SHUT_RDWR)
        self.deaf = False
