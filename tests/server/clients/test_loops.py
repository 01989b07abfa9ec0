"""Real SDKs and frameworks, on their default settings, against a live server.

Each runs a loop of two tool turns and a typed answer, buffered and streamed. The model is scripted, so the
tests can say exactly what must reach the tools, the caller and the model's last prompt.
"""

import asyncio
import json

import agents
import anthropic
import openai
import pydantic_ai
import pytest
from langchain_core.messages import HumanMessage
from langchain_core.tools import tool as langchain_tool
from langchain_openai import ChatOpenAI
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from pydantic import BaseModel
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.openai import OpenAIProvider

from tests.support.agents import TIDE, Failing, k3_turn, prompt_text

MODEL = "local-model"
QUESTION = "Is it safe to sail from Oban to Brest?"
ASK = {"role": "user", "content": QUESTION}
HEIGHTS = {"Oban": "2.1 m", "Brest": "5.4 m", "Cádiz": "0.9 m"}

pytestmark = pytest.mark.slow
both_ways = pytest.mark.parametrize("stream", [False, True], ids=["buffered", "streamed"])


class Verdict(BaseModel):
    safe: bool
    depth_m: int


class Harbour(BaseModel):
    harbour: str


SAFE = Verdict(safe=True, depth_m=12)


def tide(harbour: str) -> str:
    """Tide height at a harbour now."""
    return HEIGHTS[harbour]


def play_loop(server, *, answer_tool=None):
    answer = (
        {"calls": [(answer_tool, SAFE.model_dump())]} if answer_tool else {"text": SAFE.model_dump_json()}
    )
    server.play(
        k3_turn("Start at Oban.", calls=[("tide", {"harbour": "Oban"})]),
        k3_turn("Now the others.", calls=[("tide", {"harbour": "Brest"}), ("tide", {"harbour": "Cádiz"})]),
        k3_turn("Deep enough.", **answer),
    )


def check_loop(server, verdict, *, keeps_reasoning=True):
    assert verdict == SAFE
    prompt = prompt_text(server.service, job=2)
    assert [prompt.count(text) for text in (QUESTION, *HEIGHTS.values())] == [1, 1, 1, 1]
    if keeps_reasoning:
        for thought in ("Start at Oban.", "Now the others."):
            assert prompt.count(thought) == prompt.count(f"<|open|>think<|sep|>{thought}<|close|>") == 1


@pytest.fixture
def gpt(server):
    """It raises on any reply or event that does not fit the SDK's own types."""
    with openai.OpenAI(base_url=f"{server.url}/v1", api_key="x", _strict_response_validation=True) as client:
        yield client


@pytest.fixture
def claude(server):
    with anthropic.Anthropic(base_url=server.url, api_key="x", _strict_response_validation=True) as client:
        yield client


@both_ways
def test_openai_chat(server, gpt, stream):
    play_loop(server)
    messages, tools = [ASK], [openai.pydantic_function_tool(Harbour, name="tide")]
    for _ in range(3):
        request = {"model": MODEL, "messages": messages, "tools": tools, "response_format": Verdict}
        if stream:
            with gpt.chat.completions.stream(**request) as events:
                for event in (event for event in events if event.type == "chunk"):
                    ChatCompletionChunk.model_validate(event.chunk.to_dict())
                completion = events.get_final_completion()
        else:
            completion = gpt.chat.completions.parse(**request)
            ChatCompletion.model_validate(completion.to_dict(warnings=False))
        message = completion.choices[0].message
        messages.append(message)
        for call in message.tool_calls or ():
            height = tide(call.function.parsed_arguments.harbour)
            messages.append({"role": "tool", "tool_call_id": call.id, "content": height})
    check_loop(server, message.parsed)


@both_ways
@pytest.mark.parametrize("chained", [False, True], ids=["resent", "chained"])
def test_openai_responses(server, gpt, stream, chained):
    play_loop(server)
    items, tools, previous = [ASK], [openai.pydantic_function_tool(Harbour, name="tide")], {}
    for _ in range(3):
        request = {"model": MODEL, "input": items, "tools": tools, "text_format": Verdict, **previous}
        if stream:
            with gpt.responses.stream(**request) as events:
                response = events.get_final_response()
        else:
            response = gpt.responses.parse(**request)
        items, previous = (
            ([], {"previous_response_id": response.id}) if chained else (items + response.output, {})
        )
        for call in (item for item in response.output if item.type == "function_call"):
            height = tide(call.parsed_arguments.harbour)
            items.append({"type": "function_call_output", "call_id": call.call_id, "output": height})
    check_loop(server, response.output_parsed)
    assert gpt.responses.retrieve(response.id).output_text == response.output_text
    gpt.responses.delete(response.id)
    with pytest.raises(openai.NotFoundError):
        gpt.responses.retrieve(response.id)


@pytest.mark.parametrize("method", ["create", "parse", "stream"])
def test_anthropic(server, claude, method):
    play_loop(server)
    messages = [ASK]
    for _ in range(3):
        request = {"model": MODEL, "messages": messages, "tools": [{"name": "tide", "input_schema": TIDE}]}
        if method == "stream":
            with claude.messages.stream(**request, max_tokens=1024, output_format=Verdict) as events:
                message = events.get_final_message()
        elif method == "parse":
            message = claude.messages.parse(**request, max_tokens=1024, output_format=Verdict)
        else:
            message = claude.messages.create(**request, max_tokens=1024)
            assert claude.messages.count_tokens(**request).input_tokens == message.usage.input_tokens
        results = [
            {"type": "tool_result", "tool_use_id": block.id, "content": tide(**block.input)}
            for block in message.content
            if block.type == "tool_use"
        ]
        messages += [{"role": "assistant", "content": message.content}, {"role": "user", "content": results}]
    created = method == "create"
    check_loop(server, Verdict(**json.loads(message.content[-1].text)) if created else message.parsed_output)


@both_ways
def test_anthropic_tool_runner(server, claude, stream):
    play_loop(server)
    runner = claude.beta.messages.tool_runner(
        model=MODEL,
        max_tokens=1024,
        messages=[ASK],
        tools=[anthropic.beta_tool(tide)],
        output_format=Verdict,
        stream=stream,
    )
    check_loop(server, runner.until_done().parsed_output)


@both_ways
@pytest.mark.parametrize("kind", [OpenAIResponsesModel, OpenAIChatModel, AnthropicModel])
def test_pydantic_ai(server, kind, stream):
    async def run():
        if kind is AnthropicModel:
            provider = AnthropicProvider(base_url=server.url, api_key="x")
        else:
            provider = OpenAIProvider(base_url=f"{server.url}/v1", api_key="x")
        async with pydantic_ai.Agent(
            kind(MODEL, provider=provider), tools=[tide], output_type=Verdict
        ) as agent:
            if not stream:
                return (await agent.run(QUESTION)).output
            async with agent.run_stream(QUESTION) as result:
                return await result.get_output()

    play_loop(server, answer_tool="final_result")
    check_loop(server, asyncio.run(run()))


@both_ways
@pytest.mark.parametrize("kind", [agents.OpenAIResponsesModel, agents.OpenAIChatCompletionsModel])
def test_openai_agents(server, kind, stream):
    async def run():
        async with openai.AsyncOpenAI(base_url=f"{server.url}/v1", api_key="x") as client:
            tools = [agents.function_tool(tide)]
            agent = agents.Agent("Pilot", model=kind(MODEL, client), tools=tools, output_type=Verdict)
            if not stream:
                return (await agents.Runner.run(agent, QUESTION)).final_output
            result = agents.Runner.run_streamed(agent, QUESTION)
            async for _ in result.stream_events():
                pass
            return result.final_output

    agents.set_tracing_disabled(True)
    play_loop(server)
    # On chat it keeps `reasoning_content` only for model names that it knows.
    check_loop(server, asyncio.run(run()), keeps_reasoning=kind is agents.OpenAIResponsesModel)


@both_ways
@pytest.mark.parametrize("responses", [False, True], ids=["chat", "responses"])
def test_langchain(server, responses, stream):
    play_loop(server)
    options = {"use_responses_api": True} if responses else {}
    model = ChatOpenAI(model=MODEL, base_url=f"{server.url}/v1", api_key="x", streaming=stream, **options)
    gauge, messages = langchain_tool(tide), [HumanMessage(QUESTION)]
    for _ in range(2):
        reply = model.bind_tools([gauge]).invoke(messages)
        messages += [reply, *map(gauge.invoke, reply.tool_calls)]
    # On chat it reads no reasoning field at all.
    check_loop(server, model.with_structured_output(Verdict).invoke(messages), keeps_reasoning=responses)


def test_a_failure_in_mid_stream_raises_in_each_sdk(server, gpt, claude):
    server.play(k3_turn("long " * 100), engine=Failing)
    with pytest.raises(openai.APIError, match="went away"):
        list(gpt.chat.completions.create(model=MODEL, messages=[ASK], stream=True))
    with pytest.raises(openai.APIError, match="went away"):
        list(gpt.responses.create(model=MODEL, input=QUESTION, stream=True))
    with pytest.raises(anthropic.APIError, match="went away"):
        list(claude.messages.create(model=MODEL, max_tokens=200, messages=[ASK], stream=True))


def test_anthropics_stream_helper_sets_a_cut_call_aside_as_the_buffered_reply_does(server, claude):
    server.play(k3_turn(calls=[("tide", {"harbour": "far " * 400})]))
    request = {
        "model": MODEL,
        "max_tokens": 100,
        "messages": [ASK],
        "tools": [{"name": "tide", "input_schema": TIDE}],
    }
    with claude.beta.messages.stream(**request) as events:
        streamed = events.get_final_message()
    buffered = claude.beta.messages.create(**request)
    assert (
        [block.type for block in streamed.content]
        == [block.type for block in buffered.content]
        == ["thinking"]
    )
    assert streamed.incomplete_content[0].partial_json == buffered.incomplete_content[0].partial_json
