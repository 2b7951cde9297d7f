"""A conversation as agents see it, the same for every provider. The journal stores these entries."""

from typing import Any

from msgspec import Struct

from stagedoor.protocol.shapes import Attachment, Outcome


class BaseEntry(Struct, frozen=True, kw_only=True, omit_defaults=True, tag_field="role"):
    pass


class UserEntry(BaseEntry, frozen=True, kw_only=True, tag="user"):
    """A person's message, or news for the model: a `$` command's output, an undo."""

    text: str
    attachments: list[Attachment] = []  # those with `dropped` are only named to the model

    @property
    def is_news(self) -> bool:
        return self.text.startswith("[") and self.text.endswith("]")


class Call(Struct, frozen=True, kw_only=True):
    id: str  # the provider's
    op: str  # from `Turn.new_op`
    tool: str
    arguments: str  # as the model sent them, valid JSON or not


class AssistantEntry(BaseEntry, frozen=True, kw_only=True, tag="assistant"):
    text: str = ""
    calls: list[Call] = []
    echo: dict[str, Any] = {}  # what the provider wants back: reasoning, signatures
    used_tokens: int = 0  # the size of the context after this answer, if the provider told


class ResultEntry(BaseEntry, frozen=True, kw_only=True, tag="result"):
    """Never stored: it is derived from the call's outcome, so each call has exactly one."""

    call_id: str
    text: str
    failed: bool = False
    attachments: list[Attachment] = []


class SummaryEntry(BaseEntry, frozen=True, kw_only=True, tag="summary"):
    """Stands for all that came before it."""

    text: str


Entry = UserEntry | AssistantEntry | ResultEntry | SummaryEntry


def result_of(call: Call, outcome: Outcome | None) -> ResultEntry:
    if outcome is None:
        return ResultEntry(call_id=call.id, text="Not run: the turn was stopped first.", failed=True)
    failed = outcome.status != "ok"
    return ResultEntry(call_id=call.id, text=outcome.text, failed=failed, attachments=outcome.attachments)
