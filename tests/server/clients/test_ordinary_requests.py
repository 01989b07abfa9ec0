"""Ordinary requests of agents and of other servers' clients. A case's `expect` says what is right in words.

Where its `check` cannot say that, a function here does.
"""

from contextlib import ExitStack
from functools import cache

import pytest

from tests.support.public import DATA, read_lines
from tests.support.scripted import Attempt
from tests.support.serving import client, events, scripted_service

CASES = read_lines(DATA / "clients" / "ordinary.jsonl")
# Each model takes the pieces that its grammar allows.
SCRIPT = [
    Attempt("Hm.<|close|>think<|sep|>"),
    Attempt("<|open|>response<|sep|>"),
    " organic leg of lamb",
]


@pytest.fixture(scope="module")
def ask():
    @cache
    def served(name):
        service = scripted_service(name, SCRIPT if name == "kimi_k3" else SCRIPT[-1], name="local")
        return service, stack.enter_context(client(service))

    def ask(case):
        """The reply, and the prompt that the engine was last given."""
        service, http = served(case.get("model", "qwen3"))
        method, _, route = case["route"].rpartition(" ")
        reply = http.request(method or "POST", route, json=case["body"])
        ids = service.engine.jobs[-1].prompt_ids if service.engine.jobs else []
        return reply, service.model.vocabulary.decode(ids)

    with ExitStack() as stack:
        yield ask


def refused(param):
    return lambda reply, _: reply.status_code == 400 and reply.json()["error"]["message"].startswith(param)


def warned(words):
    return lambda reply, _: any(words in warning for warning in reply.json()["warnings"])


def served(holds):
    """With nothing ignored. `holds` takes the reply's JSON and the prompt."""
    return lambda reply, prompt: reply.json()["warnings"] == [] and holds(reply.json(), prompt)


def message(body):
    return body["choices"][0]["message"]


def text_beside_a_result(reply, prompt):
    start, loop = prompt.split("Find a tool.")
    hidden = "Unused" not in prompt and '"late"' not in start
    return (
        reply.status_code == 200 and hidden and all(word in loop for word in ("MY PLAN", '"late"', "Loaded."))
    )


def sampled_token_is_listed(body, _):
    logprobs = body["choices"][0]["logprobs"]
    return logprobs["tokens"] and [list(top) for top in logprobs["top_logprobs"]] == [
        [t] for t in logprobs["tokens"]
    ]


def model_card(reply, _):
    [card] = reply.json()["data"]
    lengths = card["max_input_tokens"], card["max_model_len"]
    return (card["type"], card["display_name"]) == ("model", "local") and card["created_at"] and all(lengths)


JUDGES = {
    "claude-code-max-tokens-beyond-room": warned("was lowered"),
    "codex-image-in-tool-output": lambda reply, prompt: (
        warned("image left out")(reply, prompt) and "[image" in prompt
    ),
    "orphan-tool-result": lambda reply, prompt: (
        warned("answers no call")(reply, prompt) and "09:40" in prompt
    ),
    "tool-loaded-twice": lambda _, prompt: prompt.count('"name": "harbour__book_berth"') == 1,
    "codex-agent-message": lambda _, prompt: "user\nList the ports." in prompt,
    "upper-case-types": lambda _, prompt: '{"type": "string"}' in prompt,
    "claude-code-text-beside-tool-result": text_beside_a_result,
    "allowed_callers without direct (Responses)": refused("tool_choice"),
    "allowed_callers without direct (Messages)": refused("tool_choice"),
    "stop (Responses)": served(lambda body, _: body["output"][0]["content"][0]["text"] == " organic "),
    "chat_template_kwargs (Messages)": served(lambda _, prompt: prompt.endswith("<think>\n\n</think>\n\n")),
    "stop_token_ids": refused("stop_token_ids"),
    "min_tokens": served(lambda body, _: body["usage"]["completion_tokens"] >= 50),
    "ignore_eos": served(lambda body, _: body["usage"]["completion_tokens"] == 200),
    "bad_words": refused("bad_words"),
    "thinking_token_budget": warned("thinking_token_budget does not turn thinking on"),
    "cache_salt": served(lambda body, _: message(body)["content"]),
    "include_reasoning false": served(
        lambda body, _: (
            "reasoning" not in message(body)
            and body["usage"]["completion_tokens_details"]["reasoning_tokens"]
        )
    ),
    "enable_thinking false": served(lambda _, prompt: prompt.endswith("<|open|>response<|sep|>")),
    "separate_reasoning false": warned("separate_reasoning"),
    "skip_special_tokens false": warned("skip_special_tokens"),
    "continuous_usage_stats": lambda reply, _: (
        "continuous_usage_stats" in events(reply.text)[0]["warnings"][0]
    ),
    "defer_loading on chat": warned("defer_loading"),
    "response_format text on completions": lambda reply, _: reply.json()["choices"][0]["text"] == SCRIPT[-1],
    "top_logprobs of the sampled token": served(sampled_token_is_listed),
    "compact": lambda reply, _: reply.status_code in (400, 404) and "/v1/responses/compact" in reply.text,
    "models": model_card,
    "/tokenize": served(lambda body, _: body["tokens"] == []),
    "/detokenize": served(lambda body, _: body["content"] == ""),
}
CHECKS = {
    "status": lambda reply, wanted: reply.status_code == wanted,
    "model": lambda reply, wanted: reply.json()["model"] == wanted,
    "prompt_has": lambda reply, text: text in reply.json()["prompt"],
    "prompt_lacks": lambda reply, text: text not in reply.json()["prompt"],
}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_the_answer_is_the_expected_one(ask, case):
    reply, prompt = ask(case)
    verdicts = [CHECKS[kind](reply, wanted) for kind, wanted in case.get("check", {}).items()]
    if case["name"] in JUDGES:
        verdicts.append(JUDGES[case["name"]](reply, prompt))
    assert verdicts
    assert all(verdicts), f"{case['expect']}\n{reply.text[:2000]}"
