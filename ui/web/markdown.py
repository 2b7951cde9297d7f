"""Markdown as a tree of plain data. HTML in it stays text, and an image is only a link."""

from collections.abc import Sequence
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.token import Token

from stagedoor.ui.web.highlight import highlight

# A string, or {tag, children, href?, start?, align?}, or for a code block {tag, text, language, runs}.
Node = str | dict[str, Any]

_PARSER = MarkdownIt("commonmark", {"html": False, "maxNesting": 100}).enable(["table", "strikethrough"])


def markdown_tree(text: str) -> list[Node]:
    return _nest(_PARSER.parse(text))


def _nest(tokens: Sequence[Token]) -> list[Node]:
    stack: list[list[Node]] = [[]]
    for token in tokens:
        if token.hidden:  # the paragraphs of a tight list
            continue
        if token.nesting > 0:
            children: list[Node] = []
            stack[-1].append({"tag": token.tag, "children": children, **_attributes(token)})
            stack.append(children)
        elif token.nesting < 0:
            stack.pop()
        else:
            stack[-1] += _leaf(token)
    return stack[0]


def _attributes(token: Token) -> dict[str, Any]:
    attributes: dict[str, Any] = {
        name: token.attrs[name] for name in ("href", "start") if name in token.attrs
    }
    if "style" in token.attrs:
        attributes["align"] = str(token.attrs["style"]).removeprefix("text-align:")
    return attributes


def _leaf(token: Token) -> list[Node]:
    match token.type:
        case "inline":
            return _nest(token.children or [])
        case "fence" | "code_block":
            text = token.content.removesuffix("\n")
            language = next(iter(token.info.split()), "")
            runs = highlight(text, language=language) if language else None
            return [{"tag": "pre", "text": text, "language": language, "runs": runs}]
        case "code_inline":
            return [{"tag": "code", "children": [token.content]}]
        case "image":
            return [{"tag": "a", "href": token.attrs["src"], "children": [token.content or "image"]}]
        case "softbreak" | "hardbreak" | "hr":
            return [{"tag": token.tag, "children": []}]
        case _:
            return [token.content] if token.content else []
