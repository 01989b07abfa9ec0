"""Families whose weights write calls that their templates drop, or show in another way."""

import ast

import pytest

from tests.support import folders
from tests.support.derived import makers
from tests.support.prompts import assistant, call, copy_folder, result, text, tool, user
from tests.support.requests import PING, TIDE, calls_of, chat, shared_service
from turnrail.model.loading import load_model
from turnrail.replay.tokens import replay_blocking

OBAN, BARE = ("tide", {"port": "Oban"}), ("ping", {})
JSON = '{"name": "tide", "parameters": {"port": "Oban"}}'
TYPED = '{"type": "function", "name": "tide", "parameters": {"port": "Oban"}}'
ARGUMENTS = JSON.replace("parameters", "arguments")
INDENTED = '{\n    "type": "function",\n    "name": "tide",\n    "parameters": {"port": "Oban"}}'
LIST = """[tide(port="Oban"), ping()]"""

CALLS = [
    ("llama3", f"{JSON}<|eot_id|>", "", [OBAN]),
    ("llama3", f"{TYPED}<|eot_id|>", "", [OBAN]),
    ("llama3", f"{ARGUMENTS}<|eot_id|>", "", [OBAN]),
    ("llama3", f"{INDENTED}<|eot_id|>", "", [OBAN]),
    ("llama3", f"<|python_tag|>{TYPED}<|eom_id|>", "", [OBAN]),
    ("llama3", f'<|python_tag|>{JSON}; {{"name": "ping", "parameters": {{}}}}<|eom_id|>', "", [OBAN, BARE]),
    ("llama3", f"Checking.<|python_tag|>{JSON}<|eom_id|>", "Checking.", [OBAN]),
    ("llama4", f"{LIST}<|eot|>", "", [OBAN, BARE]),
    ("llama4", f"<|python_start|>{LIST}<|python_end|><|eom|>", "", [OBAN, BARE]),
    ("llama4", f"<|python_start|>{LIST}<|eom|>", "", [OBAN, BARE]),
    ("llama4_json", f"{JSON}<|eot|>", "", [OBAN]),
    ("llama4_json", f"<|python_start|>{TYPED}<|python_end|><|eom|>", "", [OBAN]),
    ("lfm2", f"<|tool_call_start|>{LIST}<|tool_call_end|><|im_end|>", "", [OBAN, BARE]),
    ("lfm2_5", f"Aye.<|tool_call_start|>{LIST}<|tool_call_end|><|im_end|>", "Aye.", [OBAN, BARE]),
    ("lfm2_5", f"<think>Hm.</think><|tool_call_start|>{LIST}<|tool_call_end|><|im_end|>", "", [OBAN, BARE]),
    ("granite3_3", f"<|tool_call|>[{ARGUMENTS}]<|end_of_text|>", "", [OBAN]),
    ("granite3_3", f"<tool_call>[{ARGUMENTS}]<|end_of_text|>", "", [OBAN]),
    ("granite3_3", f"[{ARGUMENTS}]<|end_of_text|>", "", [OBAN]),
]
each_call = pytest.mark.parametrize(("name", "reply", "said", "calls"), CALLS, ids=range(len(CALLS)))


def replayed(name, reply, portable=False, **fields):
    service = shared_service(name)
    ids = service.model.vocabulary.encode_markup(reply)
    return replay_blocking(service, chat(tools=[TIDE, PING], **fields), ids, portable=portable)


@pytest.mark.parametrize("portable", [False, True], ids=["local", "portable"])
@each_call
def test_a_call_is_read_in_each_way_that_the_weights_write_it(name, reply, said, calls, portable):
    replay = replayed(name, reply, portable)
    assert (replay.problem, replay.terminated) == (None, True)
    assert (replay.completion.text, calls_of(replay.completion)) == (said, calls)


@each_call
def test_a_wrong_key_is_refused_in_each_way(name, reply, said, calls):
    assert not replayed(name, reply.replace("port", "dock")).terminated


@pytest.mark.parametrize(
    ("name", "said", "stop"),
    [
        ("llama3", '{"name": "Ann", "age": 9}', "<|eot_id|>"),
        ("llama4", "[1] See the almanac.", "<|eot|>"),
        ("llama4", "Write [tide(port=1)] to ask.", "<|eot|>"),
        ("granite3_3", '[{"port": "Oban"}]', "<|end_of_text|>"),
    ],
)
def test_text_that_resembles_a_call_is_text(name, said, stop):
    replay = replayed(name, said + stop)
    assert (replay.terminated, replay.completion.text, calls_of(replay.completion)) == (True, said, [])


def loop(model, arguments):
    turns = user("Hi"), assistant(None, call("a", "tide", arguments)), result("a", '{"metres": 2}')
    return text(model, *turns, tools=[tool("tide")])


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("llama3", f'\n\n{JSON}<|eot_id|><|start_header_id|>ipython<|end_header_id|>\n\n{{"metres": 2}}<'),
        ("llama4_json", f'\n\n{JSON}<|eot|><|header_start|>ipython<|header_end|>\n\n{{"metres": 2}}<'),
        ("llama4", '\n\n[tide(port="Oban")]<|eot|><|header_start|>ipython<|header_end|>\n\n{"metres": 2}<'),
        ("granite3_3", f"assistant<|end_of_role|><|tool_call|>[{ARGUMENTS}]<|end_of_text|>"),
        ("lfm2", '\n<|tool_call_start|>[tide(port="Oban")]<|tool_call_end|><|im_end|>'),
    ],
    ids=range(5),
)
def test_an_earlier_call_and_its_result_are_shown_as_the_maker_documents_them(name, shown):
    assert shown in loop(name, OBAN[1])


def arguments_in(prompt):
    """Python itself reads the last call back."""
    source = prompt[prompt.rindex("[tide(") : prompt.rindex(")]") + 2]
    [written] = ast.parse(source, mode="eval").body.elts
    return {keyword.arg: ast.literal_eval(keyword.value) for keyword in written.keywords}


AWKWARD = {"port": "O'Neil's \"Quay\"\nC:\\new", "days": -3, "night": True, "legs": [{"nm": 9}, None]}


def test_llama_4_is_shown_values_with_their_types():
    assert arguments_in(loop("llama4", AWKWARD)) == AWKWARD


@pytest.mark.parametrize(
    ("template", "asked", "found"),
    [
        ("lfm2_v3", None, "lfm2_5"),
        ("lfm2_2_5", None, "lfm2_5"),
        ("lfm2_2_5_v2", None, "lfm2_5"),
        ("lfm2_2_5_vl_v2", "lfm2_5", "lfm2_5"),
    ],
)
def test_lfm_is_shown_strings_escaped(tmp_path, template, asked, found):
    model = load_model(copy_folder("lfm2_5", tmp_path, chat_template_jinja=makers(template)), asked)
    assert model.chat.name == found
    assert arguments_in(loop(model, AWKWARD)) == AWKWARD


@pytest.mark.parametrize("template", ["lfm2_v2", "lfm2_2_5_v4"])
def test_an_lfm_template_that_writes_calls_rightly_is_left_to_derivation(tmp_path, template):
    model = load_model(copy_folder("lfm2_5", tmp_path, chat_template_jinja=makers(template)))
    assert (model.chat.name, model.chat.rejected) == ("derived", ())


@pytest.mark.parametrize("name", ["llama3", "llama4", "llama4_json", "lfm2", "lfm2_5", "granite3_3"])
def test_the_proof_passes(name):
    assert folders.model(name).chat.proof.failure is None
