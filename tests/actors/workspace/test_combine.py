"""The merge that never fails on text: it takes our side of a clash, and says where the clash was."""

import random

import pytest

from stagedoor.actors.change import Content
from stagedoor.actors.workspace.changes import Refusal
from stagedoor.actors.workspace.text.merge import combine, merge


def text(letters: str, mode: int | None = None) -> Content:
    return Content("".join(f"{letter}\n" for letter in letters).encode(), mode)


@pytest.mark.parametrize(
    ("ours", "theirs", "merged", "clashes"),
    [
        ("Abcdefg", "abcdefG", "AbcdefG", []),
        ("AbcDefg", "abcDefG", "AbcDefG", []),
        ("aXcdeYg", "12aPcdeQRg", "12aXcdeYg", [(3, 4), (7, 9)]),
        ("aXfg", "aPcdQfg", "aXfg", [(1, 5)]),
        ("aXcdefg", "acdefg", "aXcdefg", [(1, 1)]),
        ("abXdefg", "aPQRefG", "abXdefG", [(1, 4)]),
    ],
)
def test_clashes_take_our_side(ours: str, theirs: str, merged: str, clashes: list[tuple[int, int]]) -> None:
    assert combine(text("abcdefg"), text(ours), text(theirs)) == (text(merged), clashes)


def test_what_has_no_lines_merges_only_where_one_side_changed_it() -> None:
    blob, link = Content(b"\x00\x01\x02\xff" * 9), Content(b"a", link=True)
    assert combine(text("a"), None, text("a")) == (None, [])
    assert combine(text("a"), text("a"), link) == (link, [])
    assert combine(None, blob, blob) == (blob, [])
    for base, ours in [(None, text("b")), (text("a"), None), (text("a"), blob), (text("a"), link)]:
        assert combine(base, ours, text("c")) is None


def test_a_new_mode_and_an_edit_both_survive() -> None:
    assert combine(text("a", 0o644), text("a", 0o755), text("b", 0o640)) == (text("b", 0o751), [])


def test_it_agrees_with_the_strict_merge() -> None:
    dice = random.Random(1)
    base = text("abcdefgh")
    for _ in range(500):
        ours, theirs = (
            text("".join(dice.choice([c] * 7 + ["", new, c + new]) for c in "abcdefgh")) for new in "XY"
        )
        combined = combine(base, ours, theirs)
        assert combined
        try:
            assert combined == (merge("f", base, ours, theirs), [])
        except Refusal as refusal:
            assert combined[1] or "this very change" in refusal.text
        assert combined[0] and combined[0].data.count(b"X") == ours.data.count(b"X")
