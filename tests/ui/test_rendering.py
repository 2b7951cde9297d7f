import pytest
from hypothesis import given
from hypothesis import strategies as st

from stagedoor.protocol import events
from stagedoor.protocol.shapes import Hunk, Pending
from stagedoor.protocol.text import is_hidden
from stagedoor.ui.cli.diffs import headline, hunk_lines
from stagedoor.ui.cli.failure import Failure
from stagedoor.ui.cli.lookup import by_prefix
from stagedoor.ui.cli.printing import fit, plain, render, say_table, wrap
from stagedoor.ui.cli.transcript import Transcript
from stagedoor.ui.wording import subject


def texts(lines):
    return [render(line, colour=False) for line in lines]


def diff(old, new):
    hunk = Hunk(index=0, old_start=1, old_count=1, new_start=1, new_count=1, old_text=old, new_text=new)
    return list(hunk_lines(hunk))


@given(st.text(st.characters()))
def test_no_text_renders_as_a_hidden_character_or_a_second_line(text):
    assert not any(is_hidden(char) or char == "\n" for char in render(plain(text), colour=False))


@given(st.text("ab `*", max_size=80), st.integers(1, 30))
def test_wrapping_loses_only_spaces(text, columns):
    assert "".join(texts(wrap(plain(text), columns, "  "))).replace(" ", "") == text.replace(" ", "")


@given(st.lists(st.text("ab \n", max_size=6)))
def test_a_stream_reads_the_same_however_it_was_cut(pieces):
    def told(pieces):
        transcript = Transcript(lambda: None)
        lines = [
            line
            for text in pieces
            for line in transcript.tell(events.Output(op="t", stream="text", text=text))
        ]
        return texts(lines + transcript.finish())

    assert told(pieces) == told(["".join(pieces)])


def test_a_change_of_line_ending_can_be_seen():
    assert texts(diff("a\r\n", "a\n"))[1:] == ["-a<U+000D>", "+a"]
    assert texts(diff("a\n", "a"))[1:] == ["-a", "+a", "\\ No newline at end of file"]
    assert texts(diff("a\r\n", "b\r\n")) == ["@@ -1,1 +1,1 @@ hunk 0 (CRLF)", "-a", "+b"]


def test_the_changed_part_of_a_line_is_marked():
    assert ("green reverse", "2") in diff("timeout = 10\n", "timeout = 20\n")[2]


def test_a_prefix_must_be_unique_unless_it_is_a_whole_id():
    known = {"ab": 1, "abc": 2, "abd": 3, "x": 4}
    assert [by_prefix(prefix, known, "chat") for prefix in ("ab", "abd")] == [1, 3]
    with pytest.raises(Failure, match="start of 3 ids: ab, abc, abd"):
        by_prefix("a", known, "chat")


@pytest.mark.parametrize("padding", ["\n" * 80, " \t\n" * 80, " " * 5000])
def test_blank_space_cannot_push_part_of_a_command_off_the_screen(padding):
    command = f"touch a;{padding}echo b"
    pending = Pending(id="p", chat="c", op="o", kind="command", hunks=[], truncated=False, command=command)
    shown = "\n".join(texts(headline(pending)))
    assert "touch a;" in shown and "echo b" in shown and f"<{len(padding):,} blank characters>" in shown
    assert len(shown) < 100


def test_an_ordinary_script_is_shown_as_it_is_and_listed_on_one_line():
    rows = ["if a; then", "", "", "    b", "fi"]
    command = "\n".join(rows)
    pending = Pending(id="p", chat="c", op="o", kind="command", hunks=[], truncated=False, command=command)
    assert [text[4:] for text in texts(headline(pending))[1:]] == rows
    assert subject(pending) == "if a; then ⏎ b ⏎ fi"


def test_output_loses_colours_and_old_progress_and_other_escapes_are_spelled():
    text = "\x1b[1;32mPASS\x1b[0m\r\n10%\r\x1b[K100%\n\x1b[2J\n"
    lines = Transcript(lambda: None).tell(events.Output(op="t", stream="stdout", text=text))
    assert texts(lines) == ["  │ PASS", "  │ 100%", "  │ <U+001B>[2J"]


def test_a_long_line_of_an_answer_reaches_a_pipe_whole():
    transcript = Transcript(lambda: None)
    pieces = ["word " * 2000, "and the end\n"]
    lines = [
        line for text in pieces for line in transcript.tell(events.Output(op="t", stream="text", text=text))
    ]
    assert texts(lines) == ["".join(pieces).removesuffix("\n")]


def test_a_retry_does_not_call_a_finished_answer_void():
    transcript = Transcript(lambda: None)
    story = [
        events.OpStarted(op="t", tool="turn"),
        events.Output(op="t", stream="text", text="Finished.\n"),
        events.InputDelivered(op="t", messages=[]),
        events.Notice(op="t", kind="retry", text="Trying again."),
    ]
    assert texts(line for event in story for line in transcript.tell(event)) == [
        "Finished.",
        "! Trying again.",
    ]


def test_a_code_block_that_a_retry_broke_off_does_not_style_the_next_answer():
    transcript = Transcript(lambda: 80)
    transcript.tell(events.Output(op="t", stream="text", text="```\ncode"))
    transcript.tell(events.Notice(op="t", kind="retry", text="Trying again."))
    assert transcript.tell(events.Output(op="t", stream="text", text="Prose.\n"))[-1] == plain("Prose.")


def test_wide_characters_count_as_the_columns_that_they_take(capsys):
    def shown(lines):
        return [render(line, colour=False) for line in lines]

    assert shown(wrap(plain("日本語の文章は、空白なしで続く。"), 10)) == [
        "日本語の文",
        "章は、空白",
        "なしで続",
        "く。",
    ]
    assert shown(wrap(plain("한국어 문장 e\u0301e\u0301e\u0301"), 8)) == [
        "한국어",
        "문장 e\u0301e\u0301e\u0301",
    ]
    assert [fit("日本語です", columns) for columns in (10, 6, 5)] == ["日本語です", "日本…", "日本…"]
    say_table(("NAME", "PATH"), [[("", "日本語"), ("", "a")], [("", "🎭"), ("", "b")]])
    assert capsys.readouterr().out == "NAME    PATH\n日本語  a\n🎭      b\n"
