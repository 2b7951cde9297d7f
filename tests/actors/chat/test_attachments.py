import hashlib
import io
import os
import shlex
import struct
import subprocess
import sys
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from stagedoor.actors.agent.settings import OpenAISettings, ScriptedSettings, provider_limits
from stagedoor.actors.chat.conversation.attachments import prepare
from stagedoor.actors.chat.conversation.pasted import may_hold_path
from stagedoor.actors.chat.conversation.store import load
from stagedoor.protocol.commands.conversation import Attach
from stagedoor.protocol.limits import Limits
from tests.support.media import PDF, image, opened

SCREENSHOT = "Screenshot 2026-01-05 at 9.41.00\u202fPM (Jo's).png"
PRIVATE_KEY = b"-----BEGIN OPENSSH PRIVATE KEY-----\n" + b"QUJD" * 20


@pytest.fixture
def store(tmp_path):
    return str(tmp_path / "state" / "attachments")


@pytest.fixture
def attach(tmp_path, root, store):
    def attach(*explicit, text="", limits=None, store=store):
        explicit = [Attach(path=each) if isinstance(each, str) else each for each in explicit]
        options = {"root": str(root), "hidden": [str(tmp_path / "state")], "store": store}
        return prepare(text, explicit, limits=limits or Limits(), **options)

    return attach


def upload(data, name="a.png"):
    return Attach(data=data, name=name)


@pytest.mark.parametrize(
    "spell",
    [
        str,
        lambda path: f'"{path}"',
        lambda path: shlex.quote(str(path)),
        lambda path: "'" + str(path).replace("'", "'\\''") + "'",
        lambda path: "".join("\\" + c if c in " ()'" else c for c in str(path)),
        lambda path: path.as_uri(),
        lambda path: path.as_uri().replace("file://", "file://localhost"),
        lambda path: str(path).replace("\u202f", " "),
    ],
)
def test_a_screenshot_is_attached_however_it_is_pasted(attach, tmp_path, store, spell):
    path = tmp_path / SCREENSHOT
    path.write_bytes(data := image())
    pasted = spell(path)
    assert may_hold_path(pasted)
    assert attach(text=f"{pasted} \n").attachment_only

    text = f"😀 what is in /tmp and in {pasted}, please?"
    prepared = attach(text=text)
    (found,) = prepared.attachments
    assert text[slice(*found.span)] == pasted
    assert (found.name, found.kind, found.source, found.dropped) == (SCREENSHOT, "image", "pasted", None)
    assert (found.sha256, found.size) == (hashlib.sha256(data).hexdigest(), len(data))
    assert load(store, found) == data
    assert not prepared.attachment_only


def test_several_pasted_files_keep_their_order(attach, root):
    (root / "b b.pdf").write_bytes(PDF)
    (root / "shot").write_bytes(image())
    (root / "a.png").write_bytes(image(format="JPEG"))
    prepared = attach(text=f"{root}/shot {root}/b b.pdf\n{root}/a.png")
    assert [each.media_type for each in prepared.attachments] == [
        "image/png",
        "application/pdf",
        "image/jpeg",
    ]
    assert prepared.attachment_only


def test_prose_is_not_searched_for_files(attach, root):
    (root / "a.png").write_bytes(image())
    (root / "notes.txt").write_text("text")
    (root / "empty.png").touch()
    os.mkfifo(root / "pipe.png")
    text = f"a.png ./a.png https://example.org{root}/a.png {root}/a.png.bak {root} {root}/\0.png "
    text += " ".join(f"{root}/{name}" for name in ("notes.txt", "empty.png", "pipe.png", "gone.png"))
    assert attach(text=text).attachments == []
    assert not may_hold_path("either/or, a.png and https://example.org/a.png")


@given(st.text(alphabet=["/", " ", "'", '"', "\\", "\0", "a", "%", "\n"]), st.sampled_from(["", "file://"]))
def test_odd_text_attaches_nothing(text, start):
    assert not prepare(
        f"{start}/{text}.png", [], root="/", hidden=[], limits=Limits(), store=None
    ).attachments


def test_a_flood_of_paths_ends(attach):
    assert attach(text="/a.png " * 140_000).attachments == []


@pytest.mark.parametrize(
    ("data", "kind", "media_type", "dropped"),
    [
        (image(format="JPEG"), "image", "image/jpeg", False),
        (image(format="GIF"), "image", "image/gif", False),
        (image(format="WEBP"), "image", "image/webp", False),
        (PDF, "pdf", "application/pdf", False),
        (b"words", "text", "text/plain", False),
        (b"", "text", "text/plain", True),
        (b"\x7fELF\0\0", "binary", "application/octet-stream", True),
        (PRIVATE_KEY, "secret", "text/plain", True),
        (PRIVATE_KEY.decode().encode("utf-16"), "secret", "text/plain", True),
    ],
    ids=range(9),
)
def test_content_decides_the_type(attach, root, store, data, kind, media_type, dropped):
    (root / "a.png").write_bytes(data)
    found = attach("a.png", upload(data)).attachments
    assert [each.source for each in found] == ["path", "upload"]
    for each in found:
        assert (each.kind, each.media_type, bool(each.dropped)) == (kind, media_type, dropped)
        assert load(store, each) == (None if dropped else data)
    assert os.path.exists(store) != dropped


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252", "utf-8"])
def test_text_reaches_the_model_as_utf8(attach, store, encoding):
    assert load(store, attach(upload("café".encode(encoding))).attachments[0]) == "café".encode()


def test_a_folder_is_its_listing(attach, root, store):
    (root / "src" / "inner").mkdir(parents=True)
    (root / "src" / "a.py").touch()
    (found,) = attach("src/").attachments
    assert (found.name, found.kind, load(store, found)) == ("src", "directory", b"a.py\ninner/")


def test_a_secret_is_known_by_name_also_behind_a_link(attach, root):
    (root / ".env").write_text("A=1")
    (root / "notes").symlink_to(".env")
    for found in attach(".env", "notes", upload(b"A=1", ".env")).attachments:
        assert found.kind == "secret"
        assert "credentials" in found.dropped


def test_a_path_outside_needs_the_flag(attach, root, tmp_path):
    (tmp_path / "out.txt").write_text("outside")
    (root / "link").symlink_to(tmp_path / "out.txt")
    for path in ("../out.txt", str(tmp_path / "out.txt"), "link"):
        refused, confirmed = attach(path, Attach(path=path, allow_outside=True)).attachments
        assert "allow_outside" in refused.dropped
        assert not refused.sha256
        assert confirmed.dropped is None


def test_the_servers_own_files_are_never_attached(attach, root, tmp_path):
    (tmp_path / "state").mkdir()
    (tmp_path / "state" / "a.png").write_bytes(image())
    (root / "link").symlink_to(tmp_path / "state")
    found = attach(Attach(path="link/a.png", allow_outside=True), text=f"{tmp_path}/state/a.png").attachments
    assert ["state or config" in each.dropped for each in found] == [True, True]


def test_what_cannot_be_read_says_why(attach, root):
    os.mkfifo(root / "pipe")
    (root / "loop").symlink_to("loop")
    with (root / "huge").open("wb") as file:
        file.truncate(1 << 34)
    reasons = {
        "pipe": "not a regular file",
        "loop": "not a regular file",
        "gone": "No such file",
        "huge": "over 64 MiB",
        "a\0b": "not a valid path",
        "~a\0": "not a valid path",
        "": "not a valid path",
    }
    for found, reason in zip(attach(*reasons).attachments, reasons.values(), strict=True):
        assert reason in found.dropped
    assert all("either" in each.dropped for each in attach(Attach(), Attach(path="a", data=b"")).attachments)


def test_parsing_gives_the_same_and_stores_nothing(attach, store):
    big = upload(image((3000, 20), noise=1))
    parsed = attach(big, store=None)
    assert not os.path.exists(store)
    assert parsed == attach(big)


def test_limits_count_base64_and_keep_the_order(attach):
    def pdf(size):
        return upload(PDF.ljust(size), f"{size}.pdf")

    limits = Limits(pdf_base64_bytes=400, request_base64_bytes=600, attachments_per_message=3)
    found = attach(pdf(300), pdf(301), pdf(299), pdf(75), pdf(74), pdf(73), limits=limits).attachments
    assert [each.size for each in found] == [300, 301, 299, 75, 74, 73]
    assert [each.dropped is None for each in found] == [True, False, False, True, True, False]
    assert "for a PDF" in found[1].dropped
    assert "for a request" in found[2].dropped
    assert "3 attachments" in found[5].dropped


def test_a_providers_limits_only_lower(attach):
    settings = OpenAISettings(model="m", pdf_base64_bytes=0, image_base64_bytes=8, image_edge_pixels=9999)
    limits = provider_limits(Limits(), settings)
    assert limits.image_edge_pixels == 2576
    pdf, picture = attach(upload(PDF), upload(image()), limits=limits).attachments
    assert "does not take a PDF" in pdf.dropped
    assert "for an image" in picture.dropped
    assert provider_limits(Limits(), ScriptedSettings()) == provider_limits(Limits(), None) == Limits()


@pytest.mark.parametrize("format", ["PNG", "JPEG"])
def test_a_large_image_is_shrunk_upright_before_its_size_counts(attach, store, format):
    exif = Image.Exif()
    exif[0x0112] = 6
    data = image((5152, 100), format, noise=1, exif=exif)
    (found,) = attach(upload(data), limits=Limits(image_base64_bytes=len(data))).attachments
    shrunk = opened(load(store, found))
    assert (shrunk.size, shrunk.format) == ((50, 2576), format)
    assert 0x0112 not in shrunk.getexif()


@pytest.mark.parametrize("mode", ["1", "L", "P", "LA", "RGB", "RGBA", "I;16"])
def test_a_strip_that_no_provider_takes_is_shrunk(attach, store, mode):
    Image.new(mode, (9000, 1)).save(output := io.BytesIO(), "PNG")
    assert opened(load(store, attach(upload(output.getvalue())).attachments[0])).size == (2576, 1)


def test_the_original_stays_where_shrinking_fails_or_does_not_pay(attach, store):
    stripes = Image.frombytes("1", (3001, 64), (b"\x93\x21\x07" * 126)[:376] * 64)
    stripes.save(output := io.BytesIO(), "PNG")
    damaged = image((3000, 20), noise=1)[:5000]
    for data in (output.getvalue(), damaged, damaged[:12], image((3000, 9), "GIF"), image((3000, 9), "WEBP")):
        assert load(store, attach(upload(data)).attachments[0]) == data


def test_a_bomb_is_refused_undecoded(attach):
    data = image()
    header = b"IHDR" + struct.pack(">II", 100_000, 100_000) + data[24:29]
    bomb = data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]
    for found in attach(upload(bomb), upload(image((9000, 1), "GIF"))).attachments:
        assert "cannot be shrunk" in found.dropped


def test_a_draft_that_is_parsed_again_does_not_decode_its_image_again(attach, root, store, monkeypatch):
    path = root / "a.png"
    path.write_bytes(image((3000, 30), noise=2))
    (first,) = attach(text=f"{path} wh", store=None).attachments
    with monkeypatch.context() as patch:
        patch.delattr(Image.Image, "thumbnail")
        (again,) = attach(text=f"{path} why?").attachments
    assert again == first
    assert opened(load(store, again)).width == 2576

    path.write_bytes(image((3000, 30), noise=3))
    assert attach(text=str(path)).attachments[0].sha256 != first.sha256
    (smaller,) = attach(text=str(path), limits=Limits(image_edge_pixels=100)).attachments
    assert opened(load(store, smaller)).width == 100


PEAK_MEMORY = """
import resource, sys
from concurrent.futures import ThreadPoolExecutor
from stagedoor.actors.chat.conversation.images import fit

data = sys.stdin.buffer.read()
fit(data, "image/png", 50)
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
list(ThreadPoolExecutor(4).map(lambda edge: fit(data, "image/png", edge), range(51, 55)))
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""


def test_huge_images_at_once_take_the_memory_of_one():
    # A shell forks it, since a direct child would start with this process's peak.
    command = ["sh", "-c", '"$@"; exit', "sh", sys.executable, "-c", PEAK_MEMORY]
    done = subprocess.run(command, input=image((5100, 5100), compress_level=1), capture_output=True)
    of_one, of_four = map(int, done.stdout.split())
    assert of_four < 2 * of_one
