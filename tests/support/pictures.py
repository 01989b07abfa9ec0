"""Image files, and the parts in which each protocol sends them."""

import base64
import random
import struct
import zlib
from io import BytesIO

from PIL import Image, ImageDraw, ImageFont


def noise(width=96, height=64, seed=0):
    """Coarse, so that two pictures still differ once they have been scaled down."""
    return Image.frombytes("RGB", (6, 4), random.Random(seed).randbytes(72)).resize((width, height))


def receipt(shop, *items):
    """A wide one, which SmolVLM cuts into few tiles. Each item is a name and a price."""
    image, font = Image.new("RGB", (1000, 240), "white"), ImageFont.load_default(38)
    draw = ImageDraw.Draw(image)
    draw.text((330, 8), shop, "black", font)
    for row, (name, price) in enumerate([*items, ("TOTAL", sum(price for _, price in items))], 1):
        draw.text((330, 8 + 56 * row), f"{name}   {price:.2f}", "black", font)
    return image


def saved(image, format="PNG", **options):
    file = BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def bomb(side):
    """A valid PNG of one colour. It is written row by row, and decodes to `side` squared bytes."""

    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    packer, row = zlib.compressobj(), bytes(1 + -(-side // 8))
    rows = b"".join(packer.compress(row) for _ in range(side)) + packer.flush()
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 1, 0, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", rows) + chunk(b"IEND", b"")


def encoded(image):
    return base64.b64encode(image if isinstance(image, bytes) else saved(image)).decode()


def url(image):
    return image if isinstance(image, str) else f"data:image/png;base64,{encoded(image)}"


def opened(data_url):
    return Image.open(BytesIO(base64.b64decode(data_url.partition(",")[2], validate=True)))


def chat_part(image):
    return {"type": "image_url", "image_url": {"url": url(image)}}


def responses_part(image):
    return {"type": "input_image", "image_url": url(image), "detail": "auto"}


def messages_part(image):
    return {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": encoded(image)}}


def parts(*content):
    """Chat's content, of texts and of images."""
    return [{"type": "text", "text": part} if isinstance(part, str) else chat_part(part) for part in content]
