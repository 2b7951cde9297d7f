"""How every agent is told of an attachment."""

from stagedoor.protocol.shapes import Attachment

EMPTY_MESSAGE = "(an empty message)"  # providers refuse one with no content


def is_media(attachment: Attachment) -> bool:
    return attachment.kind in ("image", "pdf")


def label_of(attachment: Attachment) -> str:
    return attachment.path or attachment.name


def as_text(attachment: Attachment, data: bytes) -> str:
    label = label_of(attachment)
    return f"[Attachment {label}]\n{data.decode(errors='replace')}\n[End of {label}]"


def as_left_out(attachment: Attachment, reason: str | None) -> str:
    """With no `reason`, its data is gone."""
    return f"[Attachment {label_of(attachment)} is left out: {reason or 'it is no longer stored'}.]"
