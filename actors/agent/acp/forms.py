"""The forms in which agents ask a person something, as our `Question`."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Literal
from urllib.parse import urlsplit

from stagedoor.actors.agent.acp import schema
from stagedoor.actors.agent.acp.connection import CallError
from stagedoor.actors.agent.acp.lenient import if_sound
from stagedoor.protocol.questions import check_answer
from stagedoor.protocol.shapes import Answer, Choice, Field, Question

MAX_FIELDS = 100
MAX_CHOICES = 500  # of one field

_KINDS: dict[str, Literal["text", "number", "integer", "boolean"]] = {
    "string": "text",
    "number": "number",
    "integer": "integer",
    "boolean": "boolean",
}


def elicited(request: schema.Elicitation) -> Question:
    """Raises `CallError` for one that no person could answer."""
    if request.mode == "url":
        if not _is_web_address(request.url or ""):
            raise CallError(schema.INVALID_PARAMS, "`url` must start with https:// or http://.")
        return Question(text=request.message, url=request.url)
    form = request.requested_schema
    if request.mode != "form" or form is None:
        raise CallError(schema.INVALID_PARAMS, "Only the modes `form` and `url` are supported.")
    fields = []
    for name, value in form.properties.items():
        described = if_sound(value, schema.Property)
        if field := described and _field(name, described, required=name in form.required):
            fields.append(field)
        elif name in form.required:
            raise CallError(schema.INVALID_PARAMS, f"The field `{name}` is of no type that is supported.")
    if len(fields) > MAX_FIELDS or any(len(field.choices) > MAX_CHOICES for field in fields):
        text = f"A form may have {MAX_FIELDS} fields, and a field {MAX_CHOICES} choices."
        raise CallError(schema.INVALID_PARAMS, text)
    return Question(text="\n".join(filter(None, (request.message, form.description))), fields=fields)


def asked_by_qwen(questions: Sequence[schema.QwenQuestion]) -> Question:
    """Its own UI offers a free text beside the choices, so its model leaves that one out."""
    alone, fields = len(questions) == 1, []
    for index, each in enumerate(questions[: MAX_FIELDS // 2]):
        choices = [
            Choice(value=option.label, title=option.label, description=option.description)
            for option in each.options[:MAX_CHOICES]
        ]
        fields += [
            Field(
                name=str(index),
                kind="many" if each.multi_select else "one",
                title=each.header or f"Question {index + 1}",
                description="" if alone else each.question,
                choices=choices,
            ),
            Field(name=f"{index}_other", kind="text", title="Other"),
        ]
    return Question(text=questions[0].question if alone else "Please answer these questions.", fields=fields)


def answers_for_qwen(question: Question, answers: Mapping[str, Answer]) -> dict[str, str]:
    said: dict[str, list[str]] = {}
    for field in question.fields:
        if answer := answers.get(field.name):
            words = said.setdefault(field.name.partition("_")[0], [])
            words += answer if isinstance(answer, list) else [str(answer)]
    return {index: ", ".join(words) for index, words in said.items()}


def _field(name: str, described: schema.Property, *, required: bool) -> Field | None:
    field = Field(
        name=name,
        kind="text",
        title=described.title or name,
        description=described.description or (f"Format: {described.format}" if described.format else ""),
        required=required,
    )
    if described.type == "array" and described.items and (choices := _choices(described.items)):
        field.kind, field.choices = "many", choices
        field.minimum, field.maximum = described.min_items, described.max_items
    elif described.type == "string" and (choices := _choices(described)):
        field.kind, field.choices = "one", choices
    elif described.type == "string":
        field.minimum, field.maximum = described.min_length, described.max_length
    elif described.type in _KINDS:
        field.kind = _KINDS[described.type]
        field.minimum, field.maximum = described.minimum, described.maximum
    else:
        return None
    with suppress(ValueError):
        check_answer(field, described.default)
        field.default = described.default
    return field


def _choices(listed: schema.Choices) -> list[Choice]:
    titled = [
        Choice(value=each.const, title=each.title or each.const, description=each.description or "")
        for each in listed.one_of or listed.any_of
    ]
    return titled or [Choice(value=value, title=value) for value in listed.enum]


def _is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
    except ValueError:
        return False
    return url.isprintable() and url.startswith(("https://", "http://")) and bool(parts.hostname)
