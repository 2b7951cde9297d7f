"""Making an image fit for a model. Importing this loads Pillow."""

import hashlib
import io
import threading
from collections.abc import Callable
from contextlib import nullcontext

from PIL import GifImagePlugin, Image, ImageOps, JpegImagePlugin, PngImagePlugin, WebPImagePlugin

from stagedoor.protocol.limits import MIB

MAX_EDGE_PIXELS = 8000  # providers refuse a longer one
MAX_DECODED_PIXELS = 110_000_000  # a small file can claim any size
HUGE_PIXELS = 25_000_000  # larger images are decoded one at a time, at up to 8 bytes a pixel
REMEMBERED_BYTES = 16 * MIB
REMEMBERED_IMAGES = 64
JPEG_QUALITY = 88

# By class, so that no other decoder sees the bytes, and the limit on pixels is the one above.
_READERS: dict[str, Callable[[io.BytesIO], Image.Image]] = {
    "image/png": PngImagePlugin.PngImageFile,
    "image/jpeg": JpegImagePlugin.JpegImageFile,
    "image/gif": GifImagePlugin.GifImageFile,
    "image/webp": WebPImagePlugin.WebPImageFile,
}


class Unfit(Exception):
    """The text says why no model would take the image."""


class _Shrinker:
    """Remembers its last results, since a UI parses an unsent message, with its paths, at each pause."""

    def __init__(self) -> None:
        self._results: dict[tuple[bytes, int], bytes | None] = {}
        self._results_lock = threading.Lock()
        self._huge_lock = threading.Lock()

    def shrink(self, data: bytes, image: Image.Image, edge_pixels: int) -> bytes | None:
        key = hashlib.sha256(data).digest(), edge_pixels
        with self._huge_lock if image.width * image.height > HUGE_PIXELS else nullcontext():
            with self._results_lock:
                if key in self._results:
                    return self._results[key]
            shrunk = _shrink(image, edge_pixels)
            image.close()  # frees the pixels before the next one is decoded
            self._remember(key, shrunk)
            return shrunk

    def _remember(self, key: tuple[bytes, int], shrunk: bytes | None) -> None:
        results = self._results
        with self._results_lock:
            results[key] = shrunk
            while (
                len(results) > REMEMBERED_IMAGES
                or sum(len(each or b"") for each in results.values()) > REMEMBERED_BYTES
            ):
                del results[next(iter(results))]


_SHRINKER = _Shrinker()


def fit(data: bytes, media_type: str, edge_pixels: int) -> bytes:
    """Shrink a PNG or JPEG to `edge_pixels`. The original stays if that fails or is no smaller."""
    try:
        image = _READERS[media_type](io.BytesIO(data))
    except Image.DecompressionBombError as error:
        raise Unfit("the image has too many pixels") from error
    except Exception:  # Pillow raises many kinds on a damaged file
        return data
    width, height = image.size
    too_long = max(width, height) > MAX_EDGE_PIXELS
    if (
        media_type in ("image/png", "image/jpeg")
        and max(width, height) > edge_pixels
        and width * height <= MAX_DECODED_PIXELS
    ):
        shrunk = _SHRINKER.shrink(data, image, edge_pixels)
        if shrunk is not None and (too_long or len(shrunk) < len(data)):
            return shrunk
    if too_long:
        raise Unfit(f"{width}x{height} pixels cannot be shrunk, and an edge may have {MAX_EDGE_PIXELS}")
    return data


def _shrink(image: Image.Image, edge_pixels: int) -> bytes | None:
    file_format = image.format
    output = io.BytesIO()
    try:
        if image.mode.startswith("I"):  # 16-bit grey, which `convert` alone would clip to white
            image = image.convert("I").point(lambda value: value / 256).convert("L")
        elif image.mode in ("1", "P") or "transparency" in image.info:  # these resize without smoothing
            image = image.convert("RGBA" if image.has_transparency_data else "RGB")
        image.thumbnail((edge_pixels, edge_pixels), Image.Resampling.LANCZOS)
        ImageOps.exif_transpose(image, in_place=True)
        image.save(output, file_format, quality=JPEG_QUALITY)
    except Exception:
        return None
    return output.getvalue()
