"""Turning pictures into features, beside the step loop: on a CPU one takes longer than many passes."""

from concurrent.futures import Future, ThreadPoolExecutor
from threading import Lock

from cachetools import LRUCache

from turnrail.images.picture import Picture
from turnrail.runtime.engines.embedded.network import Eyes, Features

_KEPT_BYTES = 512 << 20


class ImageEncoder:
    """Keeps recent features, which spares the work when a picture comes again after other text."""

    def __init__(self, eyes: Eyes) -> None:
        self.eyes = eyes
        self.encoded = 0
        self._thread = ThreadPoolExecutor(1, "images")
        self._kept: LRUCache[tuple[str | None, bytes], Features] = LRUCache(
            _KEPT_BYTES, getsizeof=lambda features: min(features.size, _KEPT_BYTES)
        )
        self._lock = Lock()

    def start(self, picture: Picture, salt: str | None) -> Future[Features]:
        if (features := self._recall(picture, salt)) is None:
            return self._thread.submit(self._encode, picture, salt)
        ready: Future[Features] = Future()
        ready.set_result(features)
        return ready

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)

    def _recall(self, picture: Picture, salt: str | None) -> Features | None:
        with self._lock:
            return self._kept.get((salt, picture.digest))

    def _encode(self, picture: Picture, salt: str | None) -> Features:
        # Another job may have asked for the same picture just before this one.
        if (features := self._recall(picture, salt)) is None:
            features = self.eyes.encode(picture)
            self.encoded += 1
            with self._lock:
                self._kept[salt, picture.digest] = features
        return features
