"""Opening the page in the user's browser.

A browser's arguments can be read by every user of the machine. So it is given a link that works once, and
only then learns the token.
"""

import os
import secrets
import sys
import threading
import time
from urllib.parse import urlencode

from stagedoor.runtime.http import Pages, Request, Response

_VALID_SECONDS = 120
_BROWSER_SECONDS = 30


def sign_in_link(page: str, token: str, **more: str) -> str:
    return f"{page}#{urlencode({'token': token, **more})}"


class Opener:
    def __init__(self, pages: Pages) -> None:
        self._pages = pages
        self._unused: dict[str, tuple[str, float]] = {}

    def open(self, page: str, token: str) -> None:
        if _has_screen():
            import webbrowser

            name = f"open-{secrets.token_hex(16)}"
            self._unused[f"/{name}"] = token, time.monotonic() + _VALID_SECONDS
            threading.Thread(target=webbrowser.open, args=(page + name,), daemon=True).start()

    async def pages(self, request: Request) -> Response | None:
        if not request.path.startswith("/open-"):
            return await self._pages(request)
        token, deadline = self._unused.pop(request.path, ("", 0))
        location = sign_in_link("./", token) if time.monotonic() < deadline else "./"
        return Response(303, headers={"Location": location, "Cache-Control": "no-store"})


def open_from_client(link: str) -> None:
    """For a command that is not the server: it listens itself, until the browser has come."""
    if not _has_screen():
        return
    import webbrowser
    from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

    unused = {f"/open-{secrets.token_hex(16)}": link}
    done = threading.Event()

    class Redirect(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            if location := unused.pop(self.path, None):
                self.send_response(303)
                self.send_header("Location", location)
                self.end_headers()
                done.set()
            else:
                self.send_error(404)

        def log_message(self, *_: object) -> None:
            pass

    def browse(url: str) -> None:
        if not webbrowser.open(url):
            done.set()

    with ThreadingHTTPServer(("127.0.0.1", 0), Redirect) as server:
        url = f"http://127.0.0.1:{server.server_port}{next(iter(unused))}"
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        threading.Thread(target=browse, args=(url,), daemon=True).start()
        done.wait(_BROWSER_SECONDS)
        server.shutdown()


def _has_screen() -> bool:
    """With none, `webbrowser` would start a text browser in this terminal."""
    return sys.platform == "darwin" or bool({"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"} & os.environ.keys())
