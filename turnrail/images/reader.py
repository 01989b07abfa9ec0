"""Checking a request's images, the cheapest checks first: their count, their bytes, their headers.

Only when all have passed those is any decoded, which is the one way to learn that a file is whole.
"""

import re
from base64 import urlsafe_b64decode
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from hashlib import sha256
from threading import Lock
from typing import NamedTuple

import PIL.Image
from cachetools import LRUCache
from PIL import ExifTags
from PIL.Image import Transpose

from turnrail.cancellation import checkpoint
from turnrail.chat import Image, ImageLimits, Refusal
from turnrail.images.picture import SIXTEEN_BIT_GREY, Picture, open_header, room_for

_DATA_URL = re.compile(r"\s{0,8}data:[^,]{0,256};base64,", re.IGNORECASE)
_MOST_ASPECT = 200
"""A processor that enlarges the shorter side would make gigabytes of a thinner image."""
_LARGEST_IMAGES_AT_ONCE = 16
"""A request's images may have so many times the pixels that one may have."""
_JPEG_SCAN, _MOST_JPEG_SCANS = b"\xff\xda", 2000
"""Each scan is a pass over all the pixels, and takes a few bytes. A progressive JPEG has about ten."""
_JPEG = ("JPEG", "MPO")
"""Pillow gives the second name to a photo that carries a preview or a depth map."""
_MIRRORS_AND_HALF_TURN = {2: Transpose.FLIP_LEFT_RIGHT, 3: Transpose.ROTATE_180, 4: Transpose.FLIP_TOP_BOTTOM}
_QUARTER_TURNS = {
    5: Transpose.TRANSPOSE,
    6: Transpose.ROTATE_270,
    7: Transpose.TRANSVERSE,
    8: Transpose.ROTATE_90,
}
"""By EXIF orientation. Pillow's `exif_transpose` also rewrites the other tags, and fails on damaged ones."""


class _Findings(NamedTuple):
    media_type: str
    size: tuple[int, int]
    turn: Transpose | None
    ambiguous: bool
    animated: bool


class PictureReader:
    """Safe to call from several threads at once."""

    def __init__(self, limits: ImageLimits) -> None:
        self._limits = limits
        # A client sends a conversation's images again with every turn.
        self._found: LRUCache[tuple[str | None, bytes], _Findings] = LRUCache(1 << 14)
        self._lock = Lock()

    def read(self, images: Sequence[Image], salt: str | None, warnings: list[str]) -> list[Picture]:
        """Raises `Refusal`. An image that was seen before is quicker, but only under the same `salt`."""
        if len(images) > (most := self._limits.count):
            raise _too_large(images[most], f"a request may hold {most} images, and this has {len(images)}")
        files, pixels_left = [], self._limits.pixels * _LARGEST_IMAGES_AT_ONCE
        for image in images:
            files.append(self._bytes(image))
            pixels_left -= self._pixels(image, files[-1])
            if pixels_left < 0:
                most = self._limits.pixels * _LARGEST_IMAGES_AT_ONCE
                raise _too_large(image, f"a request's images may have {most} pixels together")
        return [self._picture(*each, salt, warnings) for each in zip(images, files, strict=True)]

    def _bytes(self, image: Image) -> bytes:
        checkpoint()
        start = _DATA_URL.match(image.url)
        if not start:
            raise Refusal(
                f"{image.url_param}: an image must be sent inline, as base64 data. "
                "This server fetches no URL, and opens no path or file id",
                image.url_param,
                code="unsupported_field",
            )
        try:
            # This takes both alphabets, with or without line breaks and padding.
            data = urlsafe_b64decode(image.url[start.end() :] + "==")
        except ValueError:
            raise _broken(image, "its data is not base64") from None
        if len(data) > self._limits.bytes:
            raise _too_large(image, f"an image may have {self._limits.bytes} bytes, and this has {len(data)}")
        return data

    def _pixels(self, image: Image, data: bytes) -> int:
        """Read from the header alone."""
        allowed = f"an image may have {self._limits.pixels} pixels"
        with _reading(image):
            try:
                header = open_header(data)
            except (PIL.Image.DecompressionBombError, PIL.Image.DecompressionBombWarning):
                raise _too_large(image, f"{allowed}, and this has more") from None
        width, height = header.size
        if width * height > self._limits.pixels:
            raise _too_large(image, f"{allowed}, and this has {width}x{height}")
        if max(width, height) > _MOST_ASPECT * min(width, height):
            raise _too_large(image, f"one side may be {_MOST_ASPECT} times the other, not {width}x{height}")
        if header.format in _JPEG and data.count(_JPEG_SCAN) > _MOST_JPEG_SCANS:
            raise _too_large(image, f"a JPEG may have {_MOST_JPEG_SCANS} scans")
        return width * height

    def _picture(self, image: Image, data: bytes, salt: str | None, warnings: list[str]) -> Picture:
        checkpoint()
        digest = sha256(data).digest()
        with self._lock:
            found = self._found.get((salt, digest))
        if found is None:
            with _reading(image):
                found = _decode(data)
            with self._lock:
                self._found[salt, digest] = found
        if found.animated:
            warnings.append(f"{image.url_param}: the model is shown only the first frame of this animation")
        return Picture(
            image.url_param, data, digest, found.media_type, *found.size, found.turn, found.ambiguous
        )


def _decode(data: bytes) -> _Findings:
    image = open_header(data)
    width, height = image.size
    is_jpeg = image.format in _JPEG
    image.draft(None, (1, 1))  # A JPEG is read to its end at an eighth of its size, which is far quicker.
    with room_for(image.width * image.height):
        image.load()
        orientation = _orientation(image)
        animated = not is_jpeg and getattr(image, "is_animated", False)
        ambiguous = animated or orientation != 1 or image.mode == SIXTEEN_BIT_GREY
        image.close()
    size = (height, width) if orientation in _QUARTER_TURNS else (width, height)
    media_type = "image/jpeg" if is_jpeg else f"image/{image.format}".lower()
    turn = (_MIRRORS_AND_HALF_TURN | _QUARTER_TURNS).get(orientation)
    return _Findings(media_type, size, turn, ambiguous, animated)


def _orientation(image: PIL.Image.Image) -> int:
    """Zero if the EXIF is damaged. Any viewer still shows such a picture, as it is stored."""
    try:
        return int(image.getexif().get(ExifTags.Base.Orientation) or 1)
    except Exception:
        return 0


@contextmanager
def _reading(image: Image) -> Iterator[None]:
    try:
        yield
    except Refusal:
        raise
    except PIL.UnidentifiedImageError:
        raise _broken(image, "it is not a PNG, JPEG, WebP or GIF file") from None
    except Exception as error:  # Pillow's readers raise errors of many kinds for a damaged file.
        raise _broken(image, str(error) or type(error).__name__) from None


def _broken(image: Image, why: str) -> Refusal:
    param = image.url_param
    return Refusal(f"{param}: the image cannot be read: {why}", param, code="invalid_image")


def _too_large(image: Image, limit: str) -> Refusal:
    return Refusal(f"{image.url_param}: {limit}", image.url_param, code="image_too_large")
