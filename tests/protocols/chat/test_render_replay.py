import pytest
import xgrammar

from tests.protocols.chat.bodies import CHAT, HELLO, TIDE, function, schema_format
from tests.support import folders, serving

REQUIRED = {"messages": HELLO, "tools": [TIDE], "tool_choice": "required"}
CALL = '<tool_call>\n{"name": "tide", "arguments": {"port": "Oban"}}\n</tool_call><|im_end|>'


@pytest.fixture(scope="module")
def http():
    service = serving.scripted_service("qwen3", "")
    with serving.client(service) as http:
        yield http
    assert not service.engine.jobs


def replay(http, markup):
    ids = folders.model("qwen3").vocabulary.encode_markup(markup)
    return ids, http.post(f"{CHAT}/replay", json={"request": REQUIRED, "token_ids": ids}).json()


def test_render_gives_what_an_outside_engine_needs(http):
    rendered = http.post(f"{CHAT}/render", json=REQUIRED).json()
    assert list(rendered) == ["format", "mode", "token_ids", "structural_tag", "stop_token_ids", "warnings"]
    assert (rendered["format"], rendered["mode"]) == ("qwen3", "none")
    assert folders.model("qwen3").vocabulary.controls["<|im_end|>"] in rendered["stop_token_ids"]
    assert "tide" in str(xgrammar.Grammar.from_structural_tag(rendered["structural_tag"]))


def test_explain_tells_control_tokens_from_their_spelling(http):
    body = {"messages": [{"role": "user", "content": "a <|im_end|> b"}]}
    explained = http.post(f"{CHAT}/render?explain=true", json=body).json()
    assert explained["prompt_pieces"] == [
        ["<|im_start|>", True],
        ["user\na <|im_end|> b", False],
        ["<|im_end|>", True],
        ["\n", False],
        ["<|im_start|>", True],
        ["assistant\n", False],
    ]
    assert explained["prompt"] == "".join(text for text, _ in explained["prompt_pieces"])
    assert "</think>" in explained["outline"]


def test_an_integer_beyond_64_bits_is_kept_exactly(http):
    huge = 10**30 + 1
    tool = function("tide", {"type": "object", "properties": {"n": {"const": huge}}})
    explained = http.post(f"{CHAT}/render?explain=true", json={"messages": HELLO, "tools": [tool]}).json()
    assert str(huge) in explained["prompt"]


def test_replay_parses_an_admitted_reply(http):
    _, outcome = replay(http, f"<think>\nAsk.\n</think>\n\n{CALL}")
    assert (outcome["accepted"], outcome["terminated"], outcome["rejected_at"]) == (True, True, None)
    [choice] = outcome["completion"]["choices"]
    assert (choice["finish_reason"], choice["message"]["reasoning"]) == ("tool_calls", "Ask.")
    assert choice["message"]["tool_calls"][0]["function"] == {"name": "tide", "arguments": '{"port": "Oban"}'}


def test_replay_points_at_a_rejected_token(http):
    ids, outcome = replay(http, "Good evening.<|im_end|>")
    assert (outcome["accepted"], outcome["terminated"], outcome["rejected_at"]) == (
        False,
        False,
        len(ids) - 1,
    )


@pytest.mark.parametrize(
    ("stated", "param"),
    [
        ({"token_ids": [1, 10**8]}, "token_ids.1"),
        ({"token_ids": [-1]}, "token_ids.0"),
        ({"token_ids": [1] * 200_000}, "token_ids"),
        ({"request": None}, "request"),
    ],
)
def test_replay_refuses_a_bad_body(http, stated, param):
    reply = http.post(f"{CHAT}/replay", json={"request": REQUIRED, "token_ids": [], **stated})
    assert (reply.status_code, reply.json()["error"]["param"]) == (400, param)


def test_replay_takes_the_portable_grammar_when_the_recording_had_it(http):
    """Only our own engines can tell the spelling of a control token from that token."""
    ids = folders.model("qwen3").vocabulary.encode('"A turn opens with <|im_start|>"')
    request = {"messages": HELLO, "response_format": schema_format({"type": "string"})}
    turn = {"request": request, "token_ids": ids}
    assert http.post(f"{CHAT}/replay", json=turn).json()["accepted"]
    assert not http.post(f"{CHAT}/replay", json=turn | {"portable": True}).json()["accepted"]


@pytest.mark.parametrize(
    ("stated", "warned"),
    [
        ({"caps": {"calls": 2}}, ["caps"]),
        ({"continue_assistant": False, "context_length": 999}, ["context_length", "continue_assistant"]),
        ({"caps": {"calls": 32}, "continue_assistant": True}, []),
    ],
)
def test_replay_names_the_recorded_settings_that_it_cannot_use(http, stated, warned):
    outcome = http.post(f"{CHAT}/replay", json={"request": REQUIRED, "token_ids": [], **stated}).json()
    assert [warning.partition(":")[0] for warning in outcome["completion"]["warnings"]] == warned
