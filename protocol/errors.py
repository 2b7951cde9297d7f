"""Errors of a call. A tool's refusal is not one of these: it is a `failed` Outcome."""

from typing import Self

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
SERVER_ERROR = -32000

# The stable name in `error.data.code`: its JSON-RPC number, and what it means.
ERRORS: dict[str, tuple[int, str]] = {
    "parse_error": (PARSE_ERROR, "The frame is not JSON or MessagePack"),
    "invalid_request": (INVALID_REQUEST, "The frame is not one JSON-RPC 2.0 request"),
    "unknown_method": (METHOD_NOT_FOUND, "No such method"),
    "invalid_params": (INVALID_PARAMS, "A param is missing, unknown or of the wrong type"),
    "blank_id": (INVALID_PARAMS, "An id is empty or only white space"),
    "internal": (INTERNAL_ERROR, "An actor failed during the call; `op.wait` or a snapshot has the truth"),
    "unknown_chat": (SERVER_ERROR, "No such chat"),
    "unknown_op": (SERVER_ERROR, "No such operation in this chat"),
    "unknown_pending": (SERVER_ERROR, "No such approval waits in this chat"),
    "unknown_change": (SERVER_ERROR, "No such applied change in this chat"),
    "unknown_entry": (SERVER_ERROR, "No such message waits in this chat's queue"),
    "unknown_rule": (SERVER_ERROR, "No such stored rule"),
    "unknown_workspace": (SERVER_ERROR, "The server has no such workspace"),
    "bad_workspace": (SERVER_ERROR, "This folder cannot be added or removed; the message says why"),
    "unknown_agent": (SERVER_ERROR, "The server has no such agent"),
    "unknown_file": (SERVER_ERROR, "The draft does not change this path"),
    "stale_draft": (SERVER_ERROR, "Nothing was done; the draft has changed since this `version`"),
    "branch_exists": (SERVER_ERROR, "The repository already has a branch of this name"),
    "draft_failed": (SERVER_ERROR, "The draft cannot do this; the message says why"),
    "chat_busy": (SERVER_ERROR, "Nothing was done; wait for the chat's operations, or cancel them"),
    "no_agent": (SERVER_ERROR, "The chat has no agent to give a message to"),
    "option_refused": (SERVER_ERROR, "The agent has no such option or value, or it does not fit the chat"),
    "agent_failed": (SERVER_ERROR, "The chat's agent could not start or answer; the message says why"),
    "merge_not_applicable": (SERVER_ERROR, "This answer cannot carry these hunks or this text"),
    "op_reused": (SERVER_ERROR, "The id was used before with other arguments"),
    "too_large": (SERVER_ERROR, "A value is over its limit"),
    "forbidden": (SERVER_ERROR, "This token may not do that"),
    "overloaded": (SERVER_ERROR, "Nothing was done; try again later"),
    "shutting_down": (SERVER_ERROR, "Nothing was done; the server is stopping"),
    "still_running": (SERVER_ERROR, "The disk hangs and the write may still land; `op.wait` tells"),
    "journal_damaged": (SERVER_ERROR, "The stored state is damaged; the message gives the way out"),
    "backup_failed": (SERVER_ERROR, "No copy was made; the message says why"),
    "history_gone": (SERVER_ERROR, "The events past `after` are not kept; watch again without it"),
}


class RpcError(Exception):
    """A call was refused or failed. `code` is a key of `ERRORS`, or one that a newer server added."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code
        self.message = message

    @property
    def number(self) -> int:
        return ERRORS.get(self.code, (SERVER_ERROR, ""))[0]

    @classmethod
    def unknown(cls, what: str, name: str) -> Self:
        return cls(f"unknown_{what}", f"unknown {what} {name[:200]!r}")
