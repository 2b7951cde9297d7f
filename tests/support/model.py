"""A scripted model server on loopback. It speaks OpenAI's chat completions and responses, and Anthropic's
messages, over real HTTP, and answers a malformed history with 400, as the providers do.

    with ModelServer() as model:
        model.script(Reply(calls=[call("read_file", path="a")]), Reply("Done."))
        server = serve(model.config("anthropic"))    # an agent named "model"; or point one at model.url
        ...
        assert "Done." in model.requests[-1].text and not model.refusals

Each request takes the next step: a `Reply`, `Failure` or `Raw`, or a function from the `Request` to one.
After the last step, `model.default` answers. A `Reply` with `hold=Gate()` stops after its text, or with
`hold_in_arguments` inside its last call, until `gate.open()`. The server runs in threads, so it serves
sync and async tests alike.
"""

import base64
import itertools
import json
import re
import select
import socket
import threading
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.model_rules import Malformed, check, sealed, signature

KINDS = ("openai", "responses", "anthropic")
_ROUTES = dict(zip(KINDS, ("/v1/chat/completions", "/v1/responses", "/v1/messages"), strict=True))


class Gate:
    def __init__(self):
        self.reached = False
        self.abandoned = False  # the client hung up while it was held
        self.opened = False

    def open(self):
        self.opened = True


@dataclass
class Reply:
    text: str = ""
    calls: list = field(default_factory=list)
    reasoning: str = ""
    cut_off: bool = False
    refusal: str = ""  # it ends in one, with this explanation where the API has any
    input_tokens: int = 100
    cached_tokens: int = 0
    hold: Gate | None = None
    hold_in_arguments: bool = False
    break_off: bool = False  # hang up after the text


@dataclass
class Failure:
    status: int
    message: str = "scripted failure"
    headers: dict = field(default_factory=dict)
    code: str | None = None


@dataclass
class Raw:
    """Sent as it is, one HTTP chunk an item. A dict becomes an event."""

    items: list
    content_type: str = "text/event-stream"


def call(tool, /, **args):
    """For `Reply.calls`. For broken arguments, give the pair `(tool, text)` yourself.

    The Responses API has namespaces of tools: name one as `add in notes`.
    """
    return tool, json.dumps(args)


def table(kind):
    """The keys of an `[agents.NAME]` table that choose this kind."""
    return {"kind": "openai", "api": "responses"} if kind == "responses" else {"kind": kind}


def overflow(kind):
    if kind == "anthropic":
        return Failure(400, "prompt is too long: 210000 tokens > 200000 maximum")
    return Failure(
        400, "This model's maximum context length is 128000 tokens.", code="context_length_exceeded"
    )


@dataclass
class Request:
    kind: str
    path: str
    headers: dict
    body: dict
    client_port: int

    @property
    def messages(self):
        """The input of a response is put in the shape of chat completions."""
        if self.kind != "responses":
            return self.body["messages"]
        messages = [{"role": "system", "content": self.body.get("instructions")}]
        for item in self.body["input"]:
            role, content = item.get("role", "tool"), item.get("output") or item.get("content")
            if isinstance(content, list):
                content = [{**part, "type": "text"} if "text" in part else part for part in content]
            if item.get("type", "message") in ("message", "function_call_output"):
                messages.append({"role": role, "content": content})
        return messages

    @property
    def blocks(self):
        """Each `(role, block)` of the messages, with plain text as a text block."""
        return [
            (message["role"], block)
            for message in self.messages
            for block in (
                [{"type": "text", "text": message["content"]}]
                if isinstance(message.get("content"), str)
                else message.get("content") or []
            )
        ]

    def said(self, role):
        return "\n".join(b["text"] for r, b in self.blocks if r == role and b["type"] == "text")

    @property
    def system(self):
        return self.said("system") or json.dumps(self.body.get("system"), ensure_ascii=False)

    @property
    def results(self):
        tool_results = [block.get("content") for _, block in self.blocks if block["type"] == "tool_result"]
        return tool_results or [b["text"] for role, b in self.blocks if role == "tool" and "text" in b]

    @property
    def text(self):
        """All that was said, and all results."""
        return "\n".join([self.said("user"), self.said("assistant"), *map(str, self.results)])

    @property
    def tools(self):
        return [tool.get("function", tool).get("name") for tool in self.body.get("tools", [])]

    @property
    def media(self):
        """Each image and PDF, as `(media type, bytes)`."""
        found = []
        inner = [b["content"] for _, b in self.blocks if isinstance(b.get("content"), list)]
        for block in itertools.chain((block for _, block in self.blocks), *inner):
            if block["type"] in ("image", "document"):
                found.append((block["source"]["media_type"], block["source"]["data"]))
            elif block["type"] in ("image_url", "file", "input_image", "input_file"):
                fields = block.get(block["type"], block)
                url = fields.get("url") or fields.get("image_url") or fields["file_data"]
                found.append(tuple(url.removeprefix("data:").split(";base64,")))
        return [(media_type, base64.b64decode(data)) for media_type, data in found]


class ModelServer(ThreadingHTTPServer):
    daemon_threads = True
    request_queue_size = 512

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}/v1"
        self.requests = []  # those that were well formed
        self.refusals = []  # why the others were not
        self.default = Reply("done")
        self.steps = deque()
        self.ids = itertools.count(1)
        self.connections = []

    def script(self, *steps):
        self.steps.extend(steps)

    def config(self, kind="openai", name="model", extra=""):
        keys = table(kind) | {"base_url": self.url, "model": "scripted"}
        return "".join([f"[agents.{name}]\n", *(f'{k} = "{v}"\n' for k, v in keys.items()), f"{extra}\n"])

    def hang_up(self):
        """Close every open connection."""
        for connection in self.connections:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def server_bind(self):  # the inherited one looks up the host's name
        self.socket.bind(self.server_address)
        self.server_port = self.socket.getsockname()[1]

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.hang_up()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *args):
        pass

    def handle(self):
        self.server.connections.append(self.connection)
        with suppress(OSError):
            super().handle()

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        route = self.path.partition("?")[0]
        self.kind = next((kind for kind, end in _ROUTES.items() if route.endswith(end)), None)
        if self.kind is None:
            return self.fail(Failure(404, f"no such path: {route}"))
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(self.kind, self.path, headers, body, self.client_address[1])
        try:
            check(request)
        except Malformed as reason:
            self.server.refusals.append(str(reason))
            return self.fail(Failure(400, str(reason)))
        try:
            step = self.server.steps.popleft()
        except IndexError:
            step = self.server.default
        self.server.requests.append(request)
        step = step(request) if callable(step) else step
        if isinstance(step, Failure):
            self.fail(step)
        elif isinstance(step, Raw):
            self.stream(step.items, step.content_type)
        else:
            self.stream(events(step, request, self.server.ids), "text/event-stream")

    def fail(self, failure):
        error = {"type": "invalid_request_error" if failure.status == 400 else "api_error"}
        error |= {"message": failure.message} | ({"code": failure.code} if self.kind != "anthropic" else {})
        data = json.dumps({"type": "error", "error": error}).encode()
        self.send_response(failure.status)
        headers = {"content-type": "application/json", "content-length": len(data), **failure.headers}
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def stream(self, items, content_type):
        self.send_response(200)
        self.send_header("content-type", content_type)
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        for item in items:
            if isinstance(item, Gate):
                self.wait(item)
                continue
            if item is None:
                raise ConnectionAbortedError
            if isinstance(item, dict):
                name = f"event: {item['type']}\n" if "type" in item else ""
                item = f"{name}data: {json.dumps(item)}\n\n".encode()
            self.wfile.write(b"%x\r\n%b\r\n" % (len(item), item))
        self.wfile.write(b"0\r\n\r\n")

    def wait(self, gate):
        gate.reached = True
        hang_up = select.poll()
        hang_up.register(self.connection, select.POLLIN)
        while not gate.opened:
            if hang_up.poll(5):
                gate.abandoned = True
                raise ConnectionAbortedError


def events(reply, request, ids):
    """Each event as a dict, among the gates and the raw bytes."""
    by_kind = {"openai": _openai_events, "responses": _responses_events, "anthropic": _anthropic_events}
    return by_kind[request.kind](reply, request, ids)


def _pieces(text):
    return re.findall(r"\s*\S+|\s+", text)


def _after_text(reply):
    if reply.hold and not reply.hold_in_arguments:
        yield reply.hold
    if reply.break_off:
        yield None


def _arguments(reply, number, event):
    arguments = reply.calls[number][1]
    yield event(arguments[: len(arguments) // 2])
    if reply.hold_in_arguments and number == len(reply.calls) - 1:
        yield reply.hold
    yield event(arguments[len(arguments) // 2 :])


def _openai_events(reply, request, ids):
    base = {"id": f"chatcmpl-{next(ids)}", "object": "chat.completion.chunk", "created": 1}
    base["model"] = request.body["model"]

    def chunk(finish_reason=None, **delta):
        return {**base, "choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}

    yield chunk(role="assistant", content="")
    yield from (chunk(reasoning_content=piece) for piece in _pieces(reply.reasoning))
    yield from (chunk(content=piece) for piece in _pieces(reply.text))
    yield from _after_text(reply)
    for n, (tool, _) in enumerate(reply.calls):
        call_id = f"call_{'reasoned_' if reply.reasoning else ''}{next(ids)}"
        function = {"name": tool, "arguments": ""}
        yield chunk(tool_calls=[{"index": n, "id": call_id, "type": "function", "function": function}])
        yield from _arguments(
            reply, n, lambda piece, n=n: chunk(tool_calls=[{"index": n, "function": {"arguments": piece}}])
        )
    yield from (chunk(refusal=piece) for piece in _pieces(reply.refusal))
    yield chunk("length" if reply.cut_off else "tool_calls" if reply.calls else "stop")
    if request.body.get("stream_options", {}).get("include_usage"):
        usage = {"prompt_tokens": reply.input_tokens, "completion_tokens": 10}
        usage["total_tokens"] = reply.input_tokens + 10
        usage["prompt_tokens_details"] = {"cached_tokens": reply.cached_tokens}
        yield {**base, "choices": [], "usage": usage}
    yield b"data: [DONE]\n\n"


def _responses_events(reply, request, ids):
    output, numbers = [], itertools.count()
    response = {"id": f"resp_{next(ids)}", "object": "response", "created_at": 1, "output": []}
    response |= {
        "model": request.body["model"],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
    }

    def event(name, **fields):
        return {"type": f"response.{name}", "sequence_number": next(numbers), **fields}

    def item(start, end, inner):
        """`inner` has the name and the fields of each event between the two."""
        place = {"output_index": len(output)}
        yield event("output_item.added", item=start, **place)
        for each in inner:
            is_event = isinstance(each, tuple)
            yield event(each[0], item_id=start["id"], **place, **each[1]) if is_event else each
        output.append(start | end)
        yield event("output_item.done", item=output[-1], **place)

    def message(part, field, **fields):
        start = {"type": "message", "id": f"msg_{next(ids)}", "role": "assistant", "content": []}
        start |= {"status": "in_progress", "phase": "commentary" if reply.calls else "final_answer"}
        inner = [("content_part.added", {"content_index": 0, "part": part | {field: ""}})]
        for piece in _pieces(part[field]):
            inner.append((f"{part['type']}.delta", {"content_index": 0, "delta": piece, **fields}))
        return item(start, {"status": "completed", "content": [part]}, inner)

    yield event("created", response=response | {"status": "in_progress"})
    if reply.reasoning:
        start = {
            "type": "reasoning",
            "id": f"rs_{next(ids)}",
            "summary": [],
            "encrypted_content": "unfinished",
        }
        end = {"summary": [{"type": "summary_text", "text": reply.reasoning}]}
        deltas = [
            ("reasoning_summary_text.delta", {"summary_index": 0, "delta": p})
            for p in _pieces(reply.reasoning)
        ]
        yield from item(start, end | {"encrypted_content": sealed(start["id"])}, deltas)
    if reply.text:
        yield from message(
            {"type": "output_text", "text": reply.text, "annotations": []}, "text", logprobs=[]
        )
    yield from _after_text(reply)
    for n, (tool, arguments) in enumerate(reply.calls):
        start = {"type": "function_call", "call_id": f"call_{next(ids)}", "name": tool, "arguments": ""}
        if " in " in tool:
            start["name"], start["namespace"] = tool.split(" in ")
        start["id"] = f"fc_{'reasoned_' if reply.reasoning else ''}{next(ids)}"
        deltas = _arguments(reply, n, lambda piece: ("function_call_arguments.delta", {"delta": piece}))
        yield from item(start, {"arguments": arguments}, deltas)
    if reply.refusal:
        yield from message({"type": "refusal", "refusal": reply.refusal}, "refusal")
    usage = {"input_tokens": reply.input_tokens, "output_tokens": 10, "total_tokens": reply.input_tokens + 10}
    usage["input_tokens_details"] = {"cached_tokens": reply.cached_tokens, "cache_write_tokens": 0}
    usage["output_tokens_details"] = {"reasoning_tokens": 0}
    status = "incomplete" if reply.cut_off else "completed"
    details = {"reason": "max_output_tokens"} if reply.cut_off else None
    ending = {"status": status, "output": output, "usage": usage, "incomplete_details": details}
    yield event(status, response=response | ending)


def _anthropic_events(reply, request, ids):
    indexes = itertools.count()

    def block(start, deltas):
        index = next(indexes)
        yield {"type": "content_block_start", "index": index, "content_block": start}
        for delta in deltas:
            is_delta = isinstance(delta, dict)
            yield {"type": "content_block_delta", "index": index, "delta": delta} if is_delta else delta
        yield {"type": "content_block_stop", "index": index}

    usage = {"input_tokens": reply.input_tokens - reply.cached_tokens, "output_tokens": 1}
    usage["cache_read_input_tokens"] = reply.cached_tokens
    message = {"id": f"msg_{next(ids)}", "type": "message", "role": "assistant", "content": []}
    yield {"type": "message_start", "message": {**message, "model": request.body["model"], "usage": usage}}
    yield {"type": "ping"}
    if reply.reasoning:
        deltas = [{"type": "thinking_delta", "thinking": piece} for piece in _pieces(reply.reasoning)]
        signed = signature(request.body, len(request.body["messages"]), reply.reasoning)
        deltas.append({"type": "signature_delta", "signature": signed})
        yield from block({"type": "thinking", "thinking": "", "signature": ""}, deltas)
    if reply.text:
        deltas = [{"type": "text_delta", "text": piece} for piece in _pieces(reply.text)]
        yield from block({"type": "text", "text": ""}, deltas)
    yield from _after_text(reply)
    for n, (tool, _) in enumerate(reply.calls):
        deltas = _arguments(reply, n, lambda piece: {"type": "input_json_delta", "partial_json": piece})
        yield from block({"type": "tool_use", "id": f"toolu_{next(ids)}", "name": tool, "input": {}}, deltas)
    stop_reason = "max_tokens" if reply.cut_off else "tool_use" if reply.calls else "end_turn"
    delta = {"stop_reason": stop_reason}
    if reply.refusal:
        delta = {"stop_reason": "refusal", "stop_details": {"type": "refusal", "explanation": reply.refusal}}
    yield {"type": "message_delta", "delta": delta, "usage": {"output_tokens": 10}}
    yield {"type": "message_stop"}
