"""What vLLM and SGLang are sent for images, and which engines are trusted with them."""

import asyncio
from contextlib import aclosing, asynccontextmanager

import pytest
from PIL import ExifTags, Image

from tests.runtime.engines.remote.rig import answers, dies_after, engine_for, started, writes
from tests.support import pictures, seeing
from tests.support.prompts import user
from tests.support.requests import answering
from tests.support.standin import StandIn
from turnrail.chat import EngineFault, ImageRefused, fold
from turnrail.protocols.chat.decode import decode_chat
from turnrail.runtime.service import Service

pytestmark = pytest.mark.anyio

PHOTO, CHART = pictures.noise(280, 140), pictures.noise(56, 84)
ASKED = {"messages": [user(pictures.parts(PHOTO, "and", CHART))], "thinking": {"type": "disabled"}}
K3_PLACEHOLDER = {"vllm": [27, 91, 74, 30223, 11947, 114136, 91, 29], "sglang": [163605]}


@asynccontextmanager
async def serving(kind, model, **behaviour):
    async with StandIn(kind, model, end_ids=model.chat.syntax.stop_ids) as standin:
        vars(standin).update(behaviour)
        async with started(Service(model, engine_for(standin, model), name="m")) as service:
            yield standin, service


async def reply(run, choice=0):
    async with aclosing(run.events(choice)) as events:
        return fold([event async for event in events])


async def test_each_choice_and_each_resample_sends_the_images_again(kind):
    model = seeing.k3()
    encode, unique = (
        model.vocabulary.encode_markup,
        {"type": "array", "items": {"type": "string"}, "uniqueItems": True},
    )
    end = "<|close|>response<|sep|><|close|>message<|sep|><|end_of_msg|>"
    async with serving(kind, model) as (standin, service):
        standin.replies.append(writes(encode('["a", "a"]' + end)))
        standin.reply = writes(encode('["a"]' + end))
        run = await service.admit(decode_chat(ASKED | {"response_format": answering(unique)}))
        replies = [await reply(run, choice) for choice in range(2)]
    assert [each.text for each in replies] == ['["a"]'] * 2
    assert len(standin.jobs) == 3
    urls = [pictures.url(PHOTO), pictures.url(CHART)]
    between = [*K3_PLACEHOLDER[kind], *encode("and"), *K3_PLACEHOLDER[kind]]
    for sent in standin.jobs:
        if kind == "vllm":
            assert sent.body["content_parts"] == [{"type": "image_url", "url": url} for url in urls]
        else:
            assert sent.body["image_data"] == urls
        assert str(between)[1:-1] in str(sent.prompt)
        assert sent.headers["content-type"] == "application/json"


async def test_a_photo_on_its_side_arrives_upright(kind):
    """SGLang ignores EXIF for K3, and would then count other tokens than we do."""
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    asked = {"messages": [user(pictures.parts(pictures.saved(PHOTO, "JPEG", exif=exif)))], "max_tokens": 2}
    async with serving(kind, seeing.k3()) as (standin, service):
        await reply(await service.admit(decode_chat(asked)))
    assert [image.size for image in standin.jobs[0].images] == [(140, 280)]


async def test_a_template_models_placeholder_is_sent_once_for_each_image(kind):
    model = seeing.smol()
    async with serving(kind, model) as (standin, service):
        answer = await reply(await service.admit(decode_chat(ASKED | {"max_tokens": 2})))
    assert "User:<image>and<image><end_of_utterance>" in model.vocabulary.decode(standin.jobs[0].prompt)
    expanded = seeing.makers_inputs(model, ASKED["messages"])["input_ids"]
    assert answer.finished.usage.prompt_tokens == expanded.shape[1]


async def silent(exchange):
    exchange.prompt_tokens = None
    exchange.tokens([5], "length")


@pytest.mark.parametrize(
    ("behaviour", "reason"),
    [
        ({"drops_images": True}, "drops the image, or rewrites the prompt"),
        ({"encodes_again": True}, "drops the image, or rewrites the prompt"),
        (
            {"image_probe_reply": answers(400, {"error": {"message": "not a multimodal model"}})},
            "not a multimodal",
        ),
        ({"image_probe_reply": dies_after([])}, "broke off"),
        ({"image_probe_reply": silent}, "does not say how many tokens it read"),
    ],
    ids=["drops", "encodes again", "refuses", "breaks off", "does not count"],
)
async def test_an_engine_that_fails_the_probe_serves_text_alone(kind, behaviour, reason, caplog):
    async with serving(kind, seeing.k3(), **behaviour) as (standin, service):
        assert reason in caplog.text
        with pytest.raises(ImageRefused, match="Model 'm' does not support image input"):
            await service.admit(decode_chat(ASKED))
        await reply(await service.admit(decode_chat({"messages": [user("Hi")], "max_tokens": 2})))
    assert [sent.images for sent in standin.jobs] == [[]]


async def test_an_engine_that_begins_to_drop_images_finishes_no_reply_and_is_probed_again(kind):
    async with serving(kind, seeing.k3()) as (standin, service):
        standin.drops_images = True
        with pytest.raises(EngineFault, match="images included"):
            await reply(await service.admit(decode_chat(ASKED | {"max_tokens": 2})))
        async with asyncio.timeout(60):
            while service.sees:
                await asyncio.sleep(0.005)
