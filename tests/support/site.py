"""A host of a test's own on loopback: plain files, among them a package index and a git remote."""

import subprocess
import threading
import zipfile
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

GIT = "git -c user.name=A -c user.email=a@example.com"


def sh(script, cwd):
    return subprocess.run(["sh", "-ec", script], cwd=cwd, check=True, capture_output=True, text=True).stdout


@contextmanager
def open_site(folder):
    folder.mkdir()
    (folder / "hello").write_text("hello\n")
    asked = []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            asked.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        host = f"127.0.0.1:{server.server_port}"
        try:
            yield SimpleNamespace(folder=folder, host=host, url=f"http://{host}", asked=asked)
        finally:
            server.shutdown()


def add_package(site, name, code):
    """For `pip install --index-url URL/simple`."""
    (folder := site.folder / "simple" / name).mkdir(parents=True)
    files = {
        f"{name}.py": code,
        f"{name}-1.0.dist-info/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n",
        f"{name}-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{name}-1.0.dist-info/RECORD": "",
    }
    with zipfile.ZipFile(folder / f"{name}-1.0-py3-none-any.whl", "w") as wheel:
        for path, text in files.items():
            wheel.writestr(path, text)


def add_remote(site, root):
    """The repository's `origin`, with a branch `theirs` that is one commit ahead."""
    sh(
        f"git clone -q --bare . {site.folder}/origin.git; git remote add origin {site.url}/origin.git;"
        f"cd {site.folder}/origin.git; tip=$({GIT} commit-tree -p HEAD -m Theirs HEAD^{{tree}});"
        "git branch theirs $tip; git update-server-info",
        root,
    )
