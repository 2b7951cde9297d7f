"""Deciding one approval."""

from stagedoor.protocol.commands.review import PendingGet, PendingResolve
from stagedoor.protocol.shapes import Action, Pending, PendingDetail
from stagedoor.ui.cli import diffs
from stagedoor.ui.cli.groups import answer_group
from stagedoor.ui.cli.printing import plain
from stagedoor.ui.cli.reviewing.dialogue import Dialogue
from stagedoor.ui.cli.reviewing.hunks import HunkWalk, Proposal
from stagedoor.ui.cli.reviewing.question import answer_question
from stagedoor.ui.client import Client, RpcError
from stagedoor.ui.wording import kind_of, shared_group, subject


async def review_approval(client: Client, dialogue: Dialogue, pending: Pending, place: str) -> bool:
    """Ask about an approval, and send the answer. False if the answer met a conflict or failed."""
    try:
        detail = await client.call(PendingGet(chat=pending.chat, id=pending.id))
        if detail.resolution is not None:
            return True
        dialogue.say([[], plain(place, "dim"), *diffs.headline(detail)])
        rebased = None
        if detail.disk == "conflict":
            rebased = await client.call(PendingGet(chat=pending.chat, id=pending.id, rebased=True))
        if detail.question:
            if answered := await answer_question(dialogue, detail, detail.question):
                dialogue.answered(await client.call(answered), subject(detail))
            return True
        with HunkWalk(dialogue) as walk:
            if (decision := await walk.decide(_proposal(detail, rebased))) is None:
                return True
            if decision.key == "x" or (decision.key == "g" and decision.whole):
                action: Action = "accept" if decision.key == "g" else "reject"
                lines, is_done = await answer_group(client, detail, action, walk.note)
                dialogue.say(lines)
                return is_done
            overrides = decision.against_disk or (decision.key == "o" and decision.whole)
            resolve = PendingResolve(
                chat=detail.chat,
                id=detail.id,
                action="accept" if decision.keep else "reject",
                hunks=decision.hunks,
                text=decision.text,
                note=walk.note,
                trust_turn=decision.key == "t",
                always=decision.key == "w",
                keep_waiting=True,
                base=rebased.base if rebased and overrides else None,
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


def _proposal(detail: PendingDetail, rebased: PendingDetail | None = None) -> Proposal:
    kind = kind_of(detail)
    more = {}
    if detail.turn is not None and not detail.plan:
        more["t"] = "accept the rest, and let this turn's further writes through"
    if detail.suggested_rules:
        more["w"] = f"accept, and always allow: {', '.join(detail.suggested_rules)}"
    if rebased and rebased.base:
        more["o"] = "accept it whole, over the edits on disk that clash with it"
    if shared_group(detail):
        more["g"] = "accept it whole, with all that waits of the same command"
        more["x"] = "reject it, with all that waits of the same command"
    return Proposal(
        question=f"Let it reach {detail.host}" if detail.host else diffs.QUESTIONS[kind],
        path=detail.path or "text",
        hunks=diffs.shown_hunks(detail),
        new_text=detail.new_text,
        divisible=kind in ("create", "edit") and not detail.binary,
        clashes=() if detail.moved_from else detail.clashes,
        against_disk=_proposal(rebased) if rebased and rebased.base and not rebased.binary else None,
        more_choices=more,
    )
