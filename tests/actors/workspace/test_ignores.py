import random
import subprocess

import pytest

from stagedoor.actors.workspace.ignores import Ignores

NAMES = ["a", "b", "ab", "A", "a.log", "b.py", "é", "à", "a b", "a ", "#a", "!a", "[a]", "a\nb", "*", "1"]
# Not `a**`: git lets it cross slashes, against its own manual.
PIECES = [*NAMES[:9], "*", "*", "**", "**", "*.log", "a*", "?", "??", "[ab]", "[!a]", "a[!x]b", "[a-c]*"]
PIECES += ["a\\ ", "\\#a", "\\!a", "\\[a]", "\\*", "[b-a]x", "#a", "[[:digit:]]"]


def git(folder, *args, **options):
    identity = ["-c", "user.name=t", "-c", "user.email=t@example.com"]
    return subprocess.run(["git", *identity, *args], cwd=folder, capture_output=True, **options).stdout


def put(folder, files):
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)


def repository(folder, files):
    put(folder, files)
    git(folder, "init", "-q", check=True)
    git(folder, "add", "-f", ".", check=True)


def ignored(folder, paths):
    return sorted(Ignores(str(folder)).among(paths.split()))


@pytest.fixture(autouse=True)
def own_git_config(tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "xdg"))


@pytest.mark.parametrize("fold_case", ["false", "true"])
def test_random_rules_agree_with_git(root, fold_case):
    chance = random.Random(fold_case)
    git(root, "init", "-q", check=True)
    git(root, "config", "core.ignorecase", fold_case, check=True)
    (root / "a/b").mkdir(parents=True)

    def rule():
        body = "/".join(chance.choices(PIECES, k=chance.choice([1, 1, 1, 2, 2, 3])))
        return chance.choice(["", "", "", "/", "!", "!", "!/"]) + body + chance.choice(["", "", "/", "  "])

    for _ in range(60):
        rules = {
            file: chance.choice(["\n", "\r\n"]).join(rule() for _ in range(chance.randrange(5)))
            for file in (".gitignore", "a/.gitignore", "a/b/.gitignore", ".git/info/exclude")
        }
        put(root, rules)
        paths = {
            chance.choice(["", "a/", "a/b/"]) + "/".join(chance.choices(NAMES, k=chance.randint(1, 3)))
            for _ in range(150)
        }
        paths = {path for path in paths if not (root / path).is_dir()}
        asked = "".join(f"./{path}\0" for path in paths).encode()
        answer = git(root, "check-ignore", "--stdin", "-z", input=asked).decode().split("\0")[:-1]
        assert Ignores(str(root)).among(paths) == {path[2:] for path in answer}, rules


def test_what_is_tracked_is_never_ignored_nor_is_its_folder(root):
    repository(root, {".gitignore": "out/\n*.log\n", "out/deep/kept": "", "a.log": "", "x/.venv/kept": ""})
    paths = "out/ out/deep/ out/deep/kept out/deep/new out/other/ a.log b.log x/.venv/new .venv/ .GIT/x"
    assert ignored(root, paths) == [".GIT/x", ".venv/", "b.log", "out/deep/new", "out/other/"]
    assert [Ignores(str(root)).tracks(path) for path in ("out", "out/", "ou")] == [True, True, False]
    git(root, "rm", "--cached", "a.log", check=True)
    assert ignored(root, "a.log") == ["a.log"]


def test_a_nested_repository_has_its_own_rules_and_a_symlink_has_none(root):
    repository(root, {".gitignore": "*.log\ninner/\n"})
    repository(root / "inner", {".gitignore": "*.tmp\n"})
    (root / "link").symlink_to("inner")
    paths = "a.log a.tmp inner/ inner/a.log inner/a.tmp link/a.log"
    assert ignored(root, paths) == ["a.log", "inner/a.tmp"]


def test_a_repository_further_up_counts_only_if_it_tracks_something_here(root):
    repository(root, {".gitignore": "*.log\n/loose\n/app/out\n", "app/kept.log": ""})
    (root / "loose").mkdir()
    assert ignored(root / "app", "a.log kept.log out/a a") == ["a.log", "out/a"]
    assert ignored(root / "loose", "a.log a") == []


def test_a_linked_worktree_shares_excludes_and_has_its_own_index(root, tmp_path):
    repository(root, {"a.log": ""})
    git(root, "commit", "-m", "first", check=True)
    git(root, "worktree", "add", tmp_path / "linked", check=True)
    put(root, {".git/info/exclude": "*.log\n"})
    git(root, "rm", "a.log", check=True)
    assert ignored(tmp_path / "linked", "a.log b.log .git") == [".git", "b.log"]


def test_the_persons_own_excludes_count_and_follow_their_config(root, tmp_path):
    repository(root, {"a": ""})
    put(tmp_path, {"xdg/git/ignore": "one\n", "other": "two\n"})
    assert ignored(root, "one two") == ["one"]
    put(tmp_path, {"gitconfig": f"[core]\nexcludesFile = {tmp_path}/other\n"})
    assert ignored(root, "one two") == ["two"]


def test_with_no_repository_only_new_paths_are_ignored(root):
    put(root, {".gitignore": "*.log\n", "old.log": "", "node_modules/old": ""})
    paths = "old.log new.log node_modules/ node_modules/old node_modules/new"
    assert ignored(root, paths) == ["new.log", "node_modules/new"]


def test_a_setting_with_no_value_is_true(root):
    repository(root, {".gitignore": "*.log\n"})
    with (root / ".git/config").open("a") as config:
        config.write("[core]\n\tignorecase\n")
    assert ignored(root, "A.LOG") == git(root, "check-ignore", "A.LOG").decode().split() == ["A.LOG"]
