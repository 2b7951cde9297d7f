"""`stagedoor draft`.

Only what a person saw may land. So an answer names the `--version` that a diff printed, or else shows the
change itself and asks. Only `--yes` takes what is there unseen.
"""

import posixpath
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec import structs

from stagedoor.protocol.commands import drafts
from stagedoor.protocol.commands.drafts import DraftFile, DraftPage, FileChoice
from stagedoor.ui.cli import diffs, draft_lines
from stagedoor.ui.cli.chats import say_chats
from stagedoor.ui.cli.connecting import client_command, command_line
from stagedoor.ui.cli.failure import Failure
from stagedoor.ui.cli.lookup import find_chat, list_drafts, read_draft
from stagedoor.ui.cli.new_chat import current_folder, workspace_holding
from stagedoor.ui.cli.printing import plain, remark, say, say_json
from stagedoor.ui.cli.reviewing.dialogue import at_terminal, confirm
from stagedoor.ui.client import Client, RpcError
from stagedoor.ui.wording import counted


@client_command
async def listing(client: Client, args: Namespace) -> int:
    say_chats(await list_drafts(client), as_json=args.json, if_none="No draft has anything to review.")
    return 0


@client_command
async def show(client: Client, args: Namespace) -> int:
    chat = await _find_draft(client, args.chat)
    draft = await read_draft(client, chat)
    files = _select(draft, args.paths)
    if args.json:
        say_json(structs.replace(draft, files=files))
    elif args.paths:
        await _say_files(client, chat, files)
        _say_how_to_accept(args, chat, draft)
    elif lines := list(draft_lines.summary(draft)):
        say(lines)
    else:
        remark("The draft is empty.")
    return 0


@client_command
async def diff(client: Client, args: Namespace) -> int:
    chat = await _find_draft(client, args.chat)
    draft = await read_draft(client, chat)
    files = _select(draft, args.paths)
    paths = [file.path for file in files] if args.paths else None
    patch = await client.call(drafts.DraftPatch(chat=chat, paths=paths))
    if sys.stdout.isatty():
        say(diffs.patch_lines(patch.patch.decode(errors="backslashreplace")))
    else:
        sys.stdout.buffer.write(patch.patch)
        sys.stdout.flush()
    say(
        (line for file in files if file.warning or file.conflict for line in draft_lines.headline(file)),
        sys.stderr,
    )
    if patch.left_out:
        raise Failure(f"the patch lacks what is too large for a diff: {', '.join(patch.left_out)}")
    if files:
        _say_how_to_accept(args, chat, draft)
    else:
        remark("The draft changes no file.")
    return 0


@client_command
async def accept(client: Client, args: Namespace) -> int:
    chat = await find_chat(client, args.chat)
    version, files, ignored, what = await _agree(client, chat, args, "Accept")
    command = drafts.DraftAccept(chat=chat, version=version, files=files, ignored=ignored, note=args.note)
    with _explaining_staleness():
        accepted = await client.call(command)
    if accepted.result != "applied":
        how = f" To choose by hunk: {command_line(args, 'review', '--chat', chat)}" * bool(accepted.conflicts)
        raise Failure(draft_lines.problem(accepted) + how)
    say(draft_lines.accepted(accepted, what))
    return 0


@client_command
async def discard(client: Client, args: Namespace) -> int:
    chat = await find_chat(client, args.chat)
    version, files, ignored, what = await _agree(client, chat, args, "Discard")
    with _explaining_staleness():
        await client.call(
            drafts.DraftDiscard(chat=chat, version=version, files=files, ignored=ignored, note=args.note)
        )
    say([[("yellow", "discarded"), ("", f" {what}")]])
    return 0


@client_command
async def branch(client: Client, args: Namespace) -> int:
    """It asks nothing: a new branch changes no file, and is itself a place to review."""
    chat = await find_chat(client, args.chat)
    version = args.version or (await read_draft(client, chat)).version
    with _explaining_staleness():
        made = await client.call(
            drafts.DraftBranch(chat=chat, version=version, name=args.name, message=args.message)
        )
    say([[("green", "made branch"), ("", f" {args.name}"), ("dim", f"  {made.commit}")]])
    say(
        [
            [("yellow", "left out"), ("", f" {path}"), ("dim", "  of a nested repository")]
            for path in made.left_out
        ]
    )
    return 0


async def _agree(
    client: Client, chat: str, args: Namespace, verb: str
) -> tuple[str, list[FileChoice] | None, list[str], str]:
    """The version, files and ignored output to answer for, and those in words."""
    draft = await read_draft(client, chat)
    ignored = list(dict.fromkeys(map(posixpath.normpath, args.ignored)))
    if missing := set(ignored) - {output.path for output in draft.ignored}:
        raise Failure(f"the draft has no ignored output {min(missing)}")
    files = [] if ignored and not args.paths else _select(draft, args.paths)
    is_all = not (args.paths or ignored or args.hunks)
    commits = len(draft.commits) if is_all and verb == "Discard" else 0
    if not files and not ignored and not commits:
        raise Failure("the draft changes no file")
    if args.hunks is not None and len(files) != 1:
        raise Failure("--hunks goes with one file")
    what = draft_lines.chosen(len(files), ignored)
    if commits:
        what = " and ".join([what] * bool(files) + [counted(commits, "commit")])
    if args.hunks is not None:
        what = what.replace("1 file", f"hunk {', '.join(map(str, args.hunks))} of {files[0].path}", 1)
    if args.version or args.yes:
        say(draft_lines.switched(draft), sys.stderr)
    elif at_terminal():
        await _say_files(client, chat, files)
        say(line for it in draft.ignored if it.path in ignored for line in draft_lines.ignored(it))
        say(draft_lines.switched(draft))
        await confirm(f"{verb} {what}")
    else:
        raise Failure("give the --version that `stagedoor draft diff` printed, or --yes for the draft unseen")
    choices = [FileChoice(path=file.path, hunks=args.hunks) for file in files]
    return args.version or draft.version, None if is_all else choices, ignored, what


async def _find_draft(client: Client, prefix: str | None) -> str:
    """With no id: the only draft that has work, in the current folder's workspace or else anywhere."""
    if prefix is not None:
        return await find_chat(client, prefix)
    found = await list_drafts(client)
    if here := workspace_holding(client, current_folder()):
        found = [info for info in found if info.workspace == here.name] or found
    if len(found) > 1:
        raise Failure(f"{len(found)} drafts have work, so name a chat; `stagedoor draft` lists them")
    if not found:
        raise Failure("no draft has anything to review")
    return found[0].chat


def _select(draft: DraftPage, paths: list[str]) -> list[DraftFile]:
    """The files at or under `paths`, or all."""
    selected: dict[str, DraftFile] = {}
    for path in map(posixpath.normpath, paths):
        matches = {
            file.path: file
            for file in draft.files
            if path in (".", file.path, file.moved_from) or file.path.startswith(f"{path}/")
        }
        if not matches:
            raise Failure(f"the draft does not change {path}; paths start at the top of the workspace")
        selected |= matches
    return list(selected.values()) if paths else draft.files


async def _say_files(client: Client, chat: str, files: list[DraftFile]) -> None:
    for file in files:
        say(draft_lines.file_lines(await client.call(drafts.DraftFileGet(chat=chat, path=file.path))))


def _say_how_to_accept(args: Namespace, chat: str, draft: DraftPage) -> None:
    """The version was read before what was shown, so it never stands for anything newer."""
    paths = [f"./{path}" if path.startswith("-") else path for path in args.paths]
    command = command_line(args, "draft", "accept", chat, *paths, f"--version={draft.version}")
    say([*draft_lines.switched(draft), plain(f"To accept just this: {command}", "dim")], sys.stderr)


@contextmanager
def _explaining_staleness() -> Iterator[None]:
    try:
        yield
    except RpcError as error:
        if error.code != "stale_draft":
            raise
        raise Failure("the draft has changed since it was shown, so nothing was done; look again") from None
