"""Whether turns end, and end valid, when nothing but the grammar guides them.

The noise engine writes a call and an answer for each object schema of the MaskBench sample and each of
Moonshot's tool schemas, within 2,048 tokens. Stock `jsonschema` judges what finishes.
"""

import argparse
import asyncio
import json
import time
from collections import Counter

from tests.support.folders import FORMATS
from tests.support.oracle import oracle_for
from tests.support.public import PUBLIC, read_lines
from tests.support.serving import noise_service
from turnrail.chat import Answer, ChatError, ChatRequest, Message, Refusal, Tool, ToolChoice, fold

TOKENS = 2048
OUTCOMES = ("finished and valid", "finished and INVALID", "refused", "cut at the limit", "failed the check")


def corpora():
    sample = read_lines(PUBLIC / "maskbench" / "sample.jsonl")
    moonshot = read_lines(PUBLIC / "kimi-verifier" / "tool-schemas.jsonl")
    return {
        "maskbench": {case["name"]: case["schema"] for case in sample if is_object(case["schema"])},
        "moonshot": {f"line {number}": schema for number, schema in enumerate(moonshot, 1)},
    }


def is_object(schema):
    return schema.get("type") in ("object", ["object"])


def as_parameters(schema):
    """Any other value becomes the one argument. With an id of its own, its references still resolve."""
    if is_object(schema):
        return schema
    value = {**schema, "$id": "urn:turnrail:value"}
    return {"type": "object", "properties": {"value": value}, "required": ["value"]}


def request_for(schema, use, seed):
    demand = {"answer": Answer(schema, "result")}
    if use == "calls":
        declaration = {"type": "function", "function": {"name": "record", "parameters": schema}}
        demand = {"tools": (Tool("record", schema, declaration),), "tool_choice": ToolChoice("required")}
    messages = (Message("user", ("Fill it in.",)),)
    return ChatRequest(messages, max_tokens=TOKENS, sampling={"seed": seed}, **demand)


async def outcome(service, schema, use, seed):
    try:
        run = await service.admit(request_for(schema, use, seed))
        reply = fold([event async for event in run.events()])
    except Refusal as refusal:
        return "refused", refusal.message
    except ChatError as error:
        if error.code != "schema_enforcement_failed":
            raise
        return "failed the check", error.message
    texts = [call.arguments for call in reply.calls] if use == "calls" else [reply.text]
    if reply.finished.reason == "length":
        return "cut at the limit", "".join(texts)[-200:]
    validator = oracle_for(schema)
    errors = [error.message[-200:] for text in texts for error in validator.iter_errors(json.loads(text))]
    return ("finished and valid", "") if texts and not errors else ("finished and INVALID", errors[:1])


async def run(options):
    service = noise_service(options.format)
    await service.start()
    try:
        for corpus, schemas in corpora().items():
            if not schemas:
                print(f"{corpus}: skipped, the public data is absent")
                continue
            for use in ("calls", "answers"):
                counts = Counter()
                for seed, (name, schema) in list(enumerate(schemas.items()))[:: options.every]:
                    started = time.perf_counter()
                    result, detail = await outcome(
                        service, as_parameters(schema) if use == "calls" else schema, use, seed
                    )
                    counts[result] += 1
                    if options.verbose and (detail or time.perf_counter() - started > 3):
                        print(
                            f"  {name}, {time.perf_counter() - started:.1f} s: {result}: {detail!r}",
                            flush=True,
                        )
                finished = (counts[OUTCOMES[0]] + counts[OUTCOMES[1]]) / counts.total()
                details = ", ".join(f"{counts[name]} {name}" for name in OUTCOMES)
                print(f"{corpus} as {use}: {finished:.1%} of {counts.total()} finish ({details})", flush=True)
    finally:
        await service.close()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--format", choices=FORMATS, default="kimi_k3")
    parser.add_argument("--every", type=int, default=1, help="take only every Nth schema")
    parser.add_argument(
        "--verbose", action="store_true", help="name each request that is slow or does not end well"
    )
    asyncio.run(run(parser.parse_args()))


if __name__ == "__main__":
    main()
