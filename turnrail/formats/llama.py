"""Llama 3.1 to 4, whose weights mark a call in ways that their templates never show.

    <|python_tag|>{"type": "function", "name": "tide", "parameters": {"port": "Oban"}}<|eom_id|>
    {"name": "tide", "parameters": {"port": "Oban"}}; {"name": "ferry", "parameters": {}}<|eot_id|>
    <|python_start|>[tide(port="Oban"), ferry()]<|python_end|><|eom|>

The first two are Llama 3's. Llama 4 writes JSON or Python, whichever its template asks for. All of them may
leave the opener out at the start of a reply.
"""

from dataclasses import replace

from turnrail.codecs.json_object import JsonObject
from turnrail.codecs.pythonic import Pythonic
from turnrail.formats.description import FormatDescription, Signs
from turnrail.parsers.description import Calls, ReplyFormat
from turnrail.prompt.template import Jinja

_JSON_CALLS = Calls(
    open="<|python_tag|>",
    optional_open=True,
    heads=tuple(
        f'{{{kind}"name": "{{name}}", "{key}": '
        for kind in ("", '"type": "function", ')
        for key in ("parameters", "arguments")
    ),
    arguments=JsonObject(),
    tail="}",
    separator="; ",
)

LLAMA3 = ReplyFormat(stops=("<|eot_id|>", "<|eom_id|>"), controls=("<|python_tag|>",), calls=_JSON_CALLS)

LLAMA4 = ReplyFormat(
    stops=("<|eot|>", "<|eom|>"),
    controls=("<|python_start|>", "<|python_end|>"),
    calls=Calls(
        open="<|python_start|>",
        optional_open=True,
        first="[",
        heads=("{name}(",),
        arguments=Pythonic(),
        tail=")",
        separator=", ",
        close="]",
    ),
    end="<|python_end|>",
)
LLAMA4_JSON = replace(LLAMA4, calls=replace(_JSON_CALLS, open="<|python_start|>"))

_ASKS_FOR_JSON = '"parameters": dictionary of argument name'
_ASKS_FOR_PYTHON = "[func_name1("

# The templates quote a result as a JSON string. We follow Meta's encoder, which does not.
_UNQUOTED = (
    ("message.content is mapping or message.content is iterable", "false"),
    ("message.content  | tojson", "message.content"),
)
# One of Llama 4's templates puts the text between the calls' markers, and the other quotes every value.
_WRITER_4 = Jinja(writes_calls=True, edits=_UNQUOTED)

FORMATS = (
    FormatDescription(
        "llama3",
        Signs(template=("<|start_header_id|>ipython", _ASKS_FOR_JSON)),
        Jinja(edits=_UNQUOTED),
        LLAMA3,
    ),
    FormatDescription(
        "llama4", Signs("llama4", (_ASKS_FOR_PYTHON,)), _WRITER_4, LLAMA4, template_miswrites_calls=True
    ),
    FormatDescription(
        "llama4_json",
        Signs("llama4", (_ASKS_FOR_JSON,)),
        _WRITER_4,
        LLAMA4_JSON,
        template_miswrites_calls=True,
    ),
)
