"""Where a tool's write goes, in a chat that has a draft."""

from stagedoor.actors.change import Change
from stagedoor.actors.chat.ports import Ports
from stagedoor.actors.workspace.paths import is_under_git


def goes_to_draft(ports: Ports, path: str) -> bool:
    """What lies outside the workspace, or in `.git`, is no part of a draft's review, and has its own."""
    return ports.draft_key.is_on and not path.startswith("/") and not is_under_git(path)


async def against_real(ports: Ports, change: Change) -> Change | None:
    """The change as the real folder would get it, if it began from a version that only the draft has."""
    if not ports.has_draft or change.path.startswith("/"):
        return None
    return await ports.in_draft(lambda draft: draft.against_real(change))
