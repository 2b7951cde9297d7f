"""Where a typed line goes. The first rule that fits wins."""

import re

from msgspec import Struct

from stagedoor.protocol.shapes import Route

_FLAGS = re.IGNORECASE | re.ASCII
# A dot or a colon ends a word only before a gap, so `next.js` and `wait::until` are names.
_WORD_END = r"(?:[.,;:!?]++(?:\s|\Z)|\.{3}|[…—，。！？：；、]|[ \t]++(?:[!?]++|--?|[–—])(?:\s|\Z))"
_ALONE = rf"(?=[ \t]*+(?:[\r\n]|\Z)|{_WORD_END})"
_INTERRUPT = re.compile(rf"\s*+(stop|wait|nope|no|wrong|cancel|abort|undo){_ALONE}", _FLAGS)
_QUEUE = re.compile(
    rf"\s*+((?:then|afterwards|after +this|after +that|once +that)(?=\s|\Z|{_WORD_END})"
    rf"|(?:next|later){_ALONE})",
    _FLAGS,
)
# "no", "wrong" and "undo" tell the agent something, so they are passed on.
_ONLY_STOPS = re.compile(r"(?:stop|cancel|abort|[\s.,!…。！])*+", _FLAGS)
_LINE_BREAK = re.compile("[\n\r\v\f\x85\u2028\u2029]")


class Routed(Struct, frozen=True):
    route: Route
    reason: str
    text: str
    bare_stop: bool = False  # an interrupt with nothing to say


def route(text: str, explicit: Route | None = None) -> Routed:
    """Route a message, in time linear in its length. An explicit route leaves the text as it is."""
    chosen, reason, rest = (explicit, "the sender chose the route", text) if explicit else _by_rules(text)
    return Routed(chosen, reason, rest, chosen == "interrupt" and bool(_ONLY_STOPS.fullmatch(rest)))


def _by_rules(text: str) -> tuple[Route, str, str]:
    if text.startswith(("\\$", "\\!", "\\>", "\\+")):
        return "steer", f"the backslash makes `{text[1]}` plain text", text[1:]
    if text.startswith("$ ") and (command := _one_line(text[2:])):
        return "shell", "starts with `$ `", command
    if text.startswith("!"):
        return "interrupt", "starts with `!`", text[1:].lstrip()
    if text.startswith("> ") and (line := _one_line(text[2:])):
        return "queue", "starts with `> `", line
    if text.startswith("+ ") and (rest := text[2:].lstrip()):
        return "steer", "starts with `+ `", rest
    if word := _INTERRUPT.match(text):
        return "interrupt", f'starts with "{word[1].lower()}"', text
    if word := _QUEUE.match(text):
        return "queue", f'starts with "{" ".join(word[1].lower().split())}"', text
    return "steer", "plain text", text


def _one_line(text: str) -> str:
    """The text without its indent and final line end, or nothing if it has several lines."""
    line = text.rstrip("\r\n")
    return "" if _LINE_BREAK.search(line) else line.lstrip()
