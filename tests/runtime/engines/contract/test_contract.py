"""What holds on every engine, seen through the OpenAI SDK.

The model is small and has never seen K3's format, so the schemas are finite and no test needs its sense.
"""

import asyncio
import json
import math
import re
import time
from functools import partial

import httpx
import jsonschema
import openai
import pytest

from tests.runtime.engines.contract.processes import KEY
from tests.support import folders
from turnrail.runtime.engines.base import EngineUnusable
from turnrail.runtime.engines.remote.engine import RemoteEngine

pytestmark = [
    pytest.mark.engines,
    pytest.mark.timeout(900),
    pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning"),  # The SDK's word for /v1/completions.
]


def record(**properties):
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def answering(schema):
    return {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}


SCHEMAS = {
    "tide": record(port={"enum": ["Oban", "Wick"]}, days={"type": "integer", "minimum": 1, "maximum": 7}),
    "lamp": record(on={"type": "boolean"}),
}
TOOLS = [{"type": "function", "function": {"name": name, "parameters": SCHEMAS[name]}} for name in SCHEMAS]
ANSWER = record(city={"type": "string", "minLength": 1, "maxLength": 8}, capital={"type": "boolean"})
PORTS = 600
ENDLESS = answering(record(ports={"type": "array", "items": {"enum": ["Oban", "Wick"]}, "minItems": PORTS}))


def ask(front, question="What is the tide at Oban?", *, thinking=None, **options):
    options = {"temperature": 0, "max_tokens": 400} | options
    extra = {"thinking": thinking or {"type": "disabled"}, **options.pop("extra", {})}
    messages = [{"role": "user", "content": question}]
    return front.client.chat.completions.create(model="m", messages=messages, extra_body=extra, **options)


def only_call(reply):
    (choice,) = reply.choices
    (call,) = choice.message.tool_calls
    assert choice.finish_reason == "tool_calls"
    jsonschema.validate(json.loads(call.function.arguments), SCHEMAS[call.function.name])
    return call.function


def until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.2)


def begun(stream):
    return next(chunk for chunk in stream if chunk.choices[0].delta.content)


def test_a_required_call(front):
    assert (
        only_call(ask(front, tools=TOOLS, tool_choice="required", parallel_tool_calls=False)).name in SCHEMAS
    )


def test_a_named_call_against_the_models_leaning(front):
    named = {"type": "function", "function": {"name": "lamp"}}
    assert only_call(ask(front, tools=TOOLS, tool_choice=named)).name == "lamp"


@pytest.mark.parametrize("sampling", [{}, {"temperature": 1, "top_p": 0.9, "extra": {"top_k": 20}}])
def test_a_json_answer(front, sampling):
    (choice,) = ask(front, "Name a city.", response_format=answering(ANSWER), **sampling).choices
    assert choice.finish_reason == "stop"
    jsonschema.validate(json.loads(choice.message.content), ANSWER)


def test_a_thinking_budget(k3):
    thinking = {"type": "enabled", "budget_tokens": 6}
    reply = ask(k3, "Tell a long story.", thinking=thinking, response_format=answering(SCHEMAS["lamp"]))
    (choice,) = reply.choices
    assert choice.message.reasoning_content
    assert choice.finish_reason == "stop"
    jsonschema.validate(json.loads(choice.message.content), SCHEMAS["lamp"])
    # The closer's own word, "think", is ordinary text of up to five tokens.
    assert reply.usage.completion_tokens_details.reasoning_tokens <= 6 + 5


def test_a_bare_constraint_after_reasoning(k3):
    thinking = {"type": "enabled", "budget_tokens": 2}
    (choice,) = ask(k3, thinking=thinking, extra={"structured_outputs": {"regex": "[0-9]{2} m"}}).choices
    assert choice.finish_reason == "stop"
    assert re.fullmatch("[0-9]{2} m", choice.message.content)


def test_a_bare_label_with_its_confidence_on_a_text_completion(own):
    asking = {"structured_outputs": {"choice": [" heads", " tails"]}, "confidence": True}
    (choice,) = own.client.completions.create(
        model="m", prompt="The coin came up", temperature=0, extra_body=asking
    ).choices
    assert (choice.text in (" heads", " tails"), choice.finish_reason) == (True, "stop")
    # Greedy sampling must not make a guess look certain.
    assert 0 <= choice.confidence[0]["probability"] < 0.999


def test_k3_can_end_on_its_stop_token_which_the_models_config_lacks(k3):
    stop = k3.service.model.vocabulary.controls["<|end_of_msg|>"]
    assert stop not in k3.service.model.end_ids
    try:
        reply = ask(
            k3, response_format=answering({"const": 1}), logit_bias={stop: 100}, extra={"trace": True}
        )
    except openai.BadRequestError as refusal:
        assert "Rust frontend" in refusal.message
    else:
        assert (reply.choices[0].message.content, reply.choices[0].trace[-1]["id"]) == ("1", stop)


def test_a_stream_is_the_buffered_reply_in_pieces(own):
    # Prose has near ties, which rounding decides, and quantized kernels round by the size of the pass.
    counting = [{"role": "user", "content": "Count to 50."}, {"role": "assistant", "content": "1, 2, 3, 4,"}]
    count = partial(
        own.client.chat.completions.create, model="m", messages=counting, max_tokens=12, temperature=0
    )
    buffered = count()
    *chunks, last = count(stream=True, stream_options={"include_usage": True})
    pieces = [chunk.choices[0].delta.content for chunk in chunks if chunk.choices[0].delta.content]
    assert len(pieces) > 1
    assert "".join(pieces) == buffered.choices[0].message.content
    assert (chunks[-1].choices[0].finish_reason, last.usage.completion_tokens) == ("length", 12)
    assert last.usage.prompt_tokens == buffered.usage.prompt_tokens


def test_a_streamed_call(k3):
    chunks = list(ask(k3, tools=TOOLS[1:], tool_choice="required", parallel_tool_calls=False, stream=True))
    calls = [call.function for chunk in chunks for call in chunk.choices[0].delta.tool_calls or ()]
    assert (calls[0].name, chunks[-1].choices[0].finish_reason) == ("lamp", "tool_calls")
    jsonschema.validate(json.loads("".join(call.arguments or "" for call in calls)), SCHEMAS["lamp"])


def test_logprobs(own):
    (choice,) = ask(own, "Tell a long story.", max_tokens=5, logprobs=True, top_logprobs=3).choices
    entries = choice.logprobs.content
    assert "".join(entry.token for entry in entries) == choice.message.content
    for entry in entries:
        top = [alternative.logprob for alternative in entry.top_logprobs]
        assert (len(top), top) == (3, sorted(top, reverse=True))
        assert (entry.top_logprobs[0].token, top[0]) == (entry.token, pytest.approx(entry.logprob))
        assert 0 < sum(map(math.exp, top)) < 1.001


def test_a_repeated_prompt_is_cached_under_its_own_salt_alone(own):
    def cached(**salt):
        usage = ask(own, "The tide turns. " * 32, max_tokens=1, extra=salt).usage
        assert usage.prompt_tokens_details.cached_tokens <= usage.prompt_tokens
        return usage.prompt_tokens_details.cached_tokens

    cached()
    assert cached() >= 128
    assert [cached(cache_salt="Oban"), cached(cache_salt="Wick")] == [0, 0]
    assert cached(cache_salt="Oban") >= 128


def test_plain_text(trained):
    reply = trained.client.completions.create(
        model="m", prompt="One, two, three,", max_tokens=2, temperature=0
    )
    assert reply.choices[0].text == " four,"


def test_a_reply_runs_on_for_as_long_as_it_is_told(front):
    question = "Say only the word yes."
    endless = ask(front, question, max_tokens=40, extra={"ignore_eos": True})
    assert (endless.usage.completion_tokens, endless.choices[0].finish_reason) == (40, "length")
    assert "<|" not in endless.choices[0].message.content
    assert ask(front, question, max_tokens=40, extra={"min_tokens": 30}).usage.completion_tokens > 30


def test_plain_text_runs_on_past_the_models_end(trained):
    messages = [{"role": "user", "content": "What is 2 + 2?"}, {"role": "assistant", "content": "2 + 2 = 4."}]
    rendered = httpx.post(
        f"{trained.url}/v1/chat/completions/render", json={"messages": messages}, trust_env=False
    )
    prompt = rendered.json()["token_ids"]

    def length(**rule):
        options = {"max_tokens": 24, "temperature": 0, "extra_body": rule}
        return trained.client.completions.create(model="m", prompt=prompt, **options).usage.completion_tokens

    assert length() <= 12 < length(min_tokens=12)
    assert length(ignore_eos=True) == 24


def test_values_that_could_end_an_engine_are_served_or_refused_by_name(own):
    for param, options in [
        ("seed", {"seed": 2**63, "temperature": 1}),
        ("top_p", {"top_p": 0, "temperature": 1}),
        ("top_k", {"extra": {"top_k": 2**40}, "temperature": 1}),
        ("logit_bias", {"logit_bias": dict.fromkeys(map(str, range(100, 1200)), 1)}),
    ]:
        try:
            assert ask(own, max_tokens=1, **options).usage.completion_tokens == 1
        except openai.BadRequestError as refusal:
            assert refusal.param == param
    with pytest.raises(openai.BadRequestError):
        own.client.completions.create(model="m", prompt=[1, 10**6], max_tokens=1)
    assert ask(own, max_tokens=1).usage.completion_tokens == 1


def test_a_client_that_leaves_cancels_the_engines_request(backend, own):
    engine = backend.process or own.service.engine

    def generated():
        """The embedded engine counts forward passes, and needs at least one to choose each port."""
        return engine.generated if backend.process else engine.passes

    until(lambda: engine.active == 0)
    before = generated()
    with ask(own, response_format=ENDLESS, max_tokens=3500, stream=True) as stream:
        begun(stream)
        until(lambda: engine.active == 1)
    until(lambda: engine.active == 0)
    # A reply that ran to its end would have taken several tokens for each port.
    assert 0 < generated() - before < PORTS // 2


def test_the_probe_refuses_a_wrong_tokenizer_key_or_kind(process):
    other = "sglang" if process.kind == "vllm" else "vllm"
    for kind, name, key, fix in [
        (process.kind, "template", KEY, "--model"),
        (process.kind, "qwen3", KEY, "--model"),
        (process.kind, "smollm2", "wrong", "--engine-key"),
        (other, "smollm2", KEY, f"--engine {process.kind}"),
    ]:
        with pytest.raises(EngineUnusable, match=fix):
            asyncio.run(RemoteEngine(kind, process.url, folders.model(name), api_key=key).start())


def test_death_in_mid_stream_then_a_restart(process, own):
    with ask(own, response_format=ENDLESS, max_tokens=3500, stream=True) as stream:
        begun(stream)
        process.kill()
        with pytest.raises(openai.APIError) as raised:
            for chunk in stream:
                assert chunk.choices[0].finish_reason is None
    assert raised.value.code == "engine_disconnected"

    with pytest.raises(openai.InternalServerError) as raised:
        ask(own, max_tokens=1)
    assert raised.value.status_code == httpx.get(f"{own.url}/health", trust_env=False).status_code == 503

    process.start()
    assert ask(own, response_format=answering({"const": 1})).choices[0].message.content == "1"
    assert httpx.get(f"{own.url}/health", trust_env=False).is_success
