"""The options and slash commands of a chat's agent. They are stored, so they show while it is stopped."""

from collections.abc import Mapping

from msgspec import json, structs

from stagedoor.actors.agent.interface import fixed_controls
from stagedoor.actors.agent.settings import AgentSettings
from stagedoor.actors.chat.step import Ledger
from stagedoor.protocol.events import CommandsChanged, OptionsChanged
from stagedoor.protocol.shapes import AgentCommand, AgentOption, Controls

CONTROLS_KEY = "controls"


class KnownControls:
    __slots__ = ("_commands", "_ledger", "shown")

    def __init__(self, ledger: Ledger, stored: Mapping[str, bytes], settings: AgentSettings | None) -> None:
        self._ledger = ledger
        self.shown = fixed_controls(settings)  # None until an agent that has its own has told them
        if self.shown is None and CONTROLS_KEY in stored:
            self.shown = json.decode(stored[CONTROLS_KEY], type=Controls)
        self._commands: list[AgentCommand] = []  # told before the options

    def show_options(self, options: list[AgentOption]) -> None:
        """The options asked for with the chat have been dealt with by now."""
        first, row = self.shown is None, self._ledger.row
        if self.shown is None or options != self.shown.options or row.options:
            row.options = {}
            self._store(structs.replace(self.shown or Controls(), options=options))
            self._ledger.emit(OptionsChanged(options=options))
        if first:
            self.show_commands(self._commands)

    def show_commands(self, commands: list[AgentCommand]) -> None:
        if self.shown is None:
            self._commands = commands
        elif commands != self.shown.commands:
            self._store(structs.replace(self.shown, commands=commands))
            self._ledger.emit(CommandsChanged(commands=commands))

    def _store(self, controls: Controls) -> None:
        self.shown = controls
        self._ledger.step.records["chat", CONTROLS_KEY] = json.encode(controls)
