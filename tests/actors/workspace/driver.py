"""Short forms for driving a `Folder` as the workspace actor does."""

import os
from contextlib import contextmanager

import pytest

from stagedoor.actors.workspace.changes import Latch, Refusal
from stagedoor.actors.workspace.files import Write
from stagedoor.actors.workspace.folder import Folder
from stagedoor.protocol.limits import Limits
from stagedoor.protocol.tools import DeleteFile, Edit, EditFile, ReadFile, Search, WriteFile


class Project(Folder):
    def __init__(self, root, *, path_guard=True, hidden=(), disk=None, **limits):
        super().__init__(str(root), Limits(**limits), path_guard=path_guard, hidden=hidden, disk=disk)
        self.root = root

    def put(self, path, data):
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(data.encode() if isinstance(data, str) else data)
        return file

    def get(self, path):
        return (self.root / path).read_bytes()

    def tree(self):
        return sorted(str(path.relative_to(self.root)) for path in self.root.rglob("*"))

    def text(self, path, **options):
        return self.read(ReadFile(path=path, **options)).text

    def search(self, pattern=None, **options):
        return self.read(Search(pattern=pattern, **options)).text.split("\n")

    def writing(self, path, content):
        return self.propose(WriteFile(path=path, content=content))

    def editing(self, path, *pairs):
        return self.propose(EditFile(path=path, edits=[Edit(*pair) for pair in pairs]))

    def deleting(self, path):
        return self.propose(DeleteFile(path=path))

    def attempt(self, change, latch=None):
        (result,) = self.write([Write(change, "ticket", latch or Latch())])
        return result

    def accept(self, proposal, hunks=None, text=None):
        plan = self.plan(proposal.change, hunks, text)
        assert self.attempt(plan.change) is True
        return plan

    def undo(self, plan):
        assert self.attempt(self.plan(plan.change.reversed()).change) is True


@contextmanager
def refused(code, *words):
    with pytest.raises(Refusal) as caught:
        yield caught
    assert caught.value.code == code, caught.value.text
    caught.value.text.encode()
    for word in words:
        assert word in caught.value.text


def mode_of(path):
    return os.lstat(path).st_mode & 0o7777


def numbered(count):
    return "".join(f"line {number}\n" for number in range(1, count + 1))
