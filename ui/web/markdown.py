"""Markdown as a tree of plain data. HTML in it stays text, and an image is only a link."""

from collections.abc import Sequence
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.token import Token

from stagedoor.ui.web.highlight import highlight

# A string, or {tag, children, href?, start?, align?}; for a code block {tag, text, language, runs}, and for
# the box of a task {tag, done}.
Node = str | dict[str, Any]

_PARSER = MarkdownIt("commonmark", {"html": False, "linkify": True, "maxNesting": 100})
_PARSER.enable(["table", "strikethrough", "linkify"])
assert _PARSER.linkify
_PARSER.linkify.set({"fuzzy_link": False, "fuzzy_email": False})  # `setup.py` is a file, not a host
_TASKS = {"[ ] ": False, "[x] ": True, "[X] ": True}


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
            closed = stack.pop()
            if token.tag == "li":
                _mark_task(closed)
        else:
            stack[-1] += _leaf(token)
    return stack[0]


def _mark_task(item: list[Node]) -> None:
    line = item[0]["children"] if item and isinstance(item[0], dict) and item[0]["tag"] == "p" else item
    if line and isinstance(line[0], str) and line[0][:4] in _TASKS:
        line[:1] = [{"tag": "task", "done": _TASKS[line[0][:4]]}, line[0][4:]]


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
