"""The real SDK against a live server. It is told to validate every reply against its own types."""

import json
from contextlib import contextmanager
from typing import Literal

import jsonschema
import openai
import pydantic
import pytest
from openai.lib.streaming.chat import ChatCompletionStreamState

from tests.protocols.chat.bodies import CHAT, HELLO, PORT, TIDE, allowed, custom, function, schema_format
from tests.support import folders, serving
from tests.support.public import DATA, read_lines


class Tide(pydantic.BaseModel):
    port: Literal["Oban", "Brest"]
    rising: bool


@contextmanager
def connect(service):
    with serving.live(service) as url:
        options = {"max_retries": 0, "_strict_response_validation": True}
        with openai.OpenAI(base_url=f"{url}/v1", api_key="unused", **options) as sdk:
            yield sdk


@pytest.fixture(scope="module")
def noise():
    with connect(serving.noise_service("kimi_k3", name="k3", context_length=32768)) as sdk:
        yield sdk


@pytest.fixture(scope="module")
def smol():
    with connect(serving.embedded_service()) as sdk:
        yield sdk


def ask(sdk, **stated):
    return sdk.chat.completions.create(**{"model": "any", "messages": HELLO} | stated)


def gather(sdk, **stated):
    """A streamed reply, put together by the SDK."""
    state = ChatCompletionStreamState()
    for chunk in ask(sdk, stream=True, **stated):
        state.handle_chunk(chunk)
    return state.current_completion_snapshot


def substance(reply):
    choices = [
        (
            choice.finish_reason,
            choice.message.content,
            getattr(choice.message, "reasoning", None),
            getattr(choice.message, "reasoning_content", None),
            [(call.function.name, call.function.arguments) for call in choice.message.tool_calls or ()],
            choice.logprobs.content if choice.logprobs else [],
        )
        for choice in reply.choices
    ]
    return choices, reply.usage


@pytest.mark.parametrize(
    "stated",
    [
        {},
        {"n": 3, "stream_options": {"include_usage": True}},
        {"logprobs": True, "top_logprobs": 2},
        {"tools": [TIDE], "tool_choice": "required"},
        {"tools": [TIDE], "tool_choice": "required", "max_tokens": 25, "reasoning_effort": "none"},
        {"tools": [TIDE], "response_format": schema_format(), "n": 2},
        {"stop": ["e"]},
    ],
    ids=lambda stated: "-".join(stated) or "plain",
)
def test_streamed_equals_buffered(noise, stated):
    for seed in range(4):
        assert substance(gather(noise, seed=seed, **stated)) == substance(ask(noise, seed=seed, **stated))


@pytest.mark.slow
def test_every_recorded_client_body_is_answered(noise):
    lines = read_lines(DATA / "clients" / "requests.jsonl")
    bodies = [line["body"] for line in lines if line["route"] == CHAT]
    assert len(bodies) == 55
    for body in bodies:
        reply = noise.chat.completions.create(**body, seed=1)
        last = [chunk for chunk in reply if chunk.choices][-1] if body.get("stream") else reply
        assert last.choices[0].finish_reason in ("stop", "tool_calls")


def test_usage_comes_unasked_in_the_finishing_chunk(noise):
    def shape(**stated):
        chunks = list(ask(noise, stream=True, seed=1, **stated))
        assert not any(chunk.usage for chunk in chunks[:-1])
        return bool(chunks[-1].usage), len(chunks[-1].choices)

    assert shape() == (True, 1)
    assert shape(stream_options={"include_usage": True}) == (True, 0)
    assert shape(stream_options={"include_usage": False}) == (False, 1)


def test_warnings_name_the_noise_engine_and_ignored_fields(noise):
    chunks = list(ask(noise, verbosity="low", stream=True))
    assert "verbosity" in chunks[0].warnings[0]
    for carrier in (ask(noise, verbosity="low"), chunks[-1]):
        said = " ".join(carrier.warnings)
        assert "noise" in said
        assert "verbosity" in said


def test_allowed_tools_narrow_the_calls(noise):
    for seed in range(4):
        reply = ask(noise, tools=[TIDE, function("wind")], tool_choice=allowed("required", "wind"), seed=seed)
        assert {call.function.name for call in reply.choices[0].message.tool_calls} == {"wind"}


def test_a_custom_tool_gets_free_text_within_its_grammar(noise):
    stated = {
        "tools": [TIDE, custom("code", r'[A-Z]{2}"\d')],
        "tool_choice": {"type": "custom", "custom": {"name": "code"}},
        "seed": 3,
    }
    [call] = ask(noise, **stated).choices[0].message.tool_calls
    jsonschema.validate(call.custom.input, {"pattern": r'^[A-Z]{2}"\d$'})
    # The SDK's chunk type does not know custom calls, so the stream is read raw.
    with noise.with_streaming_response.chat.completions.create(
        model="any", messages=HELLO, stream=True, **stated
    ) as raw:
        deltas = [chunk["choices"][0]["delta"] for chunk in serving.events(raw.text())]
    pieces = [piece["custom"] for delta in deltas for piece in delta.get("tool_calls", ())]
    assert pieces == [{"name": "code", "input": ""}, {"input": call.custom.input}]


def test_models_describe_the_one_model(noise):
    [model] = noise.models.list()
    assert (model.id, model.context_length, model.format, model.engine) == ("k3", 32768, "kimi_k3", "noise")
    assert model.capabilities["tools"]
    assert model.capabilities["reasoning"]
    assert noise.models.retrieve("some/other") == model


def test_a_reply_holds_reasoning_text_calls_and_a_trace():
    script = (
        "<think>\nAsk ⚓.\n</think>\n\nOne moment.\n"
        '<tool_call>\n{"name": "tide", "arguments": {"port": "Oban"}}\n</tool_call><|im_end|>'
    )
    with connect(serving.scripted_service("qwen3", script)) as sdk:
        stated = {"tools": [TIDE], "extra_body": {"trace": True}}
        reply = ask(sdk, **stated)
        chunks = list(ask(sdk, stream=True, **stated))
    [choice] = reply.choices
    call = ("tide", '{"port": "Oban"}')
    assert substance(reply)[0] == [("tool_calls", "One moment.", "Ask ⚓.", "Ask ⚓.", [call], [])]
    assert "".join(token["text"] for token in choice.trace) == script
    assert {token["channel"] for token in choice.trace} == {"markup", "think", "response", "calls"}
    assert [token for chunk in chunks for token in getattr(chunk.choices[0], "trace", ())] == choice.trace
    assert reply.usage.completion_tokens == len(choice.trace)
    assert 0 < reply.usage.completion_tokens_details.reasoning_tokens < 10


@pytest.mark.slow
def test_a_real_model_makes_a_valid_required_call(smol):
    stated = {"tools": [TIDE], "tool_choice": "required", "parallel_tool_calls": False, "temperature": 0}
    first, second = ask(smol, **stated), gather(smol, **stated)
    for reply in (first, second):
        [call] = reply.choices[0].message.tool_calls
        assert (reply.choices[0].finish_reason, call.function.name) == ("tool_calls", "tide")
        jsonschema.validate(json.loads(call.function.arguments), PORT)
    assert second.usage.prompt_tokens_details.cached_tokens > 0


@pytest.mark.slow
def test_a_real_model_gives_a_typed_answer(smol):
    stated = {"model": "any", "messages": HELLO, "response_format": Tide, "temperature": 0}
    with smol.chat.completions.stream(**stated) as stream:
        streamed = stream.get_final_completion()
    for reply in (smol.chat.completions.parse(**stated), streamed):
        assert isinstance(reply.choices[0].message.parsed, Tide)


@pytest.mark.slow
def test_a_real_model_continues_a_sentence(smol):
    messages = [
        {"role": "user", "content": "What is the capital of France?"},
        {"role": "assistant", "content": "The capital of France is"},
    ]
    [choice] = ask(
        smol, messages=messages, temperature=0, max_tokens=3, logprobs=True, top_logprobs=2
    ).choices
    assert choice.message.content.startswith(" Paris")
    entries = choice.logprobs.content
    assert bytes(byte for entry in entries for byte in entry.bytes).decode() == choice.message.content
    assert [len(entry.top_logprobs) for entry in entries] == [2] * len(entries)
    assert entries[0].top_logprobs[0].token == " Paris"


@pytest.mark.filterwarnings("ignore:deprecated")
@pytest.mark.slow
def test_a_real_model_completes_raw_text(smol):
    prompt = "one, two, three, four,"
    ids = folders.model("smollm2").vocabulary.encode(prompt)
    stated = {"model": "any", "temperature": 0, "max_tokens": 4}
    [choice] = smol.completions.create(prompt=prompt, logprobs=1, **stated).choices
    assert (choice.text, choice.finish_reason) == (" five, six,", "length")
    assert choice.logprobs.tokens == [" five", ",", " six", ","]
    assert choice.logprobs.text_offset == [0, 5, 6, 10]
    for spelling in ([prompt], ids, [ids]):
        echoed = smol.completions.create(prompt=spelling, echo=True, **stated)
        assert echoed.choices[0].text == prompt + choice.text
