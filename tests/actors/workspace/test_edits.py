import codecs

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.actors.workspace.driver import Project, refused


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"a\r\nb\r\n", "a\nb", "x\ny\nz", b"x\r\ny\r\nz\r\n"),
        (b"a\r\nb\r\n", "a", "a\nx", b"a\r\nx\r\nb\r\n"),
        (b"a\r\nb\r\n", "\nb", "", b"a\r\n"),
        (b"a\r\nb\r\n", "a\r\nb", "a\r\nc", b"a\r\nc\r\n"),
        (b"a\nb\n", "a\r\nb", "a\nc", b"a\nc\n"),
        (b"a\rb\r", "a\nb", "a\nx\nb", b"a\rx\rb\r"),
        (b"a\r\nb\nc\r\nd\n", "a\nb\nc\nd", "A\nb\nc\nD", b"A\r\nb\nc\r\nD\n"),
        (b"a\r\nb\r\nc\nd\r\n", "c", "c\nx", b"a\r\nb\r\nc\nx\nd\r\n"),
        (b"a\nb", "b", "c", b"a\nc"),
        (b"\xef\xbb\xbfa\n", "a", "é", b"\xef\xbb\xbf\xc3\xa9\n"),
        (b"caf\xe9 x\n", "café x", "café è", b"caf\xe9 \xe8\n"),
        (b"\x81 caf\xe9\n", "\ufffd café", "\ufffd thé", b"\x81 th\xe9\n"),
        (b"\xc3\xa9\xc3\xa9 \xff x\n", "\ufffd x", "\ufffd ✓", b"\xc3\xa9\xc3\xa9 \xff \xe2\x9c\x93\n"),
        (b"#!/bin/python\n# coding: koi8-r\nx\n", "x", "я", b"#!/bin/python\n# coding: koi8-r\n\xd1\n"),
        (b"a\n", "a", r"$& \1 \g<0>", b"$& \\1 \\g<0>\n"),
        (b"a\n", "a", "\ud800", b"\xef\xbf\xbd\n"),
    ],
)
def test_an_edit_changes_only_what_it_names(project, before, old, new, after):
    project.put("f", before)
    plan = project.accept(project.editing("f", (old, new)))
    assert project.get("f") == after
    project.undo(plan)
    assert project.get("f") == before


@pytest.mark.parametrize(
    ("codec", "text"),
    [
        *((codec, "naïve 😀") for codec in ("utf-8-sig", "utf-16", "utf-32", "utf-16-le", "utf-16-be")),
        ("cp1252", "Größe: 5 € für “Äpfel”"),
        *(("cp1252", text) for text in ("café = 1", "città è più", "£5 — ok…", "it’s", "ação, informações")),
        ("cp1250", "Nie udało się otworzyć pliku"),
        ("cp1255", "שלום עולם, זה קובץ טקסט"),
        ("cp866", "Привет, это простой текст"),
        ("shift_jis", "テスト"),
        ("utf-8", "const SEPARATOR = '\0';"),
        ("utf-8-sig", "const SEPARATOR = '\0';"),
        ("cp1251", "Привет, это простой текст на русском языке"),
        ("koi8-r", "Привет, это простой текст на русском языке"),
        ("cp1253", "Αυτό είναι ένα απλό κείμενο στα ελληνικά"),
        ("shift_jis", "これは日本語のテキストです。表示"),
        ("euc_jp", "これは日本語のテキストです。表示"),
        ("gbk", "这是一个中文的文件，我们可以读取"),
        ("big5", "這是一個中文的文件，我們可以讀取"),
        ("euc_kr", "이것은 한국어로 된 파일입니다"),
    ],
)
def test_encodings_are_read_and_kept(project, codec, text):
    project.put("f", f"first\r\n{text}\r\n".encode(codec))
    assert project.text("f").startswith(f"first\r\n{text}\r\n")
    proposal = project.editing("f", (f"first\n{text}", f"{text}\nlast"))
    assert text.encode(proposal.encoding)
    assert project.detail(proposal.change).new_text == f"{text}\r\nlast\r\n"
    project.accept(proposal)
    assert project.get("f") == f"{text}\r\nlast\r\n".encode(codec)
    project.accept(project.writing("f", f"new\n{text}\n"), text=f"mine\n{text}\n")
    assert project.get("f") == f"mine\r\n{text}\r\n".encode(codec)


def test_a_few_late_words_in_much_code_decide_the_encoding(project):
    project.put("f", ("x = compute(y)\n" * 20_000 + "# Привет\n").encode("cp1251"))
    assert project.search("Привет") == ["f:20001:# Привет"]


@pytest.mark.parametrize(
    ("path", "head", "codec"),
    [
        ("a.py", "# coding: cp1252", "cp1252"),
        ("a.md", "# Notes (encoding: cp1252)", "utf-8"),
        ("a.html", '<meta charset="cp1252">', "cp1252"),
        ("a.md", '<p>Write <meta charset="cp1252">', "utf-8"),
        ("a.svg", '<?xml version="1.0" encoding="cp1252"?>', "cp1252"),
    ],
)
def test_an_ascii_file_is_utf8_unless_its_readers_heed_a_declaration(project, path, head, codec):
    project.put(path, f"{head}\nPRICE\n")
    project.accept(project.editing(path, ("PRICE", "5 €")))
    assert project.get(path) == f"{head}\n5 €\n".encode(codec)
    assert "5 €" in project.text(path)


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        ('say("hi")', "say(“hi”)", "say(“a”, “b”)", 'say("a", "b")'),
        ("a = 'it’s 5\xa0m'", "a = 'it's 5 m'", "b = 'it's 6 m' + 'x'", "b = 'it’s 6\xa0m' + 'x'"),
        ("a – b\r\nc’s\r\n", "a - b\nc's", "A - b\nc's!", "A – b\r\nc’s!\r\n"),
        ("a  \n\t\nb \nc", "a\n\nb\nc", "a\n\nB\nc", "a  \n\t\nB \nc"),
        ("a  \nb\nc", "\nb \n", "\nb\n", "a  \nb\nc"),
        ("Zu\u0308rich is far", "Zürich is far", "Zürich is near", "Zu\u0308rich is near"),
        ("it’s it's", "it's", "x", "it’s x"),
    ],
)
def test_an_edit_that_misses_only_by_typography_keeps_the_files_own(project, before, old, new, after):
    project.put("f", before)
    assert project.editing("f", (old, new)).change.after.data.decode() == after


def test_text_that_the_encoding_cannot_hold_is_refused(project):
    project.put("f", b"caf\xe9\n")
    with refused("unencodable", "U+2713", "cp1252"):
        project.editing("f", ("café", "✓"))
    with refused("unencodable"):
        project.writing("f", "✓")
    with refused("unencodable"):
        project.plan(project.writing("f", "tea\n").change, text="✓")


@pytest.mark.parametrize(
    ("before", "content", "after"),
    [
        (b"a\r\nb\r\n", "a\nc\n", b"a\r\nc\r\n"),
        (b"a\r\nb\r\n", "a\r\nc\n", b"a\r\nc\n"),
        (b"a\nb\n", "a\r\nb\r\n", b"a\r\nb\r\n"),
        (b"a\r\nb\nc\r\n", "a\nb\nC\nd\n", b"a\r\nb\nC\r\nd\r\n"),
        (codecs.BOM_UTF8 + b"a", "\ufeffb", codecs.BOM_UTF8 + b"b"),
        (b"# coding: latin-1\n", "# coding: utf-8\né", "# coding: utf-8\né".encode()),
    ],
)
def test_a_whole_text_follows_the_files_line_endings(project, before, content, after):
    project.put("f", before)
    assert project.writing("f", content).change.after.data == after
    assert project.plan(project.writing("f", "other").change, text=content).change.after.data == after


@pytest.mark.parametrize(
    ("edits", "code", "words"),
    [
        ([("one", "1"), ("nine", "9")], "no_match", "Edit 2 of 2"),
        ([("two\n  three", "")], "no_match", "line 2"),
        ([("one", "1"), ("1", "2")], "no_match", "Edit 2"),
        ([("t", "")], "many_matches", "lines 2, 3"),
        ([("aa", "")], "many_matches", "Edit 1"),
        ([("two\nthree", ""), ("one\ntwo", "")], "overlap", "Edits 1 and 2"),
        ([("", "x")], "blank_edit", "Edit 1"),
        ([], "blank_edit", "edits"),
        ([("one", "1")] * 1001, "too_large", "1,000"),
    ],
)
def test_bad_edits_say_which_and_why(project, edits, code, words):
    project.put("f", "one\ntwo\nthree\naaa\n")
    with refused(code, words) as caught:
        project.editing("./f", *edits)
    assert (caught.value.path, caught.value.digest) == ("f", project.deleting("f").before_digest)


def test_edits_are_matched_in_the_original_in_any_order(project):
    project.put("f", "ab\n")
    assert project.editing("f", ("b", "a"), ("a", "b")).change.after.data == b"ba\n"


pieces = st.sampled_from(
    [b"a", b"\n", b"\r\n", b"\r", b"\xe9", b"\xc3\xa9", b"\x81", b"\x82\xa0", b"\xff", b" "]
)
noise = st.lists(pieces, max_size=20).map(b"".join)


@given(head=noise, tail=noise, bom=st.sampled_from([b"", codecs.BOM_UTF8]))
def test_bytes_around_an_edit_never_change(tmp_path_factory, head, tail, bom):
    project = Project(tmp_path_factory.getbasetemp())
    project.put("f", bom + head + b" OLD " + tail)
    assert project.editing("f", ("OLD", "NEW")).change.after.data == bom + head + b" NEW " + tail


@given(data=noise.filter(bool))
def test_writing_back_what_was_read_changes_nothing(tmp_path_factory, data):
    project = Project(tmp_path_factory.getbasetemp())
    project.put("f", data)
    text = project.detail(project.deleting("f").change).old_text
    assert project.writing("f", text).change.after.data == data
