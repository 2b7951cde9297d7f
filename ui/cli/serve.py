"""The commands that run the server, or look at what it would find. No other part of `ui` imports actors."""

import argparse
import ctypes
import gc
import logging
import os
import platform
import resource
import sys
import tempfile
from contextlib import suppress
from functools import partial
from pathlib import Path

import trio
from msgspec import structs

from stagedoor.actors.agent.catalog import NO_AGENT_HINT, Catalog
from stagedoor.actors.agent.settings import ScriptedSettings
from stagedoor.actors.draft.choose import diagnose
from stagedoor.actors.journal.damage import check_fully
from stagedoor.actors.server.backup import BackupError, back_up
from stagedoor.actors.server.config import Config, load_config
from stagedoor.actors.server.serve import Options, serve
from stagedoor.actors.server.state import JOURNAL
from stagedoor.protocol.commands.server import ServerFacts, Tokens
from stagedoor.protocol.limits import MIB
from stagedoor.protocol.text import visible
from stagedoor.runtime.config import StartError
from stagedoor.runtime.logs import log_to_stderr
from stagedoor.ui.cli.failure import Failure
from stagedoor.ui.cli.opening import Opener, sign_in_link
from stagedoor.ui.folders import default_config, default_state
from stagedoor.ui.web.pages import make_pages
from stagedoor.ui.wording import counted

log = logging.getLogger(__name__)

_WANTED_FILES = 65_536
# Python's own would sift the objects of calls in flight over and over, though they soon go by themselves.
_GC_THRESHOLDS = (10_000, 3, 3)
# The longest that a thread which computes keeps the GIL from the event loop, many times a write.
_SWITCH_SECONDS = 0.0005
_MALLOC_OPTIONS = {-3: MIB, -1: 8 * MIB}  # glibc's M_MMAP_THRESHOLD and M_TRIM_THRESHOLD


def run(args: argparse.Namespace) -> int:
    config_path = Path(args.config or default_config())
    try:
        config = load_config(config_path, required=args.config is not None)
        if args.command == "doctor":
            return _doctor(config, config_path, Path(args.state or default_state()))
        if args.command == "demo":
            _demo(args, config, config_path)
        else:
            _serve(args, config, config_path, getattr(args, "dirs", [Path()]))
    except StartError as error:
        raise Failure(str(error)) from error
    return 0


def backup(args: argparse.Namespace) -> int:
    try:
        chats = back_up(Path(args.state or default_state()), args.copy)
    except BackupError as error:
        raise Failure(str(error)) from error
    print(visible(f"Copied {counted(chats, 'chat')} to {args.copy}. Serve it with --state."))
    return 0


def _demo(args: argparse.Namespace, config: Config, config_path: Path) -> None:
    from stagedoor.actors.agent.builtin.sample import create_sample

    with tempfile.TemporaryDirectory(prefix="stagedoor-demo-") as scratch:
        sample = Path(scratch, "sample")
        sample.mkdir()
        create_sample(sample)
        args.state = args.state or Path(scratch, "state")
        config = structs.replace(config, agents={"demo": ScriptedSettings(), **config.agents})
        _serve(args, config, config_path, [sample])


def _serve(args: argparse.Namespace, config: Config, config_path: Path, folders: list[Path]) -> None:
    log_to_stderr(as_json=args.log_format == "json")
    _raise_file_limit()
    _give_large_blocks_back()
    section = config.server
    section = structs.replace(
        section,
        tls_cert=str(args.tls_cert) if args.tls_cert else section.tls_cert,
        tls_key=str(args.tls_key) if args.tls_key else section.tls_key,
        behind_proxy=args.behind_proxy or section.behind_proxy,
        path_guard=section.path_guard and not args.no_path_guard,
    )
    opener = Opener(make_pages())
    options = Options(
        folders=folders,
        state=Path(args.state or default_state()),
        config=structs.replace(config, server=section),
        config_path=config_path,
        host=args.host,
        port=args.port,
        pages=opener.pages,
    )
    gc.disable()  # until it is ready: a recovery makes many objects, and few cycles
    trio.run(serve, options, partial(_greet, args, opener))
    log.info("stopped")


def _greet(args: argparse.Namespace, opener: Opener, url: str, tokens: Tokens, facts: ServerFacts) -> None:
    gc.freeze()  # what exists by now stays, so no collection need look at it again
    gc.set_threshold(*_GC_THRESHOLDS)
    gc.enable()
    sys.setswitchinterval(_SWITCH_SECONDS)
    log.info("listening", extra={"url": url, "protection": facts.protection.kind})
    page = url.replace("ws", "http", 1).removesuffix("ws")
    link = sign_in_link(page, tokens.token)
    # `serve` often writes to a log, where no token belongs.
    shown = (
        link if args.command != "serve" or sys.stdout.isatty() else f"{page} (the token is in server.json)"
    )
    lines = [f"Stagedoor serves {', '.join(each.path for each in facts.workspaces)}", f"Open {shown}"]
    if args.command == "demo":
        lines.append(f"The demo's agent is scripted. From a terminal: stagedoor chat --state {args.state}")
    if not facts.protection.confined:
        lines.append(facts.protection.summary)
    if not facts.path_guard:
        lines.append("The path guard is off: tools may touch files outside the workspace.")
    if facts.agent_hint:
        lines.append(facts.agent_hint)
    with suppress(OSError):
        print(visible("\n".join(lines)), flush=True)
    if args.open_page:
        opener.open(page, tokens.token)


def _raise_file_limit() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for wanted in (_WANTED_FILES, hard, 10_240):  # macOS allows less than its hard limit says
        if soft < wanted <= _WANTED_FILES:
            with suppress(ValueError, OSError):
                return resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def _give_large_blocks_back() -> None:
    """Left to itself, glibc learns to put blocks of up to 32 MB on its heap, which seldom shrinks."""
    if platform.libc_ver()[0] == "glibc":
        for option, value in _MALLOC_OPTIONS.items():
            ctypes.CDLL(None).mallopt(option, value)


def _doctor(config: Config, config_path: Path, state: Path) -> int:
    catalog = Catalog(config.agents, os.environ, config.limits, config.mcp)
    findings = [
        (True, f"Config: {config_path}" + ("" if config_path.exists() else " (none; the defaults hold)")),
        (True, f"State: {state}"),
        check_fully(state / JOURNAL),
        *diagnose(config.view, str(state), [str(config_path)], [os.getcwd()]),
        *((True, f"Agent {each.name}: {each.kind} {each.model or ''}") for each in catalog.infos()),
        *((True, f"Key: {name} is set") for name in catalog.secret_names() if os.environ.get(name)),
    ]
    if not catalog.settings:
        findings.append((False, NO_AGENT_HINT))
    for fine, line in findings:
        print(visible(f"{'ok ' if fine else 'FIX'}  {line}".rstrip()))
    return 0
