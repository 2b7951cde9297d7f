"""A message's attachments: found, typed, checked against the limits and stored."""

import hashlib
import os
from collections.abc import Sequence

from msgspec import Struct

from stagedoor.actors.chat.conversation import sources
from stagedoor.actors.chat.conversation.content import SNIFF_BYTES, sniff
from stagedoor.actors.chat.conversation.pasted import MAX_PATH_CHARS, Span, find_paths
from stagedoor.actors.chat.conversation.store import save
from stagedoor.actors.workspace.secrets import is_secret
from stagedoor.actors.workspace.text import encoding
from stagedoor.protocol.commands.conversation import Attach
from stagedoor.protocol.limits import KIB, MIB, Limits, base64_size
from stagedoor.protocol.shapes import Attachment
from stagedoor.protocol.text import clean, shorten
from stagedoor.runtime.paths import is_under

MAX_SOURCE_BYTES = 64 * MIB  # one file, before it is shrunk
MAX_READ_BYTES = 512 * MIB  # all files of one message, the dropped ones too
MAX_NAME_CHARS = 255


class Prepared(Struct, frozen=True):
    attachments: list[Attachment]
    attachment_only: bool  # the text says nothing besides


def prepare(
    text: str,
    explicit: Sequence[Attach],
    *,
    root: str,
    hidden: Sequence[str],
    limits: Limits,
    store: str | None,
) -> Prepared:
    """The pasted attachments, then the explicit ones. What is refused stays in place, with `dropped`.

    Blocks. What goes to the model is durable under `store` on return.
    """
    message = _Message(os.path.realpath(root), hidden, limits, store)
    attachments = []
    prose, position = "", 0
    for path, span in find_paths(text, sources.is_image_or_pdf):
        attachments.append(message.add(Attach(path=path, allow_outside=True), span))
        prose += text[position : span[0]]
        position = span[1]
    attachments += [message.add(attach, None) for attach in explicit]
    return Prepared(attachments, bool(attachments) and not (prose + text[position:]).strip())


class _Dropped(Exception):
    pass


class _Message:
    """The attachments of one message, and what they have used of its limits."""

    def __init__(self, root: str, hidden: Sequence[str], limits: Limits, store: str | None) -> None:
        self._root = root
        self._hidden = hidden
        self._limits = limits
        self._store = store
        self._count = 0
        self._base64_bytes = 0
        self._read_bytes = 0

    def add(self, attach: Attach, span: Span | None) -> Attachment:
        name = attach.name or os.path.basename((attach.path or "").rstrip("/")) or "attachment"
        attachment = Attachment(
            name=shorten(clean(name), MAX_NAME_CHARS),
            kind="binary",
            media_type="application/octet-stream",
            sha256="",
            size=0,
            source="pasted" if span else "upload" if attach.path is None else "path",
            span=span,
        )
        try:
            if attach.path is not None and attach.data is None:
                data = self._read(attachment, attach.path, attach.allow_outside)
            elif attach.data is not None and attach.path is None:
                data = attach.data
                _describe(attachment, data, [name])
            else:
                raise _Dropped("an attachment needs either `path` or `data`")
            self._admit(attachment, data)
        except (_Dropped, sources.Unreadable) as reason:
            attachment.dropped = str(reason)
        except OSError as error:  # a symlink changed as it was followed
            attachment.dropped = f"cannot be read: {error.strerror}"
        return attachment

    def _read(self, attachment: Attachment, path: str, allow_outside: bool) -> bytes:
        attachment.path = shorten(clean(path), MAX_PATH_CHARS)
        if not path or "\0" in path or len(path) > MAX_PATH_CHARS:
            raise _Dropped("not a valid path")
        real = os.path.realpath(os.path.join(self._root, os.path.expanduser(path)))
        inside = is_under(real, [self._root])
        if is_under(real, self._hidden):
            raise _Dropped("it is part of the server's state or config")
        if not inside and not allow_outside:
            raise _Dropped("it is outside the workspace; confirm with `allow_outside`")
        attachment.path = clean(os.path.relpath(real, self._root) if inside else real)

        if os.path.isdir(real):
            listing = sources.list_folder(real, self._limits.directory_entries)
            attachment.kind, attachment.media_type = "directory", "inode/directory"
            _measure(attachment, listing)
            return listing
        data, attachment.size = sources.read_start(real, SNIFF_BYTES)
        attachment.kind, attachment.media_type = sniff(data)
        if attachment.size > MAX_SOURCE_BYTES:
            raise _Dropped(f"its {_amount(attachment.size)} are over {_amount(MAX_SOURCE_BYTES)}")
        if self._read_bytes + attachment.size > MAX_READ_BYTES:
            raise _Dropped(f"the message's files are over {_amount(MAX_READ_BYTES)} in all")
        data, _ = sources.read_start(real, attachment.size)
        self._read_bytes += len(data)
        _describe(attachment, data, [clean(path), clean(real)])
        return data

    def _admit(self, attachment: Attachment, data: bytes) -> None:
        limits = self._limits
        if attachment.kind == "secret":
            raise _Dropped("it holds credentials, which never go to a model")
        if attachment.kind == "binary":
            raise _Dropped(f"a model cannot read {attachment.media_type}")
        if not data:
            raise _Dropped("it is empty")
        if self._count >= limits.attachments_per_message:
            raise _Dropped(f"a message may have {limits.attachments_per_message} attachments")

        if attachment.kind == "image":
            data = self._fit_image(attachment, data)
            _check_base64(data, limits.image_base64_bytes, "an image")
        elif attachment.kind == "pdf":
            _check_base64(data, limits.pdf_base64_bytes, "a PDF")
        elif len(data) > limits.text_attachment_bytes:
            allowed = _amount(limits.text_attachment_bytes)
            raise _Dropped(f"its {_amount(len(data))} are over the {allowed} for a text")
        else:
            data = (encoding.sniff(data) or encoding.UTF_8).show(data).encode()
        if self._base64_bytes + base64_size(len(data)) > limits.request_base64_bytes:
            allowed = _amount(limits.request_base64_bytes)
            raise _Dropped(f"with the others it is over the {allowed} of base64 for a request")

        _measure(attachment, data)
        if self._store is not None:
            try:
                save(self._store, attachment.sha256, data)
            except OSError as error:
                raise _Dropped(f"cannot be stored: {error.strerror}") from error
        self._count += 1
        self._base64_bytes += base64_size(len(data))

    def _fit_image(self, attachment: Attachment, data: bytes) -> bytes:
        from stagedoor.actors.chat.conversation import images

        try:
            return images.fit(data, attachment.media_type, self._limits.image_edge_pixels)
        except images.Unfit as reason:
            raise _Dropped(str(reason)) from reason


def _describe(attachment: Attachment, data: bytes, names: Sequence[str]) -> None:
    attachment.kind, attachment.media_type = sniff(data)
    _measure(attachment, data)
    if any(is_secret(name, data) for name in dict.fromkeys(names)):
        attachment.kind = "secret"


def _measure(attachment: Attachment, data: bytes) -> None:
    attachment.size, attachment.sha256 = len(data), hashlib.sha256(data).hexdigest()


def _check_base64(data: bytes, limit_bytes: int, what: str) -> None:
    if limit_bytes == 0:
        raise _Dropped(f"this agent's model does not take {what}")
    if (size := base64_size(len(data))) > limit_bytes:
        raise _Dropped(f"its {_amount(size)} of base64 are over the {_amount(limit_bytes)} for {what}")


def _amount(size: int) -> str:
    if size >= MIB:
        return f"{size / MIB:.4g} MiB"
    return f"{size / KIB:.4g} KiB" if size >= KIB else f"{size} bytes"
