"""The embedded engine's decoding speed in torch on the CPU, beside itself and transformers.

    python -m benchmarks.decoding [--models 135M 1.7B Granite]

Every contender decodes greedily with the same number of threads, from a prompt that it has already read.
"""

import argparse
import asyncio
import sys
from dataclasses import dataclass
from statistics import median
from time import perf_counter

import torch
import transformers

from turnrail.chat import Caps, ChatRequest, Message, Sampling, Tool, ToolChoice, fold
from turnrail.model.loading import load_model
from turnrail.runtime.engines.base import Job
from turnrail.runtime.engines.embedded.engine import EmbeddedEngine
from turnrail.runtime.service import Service


@dataclass(frozen=True)
class Subject:
    hub_name: str
    call_target: float
    plain_tokens: int
    rounds: int
    caps: Caps


SUBJECTS = {
    # 135M chatters for as long as it may before a required call, and that text is no tool call.
    "135M": Subject("HuggingFaceTB/SmolLM2-135M-Instruct", 2, 48, 5, Caps(preamble_tokens=0)),
    "1.7B": Subject("HuggingFaceTB/SmolLM2-1.7B-Instruct", 2.5, 16, 3, Caps()),
    "Granite": Subject("ibm-granite/granite-4.0-350m", 2, 32, 3, Caps()),
}
CLIENTS = 8

TEXT, WHOLE = {"type": "string"}, {"type": "integer"}


def tool(name, description, required, optional):
    parameters = {"type": "object", "properties": required | optional, "required": list(required)}
    function = {"name": name, "description": description, "parameters": parameters}
    return Tool(name, parameters, {"type": "function", "function": function})


TOOLS = (
    tool(
        "get_weather",
        "Get the current weather in a city",
        {"city": TEXT},
        {"unit": {"type": "string", "enum": ["celsius", "fahrenheit"]}},
    ),
    tool(
        "search_flights",
        "Find flights between two cities",
        {"origin": TEXT, "destination": TEXT, "date": {"type": "string", "format": "date"}},
        {"passengers": WHOLE},
    ),
    tool("send_email", "Send an email", {"to": TEXT, "subject": TEXT, "body": TEXT}, {}),
    tool(
        "convert_currency",
        "Convert money between currencies",
        {"amount": {"type": "number"}, "from_currency": TEXT, "to_currency": TEXT},
        {},
    ),
    tool("read_file", "Read a text file", {"path": TEXT}, {"max_lines": WHOLE}),
)
# Each is asked once, of a freshly started engine, so no draft comes from an earlier answer to it.
REQUESTS = (
    "What is the weather in Lisbon, in celsius?",
    "Find flights from Oslo to New York on 2027-03-14 for 2 passengers.",
    "Email dana@example.com with the subject Budget review and say that the meeting moved to Friday.",
    "How much is 250 USD in JPY?",
    "Show me the first 40 lines of src/server/config.py.",
    "Is it raining in Buenos Aires right now?",
    "I need to fly from Nairobi to Mumbai on 2027-08-02.",
    "Convert 19.99 euros to British pounds.",
    "Write to ops@example.org that the backup failed last night.",
    "What does docs/install.md say?",
)
TOPICS = ("tides", "glaciers", "bread", "violins", "bridges", "bees", "comets", "maps")


async def warm(engine, prompt):
    async for _ in engine.generate(Job(prompt, 1, (), Sampling(temperature=0))):
        pass


async def plain_rate(engine, prompts, count):
    """Tokens a second over all the prompts at once, with no grammar and so no drafts."""

    async def decode(prompt):
        job = Job(prompt, count, (), Sampling(temperature=0))
        return sum([len(step.token_ids) async for step in engine.generate(job)])

    await asyncio.gather(*(warm(engine, prompt) for prompt in prompts))
    start = perf_counter()
    return sum(await asyncio.gather(*map(decode, prompts))) / (perf_counter() - start)


def call_request(text):
    return ChatRequest(
        (Message("user", (text,)),),
        TOOLS,
        ToolChoice("required", parallel=False),
        max_tokens=160,
        sampling={"temperature": 0},
    )


async def tool_calls(service, name):
    """The whole reply is timed, through the parser and the final check."""
    engine, calls, plain = service.engine, [], []
    tokens = passes = 0
    for text in REQUESTS:
        run = await service.admit(call_request(text))
        await warm(engine, run.job.prompt_ids)
        before, start = engine.passes, perf_counter()
        finished = fold([event async for event in run.events()]).finished
        calls.append(finished.usage.completion_tokens / (perf_counter() - start))
        tokens, passes = tokens + finished.usage.completion_tokens, passes + engine.passes - before
        plain.append(await plain_rate(engine, [run.job.prompt_ids], SUBJECTS[name].plain_tokens // 2))
    note = f"target at least {SUBJECTS[name].call_target}x; {tokens / passes:.1f} tokens a pass"
    report(f"{name} tool calls", calls, "our plain decoding", plain, note)


def transformers_peer(model, prompt, count):
    network = transformers.AutoModelForCausalLM.from_pretrained(model.files, dtype=torch.float32)
    ids = torch.tensor([prompt])

    def rate():
        with torch.inference_mode():
            cache = network(ids[:, :-1], use_cache=True).cache
            start = perf_counter()
            network.generate(
                ids,
                attention_mask=torch.ones_like(ids),
                cache=cache,
                do_sample=False,
                min_new_tokens=count,
                max_new_tokens=count,
            )
        return count / (perf_counter() - start)

    return rate


async def plain_decoding(service, name):
    engine, count = service.engine, SUBJECTS[name].plain_tokens
    questions = (Message("user", (f"Write a long essay about {topic}.",)) for topic in TOPICS)
    prompts = [service.prepare(ChatRequest((question,))).prompt_ids for question in questions]
    generate = transformers_peer(service.model, prompts[0], count)
    one, many, stock = [], [], []
    for _ in range(SUBJECTS[name].rounds):
        one.append(await plain_rate(engine, prompts[:1], count))
        many.append(await plain_rate(engine, prompts[:CLIENTS], count))
        stock.append(generate())
    report(f"{name} {CLIENTS} clients", many, "one client", one, "target at least 3x")
    report(f"{name} plain decoding", one, "transformers' generate in fp32", stock, "target at least 1.5x")


def report(what, ours, peer, theirs, note):
    ratios = [mine / other for mine, other in zip(ours, theirs, strict=True)]
    print(
        f"{what}: {median(ours):.1f} tokens/s; {peer}: {median(theirs):.1f}; "
        f"{median(ratios):.2f}x, from {min(ratios):.2f} to {max(ratios):.2f} ({note})",
        flush=True,
    )


async def measure(name):
    model = load_model(SUBJECTS[name].hub_name)
    service = Service(
        model, EmbeddedEngine(model, device="cpu", cache_bytes=2 << 30), caps=SUBJECTS[name].caps
    )
    await service.start()
    try:
        await tool_calls(service, name)
        await plain_decoding(service, name)
    finally:
        await service.close()


def main(arguments=()):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--models", nargs="+", choices=list(SUBJECTS), default=list(SUBJECTS))
    options = parser.parse_args(arguments)
    transformers.logging.disable_progress_bar()
    print(f"threads: {torch.get_num_threads()}")
    for name in options.models:
        asyncio.run(measure(name))


if __name__ == "__main__":
    main(sys.argv[1:])
