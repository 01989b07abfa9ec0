"""A model that no hand-written format fits, and its description as a person would write it."""

import json

from tests.support.prompts import tiny_model

MARKERS = ["<|turn|>", "<|done|>", "<|call|>", "<|end_call|>", "<|ask|>"]
TEMPLATE = r"""
{%- if tools %}{{ '<|turn|>tools\n' + tools | tojson + '<|done|>' }}{% endif %}
{%- for message in messages %}
    {{- '<|turn|>' + message.role + '\n' + (message.content or '') }}
    {%- for call in message.tool_calls or [] %}
        {{- '<|call|>' + call.function.name + '=' + call.function.arguments | tojson + '<|end_call|>' }}
    {%- endfor %}
    {{- '<|done|>' }}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<|turn|>assistant\n' }}{% endif %}
"""
OTHER_TEMPLATE = TEMPLATE.replace("<|call|>", "<|ask|>")
CALL = '<|call|>tide={"port": "Oban"}<|end_call|><|done|>'
OTHER_CALL = CALL.replace("<|call|>", "<|ask|>")


def description(opener="<|call|>", **calls):
    calls = {"open": opener, "heads": ["{name}="], "tail": "<|end_call|>", "separator": opener} | calls
    reply = {
        "stops": ["<|done|>"],
        "controls": ["<|turn|>", opener, "<|end_call|>"],
        "cues": ["<|turn|>assistant\n"],
        "calls": {"arguments": {"kind": "json"}, **calls},
    }
    return {"version": 1, "name": "harbour", "reply": reply}


def folder(path, template=TEMPLATE):
    path.mkdir()
    tiny_model(path, TEMPLATE, MARKERS, format="template", eos_token="<|done|>")
    (path / "chat_template.jinja").write_text(template)
    return path


def saved(path, content):
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    return path
