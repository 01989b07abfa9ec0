"""Stop strings over text that arrives in pieces."""


class StopStrings:
    def __init__(self, stops: tuple[str, ...], min_tokens: int) -> None:
        self.hit: str | None = None
        self._stops = tuple(stop for stop in stops if stop)
        self._min_tokens = min_tokens
        self._held = ""

    def feed(self, text: str, tokens: int) -> str:
        """The text that is certain to precede any stop string. After a hit, nothing.

        `tokens` is the reply's length with this text.
        """
        if not self._stops or tokens <= self._min_tokens:
            return text
        if self.hit is not None:
            return ""
        text = self._held + text
        found = [(start + len(stop), start, stop) for stop in self._stops if (start := text.find(stop)) >= 0]
        if found:
            # The first to be completed wins, so that the size of the pieces cannot matter.
            _, cut, self.hit = min(found)
            self._held = ""
        else:
            cut = min(_start_of_partial(text, stop) for stop in self._stops)
            self._held = text[cut:]
        return text[:cut]

    def flush(self) -> str:
        held, self._held = self._held, ""
        return held


def _start_of_partial(text: str, stop: str) -> int:
    start = text.find(stop[0], max(0, len(text) - len(stop) + 1))
    while start >= 0 and not stop.startswith(text[start:]):
        start = text.find(stop[0], start + 1)
    return len(text) if start < 0 else start
