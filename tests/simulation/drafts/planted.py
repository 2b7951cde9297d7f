"""Bugs to patch into drafts, each with the checker that must catch it, and the steps that lead to it."""

import trio

from stagedoor.actors.chat.review.sets import Sets
from stagedoor.actors.draft import verdicts
from stagedoor.actors.draft.draft import Draft
from stagedoor.actors.draft.edits import Edits
from stagedoor.actors.workspace.set_writing import SetWriter
from tests.simulation import planted

PLANTED = {}
STEPS = {}


def plant(checker, owner, method, steps):
    def register(bug):
        STEPS[bug.__name__] = steps.split()
        planted.plant(checker, owner, method, into=PLANTED)(bug)

    return register


@plant("only_what_was_seen_lands", verdicts, "check_version", "accept write write")
def any_version_will_do(real, draft, version, *revisions, what=""):
    pass


@plant("only_what_was_seen_lands", Edits, "_merge", "accept outside_edit outside_edit")
def the_persons_edit_is_taken_as_the_base(real, edits, path, base, theirs, *, old_path):
    return real(edits, path, theirs, theirs, old_path=old_path)


@plant("all_or_nothing", SetWriter, "roll_back", "accept_and_kill")
def half_an_accept_stays(real, writer):
    writer._clear()


@plant("an_ended_write_survives", Sets, "land", "accept_and_crash")
async def the_draft_follows_an_accept_that_is_rolled_back(real, sets, *args):
    try:
        return await real(sets, *args)
    except trio.Cancelled:
        await sets._ports.in_draft(verdicts.recover)
        raise


@plant("an_ended_write_survives", Draft, "_recover", "kill")
def a_restart_expires_the_draft(real, draft):
    real(draft)
    draft.edits.revert(list(draft.edits.changes()))


@plant("a_discard_lasts", Edits, "revert", "discard")
def a_discard_only_forgets(real, edits, paths):
    for path in paths:
        del edits.entries[path]


@plant("no_deletion_is_made_up", Edits, "forget_reverted", "accept_and_kill")
def a_file_that_has_just_landed_counts_as_deleted(real, edits):
    pass
