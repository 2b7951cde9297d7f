"""The steps of a schedule with drafts. Those about faults, cancels and commands are the usual ones."""

import random

from tests.simulation.agent import shell_call
from tests.simulation.disk import ANCHORS, PATHS, fresh_text
from tests.simulation.schedule import MAX_CHOICE, Schedule, Step, draw
from tests.simulation.steps import Steps

WORK = {"write": 10, "accept": 5, "discard": 1, "outside_edit": 3, "undo": 1}
FEATURES = [
    {"command": 4, "job": 1, "cancel": 1},
    {"new_chat": 1, "delete_chat": 1},
    {"accept_and_kill": 3, "kill": 1, "kill_in_write": 1, "kill_in_commit": 1},
    {"accept_on_a_full_disk": 2, "disk_error": 1},
    {"accept_and_crash": 3, "crash_actor": 1, "journal_error": 1},
    {"accept_and_edit": 2},
    {"shut_down": 1},
]
_FAULTS = [kind for feature in FEATURES for kind in feature if kind.startswith("accept_")]


def aimed(seed, *kinds):
    """A few writes, and then these steps, all in one chat."""
    rng = random.Random(seed)
    kinds = ("write",) * rng.randint(3, 5) + kinds
    return Schedule(seed, [Step(kind, 0, rng.randint(0, MAX_CHOICE), 0.2) for kind in kinds])


def from_seed(seed):
    """Every other one is short, and aims one fault at one accept."""
    rng, weights = random.Random(seed), dict(WORK)
    if seed % 2:
        return aimed(seed, rng.choice(_FAULTS), rng.choice(("write", "outside_edit", "accept")))
    for feature in FEATURES:
        weights |= feature if rng.random() < 0.4 else {}
    return draw(seed, rng, weights)


class DraftSteps(Steps):
    def write(self, how):
        path, anchor, line = PATHS[how % 3], how // 3, f"agent {self._world.new_id()}"
        self.read(how)
        if how % 17 == 16:
            self._tool("delete_file", {"path": path})
        elif how % 13 == 12 or (path == PATHS[2] and how % 2):
            self._tool("write_file", {"path": path, "content": fresh_text(anchor, line)})
        else:
            old = ANCHORS[anchor % len(ANCHORS)]
            self._tool(
                "edit_file", {"path": path, "edits": [{"old_text": old, "new_text": f"{old}{line}\n"}]}
            )

    def outside_edit(self, how):
        line = None if how % 19 == 18 else f"user {self._world.new_id()}"
        with self._world.disk.serving(None):  # it may come in the middle of the server's work
            self._world.project.edit(PATHS[how % 3], how // 3, line)
        self._world.reviewer.edits += 1
        self._record.user_deletes += [(self._record.tick(), PATHS[how % 3])] * (line is None)

    def command(self, how):
        self._tool(*shell_call(self._world.new_id(), how))

    def new_chat(self, how):
        self._client.call("chat.create", mode="auto", draft=True)

    def accept(self, how, just_before=lambda: None):
        reviewer = self._world.reviewer
        if how % 7 == 6:
            reviewer.start(reviewer.undo, how // 7, just_before)
        else:
            reviewer.start(reviewer.decide, "draft.accept", self._chat, how, just_before)

    def discard(self, how):
        reviewer = self._world.reviewer
        reviewer.start(reviewer.decide, "draft.discard", self._chat, how, lambda: None)

    def undo(self, how):
        self.accept(how * 7 + 6)

    def accept_and_kill(self, how):
        moment = self._world.rng.randrange(36)

        def arm():
            life = self._world.life
            if moment < 30:
                self._disk.kill_in = moment
            else:
                life.store.script = [None] * (moment - 30) + [life.kill]

        self.accept(how, arm)

    def accept_on_a_full_disk(self, how):
        self.accept(how, lambda: setattr(self._disk, "error_in", self._world.rng.randrange(20)))

    def accept_and_crash(self, how):
        self._accept_and(how, self._crasher(self._world.rng.randrange(720)))

    def accept_and_edit(self, how):
        self._accept_and(how, lambda: self.outside_edit(self._world.rng.randrange(720)), between_steps=True)

    def _accept_and(self, how, meddle, *, between_steps=False):
        """An edit comes after a commit: no program can guard the instant between a check and its rename."""
        moment = self._world.rng.randrange(30)

        def arm():
            if between_steps or moment % 3 == 0:
                self._world.life.store.script = [None] * (moment // 3 % 4) + [meddle]
            else:
                self._disk.during_write = meddle, moment

        self.accept(how, arm)

    def _crasher(self, how):
        if how % 5 == 4:
            name = f"draft {self._chat}"
            return lambda: self._world.life.crash(name, in_loop=False)
        return super()._crasher(how)
