"""Guessing the model's next choices, so that one pass can check several.

Say the prompt asks about Lisbon, and the reply so far is `{"city": "Lis`. Two *sources* have a guess:

    source       guess   reason                              chance
    copy word    bon     it follows `Lis` in the prompt      0.8
    usual JSON   ",      most JSON strings end that way      0.4

The draft takes the likeliest guess and the tokens that it forces, then guesses again. It never changes the
reply: the model still chooses at each position, and the draft is dropped from its first wrong token on.
"""

import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from turnrail.runtime.engines.base import Job
from turnrail.runtime.engines.embedded.draft_history import DraftHistory, Guess
from turnrail.runtime.engines.embedded.guide import Guide, TokenChoice

_CONTENT_OPTIONS = 1000
"""A mask that allows so many tokens is a choice of content. A narrower one is a choice of markup."""
_ENUM_OPTIONS = 64
_PROSE_TOKENS = 12
"""Content of so many tokens is unlikely to end at the next."""
_LOOKAHEAD_TOKENS = 8
"""How far past its room a draft follows forced tokens, to see whether they end the reply."""
_SEARCHED_TOKENS = 16384
_SEARCHED_HINTS = 512

# JSON as models usually space it. Where the grammar allows two, the earlier is the likelier.
_STRING_ENDS = (b'":', b'",', b'"}}', b'"}', b'"]')
_USUAL_JSON = (*_STRING_ENDS, b' {"', b' ["', b' "', b'{"', b",", b"}}", b"}", b"]", b'"', b":", b" ")
_WORD = re.compile(rb"[\w.-]+")
_LAST_WORD = re.compile(rb"[\w.-]*\Z")


class Stage(IntEnum):
    MARKUP = 0
    VALUE_START = 1
    VALUE = 2
    PROSE = 3


# For each source, its chance of being right at each `Stage`. These are tuned starting values, which the
# `DraftHistory` corrects as it counts. They affect speed alone.
_PRIORS = {
    # What followed the latest tokens when they last appeared: `bon`, ` Lisbon`, ` and` or `,`.
    "copy word": (0.5, 0.05, 0.8, 0.8),
    "copy name": (0.5, 0.05, 0.6, 0.6),
    "copy phrase": (0.5, 0.05, 0.45, 0.45),
    "copy punctuation": (0.5, 0.05, 0.2, 0.2),
    "copy passage": (0.65, 0.05, 0.7, 0.7),  # Four or more tokens matched.
    # What the model last chose in the same `_contexts`. "Again" means at least twice running.
    "same tokens": (0.62, 0.3, 0.3, 0.3),
    "same tokens again": (0.9, 0.7, 0.7, 0.7),
    "same mask": (0.4, 0.08, 0.4, 0.05),
    "same mask again": (0.7, 0.13, 0.45, 0.1),
    "closer": (0.62, 0.1, 0.42, 0.07),
    "closer begun": (0.9, 0.9, 0.9, 0.9),
    "usual JSON": (0.6, 0.08, 0.4, 0.05),
    "hint": (0.61, 0, 0, 0),
    "mention": (0.55, 0, 0, 0),
}


class Stretch(NamedTuple):
    """A guessed token and those that it forces. Without the guess they would take a pass of their own."""

    tokens: list[int]
    chance: float
    """That this guess and all before it in the draft are right."""


class Drafter:
    def __init__(self, history: DraftHistory, guide: Guide, job: Job) -> None:
        self._history = history
        self._guide = guide
        self._bytes = history.vocabulary.tokens
        self._hints = [hint.encode(errors="ignore")[:64] for hint in job.hints[:_SEARCHED_HINTS]]
        self._closers = job.closers
        self._text = bytearray(self._spell(job.prompt_ids[-_SEARCHED_TOKENS:]))
        """The prompt and the reply, up to the guide's token number `_spelled`."""
        self._prompt_end = len(self._text)
        self._question = bytes(self._text[-256:]).lower()
        self._spelled = self._content_start = self._content_end = len(guide.tokens)
        self._guessed: tuple[TokenChoice, list[Guess]] | None = None

    def best_chance(self, choice: TokenChoice) -> float:
        """That a draft's first token is right. Unlike a draft, this needs no mask."""
        return max(map(self._history.chance, self._next_guesses(choice)), default=0)

    def draft(self, choice: TokenChoice, room: int, least_chance: float) -> list[Stretch]:
        """About `room` tokens that are likely to come next. The guide is left where it was."""
        guesses = self._next_guesses(choice)
        draft: list[Stretch] = []
        length, chance, content_length = 0, 1.0, self._content_length()
        following: TokenChoice | None = choice
        while following and guesses:
            best = max(guesses, key=self._history.chance)
            chance *= self._history.chance(best)
            if chance < least_chance:
                break
            is_content = self._is_content(following, best.token, content_length)
            self._guide.accept(best.token)
            forced, following = self._guide.skip_forced(room + _LOOKAHEAD_TOKENS)
            if self._guide.terminated:
                # No choice follows these tokens, so the model need never read them.
                self._guide.rewind(1 + len(forced))
                break
            draft.append(Stretch([best.token, *forced], chance))
            length += 1 + len(forced)
            content_length = content_length + 1 if is_content and not forced else 0
            guesses = self._guesses(following, content_length) if following and length < room else []
        if draft:
            self._guide.rewind(length)
        return draft

    def learn(self, choice: TokenChoice, token: int) -> None:
        """Record which guesses the model's token bore out. Call this before the guide accepts the token."""
        for guess in self._next_guesses(choice):
            self._history.score(guess, token)
        content_length = self._content_length()
        mask_and_tokens, mask = self._contexts(choice)
        self._history.remember(mask_and_tokens, token)
        if choice.count < _CONTENT_OPTIONS or self._closes(token):
            self._history.remember(mask, token)
        if self._is_content(choice, token, content_length):
            self._content_start, self._content_end = self._spelled - content_length, self._spelled + 1

    def _next_guesses(self, choice: TokenChoice) -> list[Guess]:
        """Those for the reply's next token, which are worked out once."""
        if self._guessed is None or self._guessed[0] is not choice:
            self._catch_up()
            self._guessed = choice, self._guesses(choice, self._content_length())
        return self._guessed[1]

    def _is_content(self, choice: TokenChoice, token: int, content_length: int) -> bool:
        """The space before a number is chosen among a thousand numbers, but the value starts after it."""
        return choice.count >= _CONTENT_OPTIONS and bool(content_length or self._bytes[token].strip())

    def _content_length(self) -> int:
        """How many of the reply's last tokens are content that the model chose."""
        return self._content_end - self._content_start if self._content_end == self._spelled else 0

    def _guesses(self, choice: TokenChoice, content_length: int) -> list[Guess]:
        if choice.count < _CONTENT_OPTIONS:
            stage = Stage.MARKUP
        elif content_length == 0:
            stage = Stage.VALUE_START
        else:
            stage = Stage.VALUE if content_length < _PROSE_TOKENS else Stage.PROSE
        copied, matched = self._copied(choice)
        shape = self._shape(copied)
        copy = ("copy passage" if matched >= 4 else f"copy {shape}", copied, matched)
        # For every source, these are the best signs of whether content goes on or closes.
        content_shape = None if stage is Stage.MARKUP else (shape, self._is_numeric(choice))
        return [
            Guess(token, kind=(source, stage, content_shape, detail), prior=_PRIORS[source][stage])
            for source, token, detail in (copy, *self._other_proposals(choice))
            if token is not None
        ]

    def _other_proposals(self, choice: TokenChoice) -> Iterator[tuple[str, int | None, Hashable]]:
        """Each source with its token, and a detail by which its hits are counted apart."""
        for source, context in zip(("same tokens", "same mask"), self._contexts(choice), strict=True):
            token, streak = self._history.recall(context)
            if streak and choice.allowed[token]:
                yield f"{source} again" if streak > 1 else source, token, self._closes(token) and token
        closer, begun = self._closer(choice)
        yield "closer begun" if begun else "closer", closer, closer
        usual = self._first_allowed(choice, _USUAL_JSON)
        # Content that admits `":` admits anything, and is not JSON.
        if choice.count < _CONTENT_OPTIONS or usual != self._history.first_token(b'":'):
            yield "usual JSON", usual, usual
        if choice.count < _CONTENT_OPTIONS:
            yield "hint", self._first_allowed(choice, self._hinted()), None
        if choice.count <= _ENUM_OPTIONS:
            yield "mention", self._mentioned(choice), None

    def _contexts(self, choice: TokenChoice) -> tuple[Hashable, Hashable]:
        """The two keys under which a choice is remembered: its mask and last two tokens, and its mask."""
        return (choice.digest, *self._guide.tokens[-2:]), choice.digest

    def _closer(self, choice: TokenChoice) -> tuple[int | None, bool]:
        """The next token of a closer that has begun, or else the first of one that may begin."""
        tokens = self._guide.tokens
        for closer in self._closers:
            for written in range(len(closer) - 1, 0, -1):
                if tuple(tokens[-written:]) == closer[:written] and choice.allowed[closer[written]]:
                    return closer[written], True
        # Content admits any text, so there only a control token or the last closer is likely.
        firsts = [closer[0] for closer in self._closers if choice.allowed[closer[0]]]
        if choice.count >= _CONTENT_OPTIONS:
            controls = self._history.vocabulary.control_ids
            firsts = [token for token in firsts if token in controls] or firsts[-1:]
        return (firsts[0] if firsts else None), False

    def _copied(self, choice: TokenChoice) -> tuple[int | None, int]:
        """What followed the latest tokens when they last appeared, and how many of them matched."""
        text = self._text
        earliest = max(0, len(text) - 4 * _SEARCHED_TOKENS)
        for matched in (8, 4, 2, 1):
            ending = self._spell(self._guide.tokens[-matched:])
            found = text.rfind(ending, earliest, len(text) - 1)
            if found >= 0:
                start = found + len(ending)
                token = self._history.first_token(bytes(text[start : start + 24]))
                if token is not None and choice.allowed[token]:
                    return token, matched
        return None, 0

    def _hinted(self) -> Iterator[bytes]:
        """The rest of each hint that the last word begins, those unwritten for longest first."""
        drafted = self._spell(self._guide.tokens[self._spelled :])
        reply = bytes(self._text[self._prompt_end :][-2048:]) + drafted
        word = found[0] if (found := _LAST_WORD.search(reply[-64:])) else b""
        written = {word: place for place, word in enumerate(_WORD.findall(reply))}
        fitting = [hint for hint in self._hints if hint.startswith(word) and hint != word]
        return (hint[len(word) :] for hint in sorted(fitting, key=lambda hint: written.get(hint, -1)))

    def _is_numeric(self, choice: TokenChoice) -> bool:
        return self._first_allowed(choice, [b"1"]) is not None and self._first_allowed(choice, [b"x"]) is None

    def _mentioned(self, choice: TokenChoice) -> int | None:
        """The longest allowed word that the end of the prompt holds, as a question names an enum's value."""
        words = ((self._bytes[token].lower(), token) for token in np.flatnonzero(choice.allowed).tolist())
        held = [(len(word), token) for word, token in words if len(word) > 2 and word in self._question]
        return max(held)[1] if held else None

    def _first_allowed(self, choice: TokenChoice, texts: Iterable[bytes]) -> int | None:
        tokens = map(self._history.first_token, texts)
        return next((token for token in tokens if token is not None and choice.allowed[token]), None)

    def _shape(self, token: int | None) -> str:
        text = b"" if token is None else self._bytes[token]
        if text[:1].isalnum() or text[:1] in (b"_", b"-", b"/", b"@") or not text.isascii():
            return "word"
        if text[:1] == b" " and text[1:2].isalnum():
            return "phrase" if text[1:2].islower() else "name"
        return "punctuation"

    def _closes(self, token: int) -> bool:
        return token in self._history.vocabulary.control_ids or b'"' in self._bytes[token]

    def _catch_up(self) -> None:
        self._text += self._spell(self._guide.tokens[self._spelled :])
        self._spelled = len(self._guide.tokens)

    def _spell(self, tokens: Sequence[int]) -> bytes:
        return b"".join([self._bytes[token] for token in tokens])
