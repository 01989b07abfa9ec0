"""A deferred tool is hidden until something refers to it, and is then declared at that point."""

import pytest
from openai.types.responses import Response, ResponseToolSearchCall

from tests.support.agents import read_response
from tests.support.requests import record
from tests.support.serving import client, noise_service, scripted_service
from turnrail.chat import Refusal
from turnrail.protocols.chat.decode import decode_chat
from turnrail.protocols.chat.to_body import chat_body
from turnrail.protocols.messages import decode as messages

PORT = record(port={"type": "string"})
QUESTION = {"role": "user", "content": "Tides?"}


def block_tool(name, **more):
    return {"name": name, "description": f"About {name}.", "input_schema": PORT, **more}


def use(call_id, name):
    return {"role": "assistant", "content": [{"type": "tool_use", "id": call_id, "name": name, "input": {}}]}


def answer(call_id, *blocks):
    return {
        "role": "user",
        "content": [{"type": "tool_result", "tool_use_id": call_id, "content": list(blocks)}],
    }


TOOLS = [
    block_tool("search"),
    block_tool("tide", defer_loading=True),
    block_tool("ferry", defer_loading=True),
]
REFERENCE = {"type": "tool_reference", "tool_name": "tide"}
LOADING = [QUESTION, use("a", "search"), answer("a", REFERENCE)]


def decode(turns, **fields):
    return messages.decode({"max_tokens": 99, "messages": turns, "tools": TOOLS} | fields).request


def prepared(name, request):
    service = noise_service(name)
    turn = service.prepare(request)
    return service.model.vocabulary.decode(turn.prompt_ids), list(turn.demand.tools), turn.warnings


@pytest.mark.parametrize("name", ["kimi_k3", "qwen3_5", "glm5_2"])
def test_a_reference_loads_a_tool_where_it_stands(name):
    before, callable_before, warnings = prepared(name, decode([QUESTION]))
    assert (callable_before, warnings) == (["search"], ())
    assert "About tide." not in before

    again = [*LOADING, use("b", "search"), answer("b", REFERENCE)]
    after, callable_after, warnings = prepared(name, decode(again))
    assert (callable_after, warnings) == (["search", "tide"], ())
    assert after.startswith(before.partition("Tides?")[0])
    assert (after.count("About tide."), after.count("About ferry.")) == (1, 0)
    assert after.index("is available") < after.index("About tide.") < after.rindex("is available")


@pytest.mark.parametrize(
    ("turns", "fields"),
    [
        ([QUESTION, use("a", "tide"), answer("a")], {}),
        ([QUESTION], {"tool_choice": {"type": "tool", "name": "tide"}}),
        ([{"role": "user", "content": [REFERENCE]}], {}),
    ],
    ids=["a call whose search was compacted away", "tool_choice", "a user's reference"],
)
@pytest.mark.parametrize("name", ["kimi_k3", "qwen3_5"])
def test_other_things_that_refer_to_a_tool(name, turns, fields):
    prompt, may_call, _ = prepared(name, decode(turns, **fields))
    assert "About tide." in prompt
    assert "tide" in may_call
    assert "ferry" not in prompt


@pytest.mark.parametrize(
    "tools",
    [TOOLS[1:], [*TOOLS, {"type": "tool_search_tool_bm25_20251119", "name": "find"}]],
    ids=["alone", "hosted"],
)
def test_tools_that_the_model_could_never_ask_for_are_shown(tools):
    prompt, _, warnings = prepared("qwen3_5", decode([QUESTION], tools=tools))
    assert "About ferry." in prompt
    assert any("defer_loading is ignored" in warning for warning in warnings)


@pytest.mark.parametrize("name", ["kimi_k3", "qwen3_5"])
def test_a_recording_brings_back_the_same_prompt(name):
    turns = [*LOADING[:2], answer("a", REFERENCE), use("b", "tide"), answer("b")]
    turns[1] = turns[1] | {
        "content": [{"type": "thinking", "thinking": "Search first."}, *turns[1]["content"]]
    }
    turns[2]["content"].append({"type": "text", "text": "Loaded."})
    request = decode(turns)
    assert "Search first." in prepared(name, request)[0]
    assert prepared(name, decode_chat(chat_body(request))) == prepared(name, request)


def test_a_hidden_tool_may_not_share_a_name():
    with pytest.raises(Refusal, match=r"tools\.3: duplicate tool name 'tide'"):
        decode([QUESTION], tools=[*TOOLS, block_tool("tide")])


def function(name, **more):
    return {"type": "function", "name": name, "description": f"About {name}.", "parameters": PORT, **more}


def harbour(*tools):
    return {"type": "namespace", "name": "harbour", "description": "The office.", "tools": list(tools)}


def found(call_id, *tools):
    return {"type": "tool_search_output", "call_id": call_id, "execution": "client", "tools": list(tools)}


SEARCH = {"type": "tool_search", "execution": "client", "description": "Find tools.", "parameters": PORT}
TIDE, FERRY = function("tide", defer_loading=True), function("ferry", defer_loading=True)
WRITTEN = (
    "Hm.\n</think>\n\n"
    "<tool_call>\n<function={}>\n<parameter=port>\nOban\n</parameter>\n</function>\n</tool_call>"
)


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_runs_the_search_on_responses(stream):
    service = scripted_service("qwen3_5", WRITTEN.format("tool_search"), WRITTEN.format("harbour__tide"))

    def ask(*items):
        body = {"input": [QUESTION, *items], "tools": [SEARCH, harbour(FERRY, TIDE)], "stream": stream}
        reply = http.post("/v1/responses", json=body)
        response = read_response(reply) if stream else reply.json()
        assert response["warnings"] == []
        return response, service.model.vocabulary.decode(service.engine.jobs[-1].prompt_ids)

    with client(service) as http:
        first, before = ask()
        _, search = Response.model_validate(first).output
        assert isinstance(search, ResponseToolSearchCall)
        assert (search.execution, search.arguments) == ("client", {"port": "Oban"})
        second, after = ask(*first["output"], found(search.call_id, harbour(TIDE)))
    assert "About tide." not in before
    assert after.startswith(before)
    assert (after.count("About tide."), after.count("About ferry.")) == (1, 0)
    assert (second["output"][1]["namespace"], second["output"][1]["name"]) == ("harbour", "tide")


def test_a_tool_that_is_loaded_again_is_declared_once_unless_it_differs():
    service = scripted_service("kimi_k3", "Aye.")
    with client(service) as http:

        def ask(second):
            items = [QUESTION, found("a", harbour(TIDE)), QUESTION, found("b", harbour(FERRY, second))]
            return http.post("/v1/responses", json={"input": items})

        assert ask(function("tide")).status_code == 200
        assert service.model.vocabulary.decode(service.engine.jobs[0].prompt_ids).count("About tide.") == 1
        changed = ask(TIDE | {"parameters": record()}).json()["error"]["message"]
    assert changed == "input.3.tools.0.tools.1: duplicate tool name 'harbour__tide'"


@pytest.mark.parametrize(
    ("beside", "shown", "warning"),
    [
        ({"type": "tool_search"}, True, "defer_loading is ignored"),
        (function("ping"), False, "no tool_search"),
    ],
)
def test_responses_warns_where_no_search_can_be_run(beside, shown, warning):
    service = scripted_service("qwen_instruct", "Aye.")
    with client(service) as http:
        reply = http.post("/v1/responses", json={"input": "Tides?", "tools": [beside, TIDE]}).json()
    assert warning in reply["warnings"][-1]
    assert ("About tide." in service.model.vocabulary.decode(service.engine.jobs[0].prompt_ids)) == shown
