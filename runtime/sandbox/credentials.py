"""Where people keep the keys that a command which nobody approved must not read."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress

from stagedoor.runtime.paths import lies_in

_MAC = "Library/Application Support"
STORES = tuple(
    f"~/{path}"
    for path in (
        # Keys and passwords
        ".ssh", ".gnupg", ".netrc", ".git-credentials", ".config/git/credentials", ".pgpass",
        ".password-store", ".local/share/keyrings", ".vault-token", ".config/op",
        # Clouds and forges
        ".aws", ".azure", ".config/gcloud", ".kube", ".oci", ".terraform.d/credentials.tfrc.json",
        ".config/gh", ".config/glab-cli", ".config/rclone",
        # Registries
        ".npmrc", ".pypirc", ".cargo/credentials", ".cargo/credentials.toml", ".gem/credentials",
        ".docker/config.json", ".config/containers/auth.json", ".m2/settings-security.xml",
        ".cache/huggingface/token", ".cache/huggingface/stored_tokens",
        # Agents
        ".claude/.credentials.json", ".codex/auth.json", ".gemini/oauth_creds.json", ".qwen/oauth_creds.json",
        ".local/share/opencode/auth.json",
        # Browsers, which also hold the token of Stagedoor's page
        ".mozilla", ".config/mozilla", ".config/google-chrome", ".config/chromium", ".config/BraveSoftware",
        ".config/microsoft-edge", "snap/firefox", "snap/chromium", ".var/app",
        f"{_MAC}/Firefox", f"{_MAC}/Google/Chrome", f"{_MAC}/Chromium", f"{_MAC}/BraveSoftware",
        f"{_MAC}/Microsoft Edge", "Library/Safari", "Library/Cookies", "Library/Containers/com.apple.Safari",
    )
)  # fmt: skip
AGENT_SOCKET = "SSH_AUTH_SOCK"
_NPM_LOGIN = re.compile(rb"auth|password|token|key|://[^/\s]*@", re.IGNORECASE)


def npm_settings(path: str) -> bytes:
    """Blocks. An `.npmrc` without its logins. The rest says which registry to use, and how."""
    with suppress(OSError), open(path, "rb") as file:
        return b"".join(line for line in file if not _NPM_LOGIN.search(line))
    return b""


def credential_paths(stores: Sequence[str], env: Mapping[str, str], needed: Sequence[str]) -> list[str]:
    """Blocks. The real paths of the stores that exist, and of the ssh-agent, but for those in `needed`."""
    named = [*map(os.path.expanduser, stores), env.get(AGENT_SOCKET, "")]
    kept = [os.path.realpath(os.path.expanduser(path)) for path in needed]
    found = {os.path.realpath(path) for path in named if os.path.exists(path)}
    return sorted(path for path in found if not any(lies_in(path, folder) for folder in kept))
