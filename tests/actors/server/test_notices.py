import pytest

from stagedoor.actors.journal.rows import ChatRow, Entry, OpRow, Step
from stagedoor.actors.server.notifier import notices_of
from stagedoor.protocol.events import OpEnded
from stagedoor.protocol.shapes import DraftInfo, Outcome

TWO_FILES = DraftInfo(files=2, added=5, removed=1, commits=1)


@pytest.mark.parametrize(
    ("state", "summary"),
    [
        ({"draft": TWO_FILES}, "Turn ended (ok), ready for review (2 files, 1 commit, +5 -1): Done."),
        ({"draft": TWO_FILES, "status": "working"}, "Turn ended (ok): Done."),
        ({"draft": DraftInfo(files=0)}, "Turn ended (ok): Done."),
    ],
)
def test_a_turn_that_leaves_a_draft_ready_says_so(state, summary):
    row = ChatRow(id="c", workspace="w", root="/w", mode="auto", title="", created=0, updated=0, **state)
    ended = OpEnded(op="t", outcome=Outcome(op="t", status="ok", text="Done."))
    step = Step(events=[ended], ops={"t": OpRow("t", "turn", b"", ended.outcome)})
    assert [notice.summary for notice in notices_of(Entry(row, step, [], True))] == [summary]
