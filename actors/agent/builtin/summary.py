"""Replacing a history that no longer fits by a summary."""

from collections.abc import Awaitable, Callable, Sequence

from stagedoor.actors.agent.attached import is_media
from stagedoor.actors.agent.history import AssistantEntry, Entry, ResultEntry, SummaryEntry, UserEntry
from stagedoor.actors.agent.models.errors import ModelError

FULL_FRACTION = 0.8  # of the context window
CHARS_PER_TOKEN = 4
MEDIA_TOKENS = 3000
MAX_RESULT_CHARS = 4000  # of one tool call or result, as the summariser sees it
MIN_TRANSCRIPT_CHARS = 1500

SYSTEM = """\
Summarise this transcript of a person's work with a coding agent. The agent will go on from your summary \
alone. Give: the current request, in the person's words; their standing wishes and notes; which changes \
landed and which were rejected or undone; facts learnt about the code, with paths; and what is left to do. \
Be brief. Write only the summary."""


def is_nearly_full(history: Sequence[Entry], context_tokens: int) -> bool:
    return estimate_tokens(history) >= context_tokens * FULL_FRACTION


def estimate_tokens(history: Sequence[Entry], *, counted: bool = True) -> int:
    """By the provider's last count, if it is to be `counted`, and an estimate of what came since."""
    tokens = 0
    for entry in reversed(history):
        if counted and isinstance(entry, AssistantEntry) and entry.used_tokens:
            tokens += entry.used_tokens
            break
        chars = len(entry.text)
        if isinstance(entry, AssistantEntry):
            chars += sum(len(call.arguments) for call in entry.calls)
        elif isinstance(entry, UserEntry | ResultEntry):
            sent = [each for each in entry.attachments if not each.dropped]
            chars += sum(each.size for each in sent if not is_media(each))
            tokens += sum(MEDIA_TOKENS for each in sent if is_media(each))
        tokens += chars // CHARS_PER_TOKEN
    return tokens


async def write(
    older: Sequence[Entry], context_tokens: int, ask: Callable[[str], Awaitable[str]]
) -> tuple[str, int]:
    """`older` in the model's words, or nothing; and how much of a transcript the model took.

    `ask` sends a transcript to the model.
    """
    transcript = _transcript(older)
    max_chars = min(len(transcript), int(context_tokens * CHARS_PER_TOKEN * 0.6))
    while True:
        max_chars = max(max_chars, MIN_TRANSCRIPT_CHARS)
        try:
            return await ask(_clip(transcript, max_chars)), max_chars
        except ModelError as error:
            if error.kind == "refused":
                return "", max_chars
            if error.kind not in ("overflow", "invalid") and error.status != 500:
                raise
            if max_chars == MIN_TRANSCRIPT_CHARS:
                return "", max_chars
            # The real window may be smaller than the config says.
            max_chars //= 2 if error.kind == "overflow" else 4


def with_newest(text: str, unanswered: Sequence[UserEntry], *, goes_on: bool) -> SummaryEntry:
    """`text`, then `unanswered` as it is."""
    if unanswered:
        newest = "\n\n".join(each.text for each in unanswered)
        return SummaryEntry(text=f"{text}\n\n[The newest messages follow, word for word.]\n\n{newest}")
    advice = "Go on with the work. " * goes_on + "Read a file again before you change it."
    return SummaryEntry(text=f"{text}\n\n[{advice}]")


def excerpt(older: Sequence[Entry], unanswered: Sequence[UserEntry], fitting_chars: int) -> SummaryEntry:
    """What one turn makes do with, where there is no summary. Half the room is left for its work."""
    max_chars = max(fitting_chars // 2, MIN_TRANSCRIPT_CHARS)
    return with_newest(_clip(_transcript(older), max_chars), unanswered, goes_on=True)


def _transcript(history: Sequence[Entry]) -> str:
    return "\n\n".join(map(_transcribe, history))


def _transcribe(entry: Entry) -> str:
    if isinstance(entry, UserEntry):
        return f"Person: {entry.text}" + "".join(f"\n(attached {each.name})" for each in entry.attachments)
    if isinstance(entry, ResultEntry):
        return f"Result: {_clip(entry.text, MAX_RESULT_CHARS)}"
    if isinstance(entry, SummaryEntry):
        return f"Earlier: {entry.text}"
    calls = (f"\nCall: {call.tool} {_clip(call.arguments, MAX_RESULT_CHARS)}" for call in entry.calls)
    return f"Agent: {entry.text}{''.join(calls)}"


def _clip(text: str, max_chars: int) -> str:
    """The start, which has the task, and more of the end, which has the state of the work."""
    if len(text) <= max_chars:
        return text
    head = max_chars // 3
    return f"{text[:head]}\n[... left out ...]\n{text[head - max_chars :]}"
