"""Deriving the codec of a call's arguments, by comparing calls that differ in nothing else.

Two arguments show what stands between a key and its value, and between one argument and the next:

    <function=NAME>\\n<parameter=KEY>\\nVALUE\\n</parameter>\\n<parameter=KEY2>\\nVALUE2\\n</parameter>\\n</function>
                  |--before--|   |-|     |---------joint---------|              |--------after--------|

A head begins with what `before` and `joint` end in alike, and the tail is what `joint` and `after` share.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from turnrail.codecs.fenced import Fenced
from turnrail.codecs.json_object import JsonObject
from turnrail.codecs.keyed import Keyed
from turnrail.codecs.nested_xml import NestedXml
from turnrail.codecs.pythonic import Pythonic
from turnrail.derive.markup import Markup
from turnrail.derive.turns import Underivable
from turnrail.formats import catalog
from turnrail.grammar.codec import Codec
from turnrail.parsers.description import Kind
from turnrail.vocabulary import shared_start

KEY, VALUE = "probe_key", "probe_value"
_LATER_KEY, _LATER_VALUE = "probe_later", "probe_other"

_AS_JSON = rf'\{{\s*"{KEY}"\s*:\s*"{VALUE}"\s*\}}'
_AS_PYTHON = rf"""{KEY}=(['"]){VALUE}\1"""
_TWO_ARGUMENTS = re.compile(f"(.*?){KEY}(.*?){VALUE}(.*?){_LATER_KEY}.*?{_LATER_VALUE}(.*)", re.DOTALL)
_OF_KIND: Mapping[Kind, Any] = {
    "string": VALUE,
    "number": 7001,
    "boolean": True,
    "null": None,
    "object": {"a": 7001},
    "array": [7001],
}

Write = Callable[[Mapping[str, Any]], str]
"""Gives a call with these arguments, from past the tool's name."""


def find_codec(write: Write, markup: Markup) -> tuple[Codec, str]:
    """The codec, and a pattern for all that it writes of the one argument `KEY`."""
    one = write({KEY: VALUE})
    if re.search(_AS_JSON, one):
        return JsonObject(), _AS_JSON
    if re.search(_AS_PYTHON, one):
        return Pythonic(), _AS_PYTHON
    if (mark := markup.from_last_control(one.partition(f"<{KEY}>")[0])) and f"{mark}</{KEY}>" in one:
        return NestedXml(mark), re.escape(f"{mark}<{KEY}>{VALUE}{mark}</{KEY}>")
    parts = _TWO_ARGUMENTS.fullmatch(write({KEY: VALUE, _LATER_KEY: _LATER_VALUE}))
    if parts is None:
        raise Underivable("the template does not write a call's arguments after its name, each key first")
    before, middle, joint, after = parts.groups()
    fence = middle.removeprefix(":")
    if before.endswith("{") and markup.controls(fence) == [fence] and joint.rstrip() == f"{fence},":
        return Fenced(fence), re.escape(KEY + middle + VALUE + fence)

    without_arguments = write({})
    key_start = _key_start(before, joint, without_arguments, markup)
    if not key_start:
        raise Underivable("the template writes arguments in a syntax that is not known")
    tail = markup.shared_start(joint.removesuffix(key_start), after)
    blank = without_arguments.removeprefix(before.removesuffix(key_start)).removesuffix(
        after.removeprefix(tail)
    )
    codec = Keyed(
        head=f"{key_start}{{key}}{middle}",
        tail=tail,
        separator=joint.removesuffix(key_start).removeprefix(tail),
        blank=blank if blank.isspace() else "",
        python_scalars="True" in write({KEY: True}),
        python_literals="'a'" in write({KEY: ["a"]}),
        cdata="<![CDATA[" in write({KEY: "a < b\n& c"}),
    )
    return _with_known_slips(_with_type_marks(codec, write, markup)), re.escape(
        key_start + KEY + middle + VALUE + tail
    )


def _key_start(before: str, joint: str, without_arguments: str, markup: Markup) -> str:
    """It starts at a tag. Of several, that is the last one that a call without arguments does not have."""
    shared = shared_start([before[::-1], joint[::-1]])[::-1]
    # A control token just after `<` is part of that tag.
    controls = (f"(?<!<){re.escape(control)}" for control in markup.controls(before))
    starts = [found.start() for found in re.finditer("|".join([*controls, "<"]), before)]
    starts = [start for start in starts if start >= len(before) - len(shared)]
    diverges = len(shared_start([before, without_arguments]))
    if not starts:
        return shared.lstrip()
    return before[max((start for start in starts if start <= diverges), default=starts[0]) :]


def _with_type_marks(codec: Keyed, write: Write, markup: Markup) -> Keyed:
    """A head may say what kind its value is, as in `string="true"`."""
    start, _, middle = codec.head.partition("{key}")
    of_number = write({KEY: _OF_KIND["number"]}).partition(KEY)[2].partition(str(_OF_KIND["number"]))[0]
    if of_number == middle:
        return codec
    lead = markup.shared_start(middle, of_number)
    rest = markup.shared_end(middle.removeprefix(lead), of_number.removeprefix(lead))
    if not (lead and rest):
        raise Underivable("the template marks the types of arguments in a way that is not known")
    marks = {
        kind: write({KEY: value}).partition(KEY + lead)[2].partition(rest)[0]
        for kind, value in _OF_KIND.items()
    }
    return replace(codec, head=f"{start}{{key}}{lead}{{type}}{rest}", type_marks=tuple(marks.items()))


def _with_known_slips(codec: Keyed) -> Keyed:
    """A template cannot show how its model errs, but a known family with the same markers does."""
    for known in catalog.WITH_TOOLS.values():
        theirs = known.reply.calls and known.reply.calls.arguments
        if isinstance(theirs, Keyed) and (theirs.head, theirs.tail) == (codec.head, codec.tail):
            return replace(
                codec,
                python_scalars=codec.python_scalars or theirs.python_scalars,
                loose_tail=theirs.loose_tail,
                other_tails=theirs.other_tails,
            )
    return codec
