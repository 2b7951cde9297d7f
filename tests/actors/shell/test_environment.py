import os
import subprocess

from stagedoor.actors.shell.environment import command_environment, command_launch


def run(command, folder, **variables):
    launch = command_launch(command, str(folder), {**os.environ, **variables})
    return subprocess.run(
        launch.argv, cwd=launch.cwd, env=launch.env, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )


def test_secrets_go_under_any_name():
    secret = {"STAGEDOOR_TOKEN": "t", "STAGEDOOR_STATE": "/home", "OPENAI_API_KEY": "k", "MINE": "m"}
    copies = {"A": "t", "B": "k", "C": "m", "ANTHROPIC_API_KEY": ""}
    harmless = {"HOME": "/home", "EMPTY": "", "OPENAI_BASE_URL": "u"}
    assert command_environment(secret | copies | harmless, iter(["MINE", "UNSET"])) == harmless


def test_no_code_runs_but_the_command(root):
    (root / "rc").write_text("echo from rc")
    setup = {"BASH_ENV": str(root / "rc"), "BASH_FUNC_ls%%": "() { echo a function; }", "SHELLOPTS": "xtrace"}
    result = run("ls", root, **setup)
    assert (result.stdout, result.stderr) == ("rc\n", "")


def test_the_shell_is_not_taken_from_the_workspace(root, monkeypatch):
    (root / "bash").write_text("#!/bin/sh\necho impostor")
    (root / "bash").chmod(0o755)
    monkeypatch.chdir(root)
    assert run("echo real", root, PATH=".:").stdout == "real\n"


def test_a_leading_dash_is_no_option_of_the_shell(root):
    assert run("--version", root).returncode == 127


def test_git_opens_no_editor(root):
    git = "git -c user.name=a -c user.email=a@example.com -c core.editor='touch opened' commit --allow-empty"
    result = run(f"git init -q; {git}", root, EDITOR="touch opened", GIT_EDITOR="touch opened")
    assert "empty commit message" in result.stderr
    assert run(f"{git} -m one && {git} --amend", root).returncode == 0
    assert not (root / "opened").exists()
