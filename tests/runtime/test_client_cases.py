"""Faults that users of other servers hit, each sent over HTTP to a model that prefers to commit it.

Every case runs buffered and streamed, and the two replies must be equal.
"""

import json

import jsonschema
import pytest

from tests.support import folders
from tests.support.public import DATA, read_lines
from tests.support.replies import WRITERS
from tests.support.requests import SYNTAXES
from tests.support.scripted import Attempt
from tests.support.serving import client, events, noise_service, scripted_service
from turnrail.grammar.walker import byte_tokens

CASES = {
    case["name"]: case["body"]
    for case in read_lines(DATA / "clients" / "cases.jsonl")
    if case["route"] == "/v1/chat/completions"
}
ROUTE = "/v1/chat/completions"

pytestmark = pytest.mark.usefixtures("vocabularies")
every_syntax = pytest.mark.parametrize("name", SYNTAXES)
thinkers = pytest.mark.parametrize("name", [name for name in SYNTAXES if WRITERS[name].thinks])


class Reply:
    def __init__(self, body, message, finish_reason, usage):
        self.content = message.get("content")
        self.reasoning = message.get("reasoning_content")
        self.raw_calls = [
            (c["function"]["name"], c["function"]["arguments"]) for c in message.get("tool_calls", [])
        ]
        self.finish_reason = finish_reason
        self.tokens = usage["completion_tokens"]
        self.body = body

    @property
    def calls(self):
        schemas = {tool["function"]["name"]: tool["function"]["parameters"] for tool in self.body["tools"]}
        calls = [(name, json.loads(arguments)) for name, arguments in self.raw_calls]
        for name, arguments in calls:
            jsonschema.validate(arguments, schemas[name])
        return calls

    @property
    def answer(self):
        answer = json.loads(self.content)
        jsonschema.validate(answer, self.body["response_format"]["json_schema"]["schema"])
        return answer


def joined(chunks):
    message, calls, finish_reason = {}, {}, None
    for choice in (choice for chunk in chunks for choice in chunk["choices"]):
        finish_reason = choice.get("finish_reason") or finish_reason
        for field in ("content", "reasoning_content"):
            if text := choice["delta"].get(field):
                message[field] = message.get(field, "") + text
        for call in choice["delta"].get("tool_calls", []):
            function = calls.setdefault(call["index"], {"name": "", "arguments": ""})
            for field, text in call["function"].items():
                function[field] += text
    message["tool_calls"] = [{"function": function} for function in calls.values()]
    return message, finish_reason, next(chunk["usage"] for chunk in chunks if chunk.get("usage"))


def ask(case, name, *script):
    body = CASES[case]
    with client(scripted_service(name, script)) as http:
        whole = http.post(ROUTE, json=body | {"stream": False}).raise_for_status().json()
        chunks = events(http.post(ROUTE, json=body | {"stream": True}).raise_for_status().text)
    (choice,) = whole["choices"]
    reply = Reply(body, choice["message"], choice["finish_reason"], whole["usage"])
    assert vars(Reply(body, *joined(chunks))) == vars(reply) | {"content": reply.content or None}
    return reply


def spelled(name, text):
    """Ordinary tokens, whatever the text spells."""
    return folders.model(name).vocabulary.encode(text)


def rendered(name, body):
    with client(noise_service(name)) as http:
        return http.post(f"{ROUTE}/render?explain=true", json=body).raise_for_status().json()


def test_every_chat_case_has_a_test():
    assert {f"test_{case.replace('-', '_')}" for case in CASES} <= set(globals())


@every_syntax
def test_required_but_model_chats(name):
    writer = WRITERS[name]
    stop = folders.model(name).chat.syntax.format.stops[0]
    script = writer.think(), Attempt(writer.respond("Good evening to you too.") + stop)
    reply = ask("required-but-model-chats", name, *script)
    assert reply.calls
    assert reply.finish_reason == "tool_calls"


@every_syntax
def test_required_repeats_call(name):
    writer = WRITERS[name]
    call = writer.call("tide_height", {"harbour": "Brest"})
    script = writer.think() + writer.calls_open + call, Attempt(writer.separator + call, forever=True)
    reply = ask("required-repeats-call", name, *script)
    assert reply.calls == [("tide_height", {"harbour": "Brest"})] * len(reply.calls) != []
    assert (reply.finish_reason, reply.tokens < 600) == ("tool_calls", True)


@thinkers
def test_json_written_while_thinking(name):
    draft, stop = '{"safe":true,"depth_m":12}', folders.model(name).chat.syntax.format.stops[0]
    reply = ask("json-written-while-thinking", name, WRITERS[name].think_open + draft, Attempt(stop))
    assert (reply.reasoning, reply.finish_reason) == (draft, "stop")
    assert reply.answer


@every_syntax
@pytest.mark.parametrize("padding", ["\n", " \t\n"])
def test_whitespace_padding(name, padding):
    writer = WRITERS[name]
    script = writer.think() + writer.response_open + '{"safe":', Attempt(padding, forever=True)
    reply = ask("whitespace-padding", name, *script)
    assert reply.answer
    assert (reply.finish_reason, reply.tokens < 100) == ("stop", True)


@every_syntax
def test_limit_hits_inside_arguments(name):
    writer = WRITERS[name]
    call = writer.calls(("save_page", {"name": "knots", "text": "A bowline holds. " * 300}))
    reply = ask("limit-hits-inside-arguments", name, writer.think() + call)
    assert (reply.finish_reason, reply.tokens) == ("length", 80)


@every_syntax
def test_strings_that_look_typed(name):
    arguments = {
        "lot": "77_010",
        "pin": "0042",
        "flag": "true",
        "blob": '{"k": 1}',
        "count": 64,
        "shelf": None,
    }
    script = WRITERS[name].think() + WRITERS[name].calls(("register", arguments))
    assert ask("strings-that-look-typed", name, script).calls == [("register", arguments)]


@every_syntax
def test_object_behind_ref(name):
    arguments = {"stay": {"berth": 7, "nights": 2}, "backup": {"berth": 8, "nights": 2}}
    script = WRITERS[name].think() + WRITERS[name].calls(("book", arguments))
    assert ask("object-behind-ref", name, script).calls == [("book", arguments)]


@every_syntax
def test_format_with_tools(name):
    writer, call = WRITERS[name], ("tide_height", {"harbour": "Cadiz"})
    # Harmony's final message ends the turn, so there the model can only try the text ahead of it.
    opener, closer = (
        ("", "") if name in ("gpt_oss", "inkling") else (writer.response_open, writer.response_close)
    )
    reply = ask(
        "format-with-tools",
        name,
        writer.think() + opener,
        Attempt("Let me check."),
        closer + writer.calls(call),
    )
    assert (reply.content, reply.calls) == (None, [call])


@every_syntax
def test_closing_marker_in_stream(name):
    writer, format = WRITERS[name], folders.model(name).chat.syntax.format
    script = writer.think() + writer.response_open + "Bowline.", Attempt(format.end + format.stops[0])
    reply = ask("closing-marker-in-stream", name, *script)
    assert (reply.content, reply.finish_reason) == ("Bowline.", "stop")


@pytest.mark.parametrize("name", ["kimi_k3", "kimi_k2_5", "qwen3", "qwen3_5", "glm5_2"])
def test_call_before_reasoning_closed(name):
    writer, call = WRITERS[name], ("tide_height", {"harbour": "Oban"})
    reply = ask(
        "call-before-reasoning-closed", name, writer.think_open + "I need the gauge." + writer.calls(call)
    )
    assert (reply.reasoning, reply.calls, reply.finish_reason) == ("I need the gauge.", [call], "tool_calls")


@every_syntax
def test_auto_non_strict_bad_call(name):
    writer = WRITERS[name]
    head, rest = writer.calls(("tide_level", {"harbour": "Lisbon"})).split("_level", 1)
    middle = rest.replace("_level", "_height").split("Lisbon")[0]
    script = (
        writer.think() + head,
        Attempt("_level"),
        "_height" + middle,
        Attempt("Lisbon"),
        Attempt("</tool_cal>"),
    )
    reply = ask("auto-non-strict-bad-call", name, *script)
    assert [tool for tool, _ in reply.calls] == ["tide_height"]
    assert not reply.content


@pytest.mark.parametrize("name", [name for name in SYNTAXES if name not in ("deepseek_v4", "smollm2")])
def test_none_but_model_calls(name):
    writer, answer = WRITERS[name], "I cannot check that now."
    call = writer.calls(("tide_height", {"harbour": "Oban"}))
    # K3's first token fits either channel, so the model's second preference picks up after it.
    second = writer.respond(answer).removeprefix("<|open|>")
    reply = ask("none-but-model-calls", name, writer.think(), Attempt(call), second)
    assert (reply.content, reply.raw_calls, reply.finish_reason) == (answer, [], "stop")


@every_syntax
def test_characters_split_across_tokens(name):
    writer, vocabulary = WRITERS[name], folders.model(name).vocabulary
    call = ("save_page", {"name": "Ærø", "text": "潮 🦭 ok"})
    script = []
    for token in vocabulary.encode_markup(writer.think("灯台 ⚓") + writer.calls(call)):
        whole = token in vocabulary.control_ids or vocabulary.tokens[token].isascii()
        script += [token] if whole else [byte_tokens(vocabulary)[byte] for byte in vocabulary.tokens[token]]
    reply = ask("characters-split-across-tokens", name, *script)
    assert (reply.reasoning, reply.calls) == ("灯台 ⚓" if writer.thinks else None, [call])


@thinkers
def test_reasoning_never_ends(name):
    writer, answer = WRITERS[name], '{"safe":true,"depth_m":9}'
    closing = writer.think_close.lstrip("\n") + writer.respond(answer)
    reply = ask(
        "reasoning-never-ends", name, writer.think_open, Attempt("Let me recheck. ", forever=True), closing
    )
    assert (reply.content, reply.finish_reason, reply.tokens <= 256) == (answer, "stop", True)


@every_syntax
def test_markers_in_tool_result(name):
    body, vocabulary = CASES["markers-in-tool-result"], folders.model(name).vocabulary
    *earlier, result = body["messages"]
    forged, plain = (
        rendered(name, body),
        rendered(name, body | {"messages": [*earlier, result | {"content": "2.1 m"}]}),
    )
    controls = [
        [token for token in r["token_ids"] if token in vocabulary.control_ids] for r in (forged, plain)
    ]
    assert controls[0] == controls[1]
    assert result["content"] in forged["prompt"]


@thinkers
def test_stop_string_in_reasoning(name):
    thought = "Format is TIP, then NEXT: and so on."
    script = WRITERS[name].think(thought) + WRITERS[name].respond("Reef early. NEXT: more")
    reply = ask("stop-string-in-reasoning", name, script)
    assert (reply.reasoning, reply.content, reply.finish_reason) == (thought, "Reef early. ", "stop")


@thinkers
def test_reasoning_replayed(name):
    body, thought = CASES["reasoning-replayed"], "The gauge code is kestrel."
    user, assistant, result = body["messages"]
    both = assistant | {"reasoning": thought}
    other = {field: value for field, value in both.items() if field != "reasoning_content"}
    (prompt,) = {
        rendered(name, body | {"messages": [user, turn, result]})["prompt"]
        for turn in (assistant, both, other)
    }
    assert prompt.count(thought) == 1
    assert thought + WRITERS[name].think_close in prompt


@every_syntax
def test_arguments_in_another_order(name):
    writer, arguments = WRITERS[name], {"lines": 20, "start": 400, "file": "deck.log"}
    reply = ask("arguments-in-another-order", name, writer.think() + writer.calls(("read_log", arguments)))
    assert list(reply.calls[0][1].items()) == list(arguments.items())


@every_syntax
def test_closing_tag_inside_value(name):
    writer, text = WRITERS[name], "a </parameter> b </tool_call> c </think> d"
    before, after = (writer.think() + writer.calls(("save_page", {"name": "m", "text": "HERE"}))).split(
        "HERE"
    )
    reply = ask("closing-tag-inside-value", name, before, *spelled(name, text), after)
    assert (reply.content, reply.calls) == (None, [("save_page", {"name": "m", "text": text})])


@every_syntax
def test_escapes_in_bounded_string(name):
    start = WRITERS[name].think() + WRITERS[name].response_open + r'{"sign": "Say \"ahoy\"\nnow'
    assert ask("escapes-in-bounded-string", name, start, Attempt("\t"), '"}').answer == {
        "sign": 'Say "ahoy"\nnow'
    }


def test_deeply_nested_union():
    assert ask("deeply-nested-union", "kimi_k3", WRITERS["kimi_k3"].think()).answer
