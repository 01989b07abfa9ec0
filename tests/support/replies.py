"""How each maker writes a reply, spelled out by hand so that tests do not lean on the descriptions."""

import json


def _raw(value):
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _k3_type(value):
    kinds = {str: "string", bool: "boolean", type(None): "null", dict: "object", list: "array"}
    return kinds.get(type(value), "number")


def _each(template, arguments, mark=lambda value: ""):
    return "".join(template.format(key, _raw(value), mark(value)) for key, value in arguments.items())


def _k3(name, arguments):
    each = _each(
        '<|open|>argument key="{0}" type="{2}"<|sep|>{1}<|close|>argument<|sep|>', arguments, _k3_type
    )
    return f'<|open|>call tool="{name}" index="1"<|sep|>{each}<|close|>call<|sep|>'


def _k2(name, arguments):
    return (
        f"<|tool_call_begin|>functions.{name}:0<|tool_call_argument_begin|>{_raw(arguments)}<|tool_call_end|>"
    )


def _qwen3(name, arguments):
    return f"<tool_call>\n{_raw({'name': name, 'arguments': arguments})}\n</tool_call>"


def _qwen3_5(name, arguments):
    each = _each("<parameter={0}>\n{1}\n</parameter>\n", arguments)
    return f"<tool_call>\n<function={name}>\n{each}</function>\n</tool_call>"


def _glm(name, arguments):
    return (
        f"<tool_call>{name}{_each('<arg_key>{0}</arg_key><arg_value>{1}</arg_value>', arguments)}</tool_call>"
    )


def _deepseek(name, arguments):
    template = '<｜DSML｜parameter name="{0}" string="{2}">{1}</｜DSML｜parameter>\n'
    each = _each(template, arguments, lambda value: str(isinstance(value, str)).lower())
    return f'<｜DSML｜invoke name="{name}">\n{each}</｜DSML｜invoke>\n'


def _inkling(name, arguments):
    body = json.dumps({"name": name, "args": arguments}, separators=(",", ":"), ensure_ascii=False)
    return f"{name}<|content_invoke_tool_json|>{body}<|end_message|>"


def _harmony(name, arguments):
    return f" to=functions.{name}<|channel|>commentary json<|message|>{_raw(arguments)}"


def _smollm2(name, arguments):
    return _raw({"name": name, "arguments": arguments})


def _llama(name, arguments):
    return _raw({"name": name, "parameters": arguments})


def _pythonic(name, arguments):
    return f"{name}({', '.join(f'{key}={value!r}' for key, value in arguments.items())})"


class Writer:
    """Pieces of a reply to the format's default prompt."""

    def __init__(self, think, respond, calls, call):
        self.think_open, self.think_close = think or ("", "")
        self.thinks = think is not None
        self.response_open, self.response_close = respond
        self.calls_open, self.separator, self.calls_close = calls
        self.call = call

    def think(self, text="Hm."):
        return self.think_open + text + self.think_close if self.thinks else ""

    def respond(self, text):
        return self.response_open + text + self.response_close

    def calls(self, *calls):
        return self.calls_open + self.separator.join(self.call(*call) for call in calls) + self.calls_close


_BARE = ("", "")
_K2_CALLS = ("<|tool_calls_section_begin|>", "", "<|tool_calls_section_end|>")
_LFM_CALLS = ("<|tool_call_start|>[", ", ", "]<|tool_call_end|>")
WRITERS = {
    "kimi_k3": Writer(
        ("", "<|close|>think<|sep|>"),
        ("<|open|>response<|sep|>", "<|close|>response<|sep|>"),
        ("<|open|>tools<|sep|>", "", "<|close|>tools<|sep|>"),
        _k3,
    ),
    "kimi_k2": Writer(None, _BARE, _K2_CALLS, _k2),
    "kimi_k2_5": Writer(("", "</think>"), _BARE, _K2_CALLS, _k2),
    "qwen3": Writer(("<think>\n", "\n</think>\n\n"), _BARE, ("", "\n", ""), _qwen3),
    "qwen3_5": Writer(("", "\n</think>\n\n"), _BARE, ("", "\n", ""), _qwen3_5),
    "qwen4": Writer(("", "</think>"), _BARE, ("", "", ""), _qwen3_5),
    "glm5_2": Writer(("", "</think>"), _BARE, ("", "", ""), _glm),
    "deepseek_v4": Writer(
        ("", "</think>"), _BARE, ("\n\n<｜DSML｜tool_calls>\n", "", "</｜DSML｜tool_calls>"), _deepseek
    ),
    "deepseek_v3_2": Writer(
        ("", "</think>"),
        _BARE,
        ("\n\n<｜DSML｜function_calls>\n", "", "</｜DSML｜function_calls>"),
        _deepseek,
    ),
    "inkling": Writer(
        ("<|content_thinking|>", "<|end_message|><|message_model|>"),
        ("<|content_text|>", "<|end_message|>"),
        ("", "<|message_model|>", ""),
        _inkling,
    ),
    "gpt_oss": Writer(
        ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant"),
        ("<|channel|>final<|message|>", ""),
        ("", "<|start|>assistant", ""),
        _harmony,
    ),
    "llama3": Writer(None, _BARE, ("<|python_tag|>", "; ", ""), _llama),
    "llama4": Writer(None, _BARE, ("<|python_start|>[", ", ", "]<|python_end|>"), _pythonic),
    "llama4_json": Writer(None, _BARE, ("<|python_start|>", "; ", "<|python_end|>"), _llama),
    "lfm2": Writer(None, _BARE, _LFM_CALLS, _pythonic),
    "lfm2_5": Writer(("<think>", "</think>"), _BARE, _LFM_CALLS, _pythonic),
    "granite3_3": Writer(None, _BARE, ("<|tool_call|>[", ", ", "]"), _smollm2),
    "smollm2": Writer(None, _BARE, ("<tool_call>[", ", ", "]</tool_call>"), _smollm2),
}
