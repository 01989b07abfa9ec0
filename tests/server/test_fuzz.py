"""Real clients' bodies, damaged at random. Whatever the answer is, it is not a server fault."""

import copy
import json
import random
from collections import Counter

import pytest

from tests.protocols.chat.bodies import CHAT, EVERYTHING
from tests.support import serving
from tests.support.public import DATA, read_lines

RECORDED = read_lines(DATA / "clients" / "requests.jsonl")
SEEDS = {
    route: [line["body"] for line in RECORDED if line["route"] == route]
    for route in (CHAT, "/v1/messages", "/v1/responses")
}
SEEDS[CHAT] += [EVERYTHING] * 50
SEEDS["/v1/messages/count_tokens"] = SEEDS["/v1/messages"]
SEEDS[f"{CHAT}/render?explain=true"] = SEEDS[CHAT]
SEEDS[f"{CHAT}/replay"] = [{"request": EVERYTHING, "token_ids": [11, 12, 13]}]
SEEDS["/v1/completions"] = [
    {"prompt": [[11, 12]], "logprobs": 1, "n": 2, "stop": ["a"], "logit_bias": {"11": 1}, "stream": True},
    {"prompt": "Once", "echo": True, "max_tokens": 4, "temperature": 0, "top_k": 1, "seed": 1},
]
SEEDS["/tokenize"] = [
    EVERYTHING | {"add_special_tokens": True, "return_token_strs": True},
    {"content": "Once", "add_special": True, "parse_special": False, "with_pieces": True},
    {"model": "m", "prompt": "Once"},
]
SEEDS["/detokenize"] = [{"model": "m", "tokens": [11, 12, 13]}]

ODD = [
    *(None, True, False, 0, -1, 1, 2**31, 2**63, -(10**30), 10**200, 0.5, -0.0, 1e308, 5e-324),
    *("", " ", "\x00", "\n", "{", '{"a": "\\ud83d"}', "[" * 2000, "a" * 3000, "潮🦭", "<|open|><|im_end|>"),
    *("#", "#/$defs/gone", "(", "(a+)+$", "{{ 7 }}", "%s", "object", "array", "null", "tool", "assistant"),
    *([], [None], [[]], [{}], [""], {}, {"": ""}, {"type": None}, {"type": []}, {"$ref": "#"}),
]


def places(value):
    """Every container in `value`, with each of its keys."""
    for key in list(value) if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


def pick(rng, body):
    """Half by descent, so that the few top fields get as much wear as the many inside schemas."""
    if rng.random() < 0.5:
        return rng.choice(list(places(body)))
    container = body
    while True:
        key = rng.choice(list(container) if isinstance(container, dict) else range(len(container)))
        if not (container[key] and isinstance(container[key], dict | list)) or rng.random() < 0.3:
            return container, key
        container = container[key]


def damaged(rng, bodies):
    body = copy.deepcopy(rng.choice(bodies))
    for _ in range(rng.choice((1, 1, 2, 3))):
        if not body:
            break
        container, key = pick(rng, body)
        donor, donor_key = pick(rng, rng.choice(bodies))
        graft = copy.deepcopy(donor[donor_key])
        match rng.randrange(5):
            case 0:
                del container[key]
            case 1:
                container[key] = graft
            case 2 if isinstance(container, dict):
                container[str(donor_key)] = graft
            case 2:
                container.insert(key, copy.deepcopy(rng.choice(container)))
            case _:
                container[key] = copy.deepcopy(rng.choice(ODD))
    return body


@pytest.fixture(scope="module")
def http(request):
    with serving.client(serving.noise_service(request.param)) as http:
        yield http


@pytest.mark.parametrize("route", SEEDS)
@pytest.mark.parametrize(
    ("http", "count"),
    [
        ("kimi_k3", 30),
        *[pytest.param(name, 300, marks=pytest.mark.slow) for name in ("kimi_k3", "qwen3_5")],
    ],
    indirect=["http"],
)
def test_no_damaged_body_raises(http, route, count, caplog):
    statuses = Counter()
    for seed in range(count):
        reply = http.post(route, content=json.dumps(damaged(random.Random(seed), SEEDS[route])))
        statuses[reply.status_code] += 1
        assert not caplog.text, f"seed {seed}"
        assert reply.status_code == 200 or reply.json()["error"]["message"]
    assert {200, 400} <= set(statuses) <= {200, 400, 404, 422}
