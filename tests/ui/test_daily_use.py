"""One server for all projects, finding chats, signing in and completion."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import segno

from tests.support.model import Failure, Reply
from tests.support.server import STAGEDOOR, wait_until
from tests.ui.helpers import complaint, output, stagedoor

# Notes what it was given, and where that leads.
BROWSER = """
import http.client, json, os, sys, urllib.parse
url = urllib.parse.urlsplit(sys.argv[1])
connection = http.client.HTTPConnection(url.netloc)
connection.request("GET", url.path)
with open(__file__ + ".tmp", "w") as seen:
    json.dump([sys.argv[1], connection.getresponse().getheader("Location")], seen)
os.rename(__file__ + ".tmp", __file__ + ".json")
"""


def test_a_second_folder_joins_the_running_server(agent_server, model, tmp_path):
    server, other = agent_server, tmp_path / "my other"
    (other / ".git").mkdir(parents=True)
    (other / "src").mkdir()

    refusal = complaint(server.cli("run", "hello", cwd=other / "src"))
    assert f"is not served; add it with `stagedoor workspaces add '{other}' --state" in refusal
    assert not model.requests
    outside = server.cli("run", "hello", cwd=tmp_path)
    assert output(outside) == "done\n" and f"works in project ({server.root})" in outside.stderr

    (tmp_path / "browser.py").write_text(BROWSER)
    browser = {"BROWSER": f"{sys.executable} {tmp_path / 'browser.py'} %s &"}
    joined = stagedoor("--state", server.state, "--no-path-guard", cwd=other, env=browser)
    link = f"{server.http}/#token={server.token}&workspace=my+other"
    assert link in output(joined) and "--no-path-guard" in joined.stderr
    wait_until((tmp_path / "browser.py.json").exists)
    given, location = json.loads((tmp_path / "browser.py.json").read_text())
    assert location == link and server.token not in given
    assert link in output(server.cli("--no-open", cwd=other / "src"))
    assert "in my other" in server.cli("run", "hello", cwd=other / "src").stderr

    assert output(server.cli("workspaces")).splitlines()[1:] == [
        f"project   {server.root}",
        f"my other  {other}",
    ]
    assert "no longer serving my other" in output(server.cli("workspaces", "remove", ".", cwd=other))
    assert "missing" in complaint(server.cli("workspaces", "add", "missing", cwd=tmp_path))
    assert output(server.cli("workspaces", "add", "my other/", cwd=tmp_path)) == "serving my other\n"


def test_chats_are_found_by_their_words_and_those_that_need_a_person_come_first(agent_server, model):
    def titles(*args):
        return [row.split("  ")[-1] for row in output(agent_server.cli("chats", *args)).splitlines()[1:]]

    model.script(Failure(401, "bad key"), Reply("The parser is fixed."))
    agent_server.cli("run", "upgrade the lexer", "--title", "Old")
    output(agent_server.cli("run", "why is the parser slow", "--title", "New"))
    assert titles() == ["Old", "New"]
    assert titles("-n", 1) == titles("--search", 'slow "pars') == ["New"]
    assert titles("--status", "failed", "--workspace", "project") == ["Old"]
    assert agent_server.cli("chats", "-s", "lexer OR parser").stderr == "No chat matches.\n"
    failed = json.loads(output(agent_server.cli("chats", "--json", "--status", "failed")))[0]["chat"]
    output(agent_server.cli("chats", "dismiss", failed))
    assert titles("--status", "failed") == []


def test_a_link_signs_in_and_a_rotation_prints_the_new_one(server):
    result = server.cli("link", "box.example.net")
    link = f"https://box.example.net/#token={server.token}"
    assert output(result) == f"{link}\n"
    rows = [row for row in result.stderr.splitlines() if row.startswith(("█", "▀"))]
    dark = [[char not in light for char in row] for row in rows for light in ("█▀", "█▄")]
    expected = [list(map(bool, row)) for row in segno.make_qr(link).matrix_iter()]
    assert dark[: len(expected)] == expected
    assert "unencrypted" in complaint(server.cli("link", "http://box.example.net"))
    as_agent = {"STAGEDOOR_TOKEN": server.agent_token}
    assert "token" in complaint(stagedoor("link", "--url", server.url, env=as_agent))

    rotated = output(server.cli("token", "rotate")).splitlines()[-1]
    token = json.loads((server.state / "server.json").read_text())["token"]
    assert token != server.token and rotated == f"Open {server.http}/#token={token}"
    assert output(server.cli("link")) == f"{server.http}/#token={token}\n"


COMPLETE = {
    "bash": 'source "$0"; COMP_WORDS=($1); COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); '
    '$(complete -p stagedoor | sed "s/.*-F //; s/ .*//"); printf "%s\\n" "${COMPREPLY[@]}"',
    "fish": "source $argv[1]; complete -C $argv[2] | cut -f1",
}


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_a_shell_takes_its_completions(shell, tmp_path):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    script = tmp_path / "completions"
    script.write_text(output(stagedoor("completion", shell)))
    subprocess.run([shell, "-n", script], check=True)
    if shell in COMPLETE:
        env = {**os.environ, "PATH": f"{Path(STAGEDOOR).parent}:{os.environ['PATH']}"}
        for typed, word in (("dra", "draft"), ("draft acc", "accept"), ("run --mode sa", "sandboxed")):
            command = [shell, "-c", COMPLETE[shell], script, f"stagedoor {typed}"]
            assert subprocess.run(command, capture_output=True, text=True, env=env).stdout.split() == [word]
