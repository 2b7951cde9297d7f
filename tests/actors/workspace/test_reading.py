import os
import re
import sys
from contextlib import suppress

import pytest

from stagedoor.actors.workspace.changes import Refusal
from stagedoor.protocol.tools import ListDirectory, OutlineFile, ReadFile
from tests.actors.workspace.driver import Project, numbered, refused


def test_text_comes_as_it_is(project):
    project.put("a", "one\r\ntwo\x0c\u2028three")
    assert project.text("a") == "one\r\ntwo\x0c\u2028three"
    assert project.text("a", offset=2) == "two\x0c\u2028three"
    assert project.text("a", offset=3) == "[Offset 3 is past the end: the file has 2 lines.]"
    project.put("a", "")
    assert project.text("a") == "[The file is empty.]"


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(("width", "file_bytes"), [(1, 2**22), (100, 2**22), (100, 1000)])
def test_following_the_notices_gives_the_whole_file(root, ending, width, file_bytes):
    project = Project(root, file_bytes=file_bytes)
    lines = [f"{number}{'é' * width}{ending}" for number in range(4500)]
    project.put("a.txt", "".join(lines))
    offset = 1
    while True:
        text = project.text("a.txt", offset=offset)
        more = re.search(r"\n\[Lines .* offset=(\d+)\.\]$", text)
        if not more:
            break
        page = "".join(lines[offset - 1 : int(more[1]) - 1])
        assert text[: more.start()].rstrip("\n") == page.rstrip("\n")
        assert len(page.encode()) <= 50 * 1024
        assert 0 < int(more[1]) - offset <= 2000
        offset = int(more[1])
    assert offset > 1
    assert text == "".join(lines[offset - 1 :])


def test_long_lines_are_cut(project):
    project.put("a", "x" * 1_000_000 + "\nnext\n")
    text = project.text("a")
    assert text.startswith("x" * 2000 + "…\nnext\n")
    assert "line 1" in text


@pytest.mark.parametrize("codec", ["utf-8", "utf-16"])
def test_only_a_range_reads_past_the_size_limit(root, codec):
    project = Project(root, file_bytes=1000)
    project.put("big", numbered(60_000).encode(codec))
    with refused("too_large", "offset"):
        project.text("big")
    assert project.text("big", offset=59_999) == "line 59999\nline 60000\n"
    with refused("too_large"):
        project.editing("big", ("line 1\n", ""))
    with refused("too_large"):
        project.writing("new", "é" * 501)


def test_a_large_source_file_gives_its_outline_and_head(project):
    project.put("a.py", "".join(f"def f{n}():\n" + "    pass\n" * 9 for n in range(300)))
    reading = project.read(ReadFile(path="a.py"))
    assert reading.text.startswith("def f0():\n")
    assert "offset=201" in reading.text
    assert reading.text.endswith("2991-3000 def f299()")
    assert reading.digest == project.read(ReadFile(path="a.py", offset=5, limit=1)).digest is not None


@pytest.mark.parametrize(
    "data", [b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", b"\0" * 64, b"%PDF-1.4\n%\xe2\xe3\n", bytes(range(1, 256))]
)
def test_binary_files_are_refused(project, data):
    project.put("a.txt", data)
    with refused("not_text") as caught:
        project.text("a.txt")
    assert caught.value.digest == project.deleting("a.txt").before_digest
    with refused("not_text"):
        project.editing("a.txt", ("a", "b"))


def test_a_listing_is_sorted_marked_and_bounded(project, root):
    for path in ("b.txt", "a/x", ".hidden", "two\nlines"):
        project.put(path, "")
    (root / "link").symlink_to("a")
    (root / "loop").symlink_to("loop")
    assert project.read(ListDirectory()).text == ".hidden\na/\nb.txt\nlink/\nloop\ntwo\\x0alines"
    assert "[2 of 6 names" in Project(root, directory_entries=2).read(ListDirectory()).text
    with refused("not_a_directory"):
        project.read(ListDirectory(path="b.txt"))


def test_a_listing_tells_nothing_of_forbidden_places(root, tmp_path):
    (root / "state").mkdir()
    (root / "to-state").symlink_to("state")
    (root / "to-outside").symlink_to(tmp_path)
    (root / "to-root").symlink_to(root)
    listing = Project(root, hidden=[str(root / "state")]).read(ListDirectory())
    assert listing.text == "to-outside\nto-root/\nto-state"


@pytest.mark.skipif(sys.platform == "darwin", reason="APFS takes only UTF-8 names")
def test_names_that_are_not_utf8_are_escaped(project):
    project.put(os.fsdecode(b"caf\xe9"), "hit\n")
    assert project.read(ListDirectory()).text == "caf\\xe9"
    assert project.search("hit") == ["caf\\xe9:1:hit"]


OUTLINES = {
    "a.py": (
        "@d\nclass A(B):  # note\n    async def f(self,\n        x):\n        def inner(): pass\n",
        ["2-5 class A(B)", "  3-5 async def f(self, x)"],
    ),
    "a.js": (
        "export class A {\n  m() {}\n}\nconst f = (a) => {\n};\nfunction* g() {}\nconst n = 1;\n",
        ["1-3 class A", "  2-2 m()", "4-5 f = (a) =>", "6-6 function* g()"],
    ),
    "a.ts": (
        "interface I {\n  m(): void;\n}\ntype T = string;\nenum E { A }\nfunction f(a: T): void {}\n",
        [
            "1-3 interface I",
            "  2-2 m(): void",
            "4-4 type T = string",
            "5-5 enum E",
            "6-6 function f(a: T): void",
        ],
    ),
    "a.tsx": ("const App = () => <p>hi</p>;\n", ["1-1 App = () =>"]),
    "a.go": (
        "package p\ntype S struct {\n  a int\n}\nfunc (s S) M() {}\nfunc F() int { return 1 }\n",
        ["2-4 type S struct", "5-5 func (s S) M()", "6-6 func F() int"],
    ),
    "a.rs": (
        "pub struct S { a: u8 }\nimpl S {\n    pub fn new() -> S { todo!() }\n}\n",
        ["1-1 pub struct S", "2-4 impl S", "  3-3 pub fn new() -> S"],
    ),
    "A.java": (
        "public class A {\n  A() {}\n  @Override\n  public int m(int x) { return x; }\n}\n",
        ["1-5 public class A", "  2-2 A()", "  3-4 public int m(int x)"],
    ),
    "a.c": (
        "struct s { int a; };\ntypedef struct {\n  int b;\n} t;\nchar *p(void);\nint main(void)\n{\n}\n",
        ["1-1 struct s", "2-4 typedef struct t", "5-5 char *p(void)", "6-8 int main(void)"],
    ),
    "a.rb": (
        "module M\n  class A < B\n    def m(x)\n      x\n    end\n    def self.n\n    end\n  end\nend\n",
        ["1-9 module M", "  2-8 class A < B", "    3-5 def m(x)", "    6-7 def self.n"],
    ),
    "a.sh": ("build() {\n  make\n}\n", ["1-3 build()"]),
}


@pytest.mark.parametrize("name", OUTLINES)
@pytest.mark.parametrize(("codec", "ending"), [("utf-8", "\n"), ("utf-16", "\r\n")])
def test_outlines(project, name, codec, ending):
    source, expected = OUTLINES[name]
    project.put(name, source.replace("\n", ending).encode(codec))
    assert project.read(OutlineFile(path=name)).text.split("\n") == expected


def test_outlines_of_odd_files(project):
    project.put("a.txt", "text")
    with refused("no_outline", "Python"):
        project.read(OutlineFile(path="a.txt"))
    project.put("deep.js", "function f() {}\nx = " + "[" * 5000 + "]" * 5000)
    assert project.read(OutlineFile(path="deep.js")).text == "1-1 function f()"
    project.put("many.py", "".join(f"def function_{n}(): pass\n" for n in range(5000)))
    assert "of 5,000 definitions" in project.read(OutlineFile(path="many.py")).text


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("a.sh", "echo {1\U0010ffff\n"),
        ("a.py", "".join(" " * depth + "if x:\n" for depth in range(600)) + " " * 600 + "f'{x}'\n"),
    ],
    ids=["shell", "python"],
)
def test_a_file_that_crashes_its_grammar_can_still_be_read(project, name, source):
    project.put(name, source + "\n" * 3000)
    assert project.text(name).startswith(source[:100])
    with suppress(Refusal):  # a later grammar may cope
        project.read(OutlineFile(path=name))


@pytest.mark.parametrize(
    ("text", "options", "shown"),
    [
        ("", {}, (1, 0, 0)),
        ("a\nb", {}, (1, 2, 2)),
        (numbered(5000), {}, (1, 2000, 5000)),
        (numbered(5000), {"offset": 4000}, (4000, 5000, 5000)),
        ("a\n" + "x" * 3000 + "\nb\n", {}, (1, 1, 3)),
        ("x" * 3000, {}, None),
        ("a\n", {"offset": 2}, None),
    ],
    ids=range(7),
)
def test_a_reading_says_which_lines_it_showed_whole(project, text, options, shown):
    project.put("a", text)
    assert project.read(ReadFile(path="a", **options)).shown == shown
