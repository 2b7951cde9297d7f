"""A session's model, effort, modes and slash commands, as the chat shows and sets them."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import trio
from msgspec import structs

from stagedoor.actors.agent.acp import schema
from stagedoor.actors.agent.acp.connection import CallError
from stagedoor.actors.agent.acp.lenient import if_sound
from stagedoor.actors.agent.acp.program import Program
from stagedoor.actors.agent.host import Host
from stagedoor.actors.agent.interface import OptionRefused
from stagedoor.protocol.shapes import AgentCommand, AgentOption, Choice
from stagedoor.protocol.text import shorten

MAX_OPTIONS = 50
MAX_CHOICES = 2000  # of one option: a router lists hundreds of models
MAX_COMMANDS = 1000
_LINE_CHARS = 200
_NAMED_CHOICES = 20
_COMMANDS_SECONDS = 3  # agents list them unasked, soon after a session begins, or never

Setter = Callable[[str, dict[str, Any]], Awaitable[schema.SessionState]]


class Options:
    def __init__(self, program: Program, chat: Host, call: Setter) -> None:
        self.shown: list[AgentOption] = []
        self.commands: list[AgentCommand] = []
        self._program = program
        self._chat = chat
        self._call = call
        self._own_methods: dict[str, str] = {}  # of options from before the protocol had a general kind
        self._first_mode = ""
        self._restored = False  # until then, the values are not yet the chat's
        self._commands_told = trio.Event()
        self._commands_deadline = 0.0

    @property
    def mode(self) -> AgentOption | None:
        return next((option for option in self.shown if option.category == "mode"), None)

    @property
    def is_planning(self) -> bool:
        return any(option.value == "plan" and option.category.endswith("mode") for option in self.shown)

    async def begin(self, state: schema.SessionState) -> None:
        """Put the agent in the mode in which it asks first. Raises `CallError`."""
        self._commands_deadline = trio.current_time() + _COMMANDS_SECONDS
        self._take(state.config_options or [])
        if state.modes and not self.mode:
            modes = [_choice(each.id, each.name, each.description) for each in state.modes.available_modes]
            self._add_own("mode", state.modes.current_mode_id, modes)
        if state.models and not any(option.category == "model" for option in self.shown):
            listed = state.models.available_models
            models = [_choice(each.model_id, each.name, each.description) for each in listed]
            self._add_own("model", state.models.current_model_id, models)
        if wanted := self._program.mode:
            try:
                await self._call("session/set_mode", {"modeId": wanted})
            except CallError as error:
                text = f"It refuses the mode {wanted!r}, in which it asks first ({error.text})."
                raise CallError(error.number, f"{text} Set `mode` in its [agents] table.") from None
            self._note_value(self.mode, wanted)
        self._first_mode = wanted or (self.mode.value if self.mode else "")

    async def restore(self, known: Sequence[AgentOption], wishes: Mapping[str, str]) -> list[str]:
        """Set what the chat's last session had, then the `wishes`. Returns why any of these was refused."""
        for option in sorted(known, key=lambda each: each.category != "model"):  # efforts depend on it
            with suppress(OptionRefused):
                await self.set(option.id, option.value)
        refusals = []
        for name in sorted(wishes, key=lambda each: each != "model"):
            try:
                await self.set(name, wishes[name])
            except OptionRefused as refusal:
                refusals.append(str(refusal))
        self._restored = True
        self._chat.show_options(self.shown)
        return refusals

    async def set(self, name: str, wanted: str) -> None:
        """Raises `OptionRefused`."""
        option = self._find(name)
        value = _value_of(option, wanted)
        if value == option.value:
            return
        if option.category == "mode" and (objection := await self._objection(value)):
            raise OptionRefused(objection)
        try:
            if method := self._own_methods.get(option.id):
                await self._call(method, {f"{option.id}Id": value})
                self._note_value(option, value)
            else:
                state = await self._call("session/set_config_option", {"configId": option.id, "value": value})
                if state.config_options is None:
                    self._note_value(option, value)
                else:
                    self._take(state.config_options)
        except CallError as error:
            raise OptionRefused(f"{self._program.name} refuses {value!r}: {error.text}") from None

    async def keep_in_bounds(self) -> str | None:
        """Take the agent out of a mode that does not fit the chat, and say so. Raises `OptionRefused`."""
        if (mode := self.mode) and (objection := await self._objection(mode.value)):
            await self.set(mode.id, self._first_mode)
            if self.mode and self.mode.value != self._first_mode:
                raise OptionRefused(objection)
            return f"{objection} It was put back in the mode {self._first_mode!r}."
        return None

    async def commands_told(self) -> None:
        with trio.move_on_at(self._commands_deadline):
            await self._commands_told.wait()

    def updated(self, kind: object, update: Any) -> bool:
        """Whether the mode has changed."""
        before = self.mode.value if self.mode else None
        if kind == "available_commands_update" and (listed := if_sound(update, schema.Commands)):
            self.commands = [_command(each) for each in listed.available_commands[:MAX_COMMANDS]]
            self._commands_told.set()
            self._chat.show_commands(self.commands)
        elif kind == "current_mode_update" and (modes := if_sound(update, schema.Modes)):
            self._note_value(self.mode, modes.current_mode_id)
        elif kind == "config_option_update" and (state := if_sound(update, schema.SessionState)):
            if state.config_options is not None:
                self._take(state.config_options)
            self._first_mode = self._first_mode or (self.mode.value if self.mode else "")
        return self._restored and self.mode is not None and self.mode.value != before

    async def _objection(self, mode: str) -> str | None:
        """Whatever the mode, the agent stays in its view. But only an overlay holds one that never asks."""
        program = self._program
        if mode in (self._first_mode, "plan") or program.preset.asks_in_every_mode:
            return None
        unasked = f"In the mode {mode!r}, {program.name} may act without asking"
        if not self._chat.services.protection.confined:
            return f"{unasked}, and nothing here confines it to its view; see `stagedoor doctor`."
        if program.mode and await self._chat.mode() != "auto":
            return f"{unasked}, so it fits only a chat whose own mode is `auto`."
        return None

    def _find(self, name: str) -> AgentOption:
        by_id = (option for option in self.shown if option.id == name)
        alike = (each for each in self.shown if name.casefold() in (each.category, each.title.casefold()))
        if option := next(by_id, None) or next(alike, None):
            return option
        names = _named(option.id for option in self.shown)
        raise OptionRefused(
            f"{self._program.name} has no option {shorten(name, _LINE_CHARS)!r}; it has: {names}"
        )

    def _take(self, told: Sequence[schema.ConfigOption]) -> None:
        options = [_option(each) for each in told[:MAX_OPTIONS] if each.type == "select"]
        if any(option.id in self._own_methods for option in options):
            self._own_methods = {}
        self._show(options + [option for option in self.shown if option.id in self._own_methods])

    def _add_own(self, id: str, value: str, choices: list[Choice]) -> None:
        self._own_methods[id] = f"session/set_{id}"
        option = AgentOption(id=id, title=id.title(), value=value, choices=choices[:MAX_CHOICES], category=id)
        self._show([*self.shown, option])

    def _note_value(self, option: AgentOption | None, value: str) -> None:
        id = option and option.id
        self._show([structs.replace(each, value=value) if each.id == id else each for each in self.shown])

    def _show(self, options: list[AgentOption]) -> None:
        self.shown = options
        if self._restored:
            self._chat.show_options(options)


def _value_of(option: AgentOption, wanted: str) -> str:
    if wanted == option.value or any(choice.value == wanted for choice in option.choices):
        return wanted
    for choice in option.choices:
        if wanted.strip().casefold() in (choice.value.casefold(), choice.title.casefold()):
            return choice.value
    values = _named(choice.value for choice in option.choices)
    raise OptionRefused(f"{option.title} cannot be {shorten(wanted, _LINE_CHARS)!r}; it can be: {values}")


def _named(names: Iterable[str]) -> str:
    listed = list(names)
    return ", ".join(listed[:_NAMED_CHOICES] or ["none"]) + ", …" * (len(listed) > _NAMED_CHOICES)


def _option(told: schema.ConfigOption) -> AgentOption:
    values = [value for each in told.options for value in each.options or [each]]
    category = told.category or (told.id if told.id in ("mode", "model") else "")
    return AgentOption(
        id=told.id,
        title=shorten(told.name or told.id, _LINE_CHARS),
        value=told.current_value,
        choices=[
            _choice(each.value, each.name, each.description)
            for each in values[:MAX_CHOICES]
            if each.value is not None
        ],
        category="effort" if category == "thought_level" else category,
    )


def _choice(value: str, title: str, description: str | None) -> Choice:
    return Choice(
        value=value,
        title=shorten(title or value, _LINE_CHARS),
        description=shorten(description or "", _LINE_CHARS),
    )


def _command(told: schema.Command) -> AgentCommand:
    return AgentCommand(
        name=shorten(told.name.removeprefix("/"), _LINE_CHARS),
        description=shorten(" ".join(told.description.split()), _LINE_CHARS),
        hint=shorten(told.input.hint if told.input else "", _LINE_CHARS),
    )
