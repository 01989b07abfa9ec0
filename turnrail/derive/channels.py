"""Deriving all of a reply but its calls: the stop tokens, the cues, and the markers of the two text channels.

A turn is rendered with known words for its reasoning and its answer, and the markers are what lies between:

    <|assistant|>  \\n   <think>     THOUGHT  </think>\\n   ANSWER  <|user|>
    cue            lead  think.open           think.close          stop
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from turnrail.chat import Message
from turnrail.derive.markup import leading_space, trailing_space
from turnrail.derive.turns import (
    ANSWER,
    THOUGHT,
    Turns,
    Underivable,
    assistant,
    loop,
    until_stop,
    without_empty_reasoning,
)
from turnrail.parsers.description import Channel, ReplyFormat
from turnrail.prompt.open_turn import before_reasoning

SAMPLE_CALL = ("probe_tool", {"probe_key": "probe_value"})

_ABOUT_THINKING = re.compile("think|thought|reason", re.IGNORECASE)
_THINK_CLOSER = re.compile(r"</[\w:]*(?:think|thought)[\w:]*>|\[/THINK\]")
_FOLLOW_UP = Message("user", ("And tomorrow",))


def within_turn(turns: Turns) -> set[str]:
    """The control tokens that a turn goes on after. None can be a stop, whatever the configuration says."""
    thinking = replace(turns, thinking=True)
    samples = {ANSWER: assistant(text=ANSWER, thought=THOUGHT), SAMPLE_CALL[0]: assistant(SAMPLE_CALL)}
    parts = (thinking.written(message).partition(word) for word, message in samples.items())
    return {control for ahead, found, _ in parts if found for control in turns.markup.controls(ahead)}


def find_channels(turns: Turns, template: str, ends: Sequence[str]) -> ReplyFormat:
    """`ends` spells those of the model's own end tokens that stand within no turn."""
    think = find_think(turns, template)
    cues = _cues(turns, think)
    reasoned = replace(turns, thinking=True).written(assistant(text=ANSWER, thought=THOUGHT))
    # Some formats begin each channel as they begin the turn.
    between = next((cue for cue in cues if think and f"{THOUGHT}{think.close}{cue}" in reasoned), "")
    reply = ReplyFormat(stops=_stops(turns, ends), cues=cues, think=think, between=between)

    answer = without_empty_reasoning(turns.written(assistant(text=ANSWER)), think, between)
    opener, found, closer = until_stop(answer, [*reply.stops, *ends]).partition(ANSWER)
    if not found:
        raise Underivable("the template does not show an answer")
    if not opener.strip():
        return replace(reply, lead=max(opener, leading_space(reasoned), key=len), end=closer)
    if not closer.strip():
        return replace(reply, response=Channel(opener), end=closer)
    return replace(reply, response=Channel(opener, closer))


def find_think(turns: Turns, template: str) -> Channel | None:
    """From a past turn that shows its reasoning. Many templates drop it, and then only name the closer."""
    thinking = replace(turns, thinking=True)
    for message in _reasoned_turns(turns):
        before, found, after = thinking.written(message).partition(THOUGHT)
        closer = turns.markup.tag.match(after.lstrip())
        if found and closer and (opener := _opener(thinking, before)):
            following = after.lstrip().removeprefix(closer[0])
            newlines = following.removesuffix(following.lstrip("\n"))
            return Channel(opener, leading_space(after) + closer[0] + newlines)
    opened = _opened_by_cue(thinking)
    named = _THINK_CLOSER.search(f"{turns.cue()} {template} {opened.replace('<', '</').replace('[', '[/')}")
    if named is None:
        return None
    # Nothing shows the newlines around such markers, so the most that any model writes are allowed.
    return Channel(named[0].replace("/", "", 1) + "\n", f"\n{named[0]}\n\n")


def _reasoned_turns(turns: Turns) -> Iterator[Message]:
    yield assistant(text=ANSWER, thought=THOUGHT)
    if turns.tools:
        yield assistant(SAMPLE_CALL, thought=THOUGHT)


def _opener(thinking: Turns, before_thought: str) -> str:
    if thinking.markup.tag.match(before_thought.lstrip()):
        return before_thought.lstrip()
    if before_thought.strip():
        return before_thought
    # The cue has opened the block: with a tag, or else with words that a past turn lacks.
    words, _ = thinking.markup.past_shared_start(thinking.cue(), thinking.past(assistant(text=ANSWER)))
    opened = _opened_by_cue(thinking)
    return opened + before_thought if opened else words.lstrip()


def _opened_by_cue(turns: Turns) -> str:
    """The tag that opens reasoning, if the cue ends in one."""
    cue = turns.cue()
    last = "".join(turns.markup.atoms(cue.rstrip())[-1:])
    opens = turns.markup.tag.fullmatch(last) and _ABOUT_THINKING.search(last) and "/" not in last
    return last + trailing_space(cue) if opens else ""


def _stops(turns: Turns, ends: Sequence[str]) -> tuple[str, ...]:
    """The last turn may end in another token than earlier ones do, or be left open."""
    controls, answer = turns.markup.controls, assistant(text=ANSWER)
    when_last = controls(turns.past(answer).partition(ANSWER)[2])
    when_followed = controls(
        turns.past(answer, _FOLLOW_UP).partition(ANSWER)[2].partition(_FOLLOW_UP.text)[0]
    )
    known_ends = [control for control in (*when_last, *when_followed) if control in ends]
    closing = [control for control in when_followed[:1] if control not in within_turn(turns)]
    stops = [*known_ends, *closing, *ends][:1]
    if not stops:
        raise Underivable("neither its chat template nor its configuration has a token that ends a reply")
    ahead_of_stop = controls(until_stop(turns.written(answer), stops))
    return tuple(dict.fromkeys([*stops, *(stop for stop in closing if stop not in ahead_of_stop)]))


def _cues(turns: Turns, think: Channel | None) -> tuple[str, ...]:
    """The end of the prompt from its last control token on, short of any reasoning block."""
    places = [turns, replace(turns, before=loop(SAMPLE_CALL))] if turns.tools else [turns]
    cues = []
    for place in places:
        off, on = (replace(place, thinking=flag).cue() for flag in (False, True))
        if think:
            off, on = (before_reasoning(cue, think.open, think.close) for cue in (off, on))
        # A template without control tokens for its roles has only words, such as `ASSISTANT:`.
        off, on = (turns.markup.from_last_control(cue) or cue.lstrip() for cue in (off, on))
        cues += [turns.markup.shared_start(off, on)] if off.strip() == on.strip() else [off, on]
    return tuple(dict.fromkeys(filter(None, cues)))
