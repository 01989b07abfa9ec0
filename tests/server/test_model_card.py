"""`/v1/models`, through the SDKs. They are told to validate, so a missing or mistyped field raises."""

from contextlib import contextmanager

import anthropic
import openai
import pytest

from tests.support import folders
from tests.support.serving import client, live, noise_service
from turnrail.model.loading import load_model
from turnrail.runtime.engines.noise import NoiseEngine
from turnrail.runtime.service import Service

STRICT = {"api_key": "unused", "max_retries": 0, "_strict_response_validation": True}


@contextmanager
def sdks(format_name):
    with (
        live(noise_service(format_name, name="harbour/pilot", context_length=4000)) as url,
        openai.OpenAI(base_url=f"{url}/v1", **STRICT) as theirs,
        anthropic.Anthropic(base_url=url, **STRICT) as claude,
    ):
        yield theirs, claude


def test_both_sdks_list_and_retrieve_the_model():
    with sdks("smollm2") as (theirs, claude):
        (listed,) = theirs.models.list()
        assert listed == theirs.models.retrieve("harbour/pilot")
        page = claude.models.list()
        (model,) = page
        assert model == claude.models.retrieve("harbour/pilot")
        assert [each.id for each in claude.beta.models.list()] == [model.id]
    assert (listed.id, listed.max_model_len, listed.root) == ("harbour/pilot", 4000, folders.SMOL_135M)
    assert (page.has_more, page.first_id, page.last_id) == (False, model.id, model.id)
    assert (model.display_name, model.max_input_tokens, model.max_tokens) == ("harbour/pilot", 4000, 4000)
    assert model.created_at.timestamp() == listed.created


@pytest.mark.parametrize(
    ("format_name", "expected"),
    [("smollm2", (False, True, False)), ("qwen3", (True, True, False)), ("gpt_oss", (True, False, True))],
)
def test_anthropics_capabilities_follow_the_format(format_name, expected):
    with sdks(format_name) as (_, claude):
        able = claude.models.retrieve("any").capabilities
    assert (
        able.thinking.supported,
        able.thinking.types.disabled.supported,
        able.effort.low.supported,
    ) == expected
    assert (able.structured_outputs.supported, able.image_input.supported) == (True, False)


def test_a_served_name_hides_the_models_folder():
    folder = folders.folder("smollm2")
    model = load_model(folder)
    with client(Service(model, NoiseEngine(model.vocabulary), name="pilot")) as http:
        reply = http.get("/v1/models")
    assert reply.json()["data"][0]["root"] == "pilot"
    assert folder.name not in reply.text
