"""What the rules know of particular programs."""

import re
from collections.abc import Iterator

from stagedoor.actors.shell.rules.syntax import Words


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_WRAPPERS = _names(
    "builtin busybox caffeinate chrt command coproc doas env exec ionice nice nohup npx setsid stdbuf strace "
    "sudo taskset time timeout unshare uvx watch xargs"
)
_SHELLS = _names("ash bash dash fish ksh sh su zsh")
_FIND_ACTIONS = _names("-exec -execdir -ok -okdir")
_WRAPPER_SETTING = re.compile(r"\w+=.*|[\d.]+[smhd]?", re.DOTALL)

# "Always allow" covers any arguments only for what is listed here. All else is stored word for word.
_ANY_ARGUMENTS = _names(
    "basename cat cmp cut df diff dirname du echo eslint grep head jest jq ls mypy nl pwd pyright pytest "
    "readlink realpath stat tail tr true tsc uname vitest wc which whoami"
)
_SCRIPT_RUNNERS = _names("bun npm pnpm yarn")
_SUBCOMMANDS = {
    "git": _names("add blame commit describe diff log ls-files rev-parse shortlog show status"),
    "cargo": _names("bench build check clippy doc fmt test tree"),
    "go": _names("build doc fmt list test vet"),
    "pip": _names("freeze list show"),
    "ruff": _names("check format"),
    **dict.fromkeys(_SCRIPT_RUNNERS, _names("ls outdated test")),
}


def program(word: str) -> str:
    """Without its folder, and in lower case, since macOS finds `RM` too."""
    return word.rpartition("/")[2].lower()


def operands(words: Words, start: int) -> Iterator[int]:
    """Where the first operand from `start` on may be. A word after an option may be that option's value."""
    for index in range(start, len(words)):
        if not words[index].startswith("-"):
            yield index
            before = words[index - 1]
            if index == start or not before.startswith("-") or before == "--" or "=" in before:
                return


def command_starts(words: Words) -> list[int]:
    """Where a program may be named: first, and behind each wrapper."""
    starts = [0] if words else []
    wrapped = finding = False
    for index, word in enumerate(words):
        before = words[index - 1] if index else ""
        if finding and before in _FIND_ACTIONS:
            wrapped = True
        if before == "command" and word in ("-v", "-V"):
            wrapped = False
        if index and (not wrapped or word.startswith("-") or _WRAPPER_SETTING.fullmatch(word)):
            continue
        if index:
            starts.append(index)
        finding = finding or program(word) == "find"
        may_be_value = before.startswith("-") and before != "--" and before not in _FIND_ACTIONS
        wrapped = program(word) in _WRAPPERS or may_be_value
    return starts


def inner_script(words: Words, start: int) -> str | None:
    """The text that the program at `start` runs as a script of its own."""
    name = program(words[start])
    if name == "eval":
        return " ".join(words[start + 1 :])
    if name in _SHELLS:
        for index in range(start + 1, len(words)):
            if re.fullmatch(r"-[a-z]+", words[index]) and "c" in words[index]:
                return next((word for word in words[index + 1 :] if not word.startswith("-")), None)
    return None


def assigns(words: Words) -> bool:
    """Builtins that take a variable's name: they can set PATH, and they run `a[$(this)]`."""
    if words[0] in ("printf", "test", "["):
        return any(word.startswith("-v") for word in words)
    return words[0] in _names(
        "declare export getopts let local mapfile read readarray readonly typeset unset"
    )


def safe_prefix(words: Words) -> Words | None:
    """The first words, where they say enough about what the command does."""
    name = words[0].rpartition("/")[2]  # the prefix keeps the folder, as in `.venv/bin/pytest`
    if name in _ANY_ARGUMENTS:
        return words[:1]
    if len(words) > 1 and words[1] in _SUBCOMMANDS.get(name, ()):
        return words[:2]
    if len(words) > 2 and name in _SCRIPT_RUNNERS and words[1] == "run" and words[2][:1].isalpha():
        return words[:3]
    return None
