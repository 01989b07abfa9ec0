"""A template for each shape that derivation knows, and a weightless model around it.

The makers' templates are trl's. The other shapes are made up, each as a few lines within one plain template.
"""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from tests.support.folders import TEMPLATES
from tests.support.thinning import thinned
from turnrail.model.folder import Folder
from turnrail.model.loading import describe_model
from turnrail.vocabulary import Vocabulary

_TOKEN = re.compile(
    r"""<[|｜][^<>\s']+?>|<\w+\|>|｜DSML｜|\[/?[A-Z_]{4,}\]|</?(?:think|tool_call|arg_\w+|function_calls|assistant)>"""
)
"""What real vocabularies have a token for. Other tags, such as `<parameter=`, are ordinary text."""

_PARTS = {
    "tools": "{% if tools %}<|open|>tools\n{{ tools | tojson }}<|done|>{% endif %}",
    "head": "<|open|>assistant\n",
    "reasoning": "",
    "text": "{{ m.content }}",
    "before": "",
    "call": '<|call|>{"name": "{{ name }}", "arguments": {{ values | tojson }}}<|called|>',
    "joint": "",
    "after": "",
    "end": "<|done|>",
    "result": "<|open|>result\n{{ m.content }}<|done|>",
    "cue": "<|open|>assistant\n",
}
_TEMPLATE = (
    "$tools{% for m in messages %}{% if m.role == 'assistant' %}$head$reasoning$text"
    "{% if m.tool_calls %}$before{% for c in m.tool_calls %}{% if not loop.first %}$joint{% endif %}"
    "{% set name, values = c.function.name, c.function.arguments %}$call{% endfor %}$after{% endif %}$end"
    "{% elif m.role == 'tool' %}$result"
    "{% else %}<|open|>{{ m.role }}$newline{{ m.content }}<|done|>{% endif %}{% endfor %}"
    "{% if add_generation_prompt %}$cue{% endif %}"
)


def made_up(**parts):
    """A template with these parts in place of the usual ones."""
    parts = _PARTS | parts | {"newline": "\n"}
    # The empty strings keep Jinja from trimming the whitespace beside its tags.
    return re.sub(r"\$(\w+)", lambda part: "{{ '' }}" + parts[part[1]] + "{{ '' }}", _TEMPLATE)


def thinking(switch="enable_thinking is not defined or enable_thinking", **parts):
    """A template whose cue opens reasoning if `switch` holds."""
    reasoning = "{% if m.reasoning_content %}<think>{{ m.reasoning_content }}</think>{% endif %}"
    cue = f"<|open|>assistant\n<think>{{% if not ({switch}) %}}</think>{{% endif %}}"
    return made_up(**{"reasoning": reasoning, "cue": cue} | parts)


def makers(name):
    return (TEMPLATES / f"{name}.jinja").read_text(encoding="utf-8")


@dataclass(frozen=True)
class Shape:
    template: str
    calls_start: str
    """How the template begins a turn's calls."""
    ends: tuple[str, ...] = ("<|done|>",)
    parallel: bool = True


_OBJECT = '{"name": "{{ name }}", "arguments": {{ values | tojson }}'
_RAW = "{{ v if v is string else v | tojson }}"
_NINE = "{{ raise_exception('Ids have nine characters') if c.id | length != 9 else c.id }}"
_ELEMENTS = (
    "{% for k, v in values.items() recursive %}<|tag|><{{ k }}>{% if v is mapping %}{{ loop(v.items()) }}"
    "{% elif v is iterable and v is not string %}{% set again = loop %}"
    "{% for item in v %}{{ again([('item', item)]) }}{% endfor %}"
    "{% else %}" + _RAW + "{% endif %}<|tag|></{{ k }}>{% endfor %}"
)
_DEEPSEEK_END = ("<｜end▁of▁sentence｜>",)

SHAPES = {
    "object in tags": Shape(thinking(joint="\n"), "<|call|>"),
    "array": Shape(made_up(before="<calls>[", call=_OBJECT + "}", joint=", ", after="]</calls>"), "<calls>"),
    "name as key": Shape(
        made_up(before="<|call|>[", call='{"{{ name }}": {{ values | tojson }}}', joint=", ", after="]"),
        "<|call|>",
    ),
    "id after the name": Shape(
        made_up(call="[CALLS]{{ name }}[CALL_ID]" + _NINE + "[ARGS]{{ values | tojson }}"), "[CALLS]"
    ),
    "id after the arguments": Shape(
        made_up(
            text="{{ '' if m.tool_calls else m.content }}",
            before="[CALLS] [",
            call=_OBJECT + ', "id": "' + _NINE + '"}',
            joint=", ",
            after="]",
        ),
        "[CALLS]",
    ),
    "index before the name": Shape(
        made_up(
            text="{% if not m.tool_calls %}<|say|>{{ m.content }}<|said|>{% endif %}",
            before="<|call|>[\n  ",
            call='{"n": "{{ loop.index0 }}", "tool": "{{ name }}", "input": {{ values | tojson }}}',
            joint=",\n  ",
            after="\n]<|called|>",
        ),
        "<|call|>",
    ),
    "bare JSON": Shape(makers("llama3_1"), '{"name"', ("<|eot_id|>",), parallel=False),
    "bare JSON after text": Shape(made_up(call=_OBJECT + "}", end="\n<|done|>"), '{"name"'),
    "bare pythonic": Shape(
        made_up(
            text="{{ '' if m.tool_calls else m.content }}",
            before="[",
            call="{{ name }}({% for k, v in values.items() %}{{ k }}={{ v | tojson }}"
            "{{ '' if loop.last else ', ' }}{% endfor %})",
            joint=", ",
            after="]",
        ),
        "[survey",
    ),
    "inline tags": Shape(
        made_up(
            before="<|call|>\n",
            call='<invoke name="{{ name }}">\n{% for k, v in values.items() %}<parameter name="{{ k }}">'
            + _RAW
            + "</parameter>\n{% endfor %}</invoke>\n",
            after="<|called|>",
        ),
        "<|call|>",
    ),
    "CDATA and Python literals": Shape(
        made_up(
            call='<function name="{{ name }}">{% for k, v in values.items() %}<param name="{{ k }}">'
            "{{ '<![CDATA[' + v + ']]>' if v is string and '<' in v else v }}</param>{% endfor %}</function>",
            joint="\n",
        ),
        "<function",
    ),
    "nested XML": Shape(
        made_up(
            before="<|tag|><calls>\n",
            call='<|tag|><invoke name="{{ name }}">' + _ELEMENTS + "<|tag|></invoke>\n",
            after="<|tag|></calls>",
        ),
        "<|tag|><calls>",
    ),
    "reasoning opened by words": Shape(
        made_up(
            reasoning="{% if m.reasoning_content %}{{ m.reasoning_content }}\n[FINAL ANSWER]\n{% endif %}",
            cue="<|open|>assistant\nMy steps:\n",
        ),
        "<|call|>",
    ),
    "an end token within the turn": Shape(
        made_up(call="<|done|>\n\ncall<|role|>\n" + _OBJECT + "}", end="<|done|>\n\n"),
        "<|done|>\n\ncall",
        ("</s>",),
    ),
    "no cue": Shape(made_up(head="<|model|>", cue=""), "<|call|>"),
    "Gemma 4": Shape(makers("gemma4_v10"), "<|tool_call>", ("<turn|>", "<|tool_response>")),
    "Mistral": Shape(makers("mistral_medium_3_5"), "[TOOL_CALLS]", ("</s>",)),
    "DeepSeek R1": Shape(makers("deepseek_r1_distill"), "<｜tool▁calls▁begin｜>", _DEEPSEEK_END),
    "DeepSeek V3.1": Shape(makers("deepseekv3_v5"), "<｜tool▁calls▁begin｜>", _DEEPSEEK_END),
    "DeepSeek V4.1": Shape(makers("deepseekv4_1_flash"), "<｜DSML｜ calls>", _DEEPSEEK_END),
    "Nemotron 3": Shape(makers("nemotron_3_nano"), "<tool_call>", ("<|im_end|>",)),
    "GLM-4.5": Shape(makers("glm4moe"), "<tool_call>", ("<|user|>", "<|observation|>")),
    "LFM2.5": Shape(makers("lfm2_2_5_v3"), "<|tool_call_start|>", ("<|im_end|>",)),
    "OLMo 3": Shape(makers("olmo3_instruct"), "<function_calls>", ("</s>", "<|im_end|>")),
    "Laguna": Shape(makers("laguna"), "<tool_call>", ("</assistant>",)),
    "Muse Spark": Shape(makers("muse_spark"), " to=survey", ("<|eot|>",)),
}


def model_of(template, ends=("<|done|>",), format=None, **folder):
    """A model with a few thousand real tokens, and a control token for each marker of its template."""
    base = thinned("template", markup=True).vocabulary
    spellings = dict.fromkeys(
        [
            *_TOKEN.findall(template + folder.get("tool_template", "")),
            *ends,
            "<s>",
            "</s>",
            "<think>",
            "</think>",
        ]
    )
    if "DSML" in template:
        spellings = [spelling for spelling in spellings if "DSML" not in spelling] + ["｜DSML｜"]
    controls = {spelling: len(base) + number for number, spelling in enumerate(spellings)}
    tokens = [b"" if token in base.control_ids else data for token, data in enumerate(base.tokens)]
    vocabulary = Vocabulary([*tokens, *map(str.encode, spellings)], controls, base.encode)
    files = Folder(
        Path("nowhere"),
        {"max_position_embeddings": 131072},
        {"eos_token_id": [controls[end] for end in ends]},
        {"bos_token": "<s>", "eos_token": ends[0]},
        template,
        **folder,
    )
    return describe_model("made-up", files.path, files, vocabulary, format)


@cache
def model(shape):
    return model_of(SHAPES[shape].template, SHAPES[shape].ends, "derived")
