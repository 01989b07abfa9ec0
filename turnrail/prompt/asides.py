"""Keeping a tool loop's reasoning when a user's text comes beside its results.

Most templates of reasoning models drop all reasoning that precedes the last user turn. Claude Code adds its
reminders beside tool results, so the model would forget its plan in mid-loop. Such an *aside* is kept from
the template, and its turn is put in afterwards at the mark `#`, just as the template would write it:

    rendered    2.1 m#</tool_response><|im_end|><|im_start|>assistant
    prompt      2.1 m</tool_response><|im_end|><|im_start|>user Go on.<|im_end|><|im_start|>assistant
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from turnrail.chat import Call, Image, Message
from turnrail.prompt.escaping import ASIDE
from turnrail.prompt.history import IS_ASIDE
from turnrail.prompt.parts import IMAGE_PART, last_text, with_text_added
from turnrail.vocabulary import shared_start

Fields = dict[str, Any]

_THOUGHT, _NEXT_THOUGHT = "probe_plan", "probe_thought"
_RESULT, _TEXT = "probe_result", "probe_aside"
_SPACE = " \t "
"""Put beside the probes' words, to see whether the template trims them."""


@dataclass(frozen=True)
class Asides:
    result_end: str
    """What follows a result's text. With an aside, `before` and `after` that text stand in its place."""
    before: str
    after: str
    trims_results: bool
    trims_text: bool
    images_in_place: bool
    """Gemma 4 writes a result's images after its end, which is where the aside would go."""

    @classmethod
    def find(cls, render: Callable[[Sequence[Message]], str]) -> "Asides | None":
        """None if the template keeps the reasoning anyway. `render` gives nothing if the template fails."""
        call = Message("assistant", reasoning=_THOUGHT, calls=(Call("a", "probe_tool", "{}"),))
        loop = Message("user", ("Go.",)), call, Message("tool", (_RESULT + _SPACE,), call_id="a")
        later = replace(call, reasoning=_NEXT_THOUGHT), Message("tool", ("Done.",), call_id="a")
        plain, broken = render([*loop, *later]), render([*loop, Message("user", (_TEXT + _SPACE,)), *later])
        if _THOUGHT not in plain or _THOUGHT in broken or _NEXT_THOUGHT not in broken:
            return None
        gaps = [text.partition(_RESULT)[2].partition(_NEXT_THOUGHT)[0] for text in (plain, broken)]
        # Both gaps end in the opening of the next turn, which depends on that turn, and so is left alone.
        opening = len(shared_start([gap[::-1] for gap in gaps]))
        result_end, with_aside = (gap[: len(gap) - opening].removeprefix(_SPACE) for gap in gaps)
        before, found, after = with_aside.partition(_TEXT)
        trims = _RESULT + _SPACE not in broken, _TEXT + _SPACE not in broken
        pictured = render([*loop[:2], replace(loop[2], content=(Image("probe"), _RESULT + _SPACE)), *later])
        in_place = pictured.partition(_RESULT)[2] == plain.partition(_RESULT)[2]
        return cls(result_end, before, after.removeprefix(_SPACE), *trims, in_place) if found else None

    def render(self, messages: list[Fields], render: Callable[[list[Fields]], str]) -> str:
        shown, texts = self._withheld(messages)
        if not self.images_in_place and any(map(_is_marked_with_images, shown)):
            return render(messages)
        start, *rests = render(shown).split(ASIDE)
        if len(rests) != len(texts) or not all(rest.startswith(self.result_end) for rest in rests[:-1]):
            # The template ends these results in another way, as some do ahead of a system message.
            return render(messages)
        rests = [self.after + rest.removeprefix(self.result_end) for rest in rests[:-1]]
        # From the last aside on nothing is dropped, and only the template knows the cue that follows a user.
        last = max(position for position, fields in enumerate(messages) if IS_ASIDE in fields)
        marked = [*messages[:last], _marked(messages[last], self.trims_text), *messages[last + 1 :]]
        rests.append(render(marked).partition(ASIDE)[2])
        texts = [text.strip() for text in texts] if self.trims_text else texts
        return start + "".join(self.before + text + rest for text, rest in zip(texts, rests, strict=True))

    def _withheld(self, messages: list[Fields]) -> tuple[list[Fields], list[str]]:
        """The messages without the asides, and their texts. A mark ends the result ahead of each."""
        shown: list[Fields] = []
        runs: list[list[str]] = []
        for fields in messages:
            if IS_ASIDE not in fields:
                shown.append(fields)
            elif last_text(shown[-1]).endswith(ASIDE):
                runs[-1].append(fields["content"])
            else:
                shown[-1] = _marked(shown[-1], self.trims_results)
                runs.append([fields["content"]])
        return shown, ["\n\n".join(run) for run in runs]


def _is_marked_with_images(fields: Fields) -> bool:
    content = fields["content"]
    return isinstance(content, list) and IMAGE_PART in content and last_text(fields).endswith(ASIDE)


def _marked(fields: Fields, trims: bool) -> Fields:
    """A template cannot trim the whitespace ahead of a mark, so that is done for it."""
    return with_text_added(fields, ASIDE, trimming=trims)
