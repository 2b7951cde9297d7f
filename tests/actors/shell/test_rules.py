import shlex
import shutil
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stagedoor.actors.shell.rules.judge import Verdict, check_pattern, judge

ALLOW = ["git log", "grep", "printf", "rm -r build $"]


@pytest.mark.parametrize(
    "command",
    [
        "git log",
        "  git   'log' -n 3 HEAD~2..HEAD HEAD@{1} --format=%h # recent",
        "grep 'a&&b' f",
        'grep "a;b$" \\> "\\$(x)" é',
        "git log | grep x && grep y f || grep z f; git log &",
        "(git log; git log) 2>&1 | grep x >/dev/null",
        "git log \\\n  -p\ngrep x 2> /dev/null f",
        "rm -r 'build'",
    ],
)
def test_allowed(command):
    assert judge(command, ALLOW, ["curl"]) == Verdict("allow")


@pytest.mark.parametrize(
    "command",
    [
        "git log && touch x",
        "git log\ntouch x",
        "git logs",
        "git",
        "./git log",
        "git -c a=b log",
        "env git log",
        "rm -r build src",
        "rm -r build >/dev/null src",
        "grep x#; touch y",
        "git log # \\\ntouch x",
    ],
)
def test_asks_and_its_suggestion_lets_it_pass(command):
    verdict = judge(command, ALLOW, [])
    assert verdict.decision == "ask"
    assert judge(command, ALLOW + verdict.suggested, []).decision == "allow"


@pytest.mark.parametrize(
    "command",
    [
        "git log $(touch x)",
        "git log `x`",
        'git log "$(x)"',
        "git log <(x)",
        "git log > x",
        "git log >> x",
        "git log >&x",
        "git log >/dev/null2",
        "grep a < f",
        "grep a <<< b",
        "grep a <<E\nb\nE",
        "X=1 git log",
        "X=1; git log",
        "export X=1",
        "git log $X",
        "git log ${X:=1}",
        "git log $((1))",
        "git log *",
        "grep a ~/f",
        "git log {a,b}",
        "git log $'a'",
        "git() { x; }; git log",
        "if git log; then git log; fi",
        "git log '",
        "git log\\\nx",
        "git log\rx",
        "git log\0",
        "git log \ud800",
        "((grep))",
        "printf -v PATH .; git log",
        "time git log",
        "",
        "# nothing",
    ],
)
def test_what_is_not_understood_asks_with_no_suggestion(command):
    assert judge(command, ALLOW, []) == Verdict("ask")


@pytest.mark.parametrize(
    "command",
    [
        "rm x",
        "/bin/rm x",
        "\\rm x",
        "'r'm x",
        "$'rm' x",
        "r\\\nm x",
        "X=1 rm $y > z",
        "ls; rm x",
        "ls $(rm x)",
        'ls "`rm x`"',
        "ls <(rm x)",
        "for f in a; do rm $f; done",
        "cat <<E\n$(rm x)\nE",
        "sudo -u me rm x",
        "env -i A=1 nice -n 5 timeout 3s rm x",
        "ls | xargs -I {} rm {}",
        "find . -exec rm {} +",
        "time rm x",
        "bash -lc 'ls; rm x'",
        "eval rm x",
        "sudo sh -c \"sh -c 'rm x'\"",
        "git push",
        "git -C x --no-pager push",
        "git >/dev/null push",
        "npm --force install",
        "npm install x --force",
        "make clean",
    ],
)
def test_deny_wins(command):
    deny = ["rm", "git push", "npm install --force", "make clean $"]
    verdict = judge(command, ["rm", "ls", "git", "sudo", "env", "bash", "npm", "find", "make"], deny)
    assert verdict.decision == "deny"
    assert verdict.rule in deny


@pytest.mark.parametrize(
    "command",
    ["grep rm f", "git log push", "git rm x", "sudo grep rm f", "command -v rm", "grep '$(rm x)' f"],
)
def test_a_denied_name_may_be_an_argument(command):
    assert judge(command, ["grep", "git", "sudo", "command"], ["rm", "git push"]).decision == "allow"


@pytest.mark.parametrize(
    ("command", "suggested"),
    [
        ("git status -s | head -3 | grep x", ["git status", "head"]),
        ("npm run build -- -w", ["npm run build"]),
        ("git push", ["git push $"]),
        (".venv/bin/pytest -k a", [".venv/bin/pytest"]),
        ("/usr/bin/git show a && /usr/bin/git push", ["/usr/bin/git show", "/usr/bin/git push $"]),
        (".venv/bin/python a.py", [".venv/bin/python a.py $"]),
        ("python -c 'print(1)'", ["python -c 'print(1)' $"]),
        *[(name, [f"{name} $"]) for name in ["bash", "python3.12", "env", "sudo", "xargs", "rm", "git"]],
    ],
)
def test_suggestions_are_narrow(command, suggested):
    assert judge(command, ALLOW, []).suggested == suggested


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [
        ("", "no program"),
        ("$", "no program"),
        ("git *", "wildcards"),
        ("git log:*", "wildcards"),
        ("a && b", "`&&`"),
        ("a 'b", "quotes"),
        ("a\nb", "one command"),
        ("a $X", "plain"),
        ("X=1 a", "assignment"),
        ("a '\0'", "NUL"),
        ("a" * 5000, "longer"),
    ],
)
def test_bad_patterns(pattern, cause):
    with pytest.raises(ValueError, match=cause):
        check_pattern(pattern)


@pytest.mark.parametrize("piece", ["$(a ", "( ", "env ", "eval ", "a && ", "a | ", "{,", "git -a push "])
def test_the_largest_commands_get_a_verdict(piece):
    command = piece * (100_000 // len(piece))
    assert judge(command, ["env", "eval"], ["rm", "git push x y"]).decision == "ask"


def test_long_commands_are_judged_like_short_ones():
    long = "grep " + "é " * 5000
    assert judge(long, ALLOW, ["rm"]) == Verdict("allow")
    assert judge(f"{long}; ls", ALLOW, ["rm"]) == Verdict("ask", suggested=["ls"])
    assert judge(f"{long}; rm x", ALLOW, ["rm"]) == Verdict("deny", "rm")


def test_a_high_code_point_in_braces_does_not_crash_the_parser():
    assert judge("grep {1\U0010ffff..}", ALLOW, []) == Verdict("ask")


WORDS = ["a", "b", "x", "'x y'", '"x"', "x\\ y", "''", '"a\\"b"', "'a;b'", "-n", "1", "é", "x=y", "{}", "a#"]
JOINTS = [" "] * 12 + ["; ", " && ", " | ", "\n", " & ", " \\\n", " 2>&1 ", " >/dev/null ", ";(a)\n", " #"]
ODD = [*"\\'\"$`#(){}[]<>|&;*?~!=,\n\r\t\f\v\xa0\ufeff", "\\\n", "\\ ", "$(b)", "..", "2", ">&", "/dev/null"]


@st.composite
def commands(draw):
    """Mostly sound, so that many are allowed, with a few odd pieces put in anywhere."""
    pairs = draw(st.lists(st.tuples(st.sampled_from(JOINTS), st.sampled_from(WORDS)), max_size=6))
    text = "a" + "".join(joint + word for joint, word in pairs)
    for piece in draw(st.lists(st.sampled_from(ODD), max_size=3)):
        at = draw(st.integers(0, len(text)))
        text = text[:at] + piece + text[at:]
    return text


@pytest.fixture(scope="module")
def bash(tmp_path_factory):
    """Runs a command where no program exists, and gives the words of each that bash looked for."""
    path = shutil.which("bash")
    if not path or subprocess.run([path, "-c", "((BASH_VERSINFO >= 4))"]).returncode:
        pytest.skip("needs bash 4")
    folder = tmp_path_factory.mktemp("bash")
    (folder / "file").touch()
    record = r"""exec 9>&1 >/dev/null; PATH=/none
command_not_found_handle() { printf -v all '%s\1' "$@"; printf '%s\0' "${all//$'\n'/$'\2'}" >&9; }
"""

    def run(command):
        output = subprocess.run(
            [path, "-c", record + command], cwd=folder, env={}, capture_output=True
        ).stdout
        assert [file.name for file in folder.iterdir()] == ["file"]
        calls = output.decode().replace("\2", "\n").split("\0")[:-1]
        return [call.split("\1")[:-1] for call in calls]

    return run


@settings(max_examples=1500)
@given(commands())
def test_bash_runs_only_the_words_that_were_allowed(bash, command):
    suggested = judge(command, [], []).suggested
    if suggested:
        assert judge(command, suggested, []).decision == "allow"
        for words in bash(command):
            assert f"{shlex.join(words)} $" in suggested
            assert judge(command, suggested, [f"{shlex.join(words)} $"]).decision == "deny"
