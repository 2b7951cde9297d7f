"""What makes providers refuse a request. `model.py` holds every request to these rules."""

import hashlib
import io
import json
import re

NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


class Malformed(Exception):
    pass


def require(condition, message):
    if not condition:
        raise Malformed(message)


def check(request):
    require(request.body.get("model"), "model is required")
    require(request.body.get("input" if request.kind == "responses" else "messages"), "there is no message")
    {"anthropic": _check_anthropic, "openai": _check_openai, "responses": _check_responses}[request.kind](
        request
    )
    for media_type, data in request.media:
        if media_type == "application/pdf":
            require(data.startswith(b"%PDF-") and b"%%EOF" in data, "The PDF specified was not valid")
        else:
            _check_image(media_type, data)


def signature(body, position, thinking):
    """Binds thinking to its text and to all that came before the message at `position`."""
    before = json.dumps([body.get("system"), body.get("tools"), body["messages"][:position], thinking])
    return hashlib.sha256(re.sub(r', "cache_control": \{[^}]*\}', "", before).encode()).hexdigest()


def sealed(item_id):
    """The encrypted content of a reasoning item."""
    return hashlib.sha256(item_id.encode()).hexdigest()


def _check_image(media_type, data):
    from PIL import Image

    try:
        image = Image.open(io.BytesIO(data))
        image.load()
    except Exception:
        raise Malformed("Could not process image") from None
    require(image.get_format_mimetype() == media_type, f"The image does not match the type {media_type}")
    require(max(image.size) <= 8000, "An image dimension exceeds 8000 pixels")


def _check_openai(request):
    unanswered = []
    for message in request.body["messages"]:
        if message["role"] == "tool":
            require(message["tool_call_id"] in unanswered, "a tool message must answer a preceding call")
            require(message.get("content") is not None, "a tool message needs content")
            unanswered.remove(message["tool_call_id"])
            continue
        require(not unanswered, f"these tool_call_ids have no response: {unanswered}")
        require(message.get("tool_calls") != [], "tool_calls must not be empty")
        require(message.get("content") or message.get("tool_calls"), "a message needs content or calls")
        for call in message.get("tool_calls") or []:
            require(call.get("id") and call["id"] not in unanswered, "a call needs an id of its own")
            require(NAME.fullmatch(call["function"]["name"]), "invalid function name")
            require(_is_object(call["function"]["arguments"]), "arguments must be a JSON object")
            if "reasoned" in call["id"]:
                require(message.get("reasoning_content"), "reasoning_content must be passed back")
            unanswered.append(call["id"])
    require(not unanswered, f"these tool_call_ids have no response: {unanswered}")
    require(
        request.body["messages"][-1]["role"] != "assistant", "the last message must not be the assistant's"
    )


def _check_responses(request):
    """As the API is when it stores nothing."""
    items = request.body["input"]
    require("previous_response_id" not in request.body, "Previous response not found")
    unanswered, seen, reasoned = [], set(), False
    for item, following in zip(items, [*items[1:], {}], strict=True):
        kind = item.get("type", "message")
        if kind == "reasoning":
            require(item.get("encrypted_content"), f"Item with id '{item['id']}' not found")
            require(
                item["encrypted_content"] == sealed(item["id"]), "The encrypted content could not be verified"
            )
            followed = following.get("role") == "assistant" or following.get("type") in (
                "function_call",
                kind,
            )
            require(followed, "Item of type 'reasoning' was provided without its required following item")
            reasoned = True
        elif kind == "function_call":
            require(item["call_id"] and item["call_id"] not in seen, "a call needs a call_id of its own")
            require(NAME.fullmatch(item["name"]), "invalid function name")
            require(_is_object(item["arguments"]), "arguments must be a JSON object")
            require(
                reasoned or "reasoned" not in item.get("id", ""), "a function_call lacks the item before it"
            )
            seen.add(item["call_id"])
            unanswered.append(item["call_id"])
        elif kind == "function_call_output":
            require(item["call_id"] in unanswered, "No tool call found for function call output")
            unanswered.remove(item["call_id"])
            reasoned = False
        elif kind == "message":
            require(item["content"], "a message needs content")
            require(item["role"] == "assistant" or not unanswered, f"No tool output found for {unanswered}")
    require(not unanswered, f"No tool output found for {unanswered}")


def _is_object(text):
    try:
        return isinstance(json.loads(text), dict)
    except ValueError:
        return False


def _check_anthropic(request):
    body = request.body
    require(request.headers.get("anthropic-version"), "the anthropic-version header is required")
    require(body.get("max_tokens"), "max_tokens is required")
    require(body["messages"][0]["role"] == "user", "the first message must be the user's")
    require(body["messages"][-1]["role"] != "assistant", "this model does not support a prefill")
    require(json.dumps(body).count('"cache_control":') <= 4, "at most 4 blocks may have cache_control")
    unanswered, seen = [], set()
    for position, message in enumerate(body["messages"]):
        blocks = message["content"]
        require(blocks, f"messages.{position}: content must not be empty")
        blocks = [{"type": "text", "text": blocks}] if isinstance(blocks, str) else blocks
        answered = [block.get("tool_use_id") for block in blocks if block["type"] == "tool_result"]
        require(sorted(answered) == sorted(unanswered), "each tool_use needs one tool_result right after it")
        require(all(b["type"] == "tool_result" for b in blocks[: len(answered)]), "results must come first")
        unanswered = []
        for block in blocks:
            if block["type"] == "text":
                require(block["text"].strip(), "text blocks must contain non-whitespace text")
            elif block["type"] == "tool_result":
                require(block.get("content") or not block.get("is_error"), "an error needs content")
            elif block["type"] == "thinking":
                expected = signature(body, position, block["thinking"])
                require(block.get("signature") == expected, "Invalid `signature` in `thinking` block")
            elif block["type"] == "tool_use":
                require(
                    NAME.fullmatch(block["id"]) and block["id"] not in seen, "tool_use ids must be unique"
                )
                require(NAME.fullmatch(block["name"]), "invalid tool name")
                require(isinstance(block["input"], dict), "input must be an object")
                seen.add(block["id"])
                unanswered.append(block["id"])
