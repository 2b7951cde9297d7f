"""The demo's project, and the change that its script proposes."""

from pathlib import Path
from typing import NamedTuple

SOURCE_PATH = "tab.py"
TEST_PATH = "test_tab.py"
TEST_COMMAND = "python3 -B -m unittest"

_README = """\
# tab

Splits a restaurant bill. Amounts are in cents.

    python3 tab.py 100.00 3

Known problem: the shares do not always add up to the bill.
"""

_AGENTS = f"""\
Keep money in whole cents. Use the standard library only. Run `{TEST_COMMAND}` after a change.
"""

_SOURCE = '''\
"""Split a restaurant bill."""

import sys


def parse(amount):
    """Turn "12.50" into 1250 cents."""
    return int(float(amount) * 100)


def with_tip(cents, percent):
    """Add a tip, rounded to the nearest cent."""
    return cents + round(cents * percent / 100)


def split(cents, people):
    """One share for each person."""
    if people < 1:
        raise ValueError("someone has to pay")
    return [cents // people] * people


def main(amount, people, tip="0"):
    total = with_tip(parse(amount), int(tip))
    for number, share in enumerate(split(total, int(people)), 1):
        print(f"Person {number}: {show(share)}")


def show(cents):
    """Turn 1250 cents into "12.50"."""
    return f"{cents // 100}.{cents % 100}"


if __name__ == "__main__":
    main(*sys.argv[1:])
'''

TEST_SOURCE = """\
import unittest

import tab


class TabTest(unittest.TestCase):
    def test_parse_keeps_every_cent(self):
        self.assertEqual(tab.parse("19.99"), 1999)

    def test_shares_add_up(self):
        self.assertEqual(tab.split(10000, 3), [3334, 3333, 3333])

    def test_show_pads_the_cents(self):
        self.assertEqual(tab.show(1205), "12.05")
"""


class Fix(NamedTuple):
    function: str
    problem: str
    old_text: str  # within one line, so that it can be found in a read's numbered lines
    new_text: str


FIXES = (
    Fix("parse", "turns 19.99 into 1998 cents", "int(float(amount) * 100)", "round(float(amount) * 100)"),
    Fix(
        "split",
        "loses the remainder, so 100.00 among three makes 99.99",
        "return [cents // people] * people",
        "share, extra = divmod(cents, people)\n    return [share + 1] * extra + [share] * (people - extra)",
    ),
    Fix("show", "prints 12.05 as 12.5", '{cents % 100}"', '{cents % 100:02}"'),
)


def create_sample(folder: Path) -> None:
    """Write the sample project. A file that is already there stays as it is."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in {"README.md": _README, "AGENTS.md": _AGENTS, SOURCE_PATH: _SOURCE}.items():
        if not (folder / name).exists():
            (folder / name).write_text(text)
