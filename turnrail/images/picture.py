"""An image that has been checked, and its pixels."""

from base64 import b64encode
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from io import BytesIO
from threading import Semaphore

import PIL.Image

from turnrail.lazy import cached_property

FORMATS = ("PNG", "JPEG", "WEBP", "GIF")
"""Pillow knows dozens more, and starts another program for some of them."""
SIXTEEN_BIT_GREY = "I;16"

_LARGE_PIXELS = 4_000_000
_large_at_once = Semaphore(2)


@dataclass(frozen=True)
class Picture:
    param: str
    data: bytes = field(repr=False)
    digest: bytes
    media_type: str
    width: int
    height: int
    """Both are those of the upright picture."""
    turn: PIL.Image.Transpose | None = None
    """What sets it upright."""
    ambiguous: bool = False
    """Whether programs read the file differently, as they do EXIF, 16-bit grey and animations."""

    @contextmanager
    def opened(self) -> Iterator[PIL.Image.Image]:
        """The first frame, upright. Its transparency is left for the model's processor to fill."""
        with room_for(self.width * self.height):
            image: PIL.Image.Image = open_header(self.data)
            if self.turn is not None:
                image = image.transpose(self.turn)
            if image.mode == SIXTEEN_BIT_GREY:
                # Converted as it is, all but the darkest greys would turn white.
                image = image.point(lambda level: level / 256).convert("L")
            yield image

    @cached_property
    def url(self) -> str:
        """A data URL from which every engine reads the same picture. Making it may take a while."""
        data = self._rewritten() if self.ambiguous else self.data
        media_type = "image/png" if self.ambiguous and self.media_type != "image/jpeg" else self.media_type
        return f"data:{media_type};base64,{b64encode(data).decode()}"

    def _rewritten(self) -> bytes:
        file = BytesIO()
        with self.opened() as image:
            if self.media_type == "image/jpeg":
                # Without loss a photo would grow tenfold. Pillow would also copy the XMP, which may rotate.
                image.save(file, "JPEG", quality=95, subsampling=0, xmp=b"")
            else:
                image.save(file, "PNG", compress_level=1)
        return file.getvalue()


def open_header(data: bytes) -> PIL.Image.Image:
    """No pixel is decoded until one is asked for."""
    return PIL.Image.open(BytesIO(data), formats=FORMATS)


def room_for(pixels: int) -> AbstractContextManager[object]:
    """A few kilobytes can decode to hundreds of megabytes, so large images take turns. Small ones do not."""
    return _large_at_once if pixels > _LARGE_PIXELS else nullcontext()
