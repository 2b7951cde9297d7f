"""Opening the page in the user's browser.

A browser's arguments can be read by every user of the machine. So it is given a link that works once, and
only then learns the token.
"""

import os
import secrets
import sys
import threading
import time

from stagedoor.runtime.http import Pages, Request, Response

_VALID_SECONDS = 120


class Opener:
    def __init__(self, pages: Pages) -> None:
        self._pages = pages
        self._unused: dict[str, tuple[str, float]] = {}

    def open(self, page: str, token: str) -> None:
        # With no screen, `webbrowser` would start a text browser in this terminal.
        if sys.platform == "darwin" or {"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"} & os.environ.keys():
            import webbrowser

            name = f"open-{secrets.token_hex(16)}"
            self._unused[f"/{name}"] = token, time.monotonic() + _VALID_SECONDS
            threading.Thread(target=webbrowser.open, args=(page + name,), daemon=True).start()

    async def pages(self, request: Request) -> Response | None:
        if not request.path.startswith("/open-"):
            return await self._pages(request)
        token, deadline = self._unused.pop(request.path, ("", 0))
        location = f"./#token={token}" if time.monotonic() < deadline else "./"
        return Response(303, headers={"Location": location, "Cache-Control": "no-store"})
