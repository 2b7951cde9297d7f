"""Structured logs: one record a line, with its fields, as text or as JSON."""

import json
import logging
import sys
from datetime import UTC, datetime

from stagedoor.protocol.text import visible

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "taskName"}


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        level, message = record.levelname.lower(), record.getMessage()
        fields = {name: value for name, value in vars(record).items() if name not in _STANDARD}
        trace = self.formatException(record.exc_info) if record.exc_info else None
        if self._as_json:
            head = {"time": time, "level": level, "logger": record.name, "message": message}
            return json.dumps({**head, **fields, **({"traceback": trace} if trace else {})}, default=str)
        pairs = "".join(f" {name}={json.dumps(value, default=str)}" for name, value in fields.items())
        line = f"{time} {level} {message}{pairs}".replace("\n", " ")
        return visible(f"{line}\n{trace}" if trace else line)


def log_to_stderr(*, as_json: bool) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Formatter(as_json))
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("stagedoor").setLevel(logging.INFO)
