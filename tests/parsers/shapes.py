"""One description for each shape of turn, with replies spelled out as its maker's template has them."""

import re
from dataclasses import dataclass

from tests.parsers.generation import Generation
from turnrail.codecs.fenced import Fenced
from turnrail.codecs.json_object import JsonObject
from turnrail.codecs.keyed import Keyed
from turnrail.codecs.pythonic import Pythonic
from turnrail.parsers.description import HOLES, Calls, Channel, ReplyFormat

JSON = JsonObject()
NAMED = ('{"name": "{name}", "arguments": ',)
TIDE = '{"name": "tide", "arguments": {"days": 2}}'
PING = '{"name": "ping", "arguments": {}}'
LLAMA_HEADS = ('{"name": "{name}", "parameters": ',)
LLAMA_TIDE = TIDE.replace("arguments", "parameters")


@dataclass(frozen=True)
class Shape:
    """`tide` has `days` of 2 and `ping` has no arguments. Text is `Aye.` and reasoning is `Hm.`."""

    format: ReplyFormat
    calls: tuple[str, ...]
    """Replies that call `tide`, and then `ping` if they name it. The first has no text."""
    said: str = "Aye."
    cue: str = ""
    """What the prompt holds after the format's cue."""

    def generation(self, shielded, **options):
        return Generation(self.format, shielded, options.pop("cue", self.cue), lures=self.lures, **options)

    @property
    def lures(self):
        """Each run of ordinary text in the markers as one token, so that a random walk often tries it."""
        format, calls = self.format, self.format.calls
        channels = [channel for channel in (format.think, format.response, calls.preamble, calls) if channel]
        markers = [marker for channel in channels for marker in (channel.open, channel.close)]
        markers += [format.lead, format.end, calls.first, calls.separator or "", calls.trailer, calls.tail]
        cuts = re.compile("|".join([*map(re.escape, format.controls), HOLES.pattern.replace("(", "(?:")]))
        runs = [run for marker in (*markers, *calls.heads) for run in cuts.split(marker) if len(run) > 1]
        return (*runs, "ping", '{"name":"', '","parameters":', "\n\n", '{"days": 2}', "Aye.")


def _format(*controls, **fields):
    return ReplyFormat(stops=("<|stop|>",), controls=("<|cue|>", *controls), cues=("<|cue|>",), **fields)


SHAPES = {
    "id_after_name": Shape(
        _format(
            "[TOOL_CALLS]",
            "[CALL_ID]",
            "[ARGS]",
            calls=Calls(
                "[TOOL_CALLS]",
                ("{name}[CALL_ID]{id}[ARGS]", "{name}[ARGS]"),
                JSON,
                "",
                separator="[TOOL_CALLS]",
            ),
        ),
        (
            '[TOOL_CALLS]tide[CALL_ID]call00000[ARGS]{"days": 2}[TOOL_CALLS]ping[CALL_ID]a_B-1[ARGS]{}',
            'Aye.[TOOL_CALLS]tide[ARGS]{"days": 2}',
        ),
    ),
    "id_after_arguments": Shape(
        _format(
            "[TOOL_CALLS]",
            lead=" ",
            calls=Calls("[TOOL_CALLS]", NAMED, JSON, "}", " [", ", ", "]", trailer=', "id": "{id}"'),
        ),
        (f'[TOOL_CALLS] [{TIDE[:-1]}, "id": "call00000"}}, {PING}]', f" Aye.[TOOL_CALLS] [{TIDE}]"),
        said=" Aye.",
    ),
    "id_or_none_in_json": Shape(
        _format(
            "<|call|>",
            calls=Calls("<|call|>", (*NAMED, '{"name": "{name}", "id": "{id}", "arguments": '), JSON, "}"),
        ),
        (f'<|call|>{{"name": "tide", "id": "7", "arguments": {{"days": 2}}}}{PING}',),
    ),
    "index_before_name": Shape(
        _format(
            *("<|T|>", "<|/T|>", "<|R|>", "<|/R|>", "<|A|>", "<|/A|>"),
            think=Channel("<|T|>", "<|/T|>"),
            response=Channel("<|R|>", "<|/R|>"),
            calls=Calls(
                "<|A|>",
                ('{"tool_call_id": "{index}", "tool_name": "{name}", "parameters": ',),
                JSON,
                *("}", "[\n    ", ",\n    ", "\n]<|/A|>"),
                after_response=False,
            ),
        ),
        (
            "<|T|>Hm.<|/T|><|A|>[\n"
            '    {"tool_call_id": "0", "tool_name": "tide", "parameters": {"days": 2}},\n'
            '    {"tool_call_id": "1", "tool_name": "ping", "parameters": {}}\n]<|/A|>',
        ),
        said="<|T|>Hm.<|/T|><|R|>Aye.<|/R|>",
    ),
    "bare_json": Shape(
        _format(calls=Calls("", LLAMA_HEADS, JSON, "}", separator=None, after_response=False)), (LLAMA_TIDE,)
    ),
    "optional_opener": Shape(
        _format(
            "<|python_tag|>",
            calls=Calls("<|python_tag|>", LLAMA_HEADS, JSON, "}", separator="; ", optional_open=True),
        ),
        (LLAMA_TIDE, f"<|python_tag|>{LLAMA_TIDE}", f"Aye.<|python_tag|>{LLAMA_TIDE}"),
    ),
    "json_after_text": Shape(
        _format(
            end="\n",
            calls=Calls('{"name": "', ('{name}", "parameters": ',), JSON, "}", separator='{"name": "'),
        ),
        (f'{LLAMA_TIDE}{{"name": "ping", "parameters": {{}}}}\n', f"Aye.{LLAMA_TIDE}"),
        said="Aye.\n",
    ),
    "json_after_text_without_opener": Shape(
        _format(calls=Calls("", NAMED, JSON, "}", separator="\n")), (f"{TIDE}\n{PING}", f"Aye.{TIDE}")
    ),
    "bracket_first": Shape(
        _format(lead="\n", calls=Calls("[", ("{name}(",), JSON, ")", "", ", ", "]", only_first=True)),
        ('[tide({"days": 2}), ping({})]', '\n[tide({"days": 2})]'),
    ),
    "pythonic_first": Shape(
        _format(calls=Calls("[", ("{name}(",), Pythonic(), ")", "", ", ", "]", only_first=True)),
        ("[tide(days=2), ping()]",),
    ),
    "pythonic_in_words": Shape(
        _format(
            calls=Calls("<function_calls>", ("{name}(",), Pythonic(), ")", "", "\n", "</function_calls>")
        ),
        (
            "<function_calls>tide(days=2)\nping()</function_calls>",
            "Aye.<function_calls>tide(days=2)</function_calls>",
        ),
    ),
    "fenced": Shape(
        _format(
            *("<|channel>", "<channel|>", "<|call>", "<call|>", '<|"|>'),
            think=Channel("<|channel>thought\n", "\n<channel|>"),
            calls=Calls("<|call>", ("call:{name}{",), Fenced('<|"|>'), "}<call|>", separator="<|call>"),
        ),
        ("<|channel>thought\nHm.\n<channel|><|call>call:tide{days:2}<call|><|call>call:ping{}<call|>",),
    ),
    "bare_array": Shape(
        _format(calls=Calls("[", NAMED, JSON, "}", "", ", ", "]", only_first=True)), (f"[{TIDE}, {PING}]",)
    ),
    "name_as_key": Shape(
        _format(
            "<|pre|>", "<|post|>", calls=Calls("<|pre|>", ('{"{name}": ',), JSON, "}", "[", ", ", "]<|post|>")
        ),
        ('<|pre|>[{"tide": {"days": 2}}, {"ping": {}}]<|post|>',),
    ),
    "spaced_word_opener": Shape(
        _format(calls=Calls(" functools[", NAMED, JSON, "}", "", ", ", "]")),
        (f" functools[{TIDE}, {PING}]", f"functools[{TIDE}]", f"Aye. functools[{TIDE}]"),
    ),
    "addressed": Shape(
        _format(
            "<|message|>",
            "<|eom|>",
            between="<|cue|>",
            think=Channel(" to=self<|message|>", "<|eom|>"),
            response=Channel(" to=user<|message|>"),
            calls=Calls(
                "",
                (' to={name}<|message|><invoke name="{name}">',),
                JSON,
                "</invoke>",
                separator="<|eom|><|cue|>",
                after_response=False,
                preamble=Channel(" to=commentary<|message|>", "<|eom|>"),
            ),
        ),
        (
            ' to=self<|message|>Hm.<|eom|><|cue|> to=tide<|message|><invoke name="tide">{"days": 2}</invoke>'
            '<|eom|><|cue|> to=ping<|message|><invoke name="ping">{}</invoke>',
            " to=commentary<|message|>Aye.<|eom|><|cue|>"
            ' to=tide<|message|><invoke name="tide">{"days": 2}</invoke>',
        ),
        said=" to=self<|message|>Hm.<|eom|><|cue|> to=user<|message|>Aye.",
    ),
    "newline_first": Shape(
        _format(
            *("<think>", "</think>", "<tool_call>", "</tool_call>", "<k>", "</k>", "<v>", "</v>"),
            lead="\n",
            think=Channel("<think>", "</think>\n", may_stay_open=True),
            calls=Calls(
                "\n<tool_call>",
                ("{name}\n",),
                Keyed("<k>{key}</k>\n<v>", "</v>\n"),
                "</tool_call>",
                separator="\n<tool_call>",
            ),
        ),
        (
            "\n<think>Hm.</think>\n<tool_call>tide\n<k>days</k>\n<v>2</v>\n</tool_call>\n<tool_call>ping\n</tool_call>",
        ),
        said="\n<think>Hm.</think>\nAye.",
    ),
    "stop_in_the_cue": Shape(
        ReplyFormat(
            stops=("<sep>",),
            cues=("<sep>assistant:",),
            lead=" ",
            think=Channel("<think>\n", "\n</think>\n\n"),
            calls=Calls("\n<tool_call>", NAMED, JSON, "}\n</tool_call>", "\n", "<tool_call>\n"),
            end="\n\n",
        ),
        (f" <tool_call>\n{TIDE}\n</tool_call><tool_call>\n{PING}\n</tool_call>\n\n",),
        said=" <think>\nHm.\n</think>\n\nAye.\n\n",
    ),
    "reasoning_without_opener": Shape(
        _format(
            think=Channel("", "\n[BEGIN FINAL RESPONSE]\n", may_stay_open=True),
            calls=Calls("\n<tool_calls>", NAMED, JSON, "}", "[", ", ", "]</tool_calls>"),
            end="\n[END FINAL RESPONSE]",
        ),
        (
            f"Hm.\n<tool_calls>[{TIDE}, {PING}]</tool_calls>",
            f"Hm.\n[BEGIN FINAL RESPONSE]\nAye.\n<tool_calls>[{TIDE}]</tool_calls>\n[END FINAL RESPONSE]",
        ),
        said="Hm.\n[BEGIN FINAL RESPONSE]\nAye.\n[END FINAL RESPONSE]",
    ),
    "newline_closes": Shape(
        _format(
            "<call>",
            "</call>",
            calls=Calls("\n<call>", NAMED, JSON, "}\n</call>", "\n", "\n<call>\n", "\n"),
        ),
        (f"<call>\n{TIDE}\n</call>\n<call>\n{PING}\n</call>\n", f"Aye.\n<call>\n{TIDE}\n</call>"),
    ),
    "newline_in_every_joint": Shape(
        _format(
            *("<calls>", "</calls>", "<call>", "<|done|>"),
            response=Channel("<answer>", "</answer>"),
            calls=Calls("<calls>", (f"<call>{NAMED[0]}",), JSON, "}", "\n", "\n", "\n</calls>"),
            end="<|done|>",
        ),
        (f"<calls>\n<call>{TIDE}\n<call>{PING}\n</calls>",),
        said="<answer>Aye.</answer><|done|>",
    ),
    "spaces_in_joints": Shape(
        _format(
            *("<|calls|>", "<|/calls|>", "<|call|>", "<|/call|>", "<think>", "</think>"),
            lead=" " * 10,
            think=Channel("<think>", "</think>"),
            calls=Calls(
                "<|calls|>",
                ("<|call|>{name}\n```json\n",),
                JSON,
                *("\n```<|/call|>", "", "    ", "        <|/calls|>"),
                may_stay_open=True,
            ),
        ),
        (
            '      <|calls|><|call|>tide\n```json\n{"days": 2}\n```<|/call|>'
            "    <|call|>ping\n```json\n{}\n```<|/call|>        <|/calls|>",
            '<|calls|><|call|>tide\n```json\n{"days": 2}\n```<|/call|>',
        ),
        said="      Aye.",
        cue="    </think>  ",
    ),
    "opener_in_the_separator": Shape(
        _format(
            *("<|act|>", "<|plugin|>", "<|/act|>"),
            calls=Calls("<|act|>", NAMED, JSON, "}<|/act|>", "<|plugin|>\n", "<|act|><|plugin|>\n"),
        ),
        (f"<|act|><|plugin|>\n{TIDE}<|/act|><|act|><|plugin|>\n{PING}<|/act|>",),
    ),
    "all_ordinary_text": Shape(
        _format(
            think=Channel("<think>\n", "\n</think>\n"),
            response=Channel("<answer>\n", "\n</answer>"),
            calls=Calls("\n<TOOLCALL>", NAMED, JSON, "}", "[", ", ", "]</TOOLCALL>"),
            end="\n</assistant>\n",
        ),
        (
            f"<think>\nHm.\n</think>\n<TOOLCALL>[{TIDE}, {PING}]</TOOLCALL>\n</assistant>\n",
            f"<answer>\nAye.\n</answer>\n<TOOLCALL>[{TIDE}]</TOOLCALL>",
        ),
        said="<think>\nHm.\n</think>\n<answer>\nAye.\n</answer>\n</assistant>\n",
    ),
    "open_ended_response": Shape(
        _format(
            response=Channel("Answer:"),
            calls=Calls("<tool_call>", NAMED, JSON, "}</tool_call>", separator=None),
        ),
        (f"<tool_call>{TIDE}</tool_call>", f"Answer:Aye.<tool_call>{TIDE}</tool_call>"),
        said="Answer:Aye.",
    ),
}
