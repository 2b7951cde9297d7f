"""Every subcommand and option. `entry` names the `module:function` that runs a subcommand."""

import argparse
from argparse import SUPPRESS, ArgumentParser
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Protocol

MODES = ("supervised", "sandboxed", "auto")
MAX_SEQ = 2**53


class Commands(Protocol):
    def add_parser(self, name: str, *, help: str, description: str) -> ArgumentParser: ...


class _Version(argparse.Action):
    """Looks the version up only when asked: the package metadata is slow to import."""

    def __call__(self, parser: ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print(f"stagedoor {version('stagedoor')}")
        parser.exit()


def parse(argv: Sequence[str]) -> argparse.Namespace:
    """Positional words may come after options too, and all after `--` are taken as they are."""
    words = list(argv)
    end = words.index("--") if "--" in words else len(words)
    parser = build_parser()
    if not {"shell", "draft", "rewind", "fork"} & set(words[:end]):
        return parser.parse_args(words)
    args, more = parser.parse_known_args(words[:end])
    rest = next((name for name in ("program", "paths", "turn") if name in args), None)
    if rest is None or any(word.startswith("-") for word in more):
        return parser.parse_args(words)
    more += words[end + 1 :]
    if rest != "turn":
        setattr(args, rest, [*getattr(args, rest), *more])
    elif args.turn is None and len(more) == 1:
        args.turn = more[0]
    elif more:
        return parser.parse_args(words)
    return args


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="stagedoor",
        usage="stagedoor [COMMAND] [options]",
        description="Holds every change that a coding agent makes until a person accepts it. "
        "With no command, serves the current folder, or adds it to the server that runs, and opens the page.",
        epilog="`stagedoor COMMAND --help` tells more. An id may be cut to any unique prefix.",
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="print the version")
    commands = parser.add_subparsers(dest="command", title="commands", metavar="COMMAND", prog="stagedoor")
    _server_options(parser, opens_page=True)
    # A subcommand leaves out the defaults of these, so an option before its name counts too.
    parser.set_defaults(entry="start:start", state=None, config=None, port=None, host="127.0.0.1")
    parser.set_defaults(tls_cert=None, tls_key=None, behind_proxy=False, no_path_guard=False)
    parser.set_defaults(open_page=True, log_format="text", url=None, token_file=None, ca_file=None)
    _serving(commands)
    _talking(commands)
    _reviewing(commands)
    _drafting(commands)
    _managing(commands)
    _operating(commands)
    return parser


def _serving(commands: Commands) -> None:
    serve = _command(commands, "serve", "serve:run", "serve project folders")
    serve.add_argument("dirs", metavar="DIR", type=Path, nargs="+", help="a workspace")
    _server_options(serve, opens_page=False)
    serve.set_defaults(open_page=False)
    demo = _command(commands, "demo", "serve:run", "try it on a sample project, with a scripted agent")
    _server_options(demo, opens_page=True)
    doctor = _command(commands, "doctor", "serve:run", "check the journal, protection, agents and keys")
    _folder_options(doctor.add_argument_group("folders", argument_default=SUPPRESS))
    backup = _command(commands, "backup", "serve:backup", "copy the state, also while its server runs")
    backup.add_argument("copy", metavar="COPY", type=Path, help="a new folder, to serve with --state COPY")
    backup.add_argument("--state", metavar="DIR", type=Path, default=SUPPRESS, help="the state to copy")


def _talking(commands: Commands) -> None:
    chat = _client(commands, "chat", "chat.command:chat", "talk to an agent, in a new chat or an old one")
    chat.add_argument("chat", metavar="CHAT", nargs="?", help="attach to this chat")
    chat.add_argument("-c", "--continue", dest="latest", action="store_true", help="attach to the latest")
    _new_chat_options(chat)
    chat.epilog = "With neither --mode nor --no-draft, a new chat is a sandboxed draft."

    run = _client(commands, "run", "run:run", "run one turn, and exit with its outcome")
    run.add_argument("prompt", metavar="PROMPT", help="what to ask; - reads standard input")
    run.add_argument("--chat", help="go on in this chat")
    run.add_argument("--attach", metavar="FILE", type=Path, action="append", default=[], help="send a file")
    run.add_argument("--json", action="store_true", help="print the events, one JSON object a line")
    _new_chat_options(run)

    mcp = _client(commands, "mcp", "bridges:mcp", "offer the tools to an MCP agent, over stdio")
    mcp.add_argument("--workspace", help="default: the one that holds the current folder, or the first")
    mcp.add_argument("--title", help="of the chat that shows the agent's work")
    mcp.add_argument("--draft", action="store_true", help="gather the changes in a draft, so no write waits")

    _new_chat_options(_client(commands, "acp", "bridges:acp", "be an editor's ACP agent, over stdio"))


def _reviewing(commands: Commands) -> None:
    review = _client(
        commands, "review", "reviewing.command:review", "walk through approvals and drafts, hunk by hunk"
    )
    review.add_argument("--chat", help="only this chat")
    review.add_argument("-f", "--follow", action="store_true", help="wait for more when all is answered")

    pending = _client(commands, "pending", "approvals:pending", "list what waits, oldest first")
    pending.add_argument("--chat", help="only this chat")
    pending.add_argument("--expired", action="store_true", help="list the changes that a restart expired")
    pending.add_argument("--json", action="store_true", help="print a JSON array")

    show = _client(commands, "show", "approvals:show", "show an approval whole")
    show.add_argument("id", metavar="ID")
    show.add_argument("--chat", help="its chat; needed for one that no longer waits")
    show.add_argument("--json", action="store_true", help="print it as JSON, with both texts")

    accept = _client(commands, "accept", "approvals:accept", "apply a change, or let a command run")
    accept.add_argument("id", metavar="ID")
    accept.add_argument("--hunks", metavar="0,2", type=_indexes, help="keep only these hunks")
    accept.add_argument("--note", help="for the agent")
    accept.add_argument("--chat", help="its chat; needed to apply a change that expired")
    accept.add_argument("--keep-waiting", action="store_true", help="a change that conflicts goes on waiting")
    accept.add_argument(
        "--answer", metavar="NAME=VALUE", type=_pair, action="append", help="to a question's field"
    )
    accept.add_argument("--always", action="store_true", help="also allow such commands from now on")
    accept.add_argument("--trust-turn", action="store_true", help="also let the turn's other writes through")

    reject = _client(commands, "reject", "approvals:reject", "turn a change or a command down")
    reject.add_argument("id", metavar="ID")
    reject.add_argument("--note", help="for the agent")
    for action in (show, accept, reject):
        action.add_argument("--group", action="store_true", help="all the changes of the same command")

    undo = _client(commands, "undo", "undo:undo", "take back an applied change; by default the newest")
    undo.add_argument("--chat", help="look only in this chat")
    which = undo.add_mutually_exclusive_group()
    which.add_argument("id", metavar="ID", nargs="?", help="the id that the change had while it waited")
    which.add_argument("--since", metavar="SEQ", type=_number(0), help="all of --chat after this event")
    which.add_argument("--list", action="store_true", help="list the applied changes, and undo nothing")

    redo = _client(commands, "redo", "undo:redo", "apply an undone change again; by default the newest")
    redo.add_argument("--chat", help="look only in this chat")
    redo.add_argument("id", metavar="ID", nargs="?", help="as `undo --list` shows it")
    for action in (undo, redo):
        scope = action.add_mutually_exclusive_group()
        scope.add_argument(
            "--group", action="store_true", help="all the changes of the same command, or none"
        )
        scope.add_argument("--turn", action="store_true", help="all the changes of the same turn, or none")


def _drafting(commands: Commands) -> None:
    draft = _client(commands, "draft", "drafts:listing", "list the drafts, or read and answer one")
    draft.add_argument("--json", action="store_true", help="print a JSON array")
    actions = draft.add_subparsers(title="actions", metavar="ACTION")
    show = _client(actions, "show", "drafts:show", "list what a draft holds, or show some files by hunk")
    diff = _client(actions, "diff", "drafts:diff", "print a draft as a patch that git apply takes")
    accept = _client(actions, "accept", "drafts:accept", "land a draft or a part of it, wholly or not at all")
    discard = _client(actions, "discard", "drafts:discard", "drop a draft or a part of it")
    branch = _client(actions, "branch", "drafts:branch", "make a real branch of a draft")
    for reading in (show, diff):
        reading.add_argument("chat", metavar="CHAT", nargs="?", help="default: the only draft with work")
    for answer in (accept, discard, branch):
        answer.add_argument("chat", metavar="CHAT")
        answer.add_argument("--version", help="the one that you saw; nothing is done if it has changed since")
    for action in (show, diff, accept, discard):
        action.add_argument("paths", metavar="PATH", nargs="*", help="only these files or folders")
    show.add_argument("--json", action="store_true", default=SUPPRESS, help="print it as JSON")
    for answer in (accept, discard):
        answer.add_argument("--hunks", metavar="0,2", type=_indexes, help="only these hunks of one file")
        answer.add_argument(
            "--ignored",
            metavar="PATH",
            action="append",
            default=[],
            help="this ignored output; alone, no files",
        )
        answer.add_argument("--note", help="for the agent")
        answer.add_argument("-y", "--yes", action="store_true", help="do not show it and ask first")
    branch.add_argument("name", metavar="NAME")
    branch.add_argument("-m", "--message", help="of the commit for what the agent left uncommitted")

    shell = _client(
        commands, "shell", "draft_shell:shell", "open your shell in a draft, or run a program there"
    )
    shell.add_argument("chat", metavar="CHAT")
    shell.add_argument("program", metavar="COMMAND", nargs="*", help="after --, a program and its arguments")

    rewind = _client(commands, "rewind", "turns:rewind", "put a chat back to just before a turn")
    rewind.add_argument("chat", metavar="CHAT")
    rewind.add_argument(
        "turn", metavar="TURN", nargs="?", help="a number, or last; leave it out for the list"
    )
    rewind.add_argument("--only", choices=("files", "conversation"), help="default: both")
    rewind.add_argument("-y", "--yes", action="store_true", help="do not ask first")

    fork = _client(commands, "fork", "turns:fork", "copy a chat and its draft, to try a second way")
    fork.add_argument("chat", metavar="CHAT")
    fork.add_argument("turn", metavar="TURN", nargs="?", help="as it was just before this turn of rewind")


def _managing(commands: Commands) -> None:
    chats = _client(
        commands, "chats", "chats:listing", "list, search, rename and delete chats, or set a mode"
    )
    chats.add_argument(
        "-s", "--search", metavar="WORDS", help="only those with these words in title or messages"
    )
    chats.add_argument("--status", choices=("idle", "working", "waiting", "failed"), help="only those")
    chats.add_argument("--workspace", help="only its chats")
    chats.add_argument("-n", "--limit", metavar="N", type=_number(1), help="only the newest N")
    chats.add_argument("--json", action="store_true", help="print a JSON array")
    actions = chats.add_subparsers(title="actions", metavar="ACTION")
    rename = _client(actions, "rename", "chats:rename", "set a chat's title")
    rename.add_argument("chat", metavar="CHAT")
    rename.add_argument("title", metavar="TITLE")
    delete = _client(actions, "delete", "chats:delete", "cancel a chat's work and remove its history")
    delete.add_argument("chat", metavar="CHAT")
    delete.add_argument("-y", "--yes", action="store_true", help="also if its draft has unreviewed work")
    dismiss = _client(actions, "dismiss", "chats:dismiss", "take a failed or cut-off chat off the top")
    dismiss.add_argument("chat", metavar="CHAT")
    mode = _client(actions, "mode", "chats:set_mode", "set the mode for a chat's later operations")
    mode.add_argument("chat", metavar="CHAT")
    mode.add_argument("mode", choices=MODES)

    cancel = _client(commands, "cancel", "chats:cancel", "cancel a chat's work, and say how it ended")
    cancel.add_argument("chat", metavar="CHAT")
    cancel.add_argument("op", metavar="OP", nargs="?", help="only this operation")

    log = _client(commands, "log", "log:log", "print a chat's transcript")
    log.add_argument("chat", metavar="CHAT", nargs="?", help="default: the latest")
    log.add_argument("-f", "--follow", action="store_true", help="go on printing as things happen")
    log.add_argument("--after", metavar="SEQ", type=_number(0), help="only events past this one")
    log.add_argument("--json", action="store_true", help="print the events, one JSON object a line")

    audit = _client(commands, "audit", "audit:audit", "export who decided what in a chat, and when")
    audit.add_argument("chat", metavar="CHAT")
    audit.add_argument("--format", choices=("jsonl", "csv"), default="jsonl", help="default: jsonl")

    rules = _client(commands, "rules", "administration:rules", "list and remove the rules for commands")
    rules.add_argument("--json", action="store_true", help="print a JSON array")
    actions = rules.add_subparsers(title="actions", metavar="ACTION")
    listing = _client(actions, "list", "administration:rules", "list the rules")
    listing.add_argument("--json", action="store_true", default=SUPPRESS, help="print a JSON array")
    remove = _client(actions, "remove", "administration:remove_rule", "remove a rule that an answer stored")
    remove.add_argument("id", metavar="ID")


def _operating(commands: Commands) -> None:
    status = _client(
        commands, "status", "administration:status", "show the server's actors, mailboxes and restarts"
    )
    status.add_argument("--json", action="store_true", help="print it as JSON")

    workspaces = _client(commands, "workspaces", "workspaces:listing", "list, add and remove served folders")
    workspaces.add_argument("--json", action="store_true", help="print a JSON array")
    actions = workspaces.add_subparsers(title="actions", metavar="ACTION")
    add = _client(actions, "add", "workspaces:add", "serve a folder, also after restarts")
    add.add_argument("dir", metavar="DIR", nargs="?", default=".", help="default: the current one")
    remove = _client(actions, "remove", "workspaces:remove", "stop serving a folder; its chats stay")
    remove.add_argument("name", metavar="NAME", help="or its path")

    link = _client(commands, "link", "signing_in:link", "print a link that signs in, and its QR code")
    link.add_argument("address", metavar="URL", nargs="?", help="where a tunnel or proxy offers the page")

    token = _client(commands, "token", "signing_in:rotate_tokens", "replace the tokens")
    token.add_argument("action", choices=("rotate",))
    token.add_argument("--which", choices=("token", "agent_token", "both"), default="both")

    completion = _command(
        commands, "completion", "completion:completion", "print the completions for a shell"
    )
    completion.add_argument("shell", choices=("bash", "zsh", "fish"))

    _command(commands, "schema", "schema:schema", "print the JSON Schema of the protocol")


def _command(commands: Commands, name: str, entry: str, summary: str) -> ArgumentParser:
    parser = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
    parser.set_defaults(entry=entry)
    return parser


def _client(commands: Commands, name: str, entry: str, summary: str) -> ArgumentParser:
    parser = _command(commands, name, entry, summary)
    group = parser.add_argument_group("which server", argument_default=SUPPRESS)
    where = group.add_mutually_exclusive_group()
    where.add_argument("--state", metavar="DIR", type=Path, help="the state folder of a local server")
    where.add_argument("--url", help="a server's ws:// or wss:// address; the token is $STAGEDOOR_TOKEN")
    group.add_argument("--token-file", metavar="FILE", type=Path, help="read the token from this file")
    group.add_argument("--ca-file", metavar="FILE", type=Path, help="trust these certificates for wss://")
    return parser


def _new_chat_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("a new chat")
    group.add_argument("--agent", help="default: the server's first")
    group.add_argument("--workspace", help="default: the one that holds the current folder, or the first")
    group.add_argument("--mode", choices=MODES, help="default: sandboxed for a draft, else supervised")
    group.add_argument("--network", choices=("ask", "none"), help="while sandboxed; default: ask for a draft")
    group.add_argument("--title")
    group.add_argument("--model", help="of an ACP agent")
    group.add_argument("--effort", help="of an ACP agent")
    group.add_argument(
        "--option", metavar="NAME=VALUE", type=_pair, action="append", help="another of its own, as mode=plan"
    )
    group.add_argument(
        "--draft",
        action=argparse.BooleanOptionalAction,
        help="let the agent finish, and review the result once; or review each step",
    )


def _folder_options(group: argparse._ArgumentGroup) -> None:
    group.add_argument("--state", metavar="DIR", type=Path, help="where the journal and tokens are kept")
    group.add_argument("--config", metavar="FILE", type=Path, help="the config file")


def _server_options(parser: ArgumentParser, *, opens_page: bool) -> None:
    group = parser.add_argument_group("serving", argument_default=SUPPRESS)
    group.add_argument("--port", metavar="N", type=_number(0, 65535), help="0 picks a free one")
    group.add_argument("--host", metavar="H", help="the address to listen on (default: 127.0.0.1)")
    _folder_options(group)
    group.add_argument("--tls-cert", metavar="FILE", type=Path, help="serve TLS with this certificate")
    group.add_argument("--tls-key", metavar="FILE", type=Path, help="and this key")
    group.add_argument("--behind-proxy", action="store_true", help="a proxy in front provides TLS")
    group.add_argument("--no-path-guard", action="store_true", help="let tools reach outside the workspace")
    group.add_argument("--log-format", choices=("text", "json"), help="default: text")
    if opens_page:
        group.add_argument("--no-open", dest="open_page", action="store_false", help="do not open the page")
    else:
        group.add_argument("--open", dest="open_page", action="store_true", help="open the page")


def _number(least: int, most: int = MAX_SEQ) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not (text.strip().isdecimal() and len(text) < 20 and least <= int(text) <= most):
            limit = f"from {least}" if most == MAX_SEQ else f"from {least} to {most}"
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number {limit}")
        return int(text)

    return parse


def _pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not name or not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    return name, value


def _indexes(text: str) -> list[int]:
    return sorted(set(map(_number(0), text.split(","))))
