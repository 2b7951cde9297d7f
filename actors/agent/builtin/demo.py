"""The demo's agent. It follows a script, with no model, through the real tools.

It keeps no state: each turn starts from what the files hold, and reports what they hold afterwards.
"""

import re
from collections.abc import Sequence

import msgspec
import trio

from stagedoor.actors.agent.builtin.sample import (
    FIXES,
    SOURCE_PATH,
    TEST_COMMAND,
    TEST_PATH,
    TEST_SOURCE,
    Fix,
)
from stagedoor.actors.agent.history import AssistantEntry, Call, ResultEntry
from stagedoor.actors.agent.interface import Turn
from stagedoor.protocol.text import shorten
from stagedoor.protocol.tools import Edit, EditFile, ReadFile, RunShell, Tool, WriteFile

PIECE_SECONDS = 0.02  # the pace at which the script "types"
MAX_QUOTED_CHARS = 1200

_LABEL = "**Scripted demo.** No model is running: I follow a fixed script, but the tools and files are real."
_READS = (ReadFile(path=SOURCE_PATH), ReadFile(path=TEST_PATH))
_TEST = RunShell(command=TEST_COMMAND)
_REAL_AGENT = "For a real agent, set `ANTHROPIC_API_KEY` or `OPENAI_API_KEY` and run `stagedoor serve DIR`."


class ScriptedAgent:
    def __init__(self, *, draft: bool) -> None:
        self._draft = draft

    async def run(self, turn: Turn) -> str:
        await turn.take_input()
        source, tests = await _step(turn, f"{_LABEL} Whatever you type, I look at `{SOURCE_PATH}`.", _READS)
        if source.failed:
            return await _end(turn, f"I could not read it, so my script ends here.\n\n{_quote(source.text)}")
        fixes = [fix for fix in FIXES if fix.old_text in source.text]
        if not fixes and not tests.failed:
            again = "Discard or undo" if self._draft else "Undo"
            return await _end(
                turn, f"My script has nothing left to propose. {again} a change to see it again."
            )
        work = _in_draft if self._draft else _step_by_step
        return await _end(turn, await work(turn, fixes, adds_tests=tests.failed))


async def _step_by_step(turn: Turn, fixes: Sequence[Fix], *, adds_tests: bool) -> str:
    advice = "Accept, reject, keep only some hunks, or add a note. Nothing that waits for you is on disk yet."
    proposal = f"## What I would change\n\n{_list(fixes, adds_tests=adds_tests)}\n\n{advice}"
    results = await _step(turn, proposal, _writes(fixes, adds_tests=adds_tests))
    source, tests = await _step(turn, _told(results), _READS)
    state = _state(fixes, source, tests)
    if tests.failed:
        return f"{state}\n\nSend any message, and I propose what is missing again."
    (run,) = await _step(turn, f"{state}\n\nNow the tests.", [_TEST])
    return _verdict(run)


async def _in_draft(turn: Turn, fixes: Sequence[Fix], *, adds_tests: bool) -> str:
    """It leaves one fault for the tests to find, to show that the person never sees the broken version."""
    first, later = (fixes[:-1], fixes[-1:]) if len(fixes) > 1 else (fixes, ())
    plan = f"I work in a draft, so nothing reaches your disk yet.\n\n{_list(first, adds_tests=adds_tests)}"
    *written, run = await _step(turn, plan, [*_writes(first, adds_tests=adds_tests), _TEST])
    if later:
        found = (
            "The tests did not run. I know of one more fault." if run.failed else "One more fault is left."
        )
        text = f"{found}\n\n{_list(later, adds_tests=False)}"
        edited, run = await _step(turn, text, [*_writes(later, adds_tests=False), _TEST])
        written.append(edited)
    if refused := [result for result in written if result.failed]:
        return f"Not all of my changes are in the draft.\n\n{_quote(refused[0].text)}"
    advice = "Review the draft when you like: accept all of it or some hunks, or discard it."
    return f"{_verdict(run)}\n\n{advice}"


def _writes(fixes: Sequence[Fix], *, adds_tests: bool) -> list[Tool]:
    writes: list[Tool] = []
    if fixes:
        writes.append(EditFile(path=SOURCE_PATH, edits=[Edit(f.old_text, f.new_text) for f in fixes]))
    if adds_tests:
        writes.append(WriteFile(path=TEST_PATH, content=TEST_SOURCE))
    return writes


def _list(fixes: Sequence[Fix], *, adds_tests: bool) -> str:
    lines = [f"- `{fix.function}` {fix.problem}." for fix in fixes]
    if adds_tests:
        lines.append(f"- There are no tests, so I add `{TEST_PATH}`.")
    return "\n".join(lines)


def _told(results: Sequence[ResultEntry]) -> str:
    quotes = "\n\n".join(_quote(result.text) for result in results)
    return f"This is what a model would now be told. A script cannot act on a note.\n\n{quotes}"


def _state(fixes: Sequence[Fix], source: ResultEntry, tests: ResultEntry) -> str:
    lines = []
    for fix in fixes:
        if all(line.strip() in source.text for line in fix.new_text.split("\n")):
            lines.append(f"- `{fix.function}` has my fix.")
        elif fix.old_text in source.text:
            lines.append(f"- `{fix.function}` is as it was.")
        else:
            lines.append(f"- `{fix.function}` has your version.")
    lines.append(f"- `{TEST_PATH}` {'is not there, so I run no tests' if tests.failed else 'is there'}.")
    return "## On disk now\n\n" + "\n".join(lines)


def _verdict(run: ResultEntry) -> str:
    if run.failed:
        verdict = "The tests did not run to their end."
    elif re.search(r"^OK$", run.text, re.MULTILINE):
        verdict = "The tests pass."
    else:
        verdict = "The tests do not pass. Send any message, and I propose what is missing again."
    return f"{verdict}\n\n{_quote(run.text)}"


def _quote(text: str) -> str:
    text = shorten(text.strip(), MAX_QUOTED_CHARS)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{text}\n{fence}"


async def _step(turn: Turn, text: str, tools: Sequence[Tool]) -> list[ResultEntry]:
    if await turn.take_input():
        text = f"I got your message, but a script cannot change course.\n\n{text}"
    await _say(turn, text)
    calls = []
    for tool in tools:
        op = turn.new_op()
        calls.append(Call(id=op, op=op, tool=tool.name, arguments=msgspec.json.encode(tool).decode()))
    turn.record(AssistantEntry(text=text, calls=calls))
    return await turn.call(calls)


async def _end(turn: Turn, text: str) -> str:
    text = f"{text}\n\nThat is the end of the script. {_REAL_AGENT}"
    await _say(turn, text)
    turn.record(AssistantEntry(text=text))
    return text


async def _say(turn: Turn, text: str) -> None:
    for piece in re.findall(r"(?:\S+\s*){1,4}", text):
        turn.stream("text", piece)
        await trio.sleep(PIECE_SECONDS)
