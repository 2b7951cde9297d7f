"""Small images and PDFs."""

import io
import random

from PIL import Image

PDF = b"%PDF-1.4\n1 0 obj<</Type/Catalog>>endobj\ntrailer<</Root 1 0 R>>\n%%EOF\n"


def image(size=(8, 8), format="PNG", *, noise=None, **options):
    """One colour, or with `noise` as the seed, random pixels that do not compress."""
    if noise is None:
        picture = Image.new("RGB", size, "teal")
    else:
        picture = Image.frombytes("RGB", size, random.Random(noise).randbytes(size[0] * size[1] * 3))
    output = io.BytesIO()
    picture.save(output, format, **options)
    return output.getvalue()


def opened(data):
    return Image.open(io.BytesIO(data))
