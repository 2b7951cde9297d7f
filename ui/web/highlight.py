"""Syntax colours as runs of characters, which the page lays over its own copy of the text."""

from functools import cache, lru_cache
from posixpath import basename

from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name, get_lexer_for_filename
from pygments.token import _TokenType
from pygments.util import ClassNotFound

# A length in UTF-16 units, as JavaScript counts, and a colour's name; plain text has the name "".
Run = tuple[int, str]

# The first that holds a token names its colour.
COLOURS = {
    "Comment.Preproc": "keyword",
    "Comment": "comment",
    "Keyword.Constant": "constant",
    "Keyword.Type": "type",
    "Keyword": "keyword",
    "Operator.Word": "keyword",
    "Literal.String": "string",
    "Literal.Number": "constant",
    "Name.Function": "function",
    "Name.Decorator": "function",
    "Name.Class": "type",
    "Name.Exception": "type",
    "Name.Tag": "type",
    "Name.Builtin": "constant",
    "Name.Constant": "constant",
    "Name.Attribute": "constant",
    "Generic.Heading": "function",
    "Generic.Subheading": "function",
    "Generic.Inserted": "inserted",
    "Generic.Deleted": "deleted",
}


def highlight(text: str, *, path: str = "", language: str = "") -> list[list[Run]] | None:
    """The runs of each line, where only a line feed ends one. None for an unknown language."""
    lexer = _lexer(basename(path), language)
    if lexer is None:
        return None
    source = text + "\n"  # many lexers need a last line feed
    # Unprocessed, since `get_tokens` rewrites line endings and would shift the runs.
    tokens = [(kind, value) for _, kind, value in lexer.get_tokens_unprocessed(source)]
    if "".join(value for _, value in tokens) != source:
        return None
    lines: list[list[Run]] = [[]]
    for kind, value in tokens:
        colour = _colour(kind)
        for index, piece in enumerate(value.split("\n")):
            if index:
                lines.append([])
            if piece:
                line, length = lines[-1], len(piece.encode("utf-16-le")) // 2
                if line and line[-1][1] == colour:
                    length += line.pop()[0]
                line.append((length, colour))
    return lines[:-1]


@lru_cache(256)
def _lexer(name: str, language: str) -> Lexer | None:
    try:
        return get_lexer_by_name(language) if language else get_lexer_for_filename(name)
    except ClassNotFound:
        return None


@cache
def _colour(kind: _TokenType) -> str:
    return next((colour for name, colour in COLOURS.items() if f"{kind}.".startswith(f"Token.{name}.")), "")
