"""An agent whose conduct is drawn from the text that it is given, and the calls that all callers make."""

import random

import trio
from msgspec import json

from stagedoor.actors.agent.history import AssistantEntry, Call
from stagedoor.actors.agent.interface import TurnFailed
from stagedoor.actors.agent.settings import ScriptedSettings
from tests.simulation.disk import ANCHORS, PATHS, fresh_text
from tests.simulation.processes import TIMEOUT_SECONDS, command_text
from tests.simulation.record import Injected


def write_call(name, how):
    path, variant, anchor = PATHS[how % 3], how // 3 % 8, how // 24 % 4
    if variant == 7:
        return "delete_file", {"path": path}
    if variant >= 5 or (path == PATHS[2] and variant >= 2):
        return "write_file", {"path": path, "content": fresh_text(anchor, f"agent {name}")}
    places = [ANCHORS[anchor], ANCHORS[anchor - 2]][: 1 + variant % 2]
    edits = [{"old_text": old, "new_text": f"{old}agent {name} {n}\n"} for n, old in enumerate(places)]
    return "edit_file", {"path": path, "edits": edits}


def shell_call(name, how, *, background=False):
    args = {"command": command_text(name, how), "timeout_seconds": TIMEOUT_SECONDS}
    return "run_shell", args | {"background": background}


class Agents:
    settings = {"simulated": ScriptedSettings()}

    def __init__(self, life):
        self._life = life

    def infos(self):
        return []

    def make(self, name, surroundings):
        return Agent(self._life, surroundings)


class Agent:
    def __init__(self, life, surroundings):
        self._life = life
        self._surroundings = surroundings

    async def run(self, turn):
        await turn.history()
        rng = random.Random(str(await self._listen(turn)))
        for _ in range(rng.choice((0, 1, 1, 2))):
            turn.stream("text", "thinking")
            await trio.sleep(rng.choice((0, 0.01, 0.3)))
            calls = [self._call(turn, *call) for call in self._choose(rng)]
            turn.record(AssistantEntry(calls=calls))
            await turn.call(calls)
            await self._listen(turn)
        await trio.sleep(rng.choice((0, 0.2, 0.5)))
        if (luck := rng.random()) < 0.1:
            raise TurnFailed("model_error", "The model failed.")
        if luck < 0.13:
            raise Injected
        turn.record(AssistantEntry(text="done"))
        return "done"

    async def _listen(self, turn):
        texts = [entry.text for entry in await turn.take_input()]
        self._life.record.heard += [(self._surroundings.chat, text) for text in texts]
        return texts[-1:]

    def _choose(self, rng):
        new_id, how, luck = self._life.new_id, rng.randrange(720), rng.random()
        if luck < 0.55:
            read = "read_file", {"path": PATHS[how % 3]}
            return [read, write_call(new_id(), how), write_call(new_id(), how + 1)][: rng.choice((2, 3))]
        if luck < 0.75:
            return [shell_call(new_id(), how, background=luck < 0.6)]
        return [("delegate", {"task": f"message {new_id()} {how}"}) for _ in range(rng.choice((1, 1, 2)))]

    def _call(self, turn, tool, args):
        op = turn.new_op()
        return Call(id=op, op=op, tool=tool, arguments=json.encode(args).decode())
