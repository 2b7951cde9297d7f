"""The state folder: its lock, its tokens, and `server.json`."""

import fcntl
import os
import secrets
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from stagedoor.actors.workspace.disk import sync, sync_path
from stagedoor.protocol.commands.server import Tokens
from stagedoor.runtime.config import StartError

JOURNAL = "journal.sqlite"
WRITERS_SECONDS = 10


def new_token() -> str:
    return secrets.token_hex(24)


class State:
    """Held by one server at a time. The kernel frees the lock however that server ends."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.journal = folder / JOURNAL
        self.attachments = folder / "attachments"
        self.displaced = folder / "displaced"
        self.reserve = folder / "reserve"
        self.tokens = folder / "tokens.json"
        self._announcement = folder / "server.json"
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._lock = os.open(folder / "lock", os.O_CREAT | os.O_RDWR, 0o600)
        except OSError as error:
            raise StartError(f"cannot use {folder} for state: {error.strerror}") from error
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            os.close(self._lock)
            raise StartError(
                f"another Stagedoor server already uses the state {folder}{self._holder()}. "
                "Stop it, add this folder to it (run `stagedoor` there), or pass another --state."
            ) from None
        self._announcement.unlink(missing_ok=True)
        try:
            self.writers_lock = _wait_for_writers(folder / "writers.lock")
        except BaseException:
            os.close(self._lock)
            raise

    def load_tokens(self) -> Tokens:
        path = self.tokens
        try:
            tokens = msgspec.json.decode(path.read_bytes(), type=Tokens)
        except FileNotFoundError:
            tokens = Tokens(token=new_token(), agent_token=new_token())
            try:
                self.save_tokens(tokens)
            except OSError as error:
                raise StartError(f"cannot write {path}: {error.strerror}") from error
        except (OSError, msgspec.DecodeError) as error:
            raise StartError(f"cannot read {path} ({error}); delete it to get new tokens") from error
        if not tokens.token.strip() or not tokens.agent_token.strip():
            raise StartError(f"{path} holds an empty token; delete it to get new tokens")
        return tokens

    def save_tokens(self, tokens: Tokens) -> None:
        _write_private(self.tokens, msgspec.json.encode(tokens))

    def announce(self, url: str, tokens: Tokens) -> None:
        facts = {"url": url, "pid": os.getpid(), "token": tokens.token, "agent_token": tokens.agent_token}
        _write_private(self._announcement, msgspec.json.encode(facts))

    def close(self) -> None:
        self._announcement.unlink(missing_ok=True)
        os.close(self.writers_lock)
        os.close(self._lock)

    def _holder(self) -> str:
        try:
            facts = msgspec.json.decode(self._announcement.read_bytes())
            return f" (pid {facts['pid']}, {facts['url']})"
        except (OSError, KeyError, TypeError, msgspec.DecodeError):
            return ""


def _wait_for_writers(path: Path) -> int:
    """A killed server's I/O process outlives it for a moment, and must be gone before recovery begins."""
    try:
        lock = os.open(path, os.O_CREAT | os.O_RDWR, 0o600)
    except OSError as error:
        raise StartError(f"cannot use {path.parent} for state: {error.strerror}") from error
    deadline = time.monotonic() + WRITERS_SECONDS
    while time.monotonic() < deadline:
        with suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return lock
        time.sleep(0.01)
    os.close(lock)
    raise StartError(
        f"a process of the last server still holds {path}, and may be writing to a disk that hangs. "
        f"Start again when it has ended; `lsof {path}` names it."
    )


def _write_private(path: Path, data: bytes) -> None:
    temporary = path.with_suffix(".new")
    temporary.unlink(missing_ok=True)
    with open(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        file.write(data + b"\n")
        file.flush()
        sync(file.fileno())
    temporary.replace(path)
    with suppress(OSError):  # or a power cut could bring a retired token back
        sync_path(path.parent)
