"""A token limit is a ceiling, and a reply names the model that was asked for, on every route."""

import pytest

from tests.support.scripted import Attempt
from tests.support.serving import client, events, scripted_service
from turnrail.chat import PromptTooLong

CHAT, MESSAGES, RESPONSES, TEXT = "/v1/chat/completions", "/v1/messages", "/v1/responses", "/v1/completions"
QUESTION = [{"role": "user", "content": "Ahoy"}]
ROUTES = {
    CHAT: ({"messages": QUESTION}, "max_tokens"),
    MESSAGES: ({"messages": QUESTION}, "max_tokens"),
    RESPONSES: ({"input": QUESTION}, "max_output_tokens"),
    TEXT: ({"prompt": "Ahoy"}, "max_tokens"),
}
CONTEXT = 64


@pytest.fixture(scope="module")
def service():
    return scripted_service(
        "smollm2", [Attempt(" and on", forever=True)], name="local", context_length=CONTEXT
    )


@pytest.fixture(scope="module")
def ask(service):
    with client(service) as http:

        def ask(route, limit, **fields):
            body, limit_field = ROUTES[route]
            return http.post(route, json=body | {limit_field: limit} | fields)

        yield ask


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("limit", [32_000, -1])
def test_a_reply_may_fill_the_context(service, ask, route, limit):
    reply = ask(route, limit).json()
    job = service.engine.jobs[-1]
    assert len(job.prompt_ids) + job.max_tokens == CONTEXT
    lowered = (
        f"The token limit of 32000 was lowered to {job.max_tokens}, "
        "which is the room left in the context of 64"
    )
    assert reply["warnings"] == ([] if limit == -1 else [lowered])


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("limit", [0, -2, -1.0, True])
def test_no_other_value_stands_for_no_limit(ask, route, limit):
    reply = ask(route, limit)
    assert reply.status_code == 400
    assert reply.json()["error"]["message"].startswith(f"{ROUTES[route][1]}: Input should be")


def test_messages_says_which_limit_cut_the_reply(service, ask):
    ask(MESSAGES, -1)
    room, full = service.engine.jobs[-1].max_tokens, "model_context_window_exceeded"
    for limit, reason in {room - 1: "max_tokens", room: "max_tokens", room + 1: full, -1: full}.items():
        assert ask(MESSAGES, limit).json()["stop_reason"] == reason
        assert events(ask(MESSAGES, limit, stream=True).text)[-2]["delta"]["stop_reason"] == reason


def test_a_reply_that_ends_within_a_lowered_limit_is_finished():
    with client(scripted_service("smollm2", "Aye.", context_length=CONTEXT)) as http:
        reply = http.post(MESSAGES, json={"messages": QUESTION, "max_tokens": 32_000}).json()
    assert (reply["stop_reason"], len(reply["warnings"])) == ("end_turn", 1)


@pytest.mark.parametrize(("context", "least"), [(1000, 250), (32_768, 8192), (131_072, 8192)])
def test_too_little_room_is_refused_so_that_agents_compact(context, least):
    service = scripted_service("smollm2", context_length=context)
    assert service.token_limit(context - least, 32_000).tokens == least
    with pytest.raises(PromptTooLong):
        service.token_limit(context - least + 1, 32_000)


@pytest.mark.parametrize("route", ROUTES)
def test_a_reply_names_the_model_that_was_asked_for(ask, route):
    assert ask(route, 2, model="claude-opus-9").json()["model"] == "claude-opus-9"
    streamed = ask(route, 2, model="claude-opus-9", stream=True).text
    assert '"model":"claude-opus-9"' in streamed
    assert '"local"' not in streamed
    assert ask(route, 2).json()["model"] == "local"
    assert ask(route, 2, model="x" * 2000).json()["error"]["message"].startswith("model: ")
