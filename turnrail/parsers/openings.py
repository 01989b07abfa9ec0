"""What shows that a turn's calls have begun.

Mostly it is an opener such as `<tool_call>`, which counts by itself. But Llama has none, and `[` or `{`
begins much that is no call. There only the whole way to the end of the first head counts:

    [1] See the almanac.                        text
    [tide(days=2)]                              a call, known at `[tide(`
    {"name": "Ann"}                             text
    {"name": "tide", "parameters": {...}}       a call, known at `"parameters":`
    {"name":"tide","parameters":{...}}          the same call, since JSON may be spaced in any way
"""

from dataclasses import dataclass
from functools import lru_cache

from turnrail.parsers.description import WHITESPACE
from turnrail.parsers.json_text import could_begin_json
from turnrail.parsers.syntax import Syntax


@dataclass(frozen=True)
class Openings:
    padding: str = ""
    """The whitespace ahead of the opener."""
    opener: str = ""
    """The opener, if it counts by itself."""
    heads: tuple[str, ...] = ()
    """Each way from the start of the calls to the end of a head, where no opener comes first."""
    after_text: bool = False
    """Whether calls may follow a response."""
    any_spacing: bool = False
    """Whether `heads` are JSON that stands where text could. Spaced in another way, it would pass as text."""


@lru_cache(maxsize=64)
def openings_of(syntax: Syntax) -> Openings:
    calls = syntax.format.calls
    if calls is None:
        return Openings()
    written = calls.open.lstrip(WHITESPACE)
    padding = calls.open.removesuffix(written)
    after_text = calls.after_response and not calls.only_first
    if not syntax.has_control(written) and (calls.only_first or not written or could_begin_json(written)):
        opener, heads = "", tuple(written + calls.first + head for head in calls.heads)
    else:
        opener = written.rstrip(WHITESPACE)
        heads = tuple(calls.first + head for head in calls.heads if calls.optional_open)
    are_json = calls.arguments.is_json and all(_leads_to_a_value(syntax, head) for head in heads)
    any_spacing = bool(heads) and are_json and not syntax.format.response.open
    return Openings(padding, opener, heads, after_text, any_spacing)


def _leads_to_a_value(syntax: Syntax, head: str) -> bool:
    """Whether a head is JSON that stops where a value starts. Within a string a colon could follow too."""
    return not syntax.has_control(head) and could_begin_json(head + "{}") and not could_begin_json(head + ":")
