import pytest

from tests.support import serving

TEXT = "/v1/completions"


@pytest.fixture(scope="module")
def http():
    with serving.client(serving.noise_service("smollm2")) as http:
        yield http


@pytest.mark.parametrize("stated", [{"echo": True}, {"logprobs": 2}, {"stop": "e"}])
def test_streamed_equals_buffered(http, stated):
    body = {"prompt": "Once", "n": 2, "seed": 5, **stated}
    whole = http.post(TEXT, json=body).json()
    chunks = serving.events(http.post(TEXT, json=body | {"stream": True}).text)
    assert chunks[-1]["usage"] == whole["usage"]
    assert 2 <= whole["usage"]["completion_tokens"] <= 32
    for choice in whole["choices"]:
        pieces = [chunk["choices"][0] for chunk in chunks if chunk["choices"][0]["index"] == choice["index"]]
        assert "".join(piece["text"] for piece in pieces) == choice["text"]
        assert pieces[-1]["finish_reason"] == choice["finish_reason"]
        for column, values in (choice["logprobs"] or {}).items():
            assert [value for piece in pieces for value in piece["logprobs"][column]] == values


def test_the_sampled_token_is_always_among_the_top_logprobs(http):
    reply = http.post(TEXT, json={"prompt": "Once", "seed": 5, "logprobs": 0}).json()
    columns = reply["choices"][0]["logprobs"]
    sampled = zip(columns["tokens"], columns["token_logprobs"], strict=True)
    assert columns["top_logprobs"] == [{token: logprob} for token, logprob in sampled] != []


@pytest.mark.parametrize(
    ("stated", "param"),
    [
        ({"prompt": None}, "prompt"),
        ({"prompt": ""}, "prompt"),
        ({"prompt": ["a", "b"]}, "prompt"),
        ({"prompt": [10**8]}, "prompt"),
        ({"prompt": "a " * 20000}, "prompt"),
        ({"suffix": "end"}, "suffix"),
        ({"best_of": 3}, "best_of"),
        ({"echo": True, "logprobs": 0}, "echo"),
        ({"ebnf": 'root ::= "a"'}, "ebnf"),
    ],
)
def test_what_cannot_be_honoured_is_refused(http, stated, param):
    reply = http.post(TEXT, json={"prompt": "Once", **stated})
    assert (reply.status_code, reply.json()["error"]["param"]) == (400, param)
