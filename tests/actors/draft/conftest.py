import functools
import os
import subprocess
import tempfile
from contextlib import asynccontextmanager

import pytest
import trio

from stagedoor.actors.draft.choose import diagnose, open_drafts
from stagedoor.actors.draft.config import ViewSection
from stagedoor.actors.draft.settings import DraftKey
from stagedoor.actors.draft.surface import Access
from stagedoor.protocol.limits import Limits
from stagedoor.runtime.sandbox.kept import RealProcesses
from stagedoor.runtime.sandbox.processes import Launch
from stagedoor.runtime.supervisor import supervise


@functools.cache
def findings():
    with tempfile.TemporaryDirectory() as state:
        return diagnose(ViewSection(), state, [], [])


class Stage:
    """Views of one folder, used as a chat uses them."""

    def __init__(self, kind, root, state, nursery):
        self.kind, self.root, self.state, self._nursery = kind, root, state, nursery
        self._life = None

    async def start(self, writable=(), hidden=()):
        """Or start again."""
        await self.stop()
        section = ViewSection(kind=self.kind, writable=list(map(str, writable)))
        hidden = [str(path) for path in (self.state, *hidden)]
        self.drafts = await open_drafts(section, str(self.state), hidden, Limits(file_bytes=1000))
        if self.drafts:
            self._life = trio.Event(), trio.Event()
            await self._nursery.start(self._run, *self._life)
        return self

    async def stop(self):
        if self._life:
            (stopping, stopped), self._life = self._life, None
            stopping.set()
            await stopped.wait()

    async def _run(self, stopping, stopped, task_status):
        try:
            await supervise([self.drafts], stopping, task_status=task_status)
        finally:
            stopped.set()

    def user(self, script):
        """Run on the real folder."""
        return subprocess.check_output(["sh", "-ec", script], cwd=self.root, text=True)

    async def open(self, chat="one", network=True, role="command"):
        return await self.drafts.open(DraftKey(chat, str(self.root), False), role, Access(network=network))

    @asynccontextmanager
    async def spawn(self, view, *argv, **options):
        launch = await view.launch(Launch(argv, str(self.root), dict(os.environ)))
        async with RealProcesses(10).spawn(launch, **options) as tree:
            yield tree

    async def execute(self, view, script):
        async with self.spawn(view, "sh", "-ec", f"exec 2>&1; {script}") as tree:
            self.output = b"".join([chunk async for chunk in tree.stdout]).decode()
            self.exit = await tree.wait()

    async def run(self, script, **options):
        """The changes by path. `output`, `exit` and `kept` have the rest."""
        view = await self.open(**options)
        await self.execute(view, script)
        changes = await self.changes(view)
        await view.close()
        return changes

    async def says(self, script, **options):
        await self.run(script, **options)
        return self.output

    async def changes(self, view):
        collected = await view.collect()
        self.kept = collected.kept
        return {path: await view.change(path) for path in collected.paths}

    @asynccontextmanager
    async def live(self):
        """A view with one long-lived shell in it, and a way to give that shell a line."""
        view = await self.open(role="session")
        async with self.spawn(view, "sh", stdin=True) as tree:

            async def tell(script):
                await tree.stdin.send_all(f"{{ {script}; }} 2>/dev/null; echo END\n".encode())
                output = b""
                while not output.endswith(b"END\n"):
                    chunk = await tree.stdout.receive_some()
                    assert chunk, output
                    output += chunk
                return output.decode().removesuffix("END\n")

            await tell("true")
            yield view, tell
        await view.close()


@pytest.fixture(params=["overlay", "copy"])
def kind(request):
    return request.param


@pytest.fixture
async def stage(kind, root, tmp_path, monkeypatch, nursery):
    works, line = findings()[0]
    if kind == "overlay" and not works:
        pytest.skip(line)
    for role in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{role}_NAME", "test")
        monkeypatch.setenv(f"GIT_{role}_EMAIL", "test@example.com")
    stage = Stage(kind, root, tmp_path / "state", nursery)
    stage.user(
        "git init -q; mkdir -p d/e; echo a >a; echo b >d/b; echo c >d/e/c; echo t >tracked.log;"
        "printf 'out/\\n*.log\\n' >.gitignore; git add -f .; git commit -qm first"
    )
    return await stage.start()
