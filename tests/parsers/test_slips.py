"""Slips in markup, through the real mask and the parser: each is read as meant, and a mention survives."""

import asyncio
import json
import random

import pytest

from tests.support.replies import WRITERS
from tests.support.requests import SYNTAXES, TIDE, VERDICT, calls_of, chat, function, run, shared_service
from tests.support.scripted import Attempt, ScriptedEngine
from tests.support.serving import scripted_service
from tests.support.thinning import thinned
from tests.support.walking import walk
from turnrail.chat import fold
from turnrail.grammar.walker import byte_tokens
from turnrail.replay.tokens import replay_blocking
from turnrail.runtime.service import Service

ROUNDS = 25
OBAN = ("tide", {"port": "Oban"})
K3 = WRITERS["kimi_k3"]
CONTINUED = [{"role": "user", "content": "Ahoy"}, {"role": "assistant", "content": "Ahoy there."}]

pytestmark = pytest.mark.usefixtures("vocabularies")
either_grammar = pytest.mark.parametrize("portable", [False, True], ids=["local", "portable"])
every_syntax = pytest.mark.parametrize("name", SYNTAXES)


def note(title=None):
    properties = {"title": {"type": "string", **(title or {})}, "folder": {"type": "string"}}
    return function("note", {"type": "object", "properties": properties, "required": ["title"]})


def content(completion):
    return completion.reasoning, completion.text, calls_of(completion)


def replayed(name, portable, reply, **fields):
    service = shared_service(name)
    ids = service.model.vocabulary.encode_markup(reply) if isinstance(reply, str) else reply
    ids = [*ids, service.model.chat.syntax.stop_ids[0]]
    return replay_blocking(service, chat(**fields), ids, portable=portable)


def read(name, portable, reply, **fields):
    """The reasoning, text and calls of a reply that the mask admits. Byte by byte it must parse the same."""
    result = replayed(name, portable, reply, **fields)
    assert (result.problem, result.terminated) == (None, True)
    vocabulary, pieces = result.prepared.syntax.vocabulary, []
    for token in result.completion.finished.token_ids:
        single = [byte_tokens(vocabulary)[byte] for byte in vocabulary.tokens[token]]
        pieces += [token] if token in vocabulary.control_ids else single
    assert content(fold(result.prepared.parser().feed(pieces))) == content(result.completion)
    return content(result.completion)


def qwen_note(portable, rest, title=None):
    """The arguments of a call whose title is `rest`, which runs up to the call's last line."""
    reply = (
        f"Hm.\n</think>\n\n<tool_call>\n<function=note>\n<parameter=title>\n{rest}</function>\n</tool_call>"
    )
    ((_, arguments),) = read("qwen3_5", portable, reply, tools=[note(title)])[2]
    return arguments


FOLDER = "<parameter=folder>\nboats\n</parameter>\n"
EXACT_TAGS = ["</parameter>\n", "</parameter>", "\n</parameter>", "\n"]
MISSPELT_TAGS = [
    *(f"\n{tag}\n" for tag in ("</parameter/>", "</parameters>", "</param>", "</paramter>", "</parameter")),
    *(f"\n{tag}\n" for tag in ("</parameter=title>", "</title>", "<parameter>")),
    "</param>\n",
    "\n</parameter>\n</parameter>\n",
    "</parameter>\n\n",
]


@either_grammar
@pytest.mark.parametrize("ending", EXACT_TAGS + MISSPELT_TAGS)
def test_a_slip_ends_a_value_before_the_next_argument_or_the_end_of_the_call(ending, portable):
    for title in ("Tide table", "<b>High</b>\n\n  water"):
        assert qwen_note(portable, title + ending + FOLDER) == {"title": title, "folder": "boats"}
        assert qwen_note(portable, title + ending) == {"title": title}


@either_grammar
@pytest.mark.parametrize("ending", ["</parameter>\n", "\n</parameter>\n", "</parameter/>\n", ""])
def test_an_empty_parameter(ending, portable):
    assert qwen_note(portable, ending + FOLDER) == {"title": "", "folder": "boats"}
    assert qwen_note(portable, ending) == {"title": ""}


@either_grammar
@pytest.mark.parametrize(
    ("limits", "title"),
    [
        ({"minLength": 1}, "Tide\n<b>table</b>"),
        ({"maxLength": 10}, "Tide table"),
        ({"minLength": 2, "maxLength": 200}, "Tide table"),
        ({"pattern": "^T.+$"}, "Tide table"),
        ({"type": ["string", "null"]}, "Tide table"),
    ],
)
def test_a_slip_ends_a_value_that_has_limits(limits, title, portable):
    for ending in ("</parameter>\n", "\n"):
        assert qwen_note(portable, title + ending + FOLDER, limits) == {"title": title, "folder": "boats"}


@either_grammar
@pytest.mark.parametrize("rest", ["ab\n</parameter>\n", "ab</parameter>\n", "ab\n</title>\n", "ab\n"])
def test_markup_does_not_count_toward_a_length(rest, portable):
    reply = (
        f"Hm.\n</think>\n\n<tool_call>\n<function=note>\n<parameter=title>\n{rest}</function>\n</tool_call>"
    )
    problem = replayed("qwen3_5", portable, reply, tools=[note({"minLength": 3})]).problem
    assert "is not allowed" in problem


@either_grammar
def test_after_a_closing_tag_the_next_head_is_held_to_the_schema(portable):
    lead = "Hm.\n</think>\n\n<tool_call>\n<function=note>\n<parameter=title>\nTide</parameter>\n"
    for head in ("<parameter=colour>", "<parameter=folder>boats"):
        result = replayed("qwen3_5", portable, lead + head, tools=[note()])
        assert "is not allowed" in result.problem
        assert "</" not in result.completion.calls[0].arguments


MENTIONS = [
    "use </parameter> to close",
    "it ends with </parameter>",
    'TAG = "</parameter>"\nHEAD = "<parameter=x>"\n',
    "<function>\n  <parameter>a</parameter>\n</function>\n<next/>",
    "  <parameter=a>\n  1\n  </parameter>\n  <parameter=b>\n",
    "<parameter=a>1</parameter>\n<parameter=b>2</parameter><parameter=c>3",
    "Like so:\n<parameter=folder> opens one\n</parameters>\n</title>\n",
    "\n\n",
]


@either_grammar
@pytest.mark.parametrize("title", MENTIONS)
def test_a_value_that_mentions_a_tag_survives(title, portable):
    assert qwen_note(portable, f"{title}\n</parameter>\n{FOLDER}") == {"title": title, "folder": "boats"}


def test_a_mention_streams_as_soon_as_it_is_known_for_one():
    service = shared_service("qwen3_5")
    reply = "\n</think>\n\n<tool_call>\n<function=note>\n<parameter=title>\nuse </parameter> to"
    events = (
        service.prepare(chat(tools=[note()])).parser().feed(service.model.vocabulary.encode_markup(reply))
    )
    assert fold(events).calls[0].arguments == '{"title": "use </parameter> to'


@either_grammar
@pytest.mark.parametrize("lead", ["", "\n", "</parameter>\n"])
def test_deepseek_going_straight_to_the_next_parameter(lead, portable):
    writer = WRITERS["deepseek_v4"]
    reply = writer.think() + writer.calls(("note", {"title": "Tide", "folder": "boats"}))
    slipped = reply.replace("Tide</｜DSML｜parameter>", f"Tide{lead}<｜DSML｜parameter>")
    assert read("deepseek_v4", portable, slipped, tools=[note()])[2] == [
        ("note", {"title": "Tide", "folder": "boats"})
    ]


def without_opener(name):
    call = WRITERS[name].calls(OBAN, ("tide", {"port": "Mull"}))
    return call.removeprefix("<tool_call>").lstrip()


bare_syntaxes = pytest.mark.parametrize("name", ["qwen3", "qwen3_5", "glm5_2", "smollm2"])


@either_grammar
@bare_syntaxes
@pytest.mark.parametrize("choice", ["auto", "required"])
@pytest.mark.parametrize(
    "text", ["", "I will look.\n\n", "Looking (now).\n", "Look\n\n", '{"name": "Ann"}\n\n']
)
def test_a_call_without_its_opener_is_a_call(text, choice, name, portable):
    reply = WRITERS[name].think() + text + without_opener(name)
    _, said, calls = read(name, portable, reply, tools=[TIDE], tool_choice=choice)
    assert (said.strip(), calls) == (text.strip(), [OBAN, ("tide", {"port": "Mull"})])


@either_grammar
@pytest.mark.parametrize("name", ["qwen3", "qwen3_5", "smollm2"])
def test_a_call_without_its_opener_is_held_to_its_schema(name, portable):
    reply = WRITERS[name].think() + "So.\n\n" + without_opener(name).replace("port", "dock")
    assert "is not allowed" in replayed(name, portable, reply, tools=[TIDE]).problem


@either_grammar
def test_smollm2_without_the_list_either(portable):
    reply = without_opener("smollm2").removeprefix("[")
    assert read("smollm2", portable, reply, tools=[TIDE])[2][0] == OBAN


@either_grammar
@bare_syntaxes
@pytest.mark.parametrize(
    "text",
    [
        '{"name": "Ann", "age": 3}',
        '{"name": {"first": "Ann"}}\n\n[{"name": "tide"}]\n<function=x> opens <<one>>\n<f\n{{',
        'Other tools:\n\n{"name": "tides", "arguments": {}}\n\n<function=ebb>\n</function>',
        'Like so:\n\n```json\n{"name": "tide", "arguments": {"port": "Oban"}}\n```',
        "Like so:\n```\n<function=tide>\n```",
        "Write `<function=tide>` first.\n\ntide is its name.\n\ntide",
        "\n\u3000— so",
    ],
)
def test_text_that_only_looks_like_a_call_survives(text, name, portable):
    reply = WRITERS[name].think("Hm.").rstrip() + "\n\n" * name.startswith("qwen") + text
    assert read(name, portable, reply, tools=[TIDE])[1:] == (text, [])


def test_the_portable_grammar_still_lets_text_quote_a_marker():
    vocabulary, text = shared_service("qwen3_5").model.vocabulary, "Write\n<tool_call> or <|im_start|>."
    ids = [*vocabulary.encode_markup(WRITERS["qwen3_5"].think()), *vocabulary.encode(text)]
    assert read("qwen3_5", True, ids, tools=[TIDE])[1] == text


@either_grammar
@every_syntax
@pytest.mark.parametrize("tools", [None, [TIDE]], ids=["no tools", "tools"])
def test_a_new_turn_cannot_end_with_nothing(tools, name, portable):
    writer = WRITERS[name]
    for blank in ("", "\n\n", " \t\u00a0"):
        assert not replayed(name, portable, writer.think() + writer.respond(blank), tools=tools).accepted
    assert read(name, portable, writer.think() + writer.respond(" ."), tools=tools)[1] == " ."


@either_grammar
@every_syntax
def test_a_continued_turn_may_end_at_once(name, portable):
    assert read(name, portable, WRITERS[name].response_close, messages=CONTINUED, tools=[TIDE]) == (
        "",
        "",
        [],
    )


@either_grammar
def test_continued_reasoning_still_owes_a_reply(portable):
    messages = [CONTINUED[0], {"role": "assistant", "content": "", "reasoning_content": "Hm."}]
    assert not replayed("kimi_k3", portable, K3.think("") + K3.respond(""), messages=messages).accepted
    assert read("kimi_k3", portable, "Hi" + K3.response_close, messages=messages)[1] == "Hi"


@either_grammar
def test_smollm2_that_declines_to_call_goes_on_to_answer(portable):
    declined = "<tool_call>[]</tool_call>"
    assert not replayed("smollm2", portable, declined, tools=[TIDE]).accepted
    assert read("smollm2", portable, declined + "[Hi], you", tools=[TIDE]) == ("", "[Hi], you", [])
    assert read("smollm2", portable, "Hi" + declined, tools=[TIDE]) == ("", "Hi", [])


@either_grammar
@pytest.mark.parametrize("name", ["kimi_k3", "kimi_k2_5", "qwen3", "qwen3_5", "glm5_2", "deepseek_v4"])
def test_a_call_opened_inside_reasoning_is_a_call(name, portable):
    reply = WRITERS[name].think_open + "Hm." + WRITERS[name].calls(OBAN)
    for fields in ({}, {"tool_choice": "required"}, {"response_format": VERDICT}):
        assert read(name, portable, reply, tools=[TIDE], **fields) == ("Hm.", "", [OBAN])
    assert not replayed(name, portable, reply, tools=[TIDE], tool_choice="none").accepted


@either_grammar
def test_k3_opening_the_response_inside_reasoning(portable):
    assert read("kimi_k3", portable, "Hm." + K3.respond("Hi")) == ("Hm.", "Hi", [])
    answer = '{"safe": true}'
    assert read("kimi_k3", portable, "Hm." + K3.respond(answer), response_format=VERDICT)[1] == answer
    for fields in ({"response_format": VERDICT}, {"tools": [TIDE], "tool_choice": "required"}):
        assert not replayed("kimi_k3", portable, "Hm." + K3.respond("Hi"), **fields).accepted


@either_grammar
def test_k3_closing_a_response_that_it_never_opened(portable):
    reply = "High at six." + K3.response_close
    assert read("kimi_k3", portable, reply + "<|close|>message<|sep|>")[1] == "High at six."
    required = {"tools": [TIDE], "tool_choice": "required"}
    assert read("kimi_k3", portable, reply + K3.calls(OBAN), **required)[1:] == ("High at six.", [OBAN])
    assert not replayed("kimi_k3", portable, reply, **required).accepted
    assert not replayed("kimi_k3", portable, " " + K3.response_close).accepted


def test_k3_writes_its_json_answer_again_if_it_wrote_it_inside_reasoning():
    service = scripted_service("kimi_k3", ['{"safe": true}<|close|>', "response<|sep|>"])
    assert json.loads(run(service, chat(response_format=VERDICT)).text).keys() == {"safe"}


IN_A_VALUE = "<tool_call>\n<function=note>\n<parameter=title>\n"
PIECES = [
    *("\n", "\n\n", "a", " ", ".", ">", "<", "```\n", "</parameter>", "</param>", "</title>", "<parameter="),
    *(
        "title>",
        "folder>\n",
        "<parameter=folder>\n",
        "</function>\n",
        "<function=",
        "note>\n",
        "<function=note>\n",
    ),
    *('{"name": "', 'note", "arguments": ', '{"name": "note", "arguments": ', "note", "[", '{"title": "'),
]


@either_grammar
@pytest.mark.parametrize(
    ("name", "lead", "limits"),
    [
        *((name, "", None) for name in ("qwen3", "qwen3_5", "glm5_2", "smollm2")),
        ("qwen3_5", IN_A_VALUE, None),
        *(
            pytest.param("qwen3_5", IN_A_VALUE, limits, marks=pytest.mark.slow)
            for limits in ({"minLength": 3}, {"maxLength": 9}, {"pattern": "^[^.]+$"})
        ),
    ],
)
def test_the_mask_and_the_parser_agree_on_any_jumble_of_markup(name, lead, limits, portable):
    """Each reply takes what the mask admits of a jumble. A disagreement fails the reply's own checks."""
    rng = random.Random(0)
    scripts = [
        [WRITERS[name].think() + lead, *(Attempt(rng.choice(PIECES)) for _ in range(rng.randint(1, 12)))]
        for _ in range(ROUNDS)
    ]
    model = thinned(name)
    service = Service(model, ScriptedEngine(model.vocabulary, *scripts, shielded=not portable))

    async def walk_all():
        choices = (rng.choice(["auto", "required"]) for _ in scripts)
        return [
            await walk(service, chat(tools=[note(limits)], tool_choice=c, max_tokens=999), 0) for c in choices
        ]

    walks = asyncio.run(walk_all())
    assert [walked.fault for walked in walks if walked.fault] == []
    assert all(walked.finished for walked in walks)
