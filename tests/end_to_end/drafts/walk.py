"""A seeded walk of commands, a person's edits, answers and cancels, with a plain folder as its oracle.

Every line that anyone writes is unique, so each can be traced. The oracle gets both sides' steps in order.
Where the two clash no order is right, and the oracle starts again from what the chat then sees.
"""

import itertools
import random
import re
import shutil
import subprocess
from base64 import b64decode
from contextlib import suppress
from pathlib import Path

from tests.end_to_end.drafts.project import Project, Working
from tests.support.wire import Refused

FOLDERS = ("d", "e", "d/s")
FILES = ("a", "b", "d/a", "d/c", "e/c", "d/s/x")
_PRUNE = "find . -mindepth 1 -depth -type d -empty -not -path './.git/*' -delete"
_GIT = (
    "git add -A; git commit -qm work",
    "git stash -qu",
    "git stash pop -q || git reset -q",
    "git checkout -q -- .",
    "git reset -q --hard HEAD~",
    "git switch -qc side || git switch -qf main",
)


class Walk:
    def __init__(self, wire, folder, seed, *, draft):
        self.wire, self.draft, self.rng = wire, draft, random.Random(seed)
        self.real, self.oracle = Project(folder / "real"), Project(folder / "oracle")
        self.steps = []
        self._numbers = itertools.count()
        self._unread = set()  # the person's lines that no command could read, and no clash has pointed at
        self._busy = FILES[0]  # the file that both sides like best, for now
        self._shown = set()  # those that an accept showed as going

    async def run(self, state, steps):
        self.real.root.mkdir(parents=True)
        for path in FILES:
            (self.real.root / path).parent.mkdir(exist_ok=True)
            (self.real.root / path).write_text(self._text("person").replace(" ", "\n") + "\n")
        self.real.person("git init -q -b main; echo '*.local' >.gitignore; git add .; git commit -qm first")
        shutil.copytree(self.real.root, self.oracle.root)
        name = (await self.wire.call("workspace.add", path=str(self.real.root)))["name"]
        created = await self.wire.call("chat.create", workspace=name, draft=self.draft, mode="supervised")
        self.chat = Working(self.wire, created["chat"])
        self._temp = state / "drafts" / self.chat.id / "temp"
        await self.chat.call("chat.watch")
        kinds = [self._command] * 5 + [self._edit] * 3 + [self._answer] * 2 * self.draft + [self._compare]
        for _ in range(steps):
            await self.rng.choice(kinds)()
        await self._compare()
        await self._accept_all()
        await self.chat.call("chat.delete")
        await self.wire.call("workspace.remove", name=name)

    def _text(self, who):
        return " ".join(f"{who}-{next(self._numbers)}" for _ in range(9))

    def _script(self, who):
        rng, line = self.rng, f"{who}-{next(self._numbers)}"
        (file, other), (folder, second) = rng.sample(FILES, 2), rng.sample(FOLDERS, 2)
        file = self._busy if rng.random() < 0.5 and other != self._busy else file
        parent = f"mkdir -p $(dirname {other})"
        return rng.choice(
            [
                *[f"test -L {file} || sed -i '{rng.choice((1, 5, 9))}s/.*/{line}/' {file}"] * 3,
                f"test -L {file} || echo {line} >>{file}",
                f"{parent}; rm -f {other}; printf '%s\\n' {self._text(who)} >{other}",
                f"rm -f {file}",
                f"rm -rf {folder}",
                f"{parent}; mv -T {file} {other}",
                f"mv -T {folder} {second}",
                "mv -T d t; mv -T e d; mv -T t e",
                f"test -L {file} || chmod +x {file}",
                f"ln -sfT nowhere {file}",
                f"rm -rf {folder}; echo {line} >{folder}",
                f"test -d {folder} || rm -f {folder}; mkdir -p {folder}; echo {line} >{folder}/n",
            ]
        )

    def _persons_lines(self, project=None):
        contents = (each[0] for each in (project or self.real).tree().values() if isinstance(each, tuple))
        return set(re.findall(r"person-\d+", b"".join(contents).decode()))

    def _plainly(self, project, script):
        subprocess.run(["sh", "-c", f"{_PRUNE}; {script}; {_PRUNE}"], cwd=project.root, capture_output=True)

    def _person(self):
        """Whether the oracle has got the same edit, which it can if the chat's work is not in its way."""
        script, real, oracle, lines = (
            self._script("person"),
            self.real.tree(),
            self.oracle.tree(),
            self._persons_lines(),
        )
        self.steps.append(f"person: {script}")
        self._plainly(self.real, script)
        self._plainly(self.oracle, script)
        self._unread |= self._persons_lines() - lines
        theirs, wanted = _changed(real, self.real.tree()), _changed(oracle, self.oracle.tree())
        ours = {path.split("/")[0] for path in _changed(real, oracle)}
        return theirs == wanted and ours.isdisjoint(path.split("/")[0] for path in theirs)

    async def _edit(self):
        if not self._person():
            await self._resume_oracle()

    async def _command(self):
        rng, chat, self._busy = self.rng, self.chat, self.rng.choice(FILES)
        extra = [*_GIT, "git mv d e/moved", f"echo x >{rng.choice(FOLDERS)}/x.local", "mv a a.local"]
        scripts = [
            rng.choice(extra) if rng.random() < 0.3 else self._script("agent")
            for _ in range(rng.randint(1, 3))
        ]
        script, twist = "; ".join(scripts), rng.choice([None] * 4 + ["edit"] * 3 + ["cancel", "reject"])
        self.steps.append(f"command ({twist}): {script}")
        pause = "; echo $TMPDIR; until rm $TMPDIR/go 2>/dev/null; do sleep 0.01; done" * (
            twist in ("edit", "cancel")
        )
        self._unread -= self._persons_lines(self.oracle)
        self._plainly(self.oracle, script)
        op = await self._start(f"{{ {_PRUNE}; {script}; {_PRUNE}; }} >/dev/null 2>&1{pause}")
        is_exact = twist is None or (self.draft and twist != "edit")
        if pause:
            temp = (await self.wire.event("output", op=op))["text"].strip()
        if twist == "edit":
            self._person()
            Path(self._temp if temp == "/tmp" else temp, "go").touch()
        lines, before = self._persons_lines(), self.real.tree()
        if twist == "cancel":
            await chat.call("op.cancel", op=op)
        await self._review(op, rejecting=twist == "reject")
        self._check_losses(lines)
        if self.draft or twist == "cancel":
            assert self.real.tree() == before, "the real folder has changed, and nothing was accepted"
        if not is_exact:
            await self._resume_oracle()
        if not self.draft:
            assert _reviewed(self.real.tree()) == _reviewed(self.oracle.tree()), (
                "the real folder is not the oracle"
            )

    async def _start(self, command):
        pending = await self.chat.stage("run_shell", command=command)
        await self.chat.answer(pending)
        return pending["op"]

    async def _review(self, op, *, rejecting):
        answered = 1
        while True:
            await self.wire.until(
                lambda done=answered: self.chat.offered(op)[done:] or self.wire.seen("op_ended", op=op)
            )
            if not (pending := self.chat.offered(op)[answered:]):
                return
            stuck = []
            for each in pending:
                answered += 1
                if self.wire.seen("pending_resolved", id=each["id"]):
                    continue
                action = "reject" if rejecting and self.rng.random() < 0.5 else "accept"
                if action == "accept":
                    self._note_shown(each, each["hunks"], is_whole=each.get("binary"))
                with suppress(Refused):  # the other half of its move has answered for it
                    answer = await self.chat.call(
                        "pending.resolve", id=each["id"], action=action, keep_waiting=True
                    )
                    self.steps.append(f"  {action} {each['path']}: {answer['result']}")
                    stuck += [each["id"]] * answer.get("waiting", False)
            if stuck:  # moves that are in each other's way land only together
                results = await self.chat.call("pending.resolve_all", action="accept", ids=stuck)
                self.steps.append(f"  together: {[each['result'] for each in results['results']]}")

    async def _answer(self):
        page, rng = await self.chat.call("draft.get"), self.rng
        chosen = [each for each in page["files"] if rng.random() < 0.5]
        method = rng.choice(("accept", "accept", "discard"))
        files = [
            await self._choice(each, in_part=rng.random() < 0.4, is_accept=method == "accept")
            for each in chosen
        ]
        self.steps.append(f"{method}: {files}")
        lines, before = self._persons_lines(), self.real.tree()
        try:
            result = await self.chat.call(f"draft.{method}", version=page["version"], files=files)
        except Refused as refused:  # a file cannot come back while the draft has a folder in its place
            assert (method, refused.code) == ("discard", "draft_failed")
            result = {}
        if result.get("result") != "applied":
            assert self.real.tree() == before, "a part has landed"
        self._check_losses(lines)
        if method == "discard":
            await self._resume_oracle()

    async def _choice(self, file, *, in_part, is_accept):
        """A clash is settled for the draft's side, by naming its hunks."""
        hunks = (await self.chat.call("draft.file", path=file["path"]))["hunks"]
        is_named = in_part or file.get("conflict")
        kept = [each for each in hunks if not in_part or self.rng.random() < 0.5] if is_named else hunks
        if is_accept:
            self._note_shown(file, kept, is_whole=file.get("whole"))
        indexes = [each["index"] for each in kept] if hunks else [0]
        return {"path": file["path"], **({"hunks": indexes} if is_named else {})}

    def _note_shown(self, file, hunks, *, is_whole):
        if is_whole and (replaced := self.real.root / file["path"]).is_file():
            self._shown.update(replaced.read_text().split())
        self._shown.update(line for hunk in hunks for line in hunk["old_text"].split())

    def _check_losses(self, before):
        lost = before - self._persons_lines()
        assert not lost - self._shown, f"no accept showed that {lost - self._shown} would go"
        assert not lost & self._unread, f"{lost & self._unread} went, though its remover never saw it"
        self._shown.clear()

    async def _seen(self):
        """The files, as a command in the chat finds them."""
        op = await self._start("tar -cz --exclude=./.git . | base64")
        return b64decode((await self.chat.outcome(op))["stdout"])

    async def _resume_oracle(self):
        archive = await self._seen()
        for file in (await self.chat.files()).values():
            if file.get("conflict") and (real := self.real.root / file.get("from", file["path"])).is_file():
                self._unread -= set(real.read_text().split())
        self.oracle.person("find . -mindepth 1 -maxdepth 1 -not -name .git -exec rm -rf {} +")
        subprocess.run(["tar", "-xz"], input=archive, cwd=self.oracle.root, check=True)

    async def _compare(self):
        wanted = self.oracle.tree()
        await self._resume_oracle()
        assert self.oracle.tree() == wanted, "the chat sees other files than the oracle has"

    async def _accept_all(self):
        page = await self.chat.call("draft.get")
        files = [await self._choice(each, in_part=False, is_accept=True) for each in page["files"]]
        ignored, lines = [each["path"] for each in page["ignored"]], self._persons_lines()
        self.steps.append(f"accept all: {files} {ignored}")
        await self.chat.accept(files=files, ignored=ignored)
        self._check_losses(lines)
        assert self.real.tree() == self.oracle.tree(), "accepting all has not given the oracle's tree"
        assert await self.chat.files() == {}


def _changed(old, new):
    return {path for path in old.keys() | new.keys() if old.get(path) != new.get(path)}


def _reviewed(files):
    return {path: each for path, each in files.items() if not path.endswith(".local")}
