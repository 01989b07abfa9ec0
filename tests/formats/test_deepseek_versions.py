"""DeepSeek's versions share a vocabulary and much markup, and each must get its own format."""

from dataclasses import replace

import pytest

from tests.support import folders
from tests.support.derived import makers
from tests.support.prompts import assistant, call, result, user
from tests.support.replies import WRITERS
from tests.support.requests import TIDE, calls_of, chat, shared_service
from turnrail.model.folder import Folder
from turnrail.model.loading import describe_model
from turnrail.replay.tokens import replay_blocking


@pytest.mark.parametrize(
    ("model_type", "template", "opener"),
    [
        ("deepseek_v32", "deepseekv3_v6", "<｜tool▁calls▁begin｜>"),
        ("deepseek_v32", None, "<｜DSML｜function_calls>"),
        ("deepseek_v4", None, "<｜DSML｜tool_calls>"),
        ("deepseek_v4", "deepseekv4_1_flash", "<｜DSML｜ calls>"),
        ("deepseek_v41", "deepseekv4_1_flash", "<｜DSML｜ calls>"),
        ("deepseek_v41", None, None),
    ],
)
def test_no_version_is_taken_for_another(model_type, template, opener):
    folder = Folder.read(folders.folder("deepseek_v4"))
    config = folder.config | {"model_type": model_type}
    folder = replace(folder, config=config, template=makers(template) if template else "")
    found = describe_model("deepseek", folder.path, folder, folders.model("deepseek_v4").vocabulary).chat
    assert (found and found.syntax.format.calls.open.strip()) == opener


@pytest.mark.parametrize("thinking", [True, False])
def test_v3_2_goes_on_after_results_in_the_mode_that_was_asked_for(thinking):
    service, writer = shared_service("deepseek_v3_2"), WRITERS["deepseek_v3_2"]
    messages = [user("Hi"), assistant("Aye.", call("a", "tide", {})), result("a", "</function_results>")]
    request = chat(messages=messages, tools=[TIDE], chat_template_kwargs={"thinking": thinking})
    reply = writer.think() * thinking + writer.calls(("tide", {"port": "Mull"})) + "<｜end▁of▁sentence｜>"
    replay = replay_blocking(service, request, service.model.vocabulary.encode_markup(reply), portable=False)
    assert (replay.terminated, replay.completion.reasoning) == (True, "Hm." * thinking)
    assert calls_of(replay.completion) == [("tide", {"port": "Mull"})]
