"""Globs and .gitignore rules. They run on `regex`, which can time out and lets other threads run."""

import codecs
import os
import re
from collections.abc import Iterable
from itertools import groupby

import regex
from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

from stagedoor.actors.workspace.changes import Refusal

MAX_ALTERNATIVES = 256
MATCH_SECONDS = 1

_BRACES = re.compile(r"(?<!\\)\{([^{}]*,[^{}]*)\}")
_BRACKET = re.compile(r"(?<!\\)\[")
_TRAILING_SPACES = re.compile(r"(?<!\\) +\Z")
_FINAL_STARS = re.compile(r"(?<![^/])\*\*?(?=/?\Z)")
_CLASSES = {"digit": "0-9", "lower": "a-z", "upper": "A-Z", "alpha": "a-zA-Z", "alnum": "a-zA-Z0-9"}
_NEGATED_SET = re.compile(r"(?<!\\)\[\^(?!/\])")


class Rules:
    """The rules of one ignore file. As in git they match bytes, and a senseless line is passed over."""

    def __init__(self, data: bytes, *, fold_case: bool) -> None:
        text = data.removeprefix(codecs.BOM_UTF8).decode("ascii", "surrogateescape")
        lines = (_TRAILING_SPACES.sub("", line.removesuffix("\r")) for line in reversed(text.split("\n")))
        rules = (line for line in lines if line and not line.startswith("#"))
        self._runs = []  # neighbours of one sign are matched at once, the last first
        for negated, run in groupby(rules, lambda line: line.startswith("!")):
            patterns = [line.removeprefix("!") for line in run]
            names = _AnyOf(("/" + one for one in patterns if "/" not in one[:-1]), fold_case=fold_case)
            paths = _AnyOf((one for one in patterns if "/" in one[:-1]), fold_case=fold_case)
            self._runs.append((not negated, names, paths))

    def verdict(self, path: str) -> bool | None:
        """Whether the last rule that names this very entry ignores it. A folder's path ends in a slash."""
        if not path.isascii():
            path = os.fsencode(path).decode("ascii", "surrogateescape")
        name = path[path.rfind("/", 0, -1) + 1 :]
        for ignores, names, paths in self._runs:
            if names.matches(name) or paths.matches(path):
                return ignores
        return None


class Glob:
    """A glob in .gitignore's syntax, with `{a,b}`, that may be relative to any of `bases`."""

    def __init__(self, bases: Iterable[str], glob: str) -> None:
        self._bases = set(bases)
        self._negated = glob.startswith("!")
        glob = glob.removeprefix("!")
        whole = glob[1:] if glob.startswith("./") else glob
        globs, ahead = [], [whole]
        while ahead:
            one = ahead.pop()
            if found := _BRACES.search(one):
                ahead += [one[: found.start()] + part + one[found.end() :] for part in found[1].split(",")]
            else:
                globs.append(one)
            if len(globs) + len(ahead) > MAX_ALTERNATIVES:
                raise Refusal("bad_pattern", f"The glob has more than {MAX_ALTERNATIVES} alternatives.")
        # Brackets and braces also stand for themselves, as in the real path `app/[id]/page.tsx`.
        literal = (_BRACKET.sub(r"\\\g<0>", one) for one in (whole, *globs))
        self._globs = _AnyOf({*globs, *literal}, with_content=True)
        if not self._globs.pattern:
            raise Refusal(
                "bad_pattern", "The glob is not valid. Write one such as *.py or src/**/*.{ts,tsx}."
            )

    def selects(self, path: str) -> bool:
        relative = (path[len(base) :] for base in self._bases if path.startswith(base))
        return any(map(self._globs.matches, relative)) != self._negated


class _AnyOf:
    def __init__(self, globs: Iterable[str], *, fold_case: bool = False, with_content: bool = False) -> None:
        globs = list(globs)
        sources = "|".join(filter(None, map(_translate, globs)))
        whole = f"(?:{sources})" + "(?:(?<=/).+)?" * with_content
        flags = regex.DOTALL | (regex.IGNORECASE if fold_case else 0)
        self.pattern = regex.compile(whole, flags, cache_pattern=False) if sources else None
        # Handing over the GIL costs more than a plain match does.
        self._may_be_slow = any(glob.count("*") > 3 for glob in globs)

    def matches(self, path: str) -> bool:
        return bool(
            self.pattern and self.pattern.fullmatch(path, timeout=MATCH_SECONDS, concurrent=self._may_be_slow)
        )


def _translate(glob: str) -> str | None:
    # pathspec's short forms for final stars match a part of a path, not the whole.
    glob = _FINAL_STARS.sub(lambda stars: "?*" if stars[0] == "*" else "**/?*", glob)
    for name, members in _CLASSES.items():  # which pathspec lacks
        glob = glob.replace(f"[:{name}:]", members)
    source: str | None
    try:
        source, _ = GitIgnoreSpecPattern.pattern_to_regex("\\" * glob.startswith(("#", "!")) + glob)
        if source is not None:
            source = _NEGATED_SET.sub("(?!/)[^", source)
        if source is not None and "[" in glob:
            regex.compile(source, cache_pattern=False)  # so that a bad set spoils no other rule
    except (ValueError, regex.error):
        return None
    return source
