"""The HTTP side of the page, through the real server."""

import json
import re
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from stagedoor.ui.web.highlight import highlight
from stagedoor.ui.web.markdown import markdown_tree
from stagedoor.ui.web.renderer import REQUEST_BYTES
from tests.support.server import wait_until


def fetch(server, path, body=None, **headers):
    if body is not None:
        headers.setdefault("Authorization", f"Bearer {server.token}")
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        response = opener.open(urllib.request.Request(server.http + path, body, headers), timeout=60)
    except urllib.error.HTTPError as error:
        response = error
    with response:
        return response.status, response.headers, response.read()


def workers(server):
    children = psutil.Process(server.process.pid).children()
    running = [child for child in children if child.status() != psutil.STATUS_ZOMBIE]
    return [child for child in running if "stagedoor.runtime.workers" in " ".join(child.cmdline())]


def test_serves_its_own_files_only_and_under_a_strict_policy(server):
    status, headers, body = fetch(server, "/")
    assert status == 200
    policy = headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
    script = fetch(server, "/" + re.search(r'src="(.*main\.js)"', body.decode())[1])[1]
    assert script["Content-Type"].startswith("text/javascript") and "immutable" in script["Cache-Control"]
    assert fetch(server, "/", **{"If-None-Match": headers["ETag"]})[0] == 304
    for path in ("/../pages.py", "/js/", "/js/%2e%2e/index.html", "/tsconfig.json", "/render/markdown"):
        assert fetch(server, path)[0] == 404, path


def test_rendering_needs_the_token_and_names_what_is_wrong(server):
    assert fetch(server, "/render/markdown", [], Authorization="Bearer wrong")[0] == 401
    for bad in (b"", b"{", b'[{"txt": "a"}]', b'[{"text": "\xff"}]', b'[{"text": "\\ud800"}]'):
        status, _, body = fetch(server, "/render/markdown", bad)
        assert status == 400 and b"expected a list" in body, bad
    assert fetch(server, "/render/markdown", b" " * (REQUEST_BYTES + 1))[0] == 413
    assert json.loads(fetch(server, "/render/markdown", [{"text": "a"}])[2]) == [
        [{"tag": "p", "children": ["a"]}]
    ]


def test_a_source_that_takes_too_long_stalls_nothing_else(server):
    slow = [{"text": "![" * 900_000}]
    with ThreadPoolExecutor(1) as pool:
        answer = pool.submit(fetch, server, "/render/markdown", slow)
        wait_until(lambda: workers(server))
        assert fetch(server, "/healthz")[0] == 200
        assert fetch(server, "/render/highlight", [{"text": "1", "path": "a.py"}])[0] == 200
        assert not answer.done()
        assert answer.result()[0] == 422
    assert fetch(server, "/render/markdown", [{"text": "a"}])[0] == 200


def test_a_worker_does_not_outlive_a_killed_server(server):
    fetch(server, "/render/markdown", [])
    (worker,) = workers(server)
    server.kill()

    def gone():
        try:
            return worker.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_until(gone)


def test_a_worker_imports_nothing_from_the_current_folder(serve, root, monkeypatch):
    (root / "markdown_it.py").write_text("raise SystemExit")
    monkeypatch.chdir(root)
    assert fetch(serve(), "/render/markdown", [{"text": "a"}])[0] == 200


@pytest.mark.parametrize("path", ["a.py", "src/a.ts", "Makefile", "a.md", "a.html", "a.sh"])
def test_runs_cover_each_line_in_utf16_units(path):
    text = "\ufeff\n# 😀 é\r\nx = '😀'\x0c\n\n\tif y: z\u2028w"
    lengths = [sum(length for length, _ in line) for line in highlight(text, path=path)]
    assert lengths == [len(line.encode("utf-16-le")) // 2 for line in text.split("\n")]


def test_an_unknown_language_has_no_colours():
    assert highlight("a", path="a.unheard-of") is None
    assert highlight("def f(): pass", language="python")[0][0] == (3, "keyword")


def test_markdown_keeps_html_as_text_and_makes_an_image_a_link():
    (paragraph,) = markdown_tree("<b>x</b> ![cat](http://localhost/c.png)")
    link = {"tag": "a", "href": "http://localhost/c.png", "children": ["cat"]}
    assert paragraph["children"] == ["<b>x</b> ", link]


def test_markdown_links_bare_addresses_but_not_file_names_and_has_task_lists():
    (tasks,) = markdown_tree("- [x] setup.py\n- [ ] see http://localhost:3000/a.")
    link = {"tag": "a", "href": "http://localhost:3000/a", "children": ["http://localhost:3000/a"]}
    assert [item["children"] for item in tasks["children"]] == [
        [{"tag": "task", "done": True}, "setup.py"],
        [{"tag": "task", "done": False}, "see ", link, "."],
    ]
