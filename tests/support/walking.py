"""Random walks through the real mask, judged by a stock validator and by a second reading of the same ids."""

import json
import random
import re
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import jsonschema
import lark

from turnrail.chat import (
    ChatError,
    ChatRequest,
    Completion,
    InvalidOutput,
    Refusal,
    TextAnswer,
    TextGrammar,
    fold,
)
from turnrail.grammar.walker import Walker, byte_tokens
from turnrail.parsers.description import HOLES
from turnrail.parsers.syntax import Syntax
from turnrail.runtime.engines.noise import NoiseEngine
from turnrail.runtime.prepare import Prepared
from turnrail.runtime.repeats import RepeatedKeys
from turnrail.runtime.service import Service

PROFILES = ("plain", "bytes", "markers")


class WalkingEngine(NoiseEngine):
    """Noise that also tries what breaks parsers: arbitrary bytes, or markers where text belongs."""

    def __init__(self, syntax: Syntax, *, shielded: bool) -> None:
        super().__init__(syntax.vocabulary, shielded=shielded)
        self.profile = "plain"
        self._syntax = syntax

    def choose(self, walker: Walker) -> None:
        walker.push_any()

    def write(self, walker: Walker, rng: random.Random) -> None:
        if self.profile == "bytes":
            if not (rng.random() < 0.7 and any(walker.push(rng.choice(self._bytes)) for _ in range(16))):
                walker.push_any()
        elif self.profile == "markers" and rng.random() < 0.8:
            self._try_marker(walker, rng)
        else:
            super().write(walker, rng)

    def _try_marker(self, walker: Walker, rng: random.Random) -> None:
        marker = list(rng.choice(self._markers))
        if rng.random() < 0.5:
            marker = self.vocabulary.encode(self.vocabulary.decode(marker))
        for token in marker[: rng.randint(1, 2 * len(marker))]:
            if not walker.push(token):
                return

    @cached_property
    def _bytes(self) -> list[int]:
        return list(byte_tokens(self.vocabulary).values())

    @cached_property
    def _markers(self) -> list[tuple[int, ...]]:
        others = sorted(self.vocabulary.control_ids)
        controls = [*self._syntax.controls.values(), *self._syntax.stop_ids, others[0], others[-1]]
        lookalikes = [tuple(self.vocabulary.encode(text)) for text in ("\n", "\n\n", "<", "</", '"', "\\")]
        markers = [*self._syntax.closers * 2, *((token,) for token in controls), *lookalikes]
        if calls := self._syntax.format.calls:
            undeclared_call = calls.open + calls.first + HOLES.sub("0", calls.heads[0])
            markers.append(tuple(self.vocabulary.encode_markup(undeclared_call)))
        return markers


@dataclass(frozen=True)
class Walk:
    finished: bool
    fault: str | None = None
    refused: bool = False


async def walk(service: Service, request: ChatRequest, seed: int) -> Walk:
    """One generation on the service's engine. A cut or a failed resampling is unfinished, but no fault."""
    try:
        run = await service.admit(replace(request, sampling={"seed": seed}))
    except Refusal as refusal:
        # Where a call needs no opener, a constraint that allows any text would allow a call's head too.
        if isinstance(request.answer, TextAnswer) and "would read as" in refusal.message:
            return Walk(finished=False, refused=True)
        raise
    try:
        streamed = fold([event async for event in run.events()])
    except ChatError as error:
        excused = isinstance(error, InvalidOutput) and run.prepared.blueprint.loose
        fault = None if excused else error.message
        finished = False
    else:
        finished = streamed.finished is not None and streamed.finished.reason != "length"
        fault = _fault(run.prepared, streamed, list(run.generated(0))) if finished else None
    return Walk(finished, fault and f"{fault}\nin {service.model.vocabulary.decode(run.generated(0))!r}")


def _fault(prepared: Prepared, streamed: Completion, ids: list[int]) -> str | None:
    vocabulary = prepared.syntax.vocabulary
    single = byte_tokens(vocabulary)
    split = [
        piece
        for token in ids
        for piece in (
            [token] if token in vocabulary.control_ids else map(single.__getitem__, vocabulary.tokens[token])
        )
    ]
    for name, tokens in (("whole", ids), ("byte by byte", split)):
        if _content(_parsed(prepared, tokens)) != _content(streamed):
            return f"parsed {name}, the ids differ from the stream"
    return _broken_promise(prepared.request, streamed)


def _parsed(prepared: Prepared, tokens: list[int]) -> Completion:
    completion, repeatable = fold(prepared.parser().feed(tokens)), prepared.blueprint.repeatable
    for call in completion.calls:
        call.arguments = RepeatedKeys(repeatable).feed(call.arguments)
    if prepared.demand.json_answer:
        completion.text = RepeatedKeys(repeatable).feed(completion.text)
    return completion


def _content(completion: Completion) -> object:
    calls = [(call.name, call.arguments, call.complete) for call in completion.calls]
    return completion.reasoning, completion.text, calls


def _broken_promise(request: ChatRequest, completion: Completion) -> str | None:
    choice, calls = request.tool_choice, completion.calls
    schemas = {tool.name: tool.parameters for tool in request.all_tools if choice.kind != "none"}
    if not calls and choice.kind in ("required", "named"):
        return "no call was made"
    if len(calls) > 1 and (choice.kind == "named" or not choice.parallel):
        return "more than one call was made"
    for call in calls:
        if call.name not in schemas or (choice.names and call.name not in choice.names) or not call.complete:
            return f"the call to {call.name} is not allowed, or not whole"
        if problem := _invalid(call.arguments, schemas[call.name]):
            return problem
    if request.answer is None:
        return None
    if calls:
        return "calls came with text" if completion.text else None
    if isinstance(request.answer, TextAnswer):
        return None if obeys(completion.text, request.answer.allowed) else f"{completion.text!r} is invalid"
    return _invalid(completion.text, request.answer.schema)


def obeys(text: str, allowed: tuple[str, ...] | TextGrammar) -> bool:
    """By Python's `re` and by Lark itself."""
    if not isinstance(allowed, TextGrammar):
        return text in allowed
    if allowed.syntax == "regex":
        return re.fullmatch(allowed.definition, text) is not None
    try:
        _lark(allowed.definition).parse(text)
    except lark.LarkError:
        return False
    return True


@cache
def _lark(definition: str) -> lark.Lark:
    return lark.Lark(definition, lexer="dynamic_complete")


def _invalid(text: str, schema: Any) -> str | None:
    schema = {"type": "object"} if schema is None else schema
    try:
        jsonschema.validators.validator_for(schema)(schema).validate(json.loads(text))
    except (ValueError, jsonschema.ValidationError) as error:
        return f"{text!r} is invalid: {str(error).splitlines()[0]}"
    return None
