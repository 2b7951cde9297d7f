"""The web page over HTTP: its files, and the rendering that it asks for."""

import hashlib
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
    """Requests are looked up in this table, so that no path of theirs ever reaches the disk."""
    files = {}
    for path in STATIC.rglob("*"):
        if path.suffix in CONTENT_TYPES:
            body = path.read_bytes()
            tag = f'"{hashlib.sha256(body).hexdigest()[:20]}"'
            headers = {**SECURITY_HEADERS, "Cache-Control": "no-cache", "ETag": tag}
            url = "/" + path.relative_to(STATIC).as_posix()
            files[url] = Response(200, body, CONTENT_TYPES[path.suffix], headers)
    return files
