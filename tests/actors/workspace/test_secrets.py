import os
from pathlib import Path

import pytest

from stagedoor.actors.workspace.secrets import is_secret, is_secret_name
from stagedoor.protocol.tools import OutlineFile
from tests.actors.workspace.driver import refused

HEADER = "-----BEGIN RSA PRIVATE KEY-----"
BODY = "Qk9EWQ" * 11


@pytest.mark.parametrize(
    "path",
    [
        ".env",
        "a/.env.local",
        "prod.env",
        ".ENV",
        ".netrc",
        "/h/.ssh/id_ed25519",
        ".aws/credentials",
        "a.p12",
        "credentials.json",
        "config/secrets.yml",
    ],
)
def test_secret_names(path):
    assert is_secret_name(path)
    assert is_secret_name(f"{path}~")
    stem, extension = os.path.splitext(path)
    for mark in (".bak", ".bak.1", ".txt", " ", " copy", " copy 2", " (1)", "(2)", " - Kopie", "_copy"):
        assert is_secret_name(path + mark)
    for mark in (" copy", " (1)", " - Copy (2)", " (Jo's conflicted copy)"):
        assert is_secret_name(stem + mark + extension)


@pytest.mark.parametrize(
    "path",
    [".env.example", ".env.local.sample", "env.py", "id_rsa.pub", "secrets.py", ".env/lib/a.py", "a.pem"],
)
def test_ordinary_names(path):
    assert not is_secret_name(path)
    assert not is_secret_name(f"{path} copy")


@pytest.mark.parametrize(
    "text",
    [
        f"{HEADER}\n{BODY}\n",
        f"{HEADER}\r\nProc-Type: 4,ENCRYPTED\r\nDEK-Info: AES-128-CBC,00\r\n\r\n{BODY}\r\n",
        f'{{"private_key": "{HEADER}\\n{BODY}"}}',
        f"[default]\nAWS_SECRET_ACCESS_KEY = {BODY[:40]}\n",
        f"//registry.example/:_authToken={BODY}\n",
        f'{{"auths": {{"registry.example": {{"auth": "{BODY}"}}}}}}',
        f"{HEADER}\n{BODY[:8]}\n",
        f"sk-ant-api03-{BODY}\n",
        f"token: ghp_{BODY[:36]}\n",
        f'[remote "origin"]\n\turl = https://me:{BODY}@git.example/a\n',
        f"users:\n- user:\n    client-key-data: {BODY}\n",
    ],
)
@pytest.mark.parametrize("codec", ["utf-8", "utf-16"])
def test_secret_content(text, codec):
    assert is_secret("notes", text.encode(codec))


def test_mentions_are_not_secrets():
    for text in (f"Starts with {HEADER}.", f"{HEADER}\n...\n", "//registry.example/:_authToken=${NPM_TOKEN}"):
        assert not is_secret("notes", text.encode())
    repository = Path(__file__).parents[3]
    for file in [Path(__file__), *repository.glob("actors/**/*.py"), *repository.glob("docs/*.md")]:
        assert not is_secret(str(file), file.read_bytes()), file


def test_no_tool_shows_a_secret(project, root):
    project.put(".env", "TOKEN=hunter2\n")
    project.put("key.txt", f"hunter2\n{HEADER}\n{BODY}\n")
    (root / "alias").symlink_to(".env")
    for path in (".env", "key.txt", "alias"):
        for call in (
            project.text,
            lambda path: project.text(path, offset=1, limit=1),
            lambda path: project.read(OutlineFile(path=path)),
            lambda path: project.editing(path, ("hunter2", "x")),
            lambda path: project.editing(path, ("wrong guess", "x")),
        ):
            with refused("secret"):
                call(path)
    assert project.search("hunter2") == [
        "[No matches.]",
        "[Not searched: 2 credential files, 1 linked or special file.]",
    ]
    for proposal in (project.writing(".env", "A=1\n"), project.deleting("key.txt")):
        assert proposal.protected
        assert "hunter2" in proposal.hunks[0].old_text  # for the reviewer
        assert "hunter2" not in proposal.diff + project.plan(proposal.change).diff
    plan = project.plan(project.writing(".env", "A=1\n").change, text="A=hunter3\n")
    assert plan.difference
    assert "hunter" not in plan.difference + plan.diff


def test_a_new_secret_is_protected(project):
    assert project.writing("deploy.txt", f"{HEADER}\n{BODY}\n").protected


@pytest.mark.parametrize("start", ["MIIE", "+IIE"])
def test_a_key_in_short_lines_of_source_is_not_shown(project, start):
    project.put("keys.py", f'KEY = """{HEADER}\n{start}{BODY[:36]}\n{BODY[:40]}\n"""\n')
    with refused("secret"):
        project.text("keys.py")


def test_a_nul_hides_no_key_further_down():
    assert is_secret("a.js", f"\0{' ' * 300_000}{HEADER}\n{BODY}\n".encode())
