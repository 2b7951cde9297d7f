"""Reading a command, with tree-sitter-bash.

The grammar and bash disagree in corners (a carriage return, a backslash before a newline). So `plain_parts`,
on which a command may run unasked, also checks each token and all that lies between two.
"""

import functools
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tree_sitter import Language, Node

Words = tuple[str, ...]

# No possessive quantifiers: Python 3.11.2 matches them wrongly.
_PIECE = re.compile(r"""'([^']*)'|"((?:[^"\\]|\\.)*)"|\\(.)|([^'"\\]+)""", re.DOTALL)
_QUOTED_ESCAPE = re.compile(r'\\([$`"\\])|\\\n')
# No `$` or backquote that bash would act on, no glob, no control character outside quotes.
_LITERAL = re.compile(
    r"""(?:'[^']*'|"(?:[^"\\$`]|\\.|\$(?=["|)/ ]))*"|\\[^\n]|[^\x00-\x20\x7f'"\\$`*?\[;&|<>()])+""",
    re.DOTALL,
)
_EXPANDS = re.compile(r"^[~#]|[=:]~|^[^{]*\{(?:(?!,|\.\.).)*(?:,|\.\.).*\}")
_HARMLESS_REDIRECT = re.compile(r"[12]?>&[12]|(?:[12&]?>>?|<)[ \t]*/dev/null")
_GAP = re.compile(r"(?:[ \t\n]|(?<=[ \t])\\\n)*")
_GROUPS = frozenset({"program", "list", "pipeline", "subshell", "redirected_statement", "command"})
_OPERATORS = frozenset({";", "&", "&&", "||", "|", "|&", "(", ")"})
_WORDS = frozenset({"command_name", "word", "number", "string", "raw_string", "concatenation"})
_KEYWORD = re.compile(
    r"[!{}]|]]|case|coproc|do|done|elif|else|esac|fi|for|function|if|in|select|then|time|until|while"
)
_NESTING = (b"$(", b"`", b"<(", b">(", b"${")
_NESTED_WORD_BYTES = 256
# The grammar's scanner indexes a C table by code point, and `{1` before U+10FFFF is a segmentation fault.
_TO_ASCII = bytes(range(128)) + b"x" * 128


def unquote(word: str) -> str:
    """A word without its quotes. Expansions stay as they are written."""

    def piece(match: re.Match[str]) -> str:
        single, double, escaped, bare = match.groups()
        return _QUOTED_ESCAPE.sub(r"\1", double) if double else single or escaped or bare or ""

    return _PIECE.sub(piece, word)


def is_literal(word: str) -> bool:
    """Whether bash would only take the quotes off."""
    return bool(_LITERAL.fullmatch(word)) and not _EXPANDS.search(_PIECE.sub(lambda m: m[4] or "_", word))


@functools.cache
def _language() -> "Language":
    import tree_sitter_bash
    from tree_sitter import Language

    return Language(tree_sitter_bash.language())


class Script:
    def __init__(self, text: str) -> None:
        from tree_sitter import Parser

        self._source = text.encode(errors="replace")
        self._sound = "\0" not in text and self._source.decode() == text
        self._root = Parser(_language()).parse(self._source.translate(_TO_ASCII)).root_node

    def plain_parts(self) -> list[Words] | None:
        """The words of each simple command, or None if the script does anything besides running them."""
        if self._root.has_error or not self._sound:
            return None
        parts: list[list[str]] = [[]]
        position, previous = 0, ""
        for kind, start, end in self._tokens():
            gap, text = self._text(position, start), self._text(start, end)
            if not _GAP.fullmatch(gap) or (previous and not gap and not _may_touch(previous, kind)):
                return None
            if "\n" in gap.replace("\\\n", ""):
                parts.append([])
            elif previous == "comment" and kind != "end":
                return None
            words = parts[-1]
            if kind == "word":
                if not is_literal(text) or (not words and ("=" in text or _KEYWORD.fullmatch(text))):
                    return None
                words.append(unquote(text))
            elif kind == "redirect":
                if not (words or previous in (")", "redirect")) or not _HARMLESS_REDIRECT.fullmatch(text):
                    return None
            elif kind in _OPERATORS and text == kind and not (kind == "(" and words):
                parts.append([])
            elif kind != "end" and (kind != "comment" or "\n" in text):
                return None
            position, previous = end, kind
        return [tuple(words) for words in parts if words]

    def all_parts(self) -> Iterator[Words]:
        """The words of every simple command, however deep, as far as they can be told."""
        late: dict[int, list[Node]] = {}  # words after a redirection, by where their command ends
        stack = [self._root]
        while stack:
            node = stack.pop()
            stack += reversed(node.children)
            if node.type == "redirected_statement" and (body := node.child_by_field_name("body")):
                for redirect in node.children_by_field_name("redirect"):
                    words = redirect.children_by_field_name("destination")[1:]
                    late.setdefault(body.end_byte, []).extend(words)
            elif node.type == "command":
                words = [*node.children_by_field_name("name"), *node.children_by_field_name("argument")]
                yield tuple(map(self._word, words + late.pop(node.end_byte, [])))
            elif node.type in ("declaration_command", "unset_command"):
                yield tuple(map(self._word, node.children))

    def _tokens(self) -> Iterator[tuple[str, int, int]]:
        stack = [self._root]
        while stack:
            node = stack.pop()
            if node.type in _GROUPS:
                stack += reversed(node.children)
            elif node.type == "file_redirect" and (words := node.children_by_field_name("destination")):
                yield "redirect", node.start_byte, words[0].end_byte
                stack += reversed(words[1:])  # the grammar takes later arguments for more destinations
            else:
                yield "word" if node.type in _WORDS else node.type, node.start_byte, node.end_byte
        yield "end", len(self._source), len(self._source)

    def _word(self, node: "Node") -> str:
        start, end = node.start_byte, node.end_byte
        # Reading each level of a deep nest whole would take quadratic time.
        nested = node.type != "raw_string" and any(self._source.find(s, start, end) >= 0 for s in _NESTING)
        if nested and end - start > _NESTED_WORD_BYTES:
            end = start + _NESTED_WORD_BYTES
        return unquote(re.sub(r"^\$(?=['\"])", "", self._text(start, end)))

    def _text(self, start: int, end: int) -> str:
        return self._source[start:end].decode(errors="replace")


def _may_touch(left: str, right: str) -> bool:
    """Whether two tokens with nothing between them are two for bash as well."""
    if right == "end":
        return True
    if left in _OPERATORS:
        return right == "word" or (left == ")" and right in _OPERATORS) or (left, right) == (";", ")")
    return right in _OPERATORS and right != "("
