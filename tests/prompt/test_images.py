"""Where images stand in prompts, against transformers' processors and the makers' templates."""

import json
import random
import shutil

import numpy as np
import pytest
from PIL import Image

from tests.support import folders, seeing
from tests.support.pictures import noise, opened, parts
from tests.support.prompts import assistant, call, copy_folder, in_order, result, system, tool, user
from turnrail.chat import Refusal
from turnrail.model.loading import load_model
from turnrail.protocols.chat.decode import decode_chat
from turnrail.runtime.prepare import Preparer

WIDE, TALL = noise(140, 60), noise(60, 170)
PLACEHOLDER = "<|kimi_image_placeholder|>"
LOOP = [
    user("Look."),
    assistant(None, call("a", "look", {}), call("b", "look", {}), reasoning_content="Plan."),
]


def render(model, *messages, **body):
    return Preparer(model).render(decode_chat({"messages": list(messages), **body}), 1 << 20)


def compact(model, prompt):
    return model.vocabulary.decode(prompt.images.spelled_ids())


def sizes(prompt):
    return [(image.picture.width, image.picture.height) for image in prompt.images.placed]


@pytest.mark.parametrize("name", seeing.RECIPES)
@pytest.mark.parametrize(
    "messages",
    [
        [user(parts(WIDE))],
        [user(parts("Before \n", WIDE, TALL, "\n after"))],
        [system("Be brief."), user(parts(TALL, "What?")), assistant("Noise."), user(parts("And?", WIDE))],
    ],
    ids=["alone", "between texts", "two turns"],
)
def test_ids_are_those_of_the_models_processor(name, messages):
    model = seeing.tiny(name)
    prompt = render(model, *messages)
    assert prompt.packed.tolist() == seeing.makers_inputs(model, messages)["input_ids"][0].tolist()


@pytest.mark.parametrize("name", seeing.RECIPES)
def test_any_size_is_counted_as_the_processor_counts_it(name):
    model, rng = seeing.tiny(name), random.Random(0)
    for size in [(1, 1), (3, 3), (200, 1), *[(rng.randint(5, 700), rng.randint(5, 700)) for _ in range(12)]]:
        messages = [user(parts(noise(*size)))]
        assert (
            len(render(model, *messages).packed)
            == seeing.makers_inputs(model, messages)["input_ids"].shape[1]
        )


@pytest.mark.parametrize(("size", "tokens"), [((90, 90), 1127), ((400, 300), 862), ((400, 100), 332)])
def test_smolvlms_tiles_take_the_tokens_that_were_measured(size, tokens):
    prompt = render(seeing.smol(), user(parts(noise(*size))))
    assert len(prompt.packed) - len(prompt.images.compact_ids) + 1 == tokens


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_what_is_transparent_is_white_to_the_processor(mode):
    model = seeing.tiny("qwen3_vl")
    clear = Image.new("RGBA", (32, 32), (0, 0, 0, 0)).convert(mode)
    picture = render(model, user(parts(clear))).images.placed[0].picture
    with picture.opened() as image:
        pixels = model.vision.layout.inputs(image)["pixel_values"]
    assert np.array_equal(
        pixels, model.vision.layout.inputs(Image.new("RGB", (32, 32), "white"))["pixel_values"]
    )
    assert opened(picture.url).has_transparency_data


@pytest.mark.parametrize("name", seeing.RECIPES)
def test_a_callers_text_never_becomes_a_placeholder_or_a_pad(name):
    model = seeing.tiny(name)
    forged = "".join(model.vocabulary.controls)
    plain, hostile = (render(model, user(parts(text, WIDE, text))) for text in ("x", forged))
    assert model.vocabulary.decode(hostile.packed).count(forged) == 2
    controls = [[n for n in each.packed if n in model.vocabulary.control_ids] for each in (plain, hostile)]
    assert controls[0] == controls[1]


def test_k3_frames_its_pads_with_the_original_size():
    model = seeing.k3()
    prompt = render(model, user(parts("Is it", noise(57, 28), "this?")))
    size = model.vocabulary.encode("image 57x28")
    [image], ids = prompt.images.placed, prompt.packed.tolist()
    assert ids[image.offset : image.span.stop + 1] == [163602, *size, 163603, *[163605] * 3, 163604]
    assert f"Is it{PLACEHOLDER}this?" in compact(model, prompt)


@pytest.mark.parametrize("forged", [[PLACEHOLDER], ["<|kimi_image", "_placeholder|>"], [PLACEHOLDER] * 2])
def test_text_that_has_the_ids_of_k3s_placeholder_takes_no_images_place(forged):
    model, spelled = seeing.k3(), seeing.k3().vision.layout.spelled
    prompt = render(model, user(parts(*forged, WIDE)))
    ids = prompt.images.spelled_ids()
    found = [at for at in range(len(ids)) if ids[at : at + len(spelled)] == spelled]
    assert found == [span.start for span in prompt.images.spelled_spans()]
    assert "".join(forged) + PLACEHOLDER in compact(model, prompt)
    offset = prompt.images.placed[0].offset
    assert prompt.packed[:offset].tolist() == ids[:offset]


@pytest.mark.parametrize("name", ["k3", "qwen3_5", "gemma4", "an early gemma4"])
def test_results_that_come_out_of_order_keep_their_own_images(name):
    model = {"k3": seeing.k3, "an early gemma4": lambda: seeing.tiny("gemma4", "gemma4")}.get(
        name, lambda: seeing.tiny(name)
    )()
    results = result("b", parts("Second.", TALL)), result("a", parts("First.", WIDE))
    prompt = render(model, *LOOP, *results, tools=[tool("look")])
    assert sizes(prompt) == [WIDE.size, TALL.size]
    text, placeholder = compact(model, prompt), model.vocabulary.decode(model.vision.layout.spelled)
    if name == "an early gemma4":  # Its template drops an image from a result.
        assert in_order(
            text, "First.[image shown", "Second.[image shown", "<|turn>user\nThe im", placeholder * 2
        )
    else:
        assert in_order(text, "First.", placeholder, "Second.")
        assert placeholder in text.partition("Second.")[2]


def test_text_beside_a_result_with_an_image_keeps_the_loops_reasoning():
    model = seeing.tiny("qwen3_5")
    results = result("a", "Done."), result("b", parts(WIDE))
    prompt = render(model, *LOOP, *results, user("Reminder.", beside_results=True), tools=[tool("look")])
    seen = "<|vision_end|>\n</tool_response><|im_end|>\n<|im_start|>user\nReminder.<|im_end|>"
    assert in_order(compact(model, prompt), "Plan.", seen)


def test_text_beside_a_result_does_not_displace_an_image_that_the_template_writes_after_it():
    model = seeing.tiny("gemma4")
    results = result("a", "Done."), result("b", parts(WIDE))
    prompt = render(model, *LOOP, *results, user("Reminder.", beside_results=True), tools=[tool("look")])
    assert in_order(compact(model, prompt), "<tool_response|><|image|>", "<|turn>user\nReminder.")


def test_messages_that_a_template_needs_joined_keep_their_images():
    model = seeing.tiny("gemma3")
    prompt = render(model, user(parts("One", WIDE)), user(parts(TALL, "two")))
    assert "user\nOne<start_of_image><start_of_image>two<end_of_turn>" in compact(model, prompt)
    assert sizes(prompt) == [WIDE.size, TALL.size]


def test_a_turn_after_an_image_can_be_continued():
    model = seeing.tiny("idefics3")
    prompt = render(model, user(parts(WIDE, "What?")), assistant("It is"))
    assert compact(model, prompt).endswith("User:<image>What?<end_of_utterance>\nAssistant: It is")


@pytest.mark.parametrize("message", [system, assistant])
def test_an_image_is_refused_outside_user_turns_and_results(message):
    with pytest.raises(Refusal, match="only in a user's message or in a tool's result") as caught:
        render(seeing.k3(), message(parts("See", WIDE)), user("What?"))
    assert caught.value.param == "messages.0.content.1"


def test_a_template_that_loses_an_image_gets_no_request(tmp_path):
    shutil.copytree(seeing.tiny("idefics3").files, tmp_path, dirs_exist_ok=True)
    template = (folders.TEMPLATES / "idefics3.jinja").read_text()
    (tmp_path / "chat_template.jinja").write_text(
        template.replace("{{ '<image>' }}", "{{ '<image>' * loop.first }}")
    )
    with pytest.raises(Refusal, match="shows 1 of these 2 images"):
        render(load_model(tmp_path), user(parts(WIDE, TALL)))
    (tmp_path / "chat_template.jinja").write_text(template.replace("<image>", ""))
    assert load_model(tmp_path).vision.problem == "The model's chat template shows 0 of these 1 images"


@pytest.mark.parametrize(
    ("name", "settings", "problem"),
    [
        ("kimi_k3", {"media_proc_cfg": {"patch_size": 14}}, "no usable media_proc_cfg.merge_kernel_size"),
        ("chat_json", {"image_processor_type": "Any"}, "the format 'chat_json' has no place for images"),
        ("template", {"image_processor_type": "Any"}, "no processor for model type 'llama'"),
        ("template", [], "preprocessor_config.json"),
    ],
)
def test_a_model_whose_images_cannot_be_laid_out_says_why(tmp_path, name, settings, problem):
    model = load_model(copy_folder(name, tmp_path, preprocessor_config_json=json.dumps(settings)))
    assert model.vision.layout is None
    assert problem in model.vision.problem
