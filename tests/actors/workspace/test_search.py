import os
import shutil
import subprocess

import pytest

from tests.actors.workspace.driver import Project, numbered, refused


def test_lines_are_found_in_any_encoding(project, root):
    project.put("a.txt", "one\r\ncafé\r\n")
    project.put("b/c.txt", "café café\n".encode("utf-16"))
    project.put("d.txt", "x\rcafé".encode("cp1252"))
    project.put("e.bin", "café\n\0".encode())
    os.mkfifo(root / "pipe")
    (root / "loop").symlink_to(".")
    assert project.search("café$") == ["a.txt:2:café", "b/c.txt:1:café café", "d.txt:2:café"]
    assert (
        project.search("café", path="b") == project.search("café", path="b/c.txt") == ["b/c.txt:1:café café"]
    )


def test_an_accent_is_found_however_it_is_composed(project):
    project.put("a", "caf\xe9\ncafe\u0301\n")
    assert project.search("caf\xe9") == project.search("cafe\u0301") == ["a:1:café", "a:2:café"]


def test_a_match_stays_on_its_line_unless_the_pattern_says_otherwise(project):
    project.put("a", "one\n\n  two\n")
    assert project.search(r"^\s*two") == ["a:3:  two"]
    assert project.search("^$") == ["a:2:"]
    assert project.search(r"one\n\n") == ["a:1:one"]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"glob": "*.py"}, "a.py src/b.py src/deep/c.py"),
        ({"glob": "./*.py"}, "a.py"),
        ({"glob": "src/*.py"}, "src/b.py"),
        ({"glob": "src/**/*.{py,ts}"}, "src/b.py src/d.ts src/deep/c.py"),
        ({"glob": "deep/*.py", "path": "src"}, "src/deep/c.py"),
        ({"glob": "src/*.ts", "path": "src"}, "src/d.ts"),
        ({"glob": "!*.py"}, "src/d.ts"),
    ],
)
def test_globs(project, options, expected):
    for path in ("a.py", "src/b.py", "src/deep/c.py", "src/d.ts"):
        project.put(path, "x")
    assert project.search(**options) == expected.split()
    assert project.search("x", **options) == [f"{path}:1:x" for path in expected.split()]


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
@pytest.mark.parametrize(
    "rules",
    [
        "*.log\n!keep.log\nbuild/\n",
        "*\n!*/\n!*.py\n",
        "*.log\r\n!src/\r\n",
        "build/**\n!build/keep.log\n",
        "build/*\n!build/deep\n",
        "/a.log\n**/deep\n# a.py\n[\n\\\n",
        "build\n!build/keep.log\n",
        "/*\n!/src\n",
        "\ufeffa.py  \nsrc/**/*.log\n",
        "*/\n",
        "**/\n!src/\n",
    ],
)
def test_ignore_rules_agree_with_git(project, root, rules):
    subprocess.run(["git", "init", "-q"], cwd=root, check=True)
    for folder in ("", "src/", "src/deep/", "build/", "build/deep/", "other/"):
        for name in ("a.py", "a.log", "keep.log", "local", "private"):
            project.put(folder + name, "x")
    project.put("src/build", "a file")
    project.put(".gitignore", rules)
    project.put("src/.gitignore", "/local\n!deep/a.log\n")
    project.put(".git/info/exclude", "private\n")
    listing = ["git", "ls-files", "--others", "--exclude-standard"]
    expected = subprocess.run(listing, cwd=root, capture_output=True, text=True, check=True).stdout.split()
    assert sorted(project.search(glob="*")) == sorted(expected)
    if inside := sorted(path for path in expected if path.startswith("src/")):
        assert sorted(project.search(glob="*", path="src")) == inside


def test_brackets_and_braces_in_a_glob_also_stand_for_themselves(project):
    for path in ("app/[id]/page.tsx", "app/other/page.tsx", "{a,b}.txt"):
        project.put(path, "x")
    for glob in ("app/[id]/page.tsx", "app/[id]/*.{ts,tsx}", "app/\\[id\\]/*"):
        assert project.search(glob=glob) == ["app/[id]/page.tsx"]
    assert project.search(glob="{a,b}.txt") == project.search(path="*.txt") == ["{a,b}.txt"]


def test_output_is_bounded(root):
    project = Project(root, file_bytes=20_000)
    project.put("a", numbered(500))
    project.put("big", numbered(5000))
    project.put("wide", "x" * 9000 + "needle" + "y" * 9000)
    assert project.search("line")[200].startswith("[Stopped at 200")
    match, notice = project.search("needle")
    assert "needle" in match
    assert len(match) < 500
    assert notice == "[Not searched: 1 oversized file.]"


def test_a_slow_pattern_runs_out_of_time(root):
    project = Project(root, search_seconds=0.2)
    project.put("a", "a" * 60 + "!")
    assert "Ran out of time" in project.search("(a|aa)+$")[-1]


@pytest.mark.parametrize(
    "pattern", [None, "(", "((a{999}){999}){999}", "(" * 5000, "x" * 20_000], ids=range(5)
)
def test_bad_patterns(project, pattern):
    with refused("bad_pattern"):
        project.search(pattern)


@pytest.mark.parametrize("pattern", ["(?R)", "(?0)", "((?1))", "(?P<n>(?&n))", "(?P<n>(?P>n))"])
def test_recursion_is_refused_before_it_takes_the_memory(project, pattern):
    project.put("a", "f(1)\n")
    with refused("bad_pattern", "recursi"):
        project.search(pattern)
    assert project.search(r"(?-i)f(\(?1)") == ["a:1:f(1)"]
