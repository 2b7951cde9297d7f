"""Globs and .gitignore rules. They run on `regex`, which can time out and lets other threads run."""

import re
from typing import NamedTuple

import regex
from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

from stagedoor.actors.workspace.changes import Refusal

MAX_ALTERNATIVES = 256
MATCH_SECONDS = 1

_BRACES = re.compile(r"(?<!\\)\{([^{}]*,[^{}]*)\}")


class Rule(NamedTuple):
    base: str  # the folder that it is relative to, with a final slash
    pattern: regex.Pattern[str]
    positive: bool
    may_be_slow: bool  # handing over the GIL costs more than a plain match does


def parse_rules(base: str, text: str) -> list[Rule]:
    """The rules of an ignore file. As in git, a line that makes no sense is passed over."""
    return [rule for line in text.split("\n") if (rule := _rule(base, line.removesuffix("\r")))]


def parse_glob(bases: list[str], glob: str) -> list[Rule]:
    """A glob in .gitignore's syntax, with `{a,b}`, that may be relative to any of `bases`."""
    globs, ahead = [], [glob.replace("./", "/", 1) if glob.startswith("./") else glob]
    while ahead:
        one = ahead.pop()
        if found := _BRACES.search(one):
            ahead += [one[: found.start()] + option + one[found.end() :] for option in found[1].split(",")]
        else:
            globs.append("\\" + one if one.startswith("#") else one)
        if len(globs) + len(ahead) > MAX_ALTERNATIVES:
            raise Refusal("bad_pattern", f"The glob has more than {MAX_ALTERNATIVES} alternatives.")
    rules = [rule for base in bases for one in globs if (rule := _rule(base, one))]
    if not rules:
        raise Refusal("bad_pattern", "The glob is not valid. Write one such as *.py or src/**/*.{ts,tsx}.")
    return rules


def selects(glob: list[Rule], path: str) -> bool:
    return any(_match(rule, path) for rule in glob) == glob[0].positive


def is_ignored(rules: list[Rule], path: str) -> bool:
    """The last rule that names this very entry decides. A folder's path ends in a slash."""
    for rule in reversed(rules):
        found = _match(rule, path)
        # A rule that matched at an inner slash names a parent, which has had its own verdict.
        if found and (not found.lastindex or found.end(found.lastindex) == len(found.string)):
            return rule.positive
    return False


def _match(rule: Rule, path: str) -> regex.Match[str] | None:
    if not path.startswith(rule.base):
        return None
    return rule.pattern.search(path[len(rule.base) :], timeout=MATCH_SECONDS, concurrent=rule.may_be_slow)


def _rule(base: str, line: str) -> Rule | None:
    if line.endswith("/**"):
        line += "/*"  # what is in the folder, and not the folder itself
    elif line.removeprefix("!") in ("*/", "**/", "**/*/"):
        line = "!" * line.startswith("!") + "?*/"  # the short forms would match at a path's first slash
    try:
        source, positive = GitIgnoreSpecPattern.pattern_to_regex(line)
        return (
            None if source is None else Rule(base, regex.compile(source), bool(positive), line.count("*") > 3)
        )
    except (ValueError, regex.error):
        return None
