"""The agent's options and slash commands, and the chat's mode, as an editor shows them."""

from collections.abc import Sequence

from stagedoor.protocol.shapes import AgentCommand, AgentOption, Mode
from stagedoor.ui.acp.editor import Json

MODES: dict[Mode, str] = {
    "supervised": "Commands ask first",
    "sandboxed": "Commands run unasked, where they can be confined",
    "auto": "Nothing asks first",
}
# An editor that shows options hides the session's modes, so the chat's mode is one of them too.
MODE_OPTION = "stagedoor_mode"
_CATEGORIES = {"model": "model", "effort": "thought_level"}


def modes(mode: Mode) -> Json:
    listed = [{"id": id, "name": id.title(), "description": text} for id, text in MODES.items()]
    return {"currentModeId": mode, "availableModes": listed}


def config_options(mode: Mode, options: Sequence[AgentOption]) -> list[Json]:
    ours = [{"value": id, "name": id.title(), "description": text} for id, text in MODES.items()]
    described: list[Json] = [
        {"id": MODE_OPTION, "name": "Review", "category": "mode", "currentValue": mode, "options": ours}
    ]
    for option in options:
        choices = [
            {"value": it.value, "name": it.title, "description": it.description} for it in option.choices
        ]
        fields = {"id": option.id, "name": option.title, "currentValue": option.value, "options": choices}
        described.append({**fields, "category": _CATEGORIES.get(option.category)})
    return [each | {"type": "select"} for each in described]


def commands_update(commands: Sequence[AgentCommand]) -> Json:
    listed = [
        {"name": it.name, "description": it.description, "input": {"hint": it.hint} if it.hint else None}
        for it in commands
    ]
    return {"sessionUpdate": "available_commands_update", "availableCommands": listed}
