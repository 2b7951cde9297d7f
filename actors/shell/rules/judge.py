"""Allow and deny rules for commands.

A pattern is words, quoted as in a shell. `git log` matches a command that starts with them, and
`rm -r build $` one that has exactly those before the `$`.
"""

import functools
import re
import shlex
from collections.abc import Sequence
from typing import Literal, NamedTuple

from msgspec import Struct

from stagedoor.actors.shell.rules import programs
from stagedoor.actors.shell.rules.syntax import Script, Words, is_literal, unquote
from stagedoor.protocol.text import clean, shorten
from stagedoor.runtime.workers import run_in_worker

MAX_PATTERN_CHARS = 4096
# How far the search for a denied program goes: behind wrappers in one command, and in scripts within it.
_MAX_STARTS = 64
_MAX_INNER_LENGTHS = 8
# Broken syntax can take the parser quadratic time, during which it holds the interpreter's lock.
_IN_PROCESS_CHARS = 1000
_WORKER_CPU_SECONDS = 3
_PATTERN_WORD = re.compile(r"""(?:'[^']*'|"(?:[^"\\]|\\.)*"|\\.|[^ \t])+""", re.DOTALL)


class Verdict(Struct, frozen=True):
    decision: Literal["allow", "deny", "ask"]
    rule: str | None = None  # the deny pattern that matched
    suggested: list[str] = []  # what "always allow" would store
    unchecked: bool = False  # it was too tangled to search for what is denied, so it is held in every mode


class _Pattern(NamedTuple):
    words: Words
    exact: bool

    def allows(self, words: Words) -> bool:
        return self.words == (words if self.exact else words[: len(self.words)])

    def denies(self, words: Words, start: int) -> bool:
        """Wider than `allows`: options may stand anywhere, so `git push -f` finds `git -C x push up -f`."""
        wanted, given = self.words[1:], words[start + 1 :]
        if self.exact:
            return wanted == given
        positions = {0}
        for word in wanted:
            if not word.startswith("-"):
                positions = {
                    i + 1 for at in positions for i in programs.operands(given, at) if given[i] == word
                }
                positions = set(sorted(positions)[:_MAX_STARTS])
            elif not any(option == word or option.startswith(f"{word}=") for option in given):
                return False
        return bool(positions)


def check_pattern(pattern: str) -> None:
    """Raise `ValueError`, with the cause, if this is no pattern."""
    _parse(pattern)


def judge(command: str, allow: Sequence[str], deny: Sequence[str]) -> Verdict:
    """Decide by the rules, which must have passed `check_pattern`. Blocks while it parses."""
    # The parser keeps here-documents in a fixed buffer, so those too stay out of the server's process.
    if len(command) <= _IN_PROCESS_CHARS and command.count("<") < 2:
        return _judge(command, allow, deny)
    work = functools.partial(_judge, command, list(allow), list(deny))
    try:
        return run_in_worker(work, cpu_seconds=_WORKER_CPU_SECONDS, alone=True)
    except Exception:  # however the parser failed, a person decides
        return Verdict("ask", unchecked=bool(deny))


def allows_word_for_word(command: str, allow: Sequence[str]) -> bool:
    """Whether the rules that leave no argument open are enough to allow it. Blocks."""
    exact = [rule for rule in allow if _parse(rule).exact]
    return bool(exact) and judge(command, exact, []).decision == "allow"


def _judge(command: str, allow: Sequence[str], deny: Sequence[str]) -> Verdict:
    script = Script(command)
    parts = script.plain_parts()
    if deny and (verdict := _search_denied(command, script, parts or [], deny)):
        return verdict
    if not parts or any(map(programs.assigns, parts)):
        return Verdict("ask")
    by_program: dict[str, list[_Pattern]] = {}
    for pattern in map(_parse, allow):
        by_program.setdefault(pattern.words[0], []).append(pattern)
    missing = [
        p for p in dict.fromkeys(parts) if not any(rule.allows(p) for rule in by_program.get(p[0], ()))
    ]
    if not missing:
        return Verdict("allow")
    suggested = list(dict.fromkeys(map(_suggest, missing)))
    storable = all(words[0] for words in missing) and max(map(len, suggested)) <= MAX_PATTERN_CHARS
    return Verdict("ask", suggested=suggested if storable else [])


def _search_denied(command: str, script: Script, plain: list[Words], deny: Sequence[str]) -> Verdict | None:
    """`deny` at a match, `ask` if there was too much to search, and otherwise None."""
    by_program: dict[str, list[str]] = {}
    for rule in deny:
        by_program.setdefault(programs.program(_parse(rule).words[0]), []).append(rule)
    parts = [*plain, *script.all_parts()]
    if "\\\n" in command:  # bash joins the lines even within a word, and the grammar does not
        parts += Script(command.replace("\\\n", "")).all_parts()
    seen: set[Words] = set()
    room_chars, whole = _MAX_INNER_LENGTHS * len(command), True
    for words in parts:
        if words in seen:
            continue
        seen.add(words)
        starts = programs.command_starts(words)
        whole = whole and len(starts) <= _MAX_STARTS
        for start in starts[:_MAX_STARTS]:
            for rule in by_program.get(programs.program(words[start]), ()):
                if _parse(rule).denies(words, start):
                    return Verdict("deny", rule)
            if inner := programs.inner_script(words, start):
                room_chars -= len(inner)
                if room_chars >= 0:
                    parts += Script(inner).all_parts()
    return None if whole and room_chars >= 0 else Verdict("ask", unchecked=True)


def _suggest(words: Words) -> str:
    prefix = programs.safe_prefix(words)
    return shlex.join(prefix) if prefix else f"{shlex.join(words)} $"


@functools.lru_cache(maxsize=8192)
def _parse(pattern: str) -> _Pattern:
    def refuse(cause: str) -> ValueError:
        return ValueError(f"the rule `{shorten(clean(pattern), 80)}` {cause}")

    if len(pattern) > MAX_PATTERN_CHARS:
        raise refuse(f"is longer than {MAX_PATTERN_CHARS} characters")
    if "\0" in pattern or clean(pattern) != pattern:
        raise refuse("holds a NUL or a lone surrogate")
    words = _PATTERN_WORD.findall(pattern)
    exact = words[-1:] == ["$"]
    if exact:
        words.pop()
    for word in words:
        if is_literal(word):
            continue
        if "*" in word:
            raise refuse("has a `*`, but there are no wildcards: `git log` matches all that starts so")
        raise refuse(
            f"must be the plain words of one command, and `{shorten(word, 40)}` is not one: "
            "close its quotes, or quote its special characters"
        )
    if not words or not unquote(words[0]):
        raise refuse("names no program")
    if re.match(r"\w+=", words[0]):
        raise refuse("starts with an assignment, and a command with one always asks")
    return _Pattern(tuple(map(unquote, words)), exact)
