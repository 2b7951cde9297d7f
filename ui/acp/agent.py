"""The methods that an editor calls. A session's id is that of its chat."""

import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TypeVar

import msgspec

from stagedoor.protocol.commands.chats import ChatList, ChatSetMode
from stagedoor.protocol.commands.conversation import AgentControls, AgentSetOption
from stagedoor.protocol.errors import RpcError
from stagedoor.protocol.shapes import Mode
from stagedoor.ui.acp import content, controls
from stagedoor.ui.acp.editor import Call, Editor, Json
from stagedoor.ui.acp.prompts import Block
from stagedoor.ui.acp.session import Session
from stagedoor.ui.acp.updates import aside
from stagedoor.ui.client import Client

P = TypeVar("P")

_CAPABILITIES = {
    "loadSession": True,
    "promptCapabilities": {"image": True, "embeddedContext": True},
    "sessionCapabilities": {"list": {}, "resume": {}, "close": {}},
}

# Makes a chat for the editor's folder. Returns its id, and anything that the person should know of it.
CreateChat = Callable[[Path], Awaitable[tuple[str, str | None]]]


class _New(msgspec.Struct):
    cwd: str


class _List(msgspec.Struct):
    cwd: str | None = None
    cursor: str | None = None


class _InSession(msgspec.Struct, rename="camel"):
    session_id: str


class _Prompt(_InSession):
    prompt: list[Block]


class _SetMode(_InSession):
    mode_id: Mode


class _SetOption(_InSession):
    config_id: str
    value: str


async def serve_stdio(client: Client, create_chat: CreateChat) -> None:
    """Serve until stdin closes. The chats go on without the editor."""
    editor = Editor()
    await editor.serve(_Agent(client, editor, create_chat).handle)


class _Agent:
    def __init__(self, client: Client, editor: Editor, create_chat: CreateChat) -> None:
        self._client = client
        self._editor = editor
        self._create_chat = create_chat
        self._sessions: dict[str, Session] = {}
        self._forms: set[str] = set()  # the modes of elicitation that the editor has

    async def handle(self, call: Call) -> None:
        match call.method:
            case "initialize":
                match call.params:
                    case {"clientCapabilities": {"elicitation": dict(forms)}}:
                        self._forms = {mode for mode, offered in forms.items() if offered is not None}
                about = {"name": "stagedoor", "title": "Stagedoor", "version": self._client.server.version}
                facts = {"agentCapabilities": _CAPABILITIES, "agentInfo": about, "authMethods": []}
                await call.reply({"protocolVersion": 1, **facts})
            case "session/new":
                chat, remark = await self._create_chat(_folder(_params(call, _New).cwd))
                with suppress(RpcError):  # if the agent cannot start, the first prompt says why
                    await self._client.call(AgentControls(chat=chat))
                await self._attend(call, chat, {"sessionId": chat}, remark)
            case "session/load" | "session/resume":
                await self._attend(call, _params(call, _InSession).session_id, {})
            case "session/list":
                await call.reply(await self._list(_params(call, _List)))
            case "session/prompt":
                stop_reason = await self._session(call).prompt(_params(call, _Prompt).prompt)
                await call.reply({"stopReason": stop_reason})
            case "session/cancel":
                await self._session(call).cancel()
                await call.reply({})
            case "session/set_mode":
                mode = _params(call, _SetMode).mode_id
                await self._client.call(ChatSetMode(chat=self._session(call).chat, mode=mode))
                await call.reply({})
            case "session/set_config_option":
                await call.reply(await self._set_option(self._session(call), _params(call, _SetOption)))
            case "session/close":
                await self._session(call).close()
                await call.reply({})
            case _:
                raise RpcError("unknown_method", f"there is no method {call.method[:200]!r}")

    async def _attend(self, call: Call, chat: str, result: Json, remark: str | None = None) -> None:
        """Answer the call that opens a session, and then follow its chat for as long as it lasts."""
        async with self._client.watch_chat(chat) as feed:
            session = Session(self._client, self._editor, feed, self._forms)
            if earlier := self._sessions.get(chat):
                session.take_over(earlier)
            self._sessions[chat] = session
            try:
                if call.method == "session/load":
                    await session.replay()
                told = {"configOptions": session.config_options()} if session.options else {}
                await call.reply(result | {"modes": controls.modes(session.mode)} | told)
                if remark:
                    await session.show(aside(content.escaped(remark)))
                await session.follow()
            finally:
                if self._sessions.get(chat) is session:
                    del self._sessions[chat]

    async def _set_option(self, session: Session, params: _SetOption) -> Json:
        if params.config_id != controls.MODE_OPTION:
            change = AgentSetOption(chat=session.chat, option=params.config_id, value=params.value)
            session.options = (await self._client.call(change)).options
        elif mode := next((each for each in controls.MODES if each == params.value), None):
            await self._client.call(ChatSetMode(chat=session.chat, mode=mode))
            session.mode = mode
        else:
            raise RpcError("invalid_params", f"the mode is one of {', '.join(controls.MODES)}")
        return {"configOptions": session.config_options()}

    async def _list(self, params: _List) -> Json:
        roots = {workspace.name: workspace.path for workspace in self._client.server.workspaces}
        if params.cwd is not None:
            folder = _folder(params.cwd)
            roots = {name: params.cwd for name, root in roots.items() if folder.is_relative_to(root)}
        page = await self._client.call(ChatList(cursor=params.cursor))
        sessions = [
            {
                "sessionId": info.chat,
                "cwd": roots[info.workspace],
                "title": info.title or None,
                "updatedAt": datetime.fromtimestamp(info.updated, UTC).isoformat(timespec="seconds"),
            }
            for info in page.chats
            if info.workspace in roots and info.agent and not info.parent
        ]
        return {"sessions": sessions, "nextCursor": page.next}

    def _session(self, call: Call) -> Session:
        chat = _params(call, _InSession).session_id
        if chat not in self._sessions:
            raise RpcError.unknown("session", chat)
        return self._sessions[chat]


def _params(call: Call, kind: type[P]) -> P:
    try:
        return msgspec.convert(call.params, kind)
    except msgspec.ValidationError as error:
        raise RpcError("invalid_params", str(error)) from None


def _folder(cwd: str) -> Path:
    if not os.path.isabs(cwd) or "\0" in cwd:
        raise RpcError("invalid_params", "`cwd` must be an absolute path")
    return Path(os.path.realpath(cwd))
