"""Slips that models were reported to write, as ids of their whole vocabularies."""

from functools import cache

import pytest

from tests.support.public import DATA, read_lines
from tests.support.requests import calls_of, service_for
from turnrail.protocols.chat.decode import decode_chat
from turnrail.replay.tokens import replay_blocking

service_for = cache(service_for)


@pytest.mark.parametrize("portable", [False, True], ids=["local", "portable"])
@pytest.mark.parametrize("case", read_lines(DATA / "slips.jsonl"), ids=lambda case: case["name"])
def test_reported_replies(case, portable):
    service, request = service_for(case["model"]), decode_chat({"model": "m", **case["request"]})
    result = replay_blocking(service, request, case["token_ids"], portable=portable)
    assert result.rejected_at == case["rejected_at"]
    assert (result.completion.text, [call.name for call in result.completion.calls]) == (
        case["text"],
        [call["name"] for call in case["calls"]],
    )
    if result.accepted:
        assert calls_of(result.completion) == [(call["name"], call["arguments"]) for call in case["calls"]]
