"""Ubuntu lets a program use a user namespace only if its AppArmor profile says so."""

import os
import shlex

# What the installer puts there: a script that runs its arguments under that profile.
ENTRY = "/usr/local/libexec/stagedoor-userns"
INSTALL_COMMAND = f"sudo sh {shlex.quote(os.path.join(os.path.dirname(__file__), 'install-apparmor.sh'))}"


def with_user_namespaces(argv: list[str]) -> list[str]:
    """For the one process that makes a draft's namespaces. Those that only enter them need no profile."""
    return [ENTRY, *argv] if os.access(ENTRY, os.X_OK) else argv
