"""A project as a person and a chat each have it."""

import os
import stat
import subprocess
from contextlib import asynccontextmanager

from tests.support.wire import Chat

LINES = "".join(f"{number}\n" for number in range(1, 21))


def tree(root, skipped=(".git",)):
    """Each file's content and whether it is executable, and each symlink's target."""
    found = {}
    for folder, folders, files in os.walk(root):
        folders[:] = [name for name in folders if name not in skipped]
        for name in files + folders:
            path = os.path.join(folder, name)
            mode = os.lstat(path).st_mode
            if stat.S_ISLNK(mode):
                found[os.path.relpath(path, root)] = os.readlink(path)
            elif stat.S_ISREG(mode):
                with open(path, "rb") as file:
                    found[os.path.relpath(path, root)] = file.read(), bool(mode & 0o100)
    return found


class Working(Chat):
    async def run(self, command, **args):
        return await self.tool("run_shell", command=command, **args)

    async def says(self, command):
        outcome = await self.run(command)
        assert outcome.get("exit_code") == 0, outcome
        return outcome["stdout"]

    async def files(self, **params):
        return {each["path"]: each for each in (await self.call("draft.get", **params))["files"]}

    async def kinds(self, **params):
        return {path: each["kind"] for path, each in (await self.files(**params)).items()}

    async def version(self):
        return (await self.call("draft.get"))["version"]

    async def decide(self, method, **params):
        """On the draft as it is now."""
        return await self.call(f"draft.{method}", version=await self.version(), **params)

    async def accept(self, **params):
        accepted = await self.decide("accept", **params)
        assert accepted["result"] == "applied", accepted
        return accepted.get("id")


class Project:
    def __init__(self, root):
        self.root = root

    def person(self, script):
        return subprocess.check_output(["sh", "-ec", script], cwd=self.root, text=True)

    def tree(self, **options):
        return tree(self.root, **options)

    @asynccontextmanager
    async def chat(self, id=None, **params):
        """A new chat, by default a draft in `auto`; or an old one on a new connection."""
        async with self.server.connect() as wire:
            id = id or (await wire.call("chat.create", **{"draft": True, "mode": "auto", **params}))["chat"]
            chat = Working(wire, id)
            await chat.call("chat.watch")
            yield chat
