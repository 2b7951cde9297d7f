"""The `[server]` table of the config."""

from stagedoor.runtime.config import Section


class ServerSection(Section, frozen=True, kw_only=True):
    tls_cert: str | None = None
    tls_key: str | None = None
    behind_proxy: bool = False  # a proxy in front provides TLS
    allowed_hosts: list[str] = []  # names that clients may use, besides loopback and the listening address
    allowed_origins: list[str] = []  # pages that may connect, besides the server's own
    path_guard: bool = True
