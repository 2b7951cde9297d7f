"""Answering an agent's question, one field at a time."""

import re
from collections.abc import Iterable
from contextlib import suppress

from stagedoor.protocol.commands.review import PendingResolve
from stagedoor.protocol.questions import answer_text, answers_text, check_answer, check_answers
from stagedoor.protocol.shapes import Answer, Field, Pending, Question
from stagedoor.ui.cli.failure import Failure
from stagedoor.ui.cli.printing import block, plain
from stagedoor.ui.cli.reviewing.dialogue import Dialogue, Quit, choose

_TRUTHS = {"y": True, "yes": True, "true": True, "n": False, "no": False, "false": False}
_FORMS = {"one": "a number", "many": "numbers, as in 1,3", "boolean": "y or n", "integer": "a whole number"}


async def answer_question(dialogue: Dialogue, pending: Pending, question: Question) -> PendingResolve | None:
    """None if the person skips it."""
    answers, note = await _fill_in(dialogue, question), None
    choices = {"y": "send these answers" if question.fields else "agree", "n": "decline to answer"}
    choices |= {"e": "answer again"} if question.fields else {}
    choices |= {"m": "add a note for the agent", "s": "skip it; it goes on waiting", "q": "quit"}
    while True:
        match await choose(dialogue, "Send the answers" if question.fields else "Agree", choices):
            case "y":
                try:
                    check_answers(question, answers)
                except ValueError as error:
                    dialogue.say([plain(f"{error}; e answers again", "red")])
                    continue
                return PendingResolve(
                    chat=pending.chat, id=pending.id, action="accept", answers=answers, note=note
                )
            case "n":
                return PendingResolve(chat=pending.chat, id=pending.id, action="reject", note=note)
            case "e":
                answers = await _fill_in(dialogue, question)
            case "m":
                note = (await dialogue.ask("Note for the agent:")).strip() or None
            case "s":
                return None
            case _:
                raise Quit


def given_answers(pending: Pending, pairs: Iterable[tuple[str, str]]) -> dict[str, Answer]:
    """From `--answer NAME=VALUE`. A field that is not named has its default."""
    if pending.question is None:
        raise Failure(f"--answer does not apply: {pending.id} is no question")
    fields = {field.name: field for field in pending.question.fields}
    answers = {name: field.default for name, field in fields.items() if field.default is not None}
    for name, typed in pairs:
        if name not in fields:
            raise Failure(f"the question has no field {name}; it has: {', '.join(fields) or 'none'}")
        try:
            answers[name] = _parse(fields[name], typed)
        except ValueError as error:
            raise Failure(str(error)) from None
    return answers


async def _fill_in(dialogue: Dialogue, question: Question) -> dict[str, Answer]:
    answers = {}
    for field in question.fields:
        if (answer := await _ask(dialogue, field)) is not None:
            answers[field.name] = answer
    if answers:
        dialogue.say(block(answers_text(question, answers), "green", first="  "))
    return answers


async def _ask(dialogue: Dialogue, field: Field) -> Answer | None:
    empty = "leaves it out" if field.default is None else f"for {answer_text(field, field.default)}"
    hints = ", ".join(filter(None, (_FORMS.get(field.kind), f"Enter {empty}")))
    while typed := (await dialogue.ask(f"{field.title} ({hints}):")).strip():
        try:
            return _parse(field, typed)
        except ValueError as error:
            dialogue.say([plain(str(error), "red")])
    return field.default


def _parse(field: Field, typed: str) -> Answer:
    """Raises `ValueError`, with the cause."""
    answer: Answer = typed
    if field.kind == "one":
        answer = _choice(field, typed)
    elif field.kind == "many":
        whole = any(typed == choice.title for choice in field.choices)
        words = [typed] if whole else re.split(r"[, ]+" if re.fullmatch(r"[\d, ]+", typed) else ",", typed)
        answer = list(dict.fromkeys(_choice(field, word) for word in words if word.strip()))
    elif field.kind == "boolean":
        answer = _TRUTHS.get(typed.lower(), typed)
    elif field.kind != "text":
        with suppress(ValueError):
            answer = int(typed) if re.fullmatch(r"[+-]?\d+", typed) else float(typed)
    check_answer(field, answer)
    return answer


def _choice(field: Field, typed: str) -> str:
    """A number is the one that the list shows, also where the titles are numbers."""
    numbered = {str(number): choice.value for number, choice in enumerate(field.choices, 1)}
    named = {
        name.casefold(): choice.value for choice in field.choices for name in (choice.title, choice.value)
    }
    if (value := (named | numbered).get(typed.strip().casefold())) is None:
        raise ValueError(f"`{field.title}` takes a number from 1 to {len(numbered)}, or a choice's title")
    return value
