"""A draft's work for git: as a branch of the real repository, or as a patch."""

import os
import tempfile
from collections.abc import Collection

from stagedoor.actors.change import Change, Content
from stagedoor.actors.draft.contents import examine, has_content
from stagedoor.actors.draft.draft import Draft
from stagedoor.actors.draft.git import GitFailed, Repository, run_git
from stagedoor.actors.draft.listing import find, items
from stagedoor.actors.draft.manifest import Landed, inherited
from stagedoor.actors.draft.tree import Tree
from stagedoor.actors.draft.verdicts import check_version
from stagedoor.actors.workspace.ignores import Ignores
from stagedoor.actors.workspace.text.merge import combine, same_data
from stagedoor.protocol.commands.drafts import Branched, DraftBranch, Patch
from stagedoor.protocol.errors import RpcError
from stagedoor.runtime.paths import parents

_NOBODY = {"GIT_%s_NAME": "Stagedoor", "GIT_%s_EMAIL": "stagedoor@localhost"}
_SUBMODULE = "160000"


def branch(draft: Draft, command: DraftBranch, message: str, landed: Landed) -> Branched:
    draft.refresh()
    repository, ref = draft.repository, f"refs/heads/{command.name}"
    if repository is None:
        raise RpcError("draft_failed", "the workspace is no git repository")
    check_version(draft, command.version, draft.manifest.revision, repository.record.revision)
    top = repository.location.top
    try:
        run_git(top, "check-ref-format", ref)
        if command.name.startswith("-") or command.name in ("HEAD", "@"):
            raise ValueError
    except (GitFailed, ValueError):
        raise RpcError("invalid_params", f"git takes no branch named {command.name!r}") from None
    is_current = repository.head(repository.picture.real).branch == ref
    if is_current or run_git(top, "for-each-ref", "--count=1", ref):
        raise RpcError("branch_exists", f"the branch {command.name!r} exists; pick another name")
    with tempfile.TemporaryDirectory(dir=draft.folder) as scratch:
        os.mkdir(f"{scratch}/objects")
        env = repository.objects(f"{scratch}/objects") | {"GIT_INDEX_FILE": f"{scratch}/index"}
        branched = _commit_the_rest(draft, repository, env, scratch, message, landed)
        tip = branched.commit
        with tempfile.TemporaryFile(dir=scratch) as pack:
            known = run_git(top, "rev-parse", "--all").split()
            wanted = "".join([f"{tip}\n", *(f"^{each}\n" for each in known)]).encode()
            run_git(top, "pack-objects", "--revs", "--stdout", "-q", env=env, given=wanted, into=pack)
            pack.seek(0)
            # Names each object by its content, and refuses one that is malformed or points at nothing.
            run_git(top, "index-pack", "--stdin", "--strict", given=pack)
    run_git(top, "rev-list", "--objects", "--quiet", tip, "--not", "--all")
    history = repository.history()
    run_git(top, "update-ref", "-m", "branch: from a Stagedoor draft", ref, tip, "")
    repository.came_home(history)
    draft.manifest.tick()
    return branched


def _commit_the_rest(
    draft: Draft, repository: Repository, env: dict[str, str], scratch: str, message: str, landed: Landed
) -> Branched:
    """On the draft's tip, what this chat has changed and not committed."""
    top, tip, edits = repository.location.top, repository.head().commit, draft.edits
    prefix = f"{draft.key.root}/"[len(top) + 1 :]
    origin, changes = repository.history().origin, edits.changes()

    def files_of(commit: str | None) -> dict[str, str]:
        """The mode and the id of each that lies in the workspace."""
        rows = run_git(top, "ls-tree", "-r", "-z", commit, env=env).split("\0")[:-1] if commit else []
        found = (row.split("\t", 1) for row in rows)
        return {name[len(prefix) :]: facts for facts, name in found if name.startswith(prefix)}

    def is_nested(folder: str) -> bool:
        return at_tip.get(folder, "").startswith(_SUBMODULE) or bool(draft.picture.status(f"{folder}/.git"))

    def check_out(commit: str | None, files: Collection[str], name: str) -> Tree:
        os.makedirs(f"{scratch}/{name}/{prefix}")
        run_git(top, "read-tree", commit or "--empty", env=env)
        wanted = _listed([prefix + path for path in paths if path in files])
        run_git(top, "checkout-index", f"--prefix={scratch}/{name}/", "-z", "--stdin", env=env, given=wanted)
        return Tree(f"{scratch}/{name}/{prefix}".rstrip("/"), ours=True)

    def read(tree: Tree, path: str) -> Content | None:
        return examine(tree, path, tree.status(path), edits.file_bytes)[1]

    at_tip = files_of(tip)
    at_origin = at_tip if origin == tip else files_of(origin)
    committed = {path for path, _ in at_tip.items() ^ at_origin.items()}
    steps: dict[str, Landed] = {}
    for change, stands in inherited(draft.folder) + landed:
        if stands or change.path in committed:
            steps.setdefault(change.path, []).append((change, stands))
    paths = {path for path in (*steps, *changes, *committed) if not path.startswith("/")}
    paths -= Ignores(draft.key.root).among(paths) - committed
    nested = {path for path in paths - committed - at_tip.keys() if any(map(is_nested, parents(path)))}
    paths -= nested
    under, result = check_out(origin, at_origin, "origin"), check_out(tip, at_tip, "tip")
    rest: dict[str, Content | None] = {}
    large = [
        path for path in paths & changes.keys() if not has_content(changes[path].base, changes[path].draft)
    ]
    for path in paths.difference(large):
        shown, last = draft.content(path), read(result, path)
        if not _is_same(shown, last):
            real = edits.base(path) if path in changes else shown
            rest[path] = _without_the_person(shown, real, read(under, path), last, steps.get(path, []))
    for path in sorted([*rest, *large], key=lambda path: draft.picture.status(path) is not None):
        result.remove(path)
        if content := rest.get(path):
            result.write(path, content)
        elif path in large and (found := draft.picture.find(path)):
            result.copy(found[0], path, found[1])
    update = ("--work-tree=.", "update-index", "--add", "--remove", "--replace", "-z", "--stdin")
    given = _listed([prefix + path for path in (*rest, *large)])
    run_git(f"{scratch}/tip", f"--git-dir={repository.location.own}", *update, env=env, given=given)
    return Branched(commit=_commit(top, env, tip, message), left_out=sorted(nested))


def _without_the_person(
    shown: Content | None,
    real: Content | None,
    origin: Content | None,
    tip: Content | None,
    landed: Landed,
) -> Content | None:
    """One file of the tip, with what the chat has done to it since.

    The person's edits are what the `real` file has besides the `origin` and the chat's landed work. Those
    that the tip has taken in stay.
    """
    for change, stands in landed:
        origin, tip = _replayed(change, origin), _replayed(change, tip) if stands else tip
    # What the draft would show with nothing uncommitted. Its own version of a file wins a clash.
    clean = _merged(origin, real, tip) if shown == real else _merged(origin, tip, real)
    return _merged(clean, shown, tip)


def _replayed(change: Change, content: Content | None) -> Content | None:
    """One that clashes has been overtaken by a commit."""
    merged = combine(change.before, change.after, content)
    return merged[0] if merged and not merged[1] else content


def _merged(base: Content | None, winner: Content | None, other: Content | None) -> Content | None:
    merged = combine(base, winner, other)
    return merged[0] if merged else winner


def _commit(top: str, env: dict[str, str], tip: str | None, message: str) -> str:
    """The index, unless the tip has just that."""
    tree = run_git(top, "write-tree", env=env).strip()
    if tip and tree == run_git(top, "rev-parse", f"{tip}^{{tree}}", env=env).strip():
        return tip
    try:
        run_git(top, "var", "GIT_COMMITTER_IDENT")
    except GitFailed:
        env = env | {
            name % role: value for name, value in _NOBODY.items() for role in ("AUTHOR", "COMMITTER")
        }
    above = ("-p", tip) if tip else ()
    return run_git(top, "commit-tree", "--no-gpg-sign", *above, tree, env=env, given=message.encode()).strip()


def _is_same(one: Content | None, other: Content | None) -> bool:
    """To git."""
    return same_data(one, other) and _git_mode(one) == _git_mode(other)


def _git_mode(content: Content | None) -> int:
    if content is None or content.link:
        return 0o120000
    return 0o100755 if (content.mode or 0) & 0o100 else 0o100644


def _listed(paths: Collection[str]) -> bytes:
    return "".join(f"{path}\0" for path in sorted(paths)).encode()


def patch(draft: Draft, paths: list[str] | None) -> Patch:
    import pygit2  # slow to import
    from pygit2.enums import DiffFind, DiffOption, FileMode

    draft.refresh()
    listed = items(draft)
    chosen = list(listed.values()) if paths is None else [find(listed, path) for path in paths]
    with tempfile.TemporaryDirectory(dir=draft.folder) as scratch:
        repository = pygit2.init_repository(scratch, bare=True)
        old, new = pygit2.Index(), pygit2.Index()
        for item in (item for item in chosen if has_content(*item.sides)):
            for index, path, version in zip((old, new), (item.old_path, item.path), item.sides, strict=True):
                if content := draft.contents.load(version):
                    blob = repository.create_blob(content.data)
                    index.add(pygit2.IndexEntry(path, blob, FileMode(_git_mode(content))))
        trees = [repository[index.write_tree(repository)].peel(pygit2.Tree) for index in (old, new)]
        diff = trees[0].diff_to_tree(trees[1], flags=DiffOption.SHOW_BINARY)
        diff.find_similar(DiffFind.FIND_RENAMES)
        text = b"".join(each.data for each in diff if each)
    left_out = [item.path for item in chosen if not has_content(*item.sides)]
    return Patch(version=str(draft.manifest.clock), patch=text, left_out=left_out)
