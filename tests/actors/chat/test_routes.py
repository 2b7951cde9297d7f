import pytest
from hypothesis import given
from hypothesis import strategies as st

from stagedoor.actors.chat.conversation.routes import route
from tests.support.routes import ROUTED_LINES


@pytest.mark.parametrize(("line", "expected", "text"), ROUTED_LINES)
def test_a_line_is_routed(line, expected, text):
    routed = route(line)
    assert (routed.route, routed.text) == (expected, text)
    assert routed.reason


@pytest.mark.parametrize(
    "line", ["stop", "STOP!", "cancel", "Abort.", "!", "!!!", "! stop", " stop\n", "stop, stop"]
)
def test_a_bare_stop_only_stops(line):
    assert route(line).bare_stop


@pytest.mark.parametrize("line", ["no", "undo", "wrong!", "stop, use tabs", "! go on", "+ stop", "", "..."])
def test_other_lines_have_something_to_say(line):
    assert not route(line).bare_stop


@given(st.text(), st.sampled_from(["steer", "queue", "interrupt", "shell", "coalesce"]))
def test_an_explicit_route_wins_and_leaves_the_text(text, explicit):
    for prefix in ("", "$ ", "! ", "\\$"):
        routed = route(prefix + text, explicit)
        assert (routed.route, routed.text) == (explicit, prefix + text)


@given(st.text(alphabet="$ !>+\\\n\rab\u2028"))
def test_only_one_line_after_a_dollar_runs(text):
    routed = route(text)
    assert routed.route != "coalesce"
    if routed.route == "shell":
        assert text.startswith("$ ")
        assert routed.text.splitlines() == [routed.text]


@pytest.mark.parametrize(
    ("start", "repeated", "expected"),
    [
        ("", " ", "steer"),
        ("no", "!", "steer"),
        ("no", " ", "steer"),
        ("after", " ", "steer"),
        ("!", "stop ", "interrupt"),
    ],
)
def test_a_million_repeats_do_not_hang(start, repeated, expected):
    assert route(start + repeated * 1_000_000 + "x").route == expected
