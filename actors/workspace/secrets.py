"""Telling credential files, by name or by content.

Source and docs that only mention credentials must stay readable. So content counts where it holds key
material, or has the shape of a known credential file.
"""

import re

SETTINGS_BYTES = 256 * 1024

_NAMES = frozenset(
    {
        ".netrc",
        "_netrc",
        ".pgpass",
        "pgpass.conf",
        ".pypirc",
        ".git-credentials",
        ".htpasswd",
        ".dockercfg",
        ".s3cfg",
        ".boto",
        ".vault-token",
        ".mylogin.cnf",
        "application_default_credentials.json",
        "credentials.tfrc.json",
        "secring.gpg",
        ".dev.vars",
        "credentials.json",
        "secrets.json",
        "secrets.yaml",
        "secrets.yml",
    }
)
_ENDINGS = (".p12", ".pfx", ".jks", ".keystore", ".ppk", ".kdbx", ".keytab", ".tfstate", ".tfstate.backup")
_PLACES = (
    "/.aws/credentials",
    "/.docker/config.json",
    "/.kube/config",
    "/.gem/credentials",
    "/.cargo/credentials",
    "/.cargo/credentials.toml",
    "/.config/gh/hosts.yml",
    "/gcloud/credentials.db",
    "/gcloud/access_tokens.db",
    "/.azure/msal_token_cache.json",
    "/huggingface/token",
    "/config/master.key",
    "/.streamlit/secrets.toml",
)
_BACKUP = re.compile(r"(?:[~#\s]|\.(?:bak|backup|old|orig|save|txt|\d+)|[-_](?:copy|backup|old)){1,8}\Z")
# What file managers and browsers add, in any language: `a copy.json`, `a - Kopie`, `a(1)`, `Copy of a`.
_COPY = re.compile(r"\A(?:copy of |#)|(?<=\S)[\s(][^.]*")
_SSH_KEY = re.compile(r"id_(?:rsa|dsa|ecdsa|ed25519)(?:[-_][\w-]+)?|ssh_host_\w+_key")
# `.env.example` shows the keys without their values, and `.env.d.ts` is code.
_NOT_REAL = re.compile(r"example|sample|template|\b(?:tmpl|tpl|dist|defaults?|schema|md|[cm]?[jt]s|py)\b")
_SOURCE_OR_PROSE = re.compile(
    r"\.(?:pyi?|[cm]?[jt]sx?|go|rs|java|kt|[ch](?:pp)?|cc|cs|rb|php|swift|scala|mdx?|rst|adoc|html?)$"
)

# Each pattern runs only where its marker occurs, which is far quicker to find.
_KEY_MATERIAL = (
    (
        b"PRIVATE KEY",
        re.compile(
            rb"-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
            # The group is not possessive: Python 3.11.2 matches that wrongly.
            rb"(?:[\s\"'+,]|\\[rn]|[A-Z][\w-]{2,20}: [^\n\\]{0,100}+){0,200}[A-Za-z0-9+/]{40}"
        ),
    ),
    (b"PRIVATE KEY", re.compile(rb"\A\W{0,8}-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----\s+\w")),
    (b"AGE-SECRET-KEY-1", re.compile(rb"AGE-SECRET-KEY-1[0-9A-Z]{58}")),
    (b"PuTTY-User-Key-File-", re.compile(rb"\APuTTY-User-Key-File-\d")),
)
_SETTINGS = (
    (
        b"secret_access_key",
        re.compile(rb"secret_access_key[\"' \t]*[=:][\"' \t]*(?!\S{0,40}example)[\w/+]{40}"),
    ),
    (b"_auth", re.compile(rb"(?m)(?:^|:)_auth(?:token)?[ \t]*=[\"' \t]*[\w+/=.-]{16}")),
    (b"npmauthtoken", re.compile(rb"npmauthtoken:[\"' \t]*[\w+/=.-]{16}")),
    (b'"auths"', re.compile(rb'"(?:auth|identitytoken)"\s*:\s*"[\w+/=.-]{12}')),
    (b"client-key-data", re.compile(rb"client-key-data\"?:[\"' \t]*[\w+/]{40}")),
    (b'"authorized_user"', re.compile(rb'"refresh_token"\s*:\s*"[\w/.-]{20}')),
    (b'"client_secret"', re.compile(rb'"client_secret"\s*:\s*"gocspx-[\w-]{20}')),
    (b"accountkey=", re.compile(rb"accountkey=(?!eby8vdm02x)[\w+/]{86}==")),  # but for the emulator's key
    (b"sk-ant-", re.compile(rb"\bsk-ant-[a-z]+\d\d-(?=[\w-]{0,40}\d)[\w-]{40}")),
    (b"sk-proj-", re.compile(rb"\bsk-proj-(?=[\w-]{0,40}\d)[\w-]{40}")),
    (b"ghp_", re.compile(rb"\bghp_(?=[a-z]{0,35}\d)[a-z0-9]{36}")),
    (b"github_pat_", re.compile(rb"\bgithub_pat_\d\w{60}")),
    (b"[remote ", re.compile(rb"url = https?://[^\s/:@]{1,200}:[^\s/@]{1,500}@")),  # git's config
)


def is_secret_name(path: str) -> bool:
    """Backups and copies count as their originals."""
    folder, _, name = path.lower().rpartition("/")
    return any(_is_secret_name(folder, each) for each in {name, _BACKUP.sub("", _COPY.sub("", name))})


def _is_secret_name(folder: str, name: str) -> bool:
    path = f"/{folder}/{name}"
    if name in (".env", ".envrc") or name.startswith((".env.", ".env-", ".env_")) or name.endswith(".env"):
        return not _NOT_REAL.search(name)
    return (
        name in _NAMES
        or name.endswith(_ENDINGS)
        or path.endswith(_PLACES)
        or "/private-keys-v1.d/" in path
        or _SSH_KEY.fullmatch(name) is not None
    )


def is_secret(path: str, data: bytes) -> bool:
    """Whether the file is a credential file, by its name or its content."""
    if is_secret_name(path):
        return True
    if b"\0" in data:
        data = data.replace(b"\0", b"")  # lays bare the ASCII in UTF-16 and UTF-32
    if any(marker in data and pattern.search(data) for marker, pattern in _KEY_MATERIAL):
        return True
    if _SOURCE_OR_PROSE.search(path.lower()):
        return False
    head = data[:SETTINGS_BYTES].lower()
    return any(marker in head and pattern.search(head) for marker, pattern in _SETTINGS)
