"""Making an image fit for a model. Importing this loads Pillow."""

import io
from collections.abc import Callable

from PIL import GifImagePlugin, Image, ImageOps, JpegImagePlugin, PngImagePlugin, WebPImagePlugin

MAX_EDGE_PIXELS = 8000  # providers refuse a longer one
MAX_DECODED_PIXELS = 110_000_000  # a small file can claim any size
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
        shrunk = _shrink(image, edge_pixels)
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
