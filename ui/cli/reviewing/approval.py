"""Deciding one approval."""

from stagedoor.protocol.commands.review import PendingGet, PendingResolve
from stagedoor.protocol.shapes import Pending, PendingDetail
from stagedoor.ui.cli import diffs
from stagedoor.ui.cli.printing import plain
from stagedoor.ui.cli.reviewing.dialogue import Dialogue
from stagedoor.ui.cli.reviewing.hunks import HunkWalk, Proposal
from stagedoor.ui.client import Client, RpcError
from stagedoor.ui.wording import kind_of, subject


async def review_approval(client: Client, dialogue: Dialogue, pending: Pending, place: str) -> bool:
    """Ask about an approval, and send the answer. False if the answer met a conflict or failed."""
    try:
        detail = await client.call(PendingGet(chat=pending.chat, id=pending.id))
        if detail.resolution is not None:
            return True
        dialogue.say([[], plain(place, "dim"), *diffs.headline(detail)])
        with HunkWalk(dialogue) as walk:
            if (decision := await walk.decide(_proposal(detail))) is None:
                return True
            resolve = PendingResolve(
                chat=detail.chat,
                id=detail.id,
                action="accept" if decision.keep else "reject",
                hunks=decision.hunks,
                text=decision.text,
                note=walk.note,
                trust_turn=decision.key == "t",
                always=decision.key == "w",
            )
            answer = await client.call(resolve)
            dialogue.answered(answer, subject(detail))
            walk.landed = not diffs.went_wrong(answer)
            return walk.landed
    except RpcError as error:
        if error.code not in ("unknown_pending", "unknown_chat"):
            raise
        dialogue.say([plain(f"{pending.id} was answered or withdrawn elsewhere meanwhile.", "yellow")])
        return True


def _proposal(detail: PendingDetail) -> Proposal:
    kind = kind_of(detail)
    more = {}
    if detail.turn is not None:
        more["t"] = "accept the rest, and let this turn's further writes through"
    if detail.suggested_rules:
        more["w"] = f"accept, and always allow: {', '.join(detail.suggested_rules)}"
    return Proposal(
        question=f"Let it reach {detail.host}" if detail.host else diffs.QUESTIONS[kind],
        path=detail.path or "text",
        hunks=detail.hunks,
        new_text=detail.new_text,
        divisible=kind in ("create", "edit") and not detail.binary,
        more_choices=more,
    )
