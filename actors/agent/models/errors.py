"""Why a model request failed, and so what may help."""

import re
from typing import Any, Literal

# transient: try again. overflow: send less. invalid: change the request.
# refused: the provider's filter objects to what was said. fatal: nothing helps.
Kind = Literal["transient", "overflow", "invalid", "refused", "fatal"]

_OVERFLOW = re.compile(
    r"context[ _](?:length|window|size|limit)|(?:prompt|input) is too long|maximum prompt length"
    r"|too many (?:input )?tokens|exceeds the maximum number of tokens|maximum model length",
    re.IGNORECASE,
)
_NO_CREDIT = re.compile(r"insufficient_quota|credit balance", re.IGNORECASE)
_FILTERED = re.compile(
    r"\b(?:invalid_prompt|content_filter|(?:bio|content|cyber|misalignment)_policy)|was flagged"
)
# Local servers report these with status 500.
_BAD_MEDIA = re.compile(r"\bimages?\b|mmproj|multimodal", re.IGNORECASE)
_BAD_REQUEST_CODE = re.compile(r"^invalid_|image|policy|mismatch")  # of a failed response
_STATUS_OF_TYPE = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
}


class ModelError(Exception):
    def __init__(self, kind: Kind, text: str, *, status: int = 0, retry_seconds: float | None = None) -> None:
        super().__init__(text)
        self.kind = kind
        self.text = text
        self.status = status
        self.retry_seconds = retry_seconds


def provider_error(body: Any, status: int = 0, retry_seconds: float | None = None) -> ModelError:
    """From an error response, or with no `status` from an error inside a stream."""
    if isinstance(body, list) and body:
        body = body[0]
    error = body.get("error") or body if isinstance(body, dict) else body
    details = error if isinstance(error, dict) else {}
    message = " ".join(str(details.get("message") or error).split())
    if isinstance(metadata := details.get("metadata"), dict) and "raw" in metadata:
        message += f" ({metadata['raw']})"  # a gateway's word from the provider behind it
    code, error_type = details.get("code"), str(details.get("type"))
    text = f"HTTP {status}: {message}".removesuffix(": ") if status else message
    if not status and isinstance(code, str) and _BAD_REQUEST_CODE.search(code):
        status = 400
    status = status or (code if isinstance(code, int) else _STATUS_OF_TYPE.get(error_type, 500))
    return ModelError(
        _kind(status, f"{message} {code} {error_type}"), text, status=status, retry_seconds=retry_seconds
    )


def _kind(status: int, words: str) -> Kind:
    if _NO_CREDIT.search(words):
        return "fatal"
    if status in (400, 403) and _FILTERED.search(words):
        return "refused"
    if status != 429 and _OVERFLOW.search(words):
        return "overflow"
    if status in (400, 413, 415, 422) or (status in (404, 500) and _BAD_MEDIA.search(words)):
        return "invalid"
    return "transient" if status in (408, 409, 429) or status >= 500 else "fatal"
