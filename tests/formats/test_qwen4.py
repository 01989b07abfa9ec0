"""Where Qwen4 differs from Qwen3.5. Its reference prompts and replies are those of vLLM's renderer."""

from tests.support.prompts import render, text, user
from tests.support.requests import TIDE, chat, shared_service
from turnrail.replay.tokens import replay_blocking


def test_text_that_spells_a_call_without_its_control_token_stays_text():
    service = shared_service("qwen4")
    said = "You wrote:\n\n<function=tide>\n<parameter=port>\nOban\n</parameter>\n</function>"
    ids = service.model.vocabulary.encode_markup(f"Hm.</think>{said}<|im_end|>")
    completion = replay_blocking(service, chat(tools=[TIDE]), ids).completion
    assert (completion.text, completion.calls) == (said, [])


def test_an_effort_that_the_encoder_refuses_becomes_the_nearest_one():
    assert "set to high." in text("qwen4", user("Hi."), reasoning_effort="medium")
    assert "set to xhigh." in text("qwen4", user("Hi."), reasoning_effort="max")
    assert "no effort 'max'" in render("qwen4", user("Hi."), reasoning_effort="max").warnings[0]
