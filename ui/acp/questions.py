"""An agent's question, as the editor's form or, where it has none, as a request for permission."""

from collections.abc import Awaitable, Callable
from typing import Any

import msgspec

from stagedoor.protocol.commands.review import PendingResolve
from stagedoor.protocol.shapes import Answer, Field, Pending, Question
from stagedoor.protocol.text import visible
from stagedoor.ui.acp.editor import Json

_BOUNDS = {"text": ("minLength", "maxLength"), "many": ("minItems", "maxItems")}


def elicitation(pending: Pending, question: Question) -> Json:
    if question.url:
        return {"mode": "url", "message": question.text, "url": question.url, "elicitationId": pending.id}
    form = {
        "type": "object",
        "properties": {field.name: _property(field) for field in question.fields},
        "required": [field.name for field in question.fields if field.required],
    }
    return {"mode": "form", "message": question.text, "requestedSchema": form}


def elicited(pending: Pending, result: Any) -> PendingResolve | None:
    """None if the person closed the form. The question then goes on waiting."""
    match result:
        case {"action": "decline"}:
            return PendingResolve(chat=pending.chat, id=pending.id, action="reject")
        case {"action": "accept"}:
            try:
                given = msgspec.convert(result.get("content") or {}, dict[str, Answer | None])
            except msgspec.ValidationError:
                return None
            answers = {name: answer for name, answer in given.items() if answer is not None}
            return PendingResolve(chat=pending.chat, id=pending.id, action="accept", answers=answers)
    return None


async def choose(
    pending: Pending, question: Question, ask: Callable[[list[Json]], Awaitable[Any]]
) -> PendingResolve | None:
    """Buttons can answer a question with one list of choices, or with no field. Others need the page."""
    needed = [field for field in question.fields if field.required or field.kind != "text"]
    offered: dict[str, tuple[str, dict[str, Answer]]] = {}
    if not question.fields:
        offered["accept"] = "Agree", {}
    elif len(needed) == 1 and needed[0].kind == "one":
        for number, choice in enumerate(needed[0].choices):
            offered[str(number)] = visible(choice.title), {needed[0].name: choice.value}
    options = [{"optionId": id, "kind": "allow_once", "name": name} for id, (name, _) in offered.items()]
    match await ask([*options, {"optionId": "reject", "kind": "reject_once", "name": "Decline"}]):
        case {"outcome": {"outcome": "selected", "optionId": "reject"}}:
            return PendingResolve(chat=pending.chat, id=pending.id, action="reject")
        case {"outcome": {"outcome": "selected", "optionId": str(id)}} if id in offered:
            return PendingResolve(chat=pending.chat, id=pending.id, action="accept", answers=offered[id][1])
    return None


def _property(field: Field) -> Json:
    choices = [{"const": it.value, "title": it.title, "description": it.description} for it in field.choices]
    kinds: dict[str, Json] = {
        "text": {"type": "string"},
        "one": {"type": "string", "oneOf": choices},
        "many": {"type": "array", "items": {"anyOf": choices}},
    }
    least, most = _BOUNDS.get(field.kind, ("minimum", "maximum"))
    more = {"default": field.default, least: field.minimum, most: field.maximum}
    return {
        **kinds.get(field.kind, {"type": field.kind}),
        "title": field.title,
        "description": field.description,
        **{name: value for name, value in more.items() if value is not None},
    }
