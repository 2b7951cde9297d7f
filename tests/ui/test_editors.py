"""`stagedoor acp` as a process, driven by the ACP SDK's client while another connection watches the chat."""

import asyncio
import base64
import json
import os
import subprocess
import threading
from contextlib import asynccontextmanager

import acp
import pytest
from acp import schema

from tests.support.media import image
from tests.support.model import Failure, Gate, Reply, call
from tests.support.server import STAGEDOOR
from tests.support.wire import eventually
from tests.ui.helpers import BOTH, FIRST, OLD

SENT_TO_EDITORS = {
    "session/update": schema.SessionNotification,
    "session/request_permission": schema.RequestPermissionRequest,
    "elicitation/create": schema.CreateFormSessionElicitationRequest,
    "$/cancel_request": schema.CancelRequestNotification,
}


class Question:
    def __init__(self, tool_call, options):
        self.call = tool_call.model_dump(by_alias=True, exclude_none=True)
        self.options = {option.option_id: option.kind for option in options}
        self.future = asyncio.get_running_loop().create_future()

    def answer(self, option):
        outcome = {"outcome": "selected", "optionId": option} if option else {"outcome": "cancelled"}
        self.future.get_loop().call_soon_threadsafe(self.future.set_result, {"outcome": outcome})


class Editor:
    """The SDK runs only on asyncio, so it has a thread."""

    def __init__(self):
        self.questions = []
        self.received = []
        self._seen_questions = 0

    async def request_permission(self, session_id, tool_call, options, **_):
        self.questions.append(Question(tool_call, options))
        return schema.RequestPermissionResponse.model_validate(await self.questions[-1].future)

    async def create_elicitation(self, **_):
        return schema.AcceptElicitationResponse(action="accept", content={"colour": "b", "count": 2})

    async def session_update(self, **_):
        pass

    def observe(self, event):
        if event.direction == "incoming":
            self.received.append(event.message)

    def start(self, method, **params):
        return asyncio.run_coroutine_threadsafe(getattr(self.agent, method)(**params), self.loop)

    async def finish(self, started):
        await eventually(started.done)
        return started.result()

    async def call(self, method, **params):
        return await self.finish(self.start(method, **params))

    def prompt(self, session, text, *blocks):
        return self.start(
            "prompt", session_id=session, prompt=[schema.TextContentBlock(type="text", text=text), *blocks]
        )

    async def question(self):
        await eventually(lambda: len(self.questions) > self._seen_questions)
        self._seen_questions += 1
        return self.questions[self._seen_questions - 1]

    def updates(self, *kinds):
        updates = [it["params"]["update"] for it in self.received if it.get("method") == "session/update"]
        return [update for update in updates if update["sessionUpdate"] in kinds]

    def said(self, kind="agent_message"):
        return "".join(update["content"]["text"] for update in self.updates(f"{kind}_chunk"))

    def tool_calls(self):
        """As the editor shows them now."""
        calls = {}
        for update in self.updates("tool_call", "tool_call_update"):
            assert (update["toolCallId"] in calls) == (update["sessionUpdate"] == "tool_call_update")
            calls.setdefault(update["toolCallId"], {}).update(update)
        return list(calls.values())


@asynccontextmanager
async def open_editor(server, *args, **hello):
    editor, ready, leave = Editor(), threading.Event(), threading.Event()

    async def run():
        command = [STAGEDOOR, "acp", "--state", str(server.state), *args]
        options = {
            "env": dict(os.environ),
            "use_unstable_protocol": True,  # for elicitation, which the schema has made stable since
            "observers": [editor.observe],
            "transport_kwargs": {"stderr": None},
        }
        async with acp.spawn_agent_process(editor, *command, **options) as (editor.agent, _):
            editor.loop = asyncio.get_running_loop()
            ready.set()
            await asyncio.to_thread(leave.wait)

    thread = threading.Thread(target=asyncio.run, args=[run()])
    thread.start()
    try:
        await eventually(ready.is_set)
        hello = await editor.call("initialize", protocol_version=1, **hello)
        assert hello.protocol_version == 1 and hello.agent_capabilities.load_session
        yield editor
    finally:
        leave.set()
        thread.join()
    for message in editor.received:
        if "method" in message:
            # The SDK drops or defaults what does not fit its schema, so all must come back as it was sent.
            parsed = SENT_TO_EDITORS[message["method"]].model_validate(message["params"])
            assert parsed.model_dump(mode="json", by_alias=True, exclude_unset=True) == message["params"]


async def new_session(editor, wire, folder):
    session = (await editor.call("new_session", cwd=str(folder), mcp_servers=[])).session_id
    await wire.call("chat.watch", chat=session)
    return session


def diffs(tool_call):
    return [
        (it["path"], it.get("oldText"), it["newText"]) for it in tool_call["content"] if it["type"] == "diff"
    ]


async def test_an_editor_and_another_client_share_a_chat(agent_server, model, root):
    notes = root / "notes.txt"
    notes.write_text(OLD)
    model.script(
        Reply("Looking.", reasoning="Hm.", calls=[call("read_file", path="notes.txt")]),
        Reply(calls=[call("write_file", path="notes.txt", content=BOTH)]),
        Reply(calls=[call("write_file", path="new.txt", content="new\u202e\n")]),
        Reply(calls=[call("run_shell", command="echo '```'; echo made > made.txt")]),
        Reply("Done."),
    )
    async with agent_server.connect() as wire:
        async with open_editor(agent_server) as editor:
            session = await new_session(editor, wire, root)
            turn = editor.prompt(session, "$ touch never")

            edit = await editor.question()
            assert diffs(edit.call) == [(str(notes), OLD, BOTH)] and notes.read_text() == OLD
            assert f"{agent_server.http}/#chat={session}" in str(edit.call["content"])
            pending = (await wire.event("pending_added"))["pending"]
            await wire.call("pending.resolve", chat=session, id=pending["id"], action="accept", hunks=[0])
            await eventually(edit.future.cancelled)

            create = await editor.question()
            assert "invisible characters" in str(create.call["content"])
            create.answer("reject")
            command = await editor.question()
            assert command.call["content"][0]["content"]["text"].startswith("````\necho '```'")
            command.answer("accept")
            made = await editor.question()
            assert diffs(made.call) == [(str(root / "made.txt"), None, "made\n")]
            made.answer("accept")

            assert (await editor.finish(turn)).stop_reason == "end_turn"
            assert (editor.said(), editor.said("agent_thought")) == ("Looking.Done.", "Hm.")
            assert editor.said("user_message") == ""
            assert notes.read_text() == FIRST and sorted(os.listdir(root)) == ["made.txt", "notes.txt"]
            assert wire.seen("pending_resolved", resolution="rejected")[0]["by"].startswith("editor")
            live = editor.tool_calls()
            assert [(it["kind"], it["status"]) for it in live] == [
                ("read", "completed"),
                ("edit", "completed"),
                ("edit", "failed"),
                ("execute", "completed"),
                ("edit", "completed"),
            ]
            ((_, old, new),) = diffs(live[1])
            assert "line 2\n" in old and "line two\n" in new and "nineteen" not in new

            model.script(
                Reply(calls=[call("write_file", path="later.txt", content="later\n")]), Reply("Bye.")
            )
            await wire.call("input.send", chat=session, text="from the page")
            (await editor.question()).answer(None)
            await editor.call("set_session_mode", session_id=session, mode_id="sandboxed")
            await wire.event("chat_changed", mode="sandboxed")
            assert editor.said("user_message") == "from the page"

        async with open_editor(agent_server) as editor:
            (listed,) = (await editor.call("list_sessions", cwd=str(root))).sessions
            assert listed.session_id == session
            assert (await editor.call("list_sessions", cwd=str(root.parent))).sessions == []
            loaded = await editor.call("load_session", session_id=session, cwd=str(root), mcp_servers=[])
            assert loaded.modes.current_mode_id == "sandboxed"
            assert editor.said("user_message") == "$ touch neverfrom the page" and "Done." in editor.said()
            assert diffs(editor.tool_calls()[1]) == diffs(live[1])
            (await editor.question()).answer("accept")
            await eventually(lambda: editor.said().endswith("Bye."))
            assert (root / "later.txt").read_text() == "later\n"


async def test_a_prompt_ends_as_its_turn_really_did(agent_server, model, root):
    async with agent_server.connect() as wire, open_editor(agent_server) as editor:
        session = await new_session(editor, wire, root)

        async def stop_reason(turn):
            return (await editor.finish(turn)).stop_reason

        model.script(Reply(calls=[call("write_file", path="a", content="a")]))
        turn = editor.prompt(session, "write")
        question = await editor.question()
        await editor.call("load_session", session_id=session, cwd=str(root), mcp_servers=[])
        await eventually(question.future.cancelled)
        question = await editor.question()
        await editor.call("cancel", session_id=session)
        assert await stop_reason(turn) == "cancelled" and not (root / "a").exists()
        await eventually(question.future.cancelled)

        gate = Gate()
        model.script(Reply("For the page.", hold=gate))
        theirs = await wire.call("input.send", chat=session, text="first")
        turn = editor.prompt(session, "second")
        await eventually(lambda: "waits behind" in editor.said())
        await editor.call("cancel", session_id=session)
        assert await stop_reason(turn) == "cancelled"
        gate.open()
        assert (await wire.call("op.wait", chat=session, op=theirs["op"]))["status"] == "ok"

        model.script(Reply("Half", cut_off=True))
        picture = schema.ImageContentBlock(
            type="image", data=base64.b64encode(image()).decode(), mime_type="image/png"
        )
        lines = schema.TextResourceContents(uri=f"{(root / 'a b.py').as_uri()}#L1", text="unsaved")
        unsaved = schema.EmbeddedResourceContentBlock(type="resource", resource=lines)
        assert await stop_reason(editor.prompt(session, "Look at", unsaved, picture)) == "max_tokens"
        request = model.requests[-1]
        assert "Look at a b.py#L1" in request.text and "unsaved" in request.text and len(request.media) == 1

        model.script(Failure(401, "bad key"))
        with pytest.raises(acp.RequestError, match="bad key") as refused:
            await stop_reason(editor.prompt(session, "again"))
        assert refused.value.code == -32603  # not ACP's "sign in first"

        model.script(Reply("Working", hold=(gate := Gate())))
        turn = editor.prompt(session, "through a crash")
        await eventually(lambda: gate.reached and "Working" in editor.said())
        agent_server.kill()
        agent_server.start()
        with pytest.raises(acp.RequestError):
            await stop_reason(turn)
        assert await stop_reason(editor.prompt(session, "and on")) == "end_turn"


def test_bad_messages_get_errors_that_name_the_cause(agent_server, tmp_path):
    (tmp_path / "other" / ".git").mkdir(parents=True)
    command = [STAGEDOOR, "acp", "--state", agent_server.state]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def answer(line):
            process.stdin.write(f"\n{line}\r\n")
            process.stdin.flush()
            return json.loads(process.stdout.readline())

        def error(method, **params):
            found = answer(json.dumps({"jsonrpc": "2.0", "id": "x", "method": method, "params": params}))[
                "error"
            ]
            return f"{found['code']} {found['message']}"

        assert [answer(line)["error"]["code"] for line in ("{", "[]")] == [-32700, -32600]
        assert error("session/fork").startswith("-32601")
        assert "cwd" in error("session/new") and "absolute" in error("session/new", cwd="here")
        assert "stagedoor workspaces add" in error("session/new", cwd=str(tmp_path / "other"))
        assert error("session/load", sessionId="half a pair \ud83d").startswith("-32002")
        assert error("session/prompt", sessionId="none", prompt=[]).startswith("-32002")
        assert (
            answer('{"id": 0, "method": "initialize", "params": {"protocolVersion": 2}}')["result"][
                "protocolVersion"
            ]
            == 1
        )
        process.stdin.close()
        assert process.wait(30) == 0
