"""An agent's question: whether answers fit it, and both in plain text."""

import math
from collections.abc import Mapping

from stagedoor.protocol.shapes import Answer, Field, Question

_WANTED = {
    "text": "a text",
    "number": "a number",
    "integer": "a whole number",
    "boolean": "true or false",
    "one": "the value of one of its choices",
    "many": "a list of the values of its choices, each once",
}


def check_answers(question: Question, answers: Mapping[str, Answer]) -> None:
    """Raise `ValueError`, with the cause."""
    names = [field.name for field in question.fields]
    if unknown := answers.keys() - set(names):
        raise ValueError(f"the question has no field {min(unknown)!r}; it has: {', '.join(names) or 'none'}")
    for field in question.fields:
        check_answer(field, answers.get(field.name))


def check_answer(field: Field, answer: Answer | None) -> None:
    """Raise `ValueError`, with the cause."""
    if answer is None:
        if field.required:
            raise ValueError(f"`{field.title}` needs an answer")
        return
    if not _is_of_kind(field, answer):
        raise ValueError(f"`{field.title}` takes {_WANTED[field.kind]}")
    size = len(answer) if isinstance(answer, str | list) else answer
    unit = {"text": " characters", "many": " of its choices"}.get(field.kind, "")
    if field.minimum is not None and size < field.minimum:
        raise ValueError(f"`{field.title}` takes at least {field.minimum}{unit}")
    if field.maximum is not None and size > field.maximum:
        raise ValueError(f"`{field.title}` takes at most {field.maximum}{unit}")


def question_text(question: Question) -> str:
    lines = [question.text, question.url or ""]
    for field in question.fields:
        lines.append(": ".join(filter(None, (field.title, field.description))))
        lines += [": ".join(filter(None, (f"- {each.title}", each.description))) for each in field.choices]
    return "\n".join(filter(None, lines))


def answers_text(question: Question, answers: Mapping[str, Answer]) -> str:
    return "\n".join(
        f"{field.title}: {answer_text(field, answers[field.name])}"
        for field in question.fields
        if field.name in answers
    )


def answer_text(field: Field, answer: Answer) -> str:
    if isinstance(answer, bool):
        return "yes" if answer else "no"
    titles = {choice.value: choice.title for choice in field.choices}
    values = answer if isinstance(answer, list) else [str(answer)]
    return ", ".join(titles.get(value, value) for value in values)


def _is_of_kind(field: Field, answer: Answer) -> bool:
    values = {choice.value for choice in field.choices}
    if isinstance(answer, list):
        return field.kind == "many" and len(values.intersection(answer)) == len(answer)
    if isinstance(answer, str):
        return field.kind == "text" or (field.kind == "one" and answer in values)
    if isinstance(answer, bool):
        return field.kind == "boolean"
    if isinstance(answer, int):
        return field.kind in ("integer", "number") and abs(answer) < 2**53
    return field.kind == "number" and math.isfinite(answer)
