"""From a folder to a model: detection, chat.json, unknown templates, and what to do when nothing fits."""

import json
import re
from dataclasses import replace

import pytest

from tests.support import folders
from tests.support.derived import made_up
from tests.support.folders import CHATML, TEMPLATES
from tests.support.manual import blocks
from tests.support.prompts import (
    ALL,
    assistant,
    copy_folder,
    in_order,
    render,
    system,
    text,
    tiny_model,
    user,
)
from tests.support.requests import PING, calls_of, chat, named, run
from turnrail.chat import Refusal, Sampling
from turnrail.formats import catalog
from turnrail.model.folder import Folder
from turnrail.model.loading import describe_model, load_model
from turnrail.model.source import ModelUnusable
from turnrail.runtime.engines.noise import NoiseEngine
from turnrail.runtime.service import Service

KIMI_CHAT = {
    **{role: [f"<|im_{role}|>{role}<|im_middle|>", "<|im_end|>"] for role in ("system", "user", "assistant")},
    "open": "<|im_assistant|>assistant<|im_middle|>",
}


def test_every_format_has_a_folder_and_is_detected():
    assert sorted([*ALL, catalog.DERIVED]) == sorted(catalog.NAMES)
    assert [folders.model(name).chat.name for name in ALL] == list(ALL)


LOOK_ALIKES = {
    "qwen2": "template",
    "qwen2_5": "qwen_instruct",
    "qwen2_5_vl": "template",
    "qwen3_v2": "qwen3",
    "qwen3_vl": "qwen_instruct",
    "qwen3_instruct_2507_v2": "qwen_instruct",
    "qwen3_coder_next": "qwen3_coder",
    "qwen3_5_nothink": "qwen3_5",
    "qwen3_6_v2": "qwen3_6",
    "qwen3_8_v2": "qwen3_8",
    "glm4moe": "derived",
    "glm5": "glm4_7",
    "glm5_1": "glm4_7",
    "glm5_3_flash": "glm5_3",
    "nemotron_3_nano": "derived",
    "olmo3_instruct": "derived",
    "lfm2": "template",
    "phi4": "template",
    "gemma": "template",
    "gemma3": "template",
    "mistral": "template",
    "cohere": "template",
    "olmo3_think": "derived",
    "deepseek_r1_distill": "derived",
}


@pytest.mark.parametrize(("template", "expected"), LOOK_ALIKES.items())
def test_look_alikes(tmp_path, template, expected):
    model = tiny_model(tmp_path, (TEMPLATES / f"{template}.jinja").read_text())
    assert (model.chat and model.chat.name) == expected, model.problem
    words = [f"word{n}" for n in range(7)]
    roles = [system, user, user, assistant, system, user, assistant]
    written = text(model, *(role(word) for role, word in zip(roles, words, strict=True)))
    assert in_order(written, *words)
    assert written.endswith(words[-1])


def test_an_unknown_template_gives_its_stop_token():
    model = folders.model("template")
    assert model.vocabulary.decode(model.chat.syntax.stop_ids) == "<|eot_id|><|endoftext|>"


@pytest.mark.parametrize(
    ("template", "problem"),
    [
        ("", "no chat template.*add a chat.json"),
        ("{% for m in messages %}", "line 1 of the chat template is broken"),
        ("{{ messages | nonesuch }}", "nonesuch"),
        ("{{ messages[-1].content }}", "drops part"),
    ],
)
def test_a_model_without_a_usable_format_still_loads(tmp_path, template, problem):
    model = tiny_model(tmp_path, template)
    assert model.chat is None
    assert re.search(problem, model.problem)
    assert model.vocabulary.decode(model.vocabulary.encode_markup("<s>Hi")) == "<s>Hi"


@pytest.mark.parametrize(
    "saved",
    [
        b"\xef\xbb\xbf" + json.dumps(CHATML, indent=2).replace("\n", "\r\n").encode(),
        json.dumps(CHATML, indent="\t").encode("utf-16"),
        json.dumps(CHATML | {"_comment": "Für ChatML"}, ensure_ascii=False).encode() + b"\n\n",
    ],
    ids=["notepad", "powershell", "commented"],
)
def test_chat_json_as_people_save_it(tmp_path, saved):
    model = load_model(copy_folder("chat_json", tmp_path, chat_json=saved))
    assert text(model, system("Be brief."), user("Hi"), assistant("Hello."), user("Bye")) == (
        "<|im_start|>system\nBe brief.<|im_end|>\n<|im_start|>user\nHi<|im_end|>\n"
        "<|im_start|>assistant\nHello.<|im_end|>\n<|im_start|>user\nBye<|im_end|>\n<|im_start|>assistant\n"
    )
    assert model.vocabulary.decode(model.chat.syntax.stop_ids[:1]) == "<|im_end|>"


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        ("", "is empty"),
        ('{\n"open": "x",\n}', "line 3, column 1"),
        ("[]", "must hold one JSON object"),
        ('{"open": "é"}'.encode("latin-1"), "not UTF-8"),
        (json.dumps(CHATML | {"open": None}), 'needs "open"'),
        (json.dumps({key: CHATML[key] for key in ("open", "assistant")}), 'needs "user"'),
        (json.dumps(CHATML | {"system": "<|im_start|>"}), 'needs "system" as a list of two strings'),
        (json.dumps(CHATML | {"assistant": ["<|im_start|>", "\n"]}), "no control token"),
        (json.dumps(CHATML | {"open": "<|im_strat|>"}), '<|im_strat|> in "open"'),
    ],
    ids=lambda value: "file" if len(value) > 45 else None,
)
def test_a_broken_chat_json_names_the_cause(tmp_path, saved, cause):
    model = load_model(copy_folder("chat_json", tmp_path, chat_json=saved))
    assert model.chat is None
    assert "chat.json" in model.problem
    assert cause in model.problem


def test_chat_json_without_a_system_turn(tmp_path):
    model = load_model(copy_folder("chat_json", tmp_path, chat_json=json.dumps(CHATML | {"system": None})))
    assert "JSON" in text(model, user("Hi"), response_format={"type": "json_object"})
    with pytest.raises(Refusal, match="no system turn"):
        render(model, system("Be brief."), user("Hi"))


def test_chatml_on_the_kimi_linear_vocabulary_is_refused(tmp_path):
    model = load_model(copy_folder("kimi_linear", tmp_path, chat_json=json.dumps(CHATML)))
    assert model.chat is None
    assert "<|im_start|>" in model.problem
    assert load_model(tmp_path, "kimi_linear").chat.name == "kimi_linear"


def test_a_format_with_tools_wins_over_chat_json(tmp_path):
    copy_folder(
        "kimi_linear", tmp_path, chat_json=json.dumps(KIMI_CHAT), config_json='{"model_type": "other"}'
    )
    with_tools, plain = load_model(tmp_path), load_model(tmp_path, "chat_json")
    assert (with_tools.chat.name, plain.chat.name) == ("kimi_linear", "chat_json")
    assert render(with_tools, system("Be brief."), user("Hi")) == render(
        plain, system("Be brief."), user("Hi")
    )


@pytest.mark.parametrize(
    ("format", "message"),
    [
        ("qwen", "Unknown format 'qwen'; choose one of .*qwen3"),
        ("kimi_k3", r"no control token <\|open\|>; leave --format out"),
        ("smollm2", "has no chat template"),
    ],
)
def test_a_wrong_format_says_how_to_fix_it(format, message):
    with pytest.raises(ModelUnusable, match=message):
        load_model(folders.folder("chat_json"), format)


def test_a_format_is_refused_for_a_template_that_would_hide_the_tools(tmp_path):
    markers = ["<|im_start|>", "<|im_end|>", "<think>", "</think>", "<tool_call>", "</tool_call>"]
    with pytest.raises(ModelUnusable, match="does not show a call and its result"):
        tiny_model(tmp_path, (TEMPLATES / "qwen2.jinja").read_text(), markers, format="qwen3")
    with pytest.raises(ModelUnusable, match="does not show tools"):
        tiny_model(tmp_path, made_up(tools=""), markers, format="qwen3")


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"config_json": None}, "has no config.json"),
        ({"config_json": "[" * 100_000}, "nested too deeply"),
        ({"config_json": "{"}, "config.json is not valid JSON"),
        ({"tokenizer_json": None}, "neither a tokenizer.json"),
        ({"tokenizer_json": "version https://git-lfs"}, "git lfs pull"),
        ({"tokenizer_json": '{"decoder": {"type": "ByteLevel"}}'}, "is damaged"),
        ({"tokenizer_json": '{"decoder": {"type": "WordPiece"}}'}, "choose a model that generates text"),
    ],
)
def test_a_broken_folder_says_how_to_fix_it(tmp_path, files, message):
    with pytest.raises(ModelUnusable, match=message):
        load_model(copy_folder("template", tmp_path, **files))


def test_a_path_that_is_no_folder(tmp_path):
    with pytest.raises(ModelUnusable, match="neither a folder nor a hub name"):
        load_model(tmp_path / "missing")
    with pytest.raises(ModelUnusable, match="is a file"):
        load_model(folders.folder("template") / "config.json")


def test_the_makers_settings(tmp_path):
    config = {"eos_token_id": 20002, "text_config": {"vocab_size": 20480, "max_position_embeddings": 777}}
    generation = {"eos_token_id": [20006], "temperature": 0.6, "top_k": 20, "top_p": None}
    copy_folder(
        "template", tmp_path, config_json=json.dumps(config), generation_config_json=json.dumps(generation)
    )
    model = load_model(tmp_path)
    assert (len(model.vocabulary), model.context_length, model.end_ids) == (20480, 777, (20006, 20002, 20000))
    assert model.sampling == Sampling(temperature=0.6, top_k=20)
    assert folders.model("smollm2").sampling == Sampling(temperature=0.2, top_p=0.9)


@pytest.mark.parametrize(("stated", "temperature"), [({}, 0), ({"temperature": 0.7}, 0.7)])
def test_granite_is_greedy_as_in_its_card_unless_its_files_say_otherwise(stated, temperature):
    files = Folder.read(folders.folder("template"))
    files = replace(files, config={"model_type": "granitemoehybrid"}, generation_config=stated)
    model = describe_model("granite", files.path, files, folders.model("template").vocabulary)
    assert model.sampling.temperature == temperature


def test_the_family_in_the_manual_needs_only_to_be_listed(monkeypatch):
    module = {}
    exec(blocks("adding-a-format.md", "python")[0], module)
    monkeypatch.setattr(catalog, "WITH_TOOLS", {known.name: known for known in module["FORMATS"]})
    files = replace(Folder.read(folders.folder("qwen3")), config={"model_type": "example"})
    model = describe_model("example", files.path, files, folders.model("qwen3").vocabulary)
    assert model.chat.name == "example"
    reply = run(Service(model, NoiseEngine(model.vocabulary)), chat(tools=[PING], tool_choice=named("ping")))
    assert calls_of(reply) == [("ping", {})]


def test_a_bad_description_is_refused_at_load(monkeypatch):
    known = catalog.WITH_TOOLS["smollm2"]
    monkeypatch.setitem(catalog.WITH_TOOLS, "smollm2", replace(known, reply=replace(known.reply, lead=" ")))
    with pytest.raises(ModelUnusable, match="cues: "):
        load_model(folders.folder("smollm2"), "smollm2")
