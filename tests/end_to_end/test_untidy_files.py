"""Files as people really keep them, and calls as models really make them."""

import subprocess

LEGACY = {
    "cp1250": "Zażółć gęślą jaźń, proszę pana\n",
    "cp1255": "שלום עולם, זה קובץ טקסט\n",
    "cp1251": "Привет, это простой текст\n",
}


async def edit(chat, path, old, new):
    assert (await chat.tool("read_file", path=path))["status"] == "ok"
    pending = await chat.stage("edit_file", path=path, edits=[{"old_text": old, "new_text": new}])
    assert await chat.answer(pending) == "applied"


async def test_text_is_read_searched_and_edited_whatever_its_bytes(server, root):
    (root / "notes.md").write_text("# Notes (encoding: cp1252)\nPRICE\n")
    (root / "join.js").write_bytes(b"const SEPARATOR = '\0';\nexport default SEPARATOR;\n")
    async with server.connect() as wire:
        chat = await wire.chat()
        await edit(chat, "notes.md", "PRICE", "5 €")
        assert (root / "notes.md").read_bytes().endswith("5 €\n".encode())
        for codec, text in LEGACY.items():
            (root / codec).write_bytes(text.encode(codec))
            assert (await chat.tool("read_file", path=codec))["text"].startswith(text)
        assert (await chat.tool("search", pattern="export"))["text"] == "join.js:2:export default SEPARATOR;"
        await edit(chat, "join.js", "default", "let")
        assert (root / "join.js").read_bytes() == b"const SEPARATOR = '\0';\nexport let SEPARATOR;\n"


async def test_search_finds_what_is_tracked_and_says_what_it_skipped(server, root):
    (root / "dist").mkdir()
    files = {".gitignore": "*.log\ndist\n", "kept.log": "one", "loose.log": "one two", "dist/a": "two"}
    for path, text in {**files, "a.bin": "two\0\0\0\0"}.items():
        (root / path).write_text(text)
    subprocess.run("git init -q && git add -f kept.log", shell=True, cwd=root, check=True)
    async with server.connect() as wire:
        chat = await wire.chat()
        assert (await chat.tool("search", pattern="one"))["text"] == "kept.log:1:one"
        assert (await chat.tool("search", pattern="two"))["text"].split("\n") == [
            "[No matches.]",
            "[Ignored, and searched only if given as the path: dist/, loose.log.]",
            "[Not searched: 1 binary file.]",
        ]
        assert (await chat.tool("search", pattern="two", path="dist"))["text"] == "dist/a:1:two"


async def test_a_near_miss_works_or_points_at_the_nearest_match(server, root):
    (folder := root / "Bob’s" / "[id]").mkdir(parents=True)
    (file := folder / "at 9\u202fAM.txt").write_text("it’s late\nreturn total + 1\nit’s late\nsay('hi')\n")
    for twin in ("a\xa0b", "a\u202fb"):
        (root / twin).write_text("")
    path = "Bob's/[id]/at 9 AM.txt"
    async with server.connect() as wire:
        chat = await wire.chat()
        await edit(chat, path, "say(‘hi’)", "say(‘bye’)")
        assert file.read_text().endswith("say('bye')\n")
        for old, words in (("return totl + 1", "line 2: `return total + 1`"), ("it's late", "line 1")):
            outcome = await chat.tool("edit_file", path=path, edits=[{"old_text": old, "new_text": ""}])
            assert outcome["code"] == "no_match" and words in outcome["text"]
        real = str(file.relative_to(root))
        assert (await chat.tool("search", glob=real))["text"] == real
        assert f"Did you mean {real}?" in (await chat.tool("read_file", path=path + "t"))["text"]
        assert (await chat.tool("read_file", path="a b"))["code"] == "not_found"


async def test_attachments_are_decoded_as_files_are_and_a_copy_of_a_secret_stays_here(serve, model, root):
    for codec, text in LEGACY.items():
        (root / codec).write_bytes(text.encode(codec))
    copies = [".env copy", ".env (1)", "Copy of .env", "credentials (2).json"]
    for name in copies:
        (root / name).write_text("PASSWORD=hunter2\n")
    async with serve(model.config()).connect() as wire:
        chat = await wire.chat(agent="model")
        attachments = [{"path": path} for path in (*LEGACY, *copies)]
        sent = await chat.call("input.send", text="> read these", attachments=attachments)
        assert [each["kind"] for each in sent["attachments"]] == ["text"] * 3 + ["secret"] * 4
        assert (await chat.outcome(sent["op"]))["status"] == "ok"
    request = str(model.requests[-1].body)
    assert all(text.strip() in request for text in LEGACY.values()) and "hunter2" not in request
