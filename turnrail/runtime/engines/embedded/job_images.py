"""One job's images, as the step loop comes to them.

    tokens    [ text  ][ image A ][ text ][ image B ][ text ]
    passes    |------------|-----|---------------|--|-------|

A pass takes part of one image at most, and ends where that image does. The job reads on up to the next image
while that is encoded, and then waits for it. An image within a reused prefix is never asked for.
"""

from array import array
from bisect import bisect_right
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from itertools import accumulate, cycle, islice

from turnrail.prompt.images import PlacedImage
from turnrail.runtime.engines.base import Job
from turnrail.runtime.engines.embedded.image_encoder import ImageEncoder
from turnrail.runtime.engines.embedded.network import Features, FedImage


def prefix_keys(job: Job) -> "array[int]":
    """What prefixes are compared by: the ids, but each image's hash in place of its pads.

    Two pictures of one size have equal ids. The hash is written in negative numbers, which no id equals.
    """
    keys = array("q", job.prompt_ids)
    for picture, _, span in job.images.placed if job.images else ():
        words = [-1 - (word >> 1) for word in array("Q", picture.digest)]
        keys[span.start : span.stop] = array("q", islice(cycle(words), len(span)))
    return keys


class JobImages:
    def __init__(self, placed: Sequence[PlacedImage], encoder: ImageEncoder, salt: str | None) -> None:
        """This may block. All else is for the step loop's thread."""
        self._placed, self._encoder, self._salt = placed, encoder, salt
        self._ends = [image.span.stop for image in placed]
        shifts = (encoder.eyes.shift(image.picture) for image in placed)
        self._shifts = list(accumulate(shifts, initial=0))
        self._asked: tuple[PlacedImage, Future[Features]] | None = None
        self._features: Features | None = None
        """Those of the image that was asked for, once `look_ahead` has found them ready."""

    def look_ahead(self, position: int, wake: Callable[[], None]) -> None:
        """Ask for the next image, or collect it. Raises what its encoding raised."""
        image = self._next(position)
        if self._asked and self._asked[0] is not image:
            self.cancel()
        if image is None:
            return
        if self._asked is None:
            self._asked = image, self._encoder.start(image.picture, self._salt)
            self._asked[1].add_done_callback(lambda _: wake())
        if self._asked[1].done():
            self._features = self._asked[1].result()

    def cancel(self) -> None:
        if self._asked:
            self._asked[1].cancel()
        self._asked = self._features = None

    def waits_at(self, position: int) -> bool:
        image = self._next(position)
        return image is not None and image.span.start <= position and self._features is None

    def cut(self, start: int, end: int) -> tuple[int, FedImage | None]:
        """Where a pass that would run from `start` to `end` does end, and the image in it."""
        image = self._next(start)
        if image is None or end <= image.span.start:
            return end, None
        if self._features is None:
            return image.span.start, None
        end = image.span.stop if self._encoder.eyes.reads_whole else min(end, image.span.stop)
        return end, FedImage(image.span, self._features)

    def shift(self, position: int) -> int:
        return self._shifts[bisect_right(self._ends, position)]

    def outside(self, position: int) -> int:
        """The position, or the end of the image that it lies within."""
        image = self._next(position)
        return image.span.stop if image and image.span.start < position else position

    def _next(self, position: int) -> PlacedImage | None:
        """The first image that has not been read to its end."""
        index = bisect_right(self._ends, position)
        return self._placed[index] if index < len(self._placed) else None
