"""Leaving a turn open, where the template would drop its reasoning or put its text inside the reasoning.

Such a turn is written after the cue, with the format's own markers:

    cue           <|assistant|><think>\\n
    reasoning     <|assistant|><think>\\nIt lies on the
    text          <|assistant|><think>\\n\\n</think>\\n\\nBergen is in
"""

import re
from collections.abc import Callable
from dataclasses import dataclass

from turnrail.chat import Message
from turnrail.prompt.conversation import ThinkMarkers

_THOUGHT, _TEXT = "probe_thought", "probe_text"


@dataclass(frozen=True)
class OpenTurns:
    think: ThinkMarkers
    with_reasoning: bool
    """Whether the template miswrites a turn that has reasoning."""
    without_reasoning: bool

    @classmethod
    def find(cls, think: ThinkMarkers, opened: Callable[[Message], str]) -> "OpenTurns":
        """`opened` gives the template's own prompt, or nothing if it fails."""
        opener, closer = (re.escape(marker.strip()) for marker in (think.open, think.close))
        shows_reasoning = re.search(rf"{opener}\s*{_THOUGHT}$", opened(_turn(_THOUGHT, ""))) and re.search(
            rf"{_THOUGHT}\s*{closer}", opened(_turn(_THOUGHT, _TEXT))
        )
        misplaces_text = opener and re.search(rf"{opener}\s*{_TEXT}$", opened(_turn("", _TEXT)))
        return cls(think, not shows_reasoning, bool(misplaces_text))

    def miswrites(self, turn: Message) -> bool:
        return self.with_reasoning if turn.reasoning else self.without_reasoning

    def write(self, prompt: str, reasoning: str, text: str) -> str:
        """`prompt` ends in the cue."""
        think = self.think
        answer = think.close + think.to_text + text if text else ""
        return before_reasoning(prompt, think.open, think.close) + think.open + reasoning + answer


def before_reasoning(cue: str, opener: str, closer: str) -> str:
    """A cue may end in the opener, the closer or both."""
    for marker in filter(None, (closer.strip(), opener.strip())):
        if cue.rstrip().endswith(marker):
            cue = cue.rstrip().removesuffix(marker)
    return cue


def _turn(reasoning: str, text: str) -> Message:
    return Message("assistant", (text,), reasoning=reasoning or None)
