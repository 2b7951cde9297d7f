"""Hosts that a sandboxed command asks for, and the links of its jobs."""

import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from tests.support.http import free_port
from tests.ui.web.driving import button, card, transcript


@pytest.fixture
def host(root):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=root)) as site:
        threading.Thread(target=site.serve_forever, args=(0.02,), daemon=True).start()
        yield f"127.0.0.1:{site.server_port}"
        site.shutdown()


def test_a_host_is_asked_about_and_a_jobs_link_opens(server, connect, root, host, visit):
    program = connect(server)
    if not program.call("server.info")["protection"]["confined"]:
        pytest.skip("this machine cannot confine commands")
    chat = program.chat(mode="sandboxed", network="ask")
    page = visit(server, chat)
    for answer, exit_code in (("Reject", 22), ("Always allow", 0)):
        op = chat.start("run_shell", command=f"curl -fs http://{host}/")
        expect(card(page).get_by_role("heading")).to_have_text(f"Connect to {host}?")
        button(page, answer).click()
        assert chat.outcome(op)["exit_code"] == exit_code
        expect(card(page)).to_have_count(0)
    expect(transcript(page)).to_contain_text(f"Reached {host}")
    expect(transcript(page).locator("summary .standing")).to_have_text(["Exit 22", "Done"])
    button(page, "Settings and rules").click()
    button(page, f"Remove {host}").click()
    expect(page.get_by_role("dialog")).to_contain_text("None.")
    button(page, "Close").click()

    (root / "index.html").write_text("<h1>Served</h1>")
    port = free_port()
    chat.tool("run_shell", command=f"python3 -m http.server -b 127.0.0.1 {port}", background=True)
    with page.expect_popup() as opened:
        page.get_by_role("list", name="Jobs").get_by_role("link", name=f":{port}").click()
    expect(opened.value.get_by_role("heading")).to_have_text("Served")
