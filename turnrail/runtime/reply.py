"""One reply as its tokens arrive: what may be sent now, and what must wait for the final check."""

import json
from collections import Counter
from dataclasses import dataclass, replace

from turnrail.chat import (
    ArgumentsDelta,
    CallEnd,
    CallStart,
    Confidence,
    EngineFault,
    Event,
    Finished,
    FinishReason,
    InvalidOutput,
    Logprobs,
    ReasoningDelta,
    TextDelta,
    Token,
    Usage,
    join_deltas,
)
from turnrail.grammar.demand import Retry
from turnrail.runtime.prepare import Prepared
from turnrail.runtime.repeats import RepeatedKeys
from turnrail.runtime.stops import StopStrings


@dataclass(frozen=True, slots=True)
class _Hold:
    """The unsent events of a value whose rules are not exact, so that it may yet fail the final check.

    The value begins `overshoot` bytes before the end of the token at `position`.
    """

    position: int
    overshoot: int
    events: list[Event]


class CheckedReply:
    """Call `take` for each token until `over`, and `check` whenever it leaves a value `unchecked`."""

    def __init__(self, prepared: Prepared) -> None:
        self.ids: list[int] = []
        self.call_ids: dict[int, str] = {}
        """By each call's index."""
        self.over = False
        self.unchecked = False
        self.resamples = 0
        self.warnings: list[str] = []
        self._prepared = prepared
        self._demand = prepared.demand
        self._loose = prepared.blueprint.loose
        self._caps = prepared.blueprint.target.caps
        self._vocabulary = prepared.syntax.vocabulary
        self._stop_ids = prepared.stop_ids
        self._shows_logprobs = prepared.sampling.logprobs is not None
        self._tracing = prepared.request.trace or self._shows_logprobs
        self._stops = StopStrings(
            () if self._demand.answer else prepared.request.stop, prepared.sampling.min_tokens
        )
        self._parser = prepared.parser()
        self._ready: list[Event] = []
        self._hold: _Hold | None = None
        self._call: CallStart | None = None
        self._value: list[str] = []
        self._repeats = self._new_repeats()
        self._calls: Counter[tuple[str, str]] = Counter()
        self._forced: list[bool] = []
        self._logprobs: list[float] = []
        self._reasoning_tokens = 0
        self._undecided: list[Token] = []
        """The last tokens, while they may be either the start of the response or a marker."""

    @property
    def can_resample(self) -> bool:
        """Whether nothing of the open value has been sent, and attempts are left."""
        return self._hold is not None and self.resamples < self._caps.resamples

    @property
    def owes_value(self) -> bool:
        return bool(self._demand.answer or self._demand.required or self._parser.place == "calls")

    def chosen_logprobs(self) -> list[float]:
        """For each token. A forced one was no choice, and has zero."""
        return [0.0 if forced else value for forced, value in zip(self._forced, self._logprobs, strict=True)]

    def take(self, token: int, forced: bool = False, logprobs: Logprobs | None = None) -> None:
        events = self._parser.feed((token,))
        self.ids.append(token)
        self._forced.append(forced)
        self._logprobs.append(logprobs.logprob if logprobs else 0.0)
        if self._undecided and not self._parser.undecided:
            self._settle_places(events, end=len(self.ids) - 1)
        if self._loose and self._hold is None and any(map(self._opens_loose_value, events)):
            self._hold = _Hold(*self._value_start(), [])
        if self._parser.strays:
            raise EngineFault("The engine wrote a control token where the grammar allows only text")
        place = "markup" if token in self._vocabulary.control_ids else self._parser.place
        if place == "think":
            self._reasoning_tokens += 1
        if self._tracing:
            self._undecided.append(Token(token, place, forced, logprobs if self._shows_logprobs else None))
            if not self._parser.undecided:
                self._send_undecided()
        for event in events:
            self._follow(event)
        if token in self._stop_ids:
            self._end()

    def check(self) -> InvalidOutput | None:
        """Validate the value that has just ended, and release it if it passes. May take a while."""
        self.unchecked = False
        call, text = self._call, "".join(self._value)
        schema = self._demand.tools.get(call.name) if call else self._demand.answer
        if schema is None:
            raise EngineFault("The engine wrote a call to a tool that the grammar does not hold")
        if violation := schema.violation(text if call else self._prepared.written + text):
            answer = self._prepared.request.answer
            what = f"arguments for '{call.name}'" if call else "answer"
            return InvalidOutput(
                f"The model's {what} failed `{violation.keyword}` at {violation.path}: {violation.message}",
                answer.param if answer and not call else "tools",
            )
        self._release()
        if self._repeats and self._repeats.dropped:
            keys = ", ".join(map(repr, dict.fromkeys(self._repeats.dropped)))
            self.warnings.append(f"The model wrote {keys} twice in one object; only the first value was kept")
        if call:
            self._end_call(call, text)
        else:
            self.over = True
        return None

    def rewind(self) -> Retry:
        """Go back to the start of the held value."""
        hold, call = self._hold, self._call
        assert hold, "only a held value can be resampled"
        first = self.ids[hold.position]
        lead = self._vocabulary.tokens[first][: -hold.overshoot].decode(errors="ignore")
        del self.ids[hold.position :], self._forced[hold.position :], self._logprobs[hold.position :]
        self._parser = self._prepared.parser()
        self._parser.feed(self.ids)
        self._hold, self._call, self._value = None, None, []
        self._repeats = self._new_repeats()
        self.resamples += 1
        # If the first token reaches into the value, only its text before the value is written again.
        kept = self._vocabulary.encode(lead) if hold.overshoot else [first]
        for token in kept:
            self.take(token, forced=True)
        return Retry(call.name, call.index) if call else Retry()

    def drain(self) -> list[Event]:
        ready, self._ready = self._ready, []
        return join_deltas(ready) if len(ready) > 1 else ready

    def finish(self, cached_tokens: int = 0, confidence: tuple[Confidence, ...] | None = None) -> list[Event]:
        """The last events. A reply that is not `over` was cut by the limit."""
        held_back = [] if self.over else self._parser.cut()
        if held_back:
            self._settle_places(held_back, end=len(self.ids))
        self._send_undecided()
        for event in held_back:
            self._follow(event)
        self._flush_text()
        if self._repeats and (unfinished_key := self._repeats.flush()):
            call = self._call
            self._send(ArgumentsDelta(call.index, unfinished_key) if call else TextDelta(unfinished_key))
        self._release()
        reason: FinishReason = "length"
        if self.over:
            reason = "tool_calls" if self._calls else "stop"
        prepared, budget = self._prepared, self._prepared.budgets.think
        if budget and self._reasoning_tokens >= budget:
            self.warnings.append(f"Reasoning was closed at its budget of {budget} tokens")
        usage = Usage(
            prompt_tokens=prepared.prompt_tokens,
            cached_tokens=min(cached_tokens, prepared.prompt_tokens),
            completion_tokens=min(len(self.ids), prepared.max_tokens),
            reasoning_tokens=self._reasoning_tokens,
        )
        finished = Finished(
            reason,
            usage,
            stop_string=self._stops.hit if reason == "stop" else None,
            warnings=tuple(dict.fromkeys([*prepared.warnings, *self.warnings])),
            token_ids=tuple(self.ids),
            forced_tokens=sum(self._forced),
            resamples=self.resamples,
            context_full=reason == "length" and prepared.limited_by_context,
            confidence=confidence,
        )
        return [*self.drain(), finished]

    def _value_start(self) -> tuple[int, int]:
        """The position of the token in which the new value began, and how many of its bytes lie in that."""
        position, overshoot = len(self.ids) - 1, self._parser.overshoot
        while position and overshoot > (length := len(self._vocabulary.tokens[self.ids[position]])):
            position, overshoot = position - 1, overshoot - length
        return position, overshoot

    def _settle_places(self, events: list[Event], end: int) -> None:
        """Of the undecided tokens, which reach to `end`, send the markup. The others began the response."""
        began = any(isinstance(event, TextDelta) for event in events)
        in_response = end - self._value_start()[0] if began else 0
        markup = max(0, len(self._undecided) - in_response)
        self._ready += self._undecided[:markup]
        self._undecided = [replace(token, channel="response") for token in self._undecided[markup:]]

    def _send_undecided(self) -> None:
        for token in self._undecided:
            self._send(token)
        self._undecided.clear()

    def _new_repeats(self) -> RepeatedKeys | None:
        repeatable = self._prepared.blueprint.repeatable
        is_json = self._call or self._demand.json_answer
        return RepeatedKeys(repeatable, self._prepared.written) if repeatable and is_json else None

    def _opens_loose_value(self, event: Event) -> bool:
        if isinstance(event, CallStart):
            return event.name in self._loose
        return isinstance(event, TextDelta) and None in self._loose

    def _follow(self, event: Event) -> None:
        match event:
            case TextDelta(text) if not self._demand.answer:
                if certain := self._stops.feed(text, len(self.ids)):
                    self._ready.append(TextDelta(certain))
                # Under `required` a stop string ends the text, and the call is still to come.
                if self._stops.hit is not None and not self._demand.required:
                    self.over = True
                return
            case TextDelta(text) | ArgumentsDelta(_, text):
                if self._repeats:
                    if not (text := self._repeats.feed(text)):
                        return
                    event = replace(event, text=text)
                self._value.append(text)
            case ReasoningDelta() if not self._prepared.request.include_reasoning:
                return
            case CallStart():
                self._flush_text()
                self._call, self._value, self.call_ids[event.index] = event, [], event.id
                self._repeats = self._new_repeats()
            case CallEnd():
                self.unchecked = True
                return
        self._send(event)

    def _end(self) -> None:
        if self._call or (self._demand.required and not self._calls):
            raise EngineFault("The engine ended the turn where the grammar does not allow it")
        if self._demand.answer and not self._calls:
            self.unchecked = True
        else:
            self.over = True

    def _end_call(self, call: CallStart, arguments: str) -> None:
        self._ready.append(CallEnd(call.index))
        self._call = None
        same = (call.name, json.dumps(json.loads(arguments), sort_keys=True))
        self._calls[same] += 1
        if self._demand.most_calls <= 1:
            return
        if self._calls[same] >= self._caps.identical_calls:
            self.over = True
            self.warnings.append(
                f"The turn was ended after {self._calls[same]} identical calls to '{call.name}'"
            )
        elif call.index + 1 == self._demand.most_calls:
            self.warnings.append(f"The turn reached the cap of {call.index + 1} calls")

    def _send(self, event: Event) -> None:
        queue = self._hold.events if self._hold else self._ready
        queue.append(event)

    def _release(self) -> None:
        if self._hold:
            self._ready += self._hold.events
            self._hold = None

    def _flush_text(self) -> None:
        if text := self._stops.flush():
            self._ready.append(TextDelta(text))
