"""Every method, as the struct of its params."""

from typing import Any

from stagedoor.protocol.commands import chats, conversation, drafts, operations, review, server
from stagedoor.protocol.commands.base import Command

METHODS: dict[str, type[Command[Any]]] = {
    value.method: value
    for module in (chats, operations, review, drafts, conversation, server)
    for value in vars(module).values()
    if isinstance(value, type) and issubclass(value, Command) and "method" in vars(value)
}
