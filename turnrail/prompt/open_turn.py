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
        """`prompt` ends in the cue, which may hold the opener, the closer or both."""
        think = self.think
        for marker in filter(None, (think.close.strip(), think.open.strip())):
            if prompt.rstrip().endswith(marker):
                prompt = prompt.rstrip().removesuffix(marker)
        answer = think.close + think.to_text + text if text else ""
        return prompt + think.open + reasoning + answer


def _turn(reasoning: str, text: str) -> Message:
    return Message("assistant", (text,), reasoning=reasoning or None)
