"""`/set`: the agent's own options."""

from stagedoor.protocol.commands.conversation import AgentControls, AgentSetOption
from stagedoor.protocol.shapes import AgentOption
from stagedoor.ui.cli.failure import Failure
from stagedoor.ui.cli.printing import Line, plain
from stagedoor.ui.client import Client


async def set_option(client: Client, chat: str, typed: str) -> list[Line]:
    """With no value it lists an option's choices, and with no words all options."""
    name, _, value = typed.partition(" ")
    if value.strip():
        controls = await client.call(AgentSetOption(chat=chat, option=name, value=value.strip()))
    else:
        controls = await client.call(AgentControls(chat=chat))
    if not controls.options:
        raise Failure("this chat's agent has no options")
    if not name or value.strip():
        return [[("bold", f"{option.id} "), ("", chosen(option))] for option in controls.options]
    if (option := find(controls.options, name)) is None:
        raise Failure(f"there is no option {name}; there are: {', '.join(it.id for it in controls.options)}")
    return [
        [
            (
                "green" if choice.value == option.value else "bold",
                f"{'*' if choice.value == option.value else ' '} {choice.value}",
            ),
            ("dim", f"  {choice.description or choice.title}"),
        ]
        for choice in option.choices
    ] + [plain(f"/set {option.id} VALUE", "dim")]


def find(options: list[AgentOption], name: str) -> AgentOption | None:
    return next((option for option in options if name in (option.id, option.category)), None)


def chosen(option: AgentOption) -> str:
    return next((choice.title for choice in option.choices if choice.value == option.value), option.value)
