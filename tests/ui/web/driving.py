"""The two ends of a browser test: a program that proposes changes, and a person's moves on the page."""

import itertools
import json
import os
import shutil

from playwright.sync_api import expect
from websockets.sync.client import connect

from tests.support.server import wait_until

PATIENCE_MS = 30_000
# The headless shell opens a profile with a fraction of the CPU.
BROWSER_NAMES = (
    "chromium-headless-shell",
    "chromium",
    "chromium-browser",
    "google-chrome",
    "google-chrome-stable",
)
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


def launch_chromium(playwright):
    path = os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, BROWSER_NAMES)), None)
    assert path, "these tests need Chromium: put it on PATH, or set CHROMIUM to its path"
    return playwright.chromium.launch(executable_path=path, args=QUIET)


def launch_firefox(playwright):
    """A stock Firefox, driven over WebDriver BiDi."""
    path = os.environ.get("FIREFOX") or shutil.which("firefox-esr") or shutil.which("firefox")
    assert path, "this test needs Firefox: put it on PATH, or set FIREFOX to its path"
    return playwright.firefox.launch(channel="moz-firefox", executable_path=path)


class Program:
    """A blocking client, since Playwright's API is."""

    def __init__(self, server):
        self._server = server
        self._ids = itertools.count(1)
        self._responses = {}

    def __enter__(self):
        headers = {"Authorization": f"Bearer {self._server.token}"}
        options = {"max_size": None, "max_queue": None, "proxy": None}
        self._socket = connect(self._server.url, additional_headers=headers, **options).__enter__()
        return self

    def __exit__(self, *error):
        self._socket.close()

    def send(self, method, /, **params):
        call = next(self._ids)
        self._socket.send(json.dumps({"jsonrpc": "2.0", "id": call, "method": method, "params": params}))
        return call

    def call(self, method, /, **params):
        call = self.send(method, **params)
        while call not in self._responses:
            message = json.loads(self._socket.recv(PATIENCE_MS / 1000))
            self._responses[message.get("id")] = message
        response = self._responses.pop(call)
        assert "result" in response, response
        return response["result"]

    def chat(self, **params):
        return Chat(self, self.call("chat.create", **params)["chat"])


class Chat:
    _ops = itertools.count(1)

    def __init__(self, program, id):
        self.program = program
        self.id = id

    def call(self, method, /, **params):
        return self.program.call(method, chat=self.id, **params)

    def start(self, tool, /, **args):
        op = f"op{next(self._ops)}"
        self.program.send("tool.call", chat=self.id, op=op, tool=tool, args=args)
        return op

    def outcome(self, op):
        return self.call("op.wait", op=op)

    def tool(self, tool, /, **args):
        return self.outcome(self.start(tool, **args))

    def waiting(self):
        return self.call("pending.list")["pending"]

    def stage(self, tool, /, **args):
        op = self.start(tool, **args)
        return wait_until(lambda: [pending for pending in self.waiting() if pending["op"] == op])[0]

    def propose(self, file, old, new):
        """Put `old` in a file of the workspace's top folder, and stage a write of `new`."""
        if old is not None:
            file.write_bytes(old.encode())
            self.tool("read_file", path=file.name)
        return self.stage("write_file", path=file.name, content=new)

    def propose_by_command(self, file, old, new):
        """The same for a file that is too large to be read whole, as `write_file` would need."""
        file.write_text(old)
        file.with_suffix(".new").write_text(new)
        command = self.stage("run_shell", command=f"cp {file.stem}.new {file.name}")
        self.call("pending.resolve", id=command["id"], action="accept")
        return wait_until(lambda: [pending for pending in self.waiting() if pending["op"] == command["op"]])[
            0
        ]


def numbered(count, **changed):
    """`line 1` and so on; `numbered(9, at3="x")` has `x` as its third line."""
    return "".join(changed.get(f"at{n}", f"line {n}") + "\n" for n in range(1, count + 1))


def big(word, every=1):
    """100,000 lines, and just under 4 MiB."""
    return "".join(f"{n:06} {word if n % every == 0 else 'old'} {'.' * 29}\n" for n in range(100_000))


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def card(page):
    return page.get_by_role("article")


def transcript(page):
    return page.get_by_role("log")


def composer(page):
    return page.get_by_label("Message", exact=True)


def say(page, text):
    composer(page).fill(text)
    button(page, "Send").click()


def ready(page, name):
    """Wait until an approval is shown, and can be answered."""
    expect(page.get_by_role("article", name=name, exact=True).locator(".primary")).to_be_enabled()


def look_again(page):
    """The page checks the disk whenever its window gets the focus."""
    page.evaluate("dispatchEvent(new Event('focus'))")
