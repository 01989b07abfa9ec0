"""From a template to the formats that may describe it. None is to be served until it is proved."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from turnrail.derive.calls import TOOLS, CallFinder
from turnrail.derive.channels import find_channels, within_turn
from turnrail.derive.markup import Markup
from turnrail.derive.switch import find_switch
from turnrail.derive.turns import Turns
from turnrail.formats.catalog import DERIVED
from turnrail.formats.description import FormatDescription, Signs
from turnrail.parsers.description import BadDescription, ReplyFormat, texts_in
from turnrail.parsers.syntax import Syntax
from turnrail.parsers.validation import validate
from turnrail.prompt.conversation import Source
from turnrail.prompt.template import Jinja

# The wording is that of DeepSeek V3.1's model card. That family's templates are the ones that need it.
_TOOLS_NOTE = """\
## Tools
You have access to the following tools:

{tools}

IMPORTANT: ALWAYS adhere to this exact format for tool use:
"""


class Deriver:
    """Raises `Underivable` or `Unwritable`, with the reason."""

    def __init__(self, source: Source, end_ids: Sequence[int]) -> None:
        self._source = source
        self._markup = Markup(source.vocabulary)
        self._end_ids = end_ids

    def with_tools(self) -> Iterator[FormatDescription]:
        """The likeliest first."""
        description, dialect, turns = self._without_calls(Jinja())
        finder = CallFinder(turns, description.reply, self._ends(turns))
        if not turns.writer.shows_tools:
            dialect = replace(dialect, tools_note=_TOOLS_NOTE + finder.example())
        for reply in finder.replies():
            writer = replace(dialect, writes_calls=finder.opens_only_once(reply))
            yield replace(description, writer=writer, reply=self._with_slips(self._with_controls(reply)))

    def for_chat(self) -> FormatDescription:
        description, _, _ = self._without_calls(Jinja(calls=False))
        return replace(description, reply=self._with_controls(description.reply))

    def _without_calls(self, dialect: Jinja) -> tuple[FormatDescription, Jinja, Turns]:
        source = self._source
        turns = Turns(dialect(source), source.vocabulary, self._markup, TOOLS if dialect.calls else ())
        switched, reasoning = find_switch(turns, source.template, dialect)
        if switched != dialect:
            turns = replace(turns, writer=switched(source))
        reply = find_channels(turns, source.template, self._ends(turns))
        description = FormatDescription(DERIVED, Signs(), switched, reply, reasoning if reply.think else None)
        return description, switched, turns

    def _ends(self, turns: Turns) -> list[str]:
        controls, inner = self._source.vocabulary.controls, within_turn(turns)
        return [end for end, token in controls.items() if token in self._end_ids and end not in inner]

    def _with_controls(self, reply: ReplyFormat) -> ReplyFormat:
        used = (control for marker in texts_in(reply) for control in self._markup.controls(marker))
        return replace(reply, controls=tuple(c for c in dict.fromkeys(used) if c not in reply.stops))

    def _with_slips(self, reply: ReplyFormat) -> ReplyFormat:
        """Allow for the slips that models of all families make, wherever that leaves no ambiguity."""
        calls, think = reply.calls, reply.think
        if calls is None or not self._markup.controls(calls.open):
            return reply
        changes: list[dict[str, Any]] = []
        if think:
            changes.append({"think": replace(think, may_stay_open=True)})
        if calls.after_response and not (calls.first.strip() or calls.close.strip()):
            changes.append({"calls": replace(calls, bare=("",))})
        for change in changes:
            if self._is_sound(lenient := replace(reply, **change)):
                reply = lenient
        return reply

    def _is_sound(self, reply: ReplyFormat) -> bool:
        try:
            validate(Syntax(reply, self._source.vocabulary, self._end_ids))
        except BadDescription:
            return False
        return True
