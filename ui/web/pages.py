"""The web page over HTTP: its files, and the rendering that it asks for."""

import hashlib
import re
from pathlib import Path

from stagedoor.runtime.http import Pages, Request, Response
from stagedoor.runtime.offload import Threads
from stagedoor.ui.web.renderer import Renderer

STATIC = Path(__file__).with_name("static")
CONTENT_TYPES = {
    ".html": "text/html; charset=utf-8",
    ".css": "text/css; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".svg": "image/svg+xml",
}
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
SECURITY_HEADERS = {
    "Content-Security-Policy": POLICY,
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


def make_pages() -> Pages:
    """The handler of plain HTTP requests. Its caller lets a POST through only with a valid token."""
    files: dict[str, Response] = {}
    offload = Threads(1)
    # One each, so that colouring a large diff never holds up an answer that is streaming.
    renderers = {"/render/markdown": Renderer("markdown"), "/render/highlight": Renderer("highlight")}

    async def answer(request: Request) -> Response | None:
        if request.method == "POST":
            if request.path == "/signin":  # a browser is not told why a websocket was refused
                return Response(200, b"signed in\n", headers=SECURITY_HEADERS)
            if request.path not in renderers:
                return None
            rendered = await renderers[request.path].render(request.body)
            headers = {**SECURITY_HEADERS, "Cache-Control": "no-store"}
            return Response(rendered.status, rendered.body, rendered.content_type, headers)
        if request.method not in ("GET", "HEAD"):
            return None
        if not files:
            files.update(await offload(_load_files))
        file = files.get("/index.html" if request.path == "/" else request.path)
        if file and file.headers["ETag"] in request.headers.get("if-none-match", ""):
            return Response(304, b"", file.content_type, file.headers)
        return file

    return answer


def _load_files() -> dict[str, Response]:
    """Requests are looked up in this table, so that no path of theirs ever reaches the disk.

    Scripts and styles are served under a hash of them all, so that a browser fetches them only once.
    """
    paths = sorted(path for path in STATIC.rglob("*") if path.suffix in CONTENT_TYPES)
    bodies = {path.relative_to(STATIC): path.read_bytes() for path in paths}
    version = hashlib.sha256(b"\0".join(bodies.values())).hexdigest()[:16]
    files = {}
    for path, body in bodies.items():
        versioned = path.suffix in (".js", ".css")
        if path.suffix == ".html":
            body = re.sub(rb'="(js|css)/', rb'="v%b/\1/' % version.encode(), body)
        caching = "max-age=31536000, immutable" if versioned else "no-cache"
        headers = {**SECURITY_HEADERS, "Cache-Control": caching, "ETag": f'"{version}"'}
        url = f"/v{version}/{path.as_posix()}" if versioned else f"/{path.as_posix()}"
        files[url] = Response(200, body, CONTENT_TYPES[path.suffix], headers)
    return files
