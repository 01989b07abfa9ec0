"""Prompts against those that the makers' own templates and encoders wrote."""

import json
import re
from functools import cache

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import folders, prompts, seeing, vocabularies
from tests.support.public import DATA, PUBLIC, needs_public, read_lines
from turnrail.chat import Refusal
from turnrail.images.picture import Picture
from turnrail.prompt.encoder import Block
from turnrail.prompt.images import Gallery
from turnrail.protocols.chat.decode import decode_chat
from turnrail.vocabulary import spelling_pattern

PROMPTS = DATA / "prompts"
FAMILIES = [name for name in folders.FORMATS if (PROMPTS / f"{name}.jsonl").exists()]

IN_CALL_ORDER = (
    "kimi_k2",
    "kimi_k2_5",
    "qwen3",
    "qwen3_5",
    "qwen3_6",
    "qwen3_8",
    "glm4_7",
    "glm5_2",
    "inkling",
)
"""A deliberate difference: these templates keep results in order of arrival, and we use call order."""

makers_tokenizer = cache(vocabularies.makers_tokenizer)


def vectors(family):
    return {vector["name"]: vector for vector in read_lines(PROMPTS / f"{family}.jsonl")}


def request_of(vector):
    options = vector["options"]
    switch = {"thinking": options["thinking"]} if "thinking" in options else {}
    body = {
        key: options[key] for key in ("reasoning_effort", "tool_choice", "response_format") if key in options
    }
    body |= {"messages": vector["messages"], "tools": vector["tools"]}
    return decode_chat(body | {"chat_template_kwargs": switch | options.get("template_kwargs", {})})


def render(model, vector):
    request, opened = request_of(vector), bool(vector["options"].get("continue"))
    gallery = None
    if request.images:  # Only K3's vectors have any, and their data is no real image.
        pictures = {image.param: Picture(image.param, b"", b"", "", 56, 28) for image in request.images}
        gallery = Gallery(seeing.k3().vision.layout, model.vocabulary, pictures)
    return model.chat.renderer.start(request, opened, 1 << 20, gallery)()


def undated(prompt):
    return re.sub(r"Current date: [\d-]+", "Current date: 2026-01-15", prompt)


def with_results_unquoted(prompt):
    """gpt-oss's template quotes a result as JSON. We follow OpenAI's library, which does not."""
    result = r"(?<=to=assistant<\|channel\|>commentary<\|message\|>).*?(?=<\|end\|>)"
    return re.sub(result, lambda quoted: json.loads(quoted[0]), prompt)


def makers_ids(family, prompt):
    source = makers_tokenizer(folders.vocabulary_name(family))
    special = {
        source.decode_bytes([n]).decode(): n for n in map(source.encode_special, source.special_tokens())
    }
    pieces = enumerate(spelling_pattern(special).split(prompt))
    return [
        token
        for n, piece in pieces
        for token in ([special[piece]] if n % 2 else source.encode_ordinary(piece))
    ]


@pytest.mark.parametrize("family", FAMILIES)
def test_text_and_ids_are_the_makers(family):
    model, references = folders.model(family), vectors(family)
    for name, vector in references.items():
        if name == "results_out_of_order" and family in IN_CALL_ORDER:
            expected = references["parallel_calls"]["prompt"]
        else:
            expected = vector["prompt"]
        if family == "gpt_oss":
            expected = with_results_unquoted(expected)
        prompt = render(model, vector)
        ids = prompt.images.spelled_ids() if prompt.images else prompt.packed.tolist()
        written = model.vocabulary.decode(ids)
        if vocabularies.TABLES[folders.vocabulary_name(family)].nfc:
            expected = expected.replace("e\u0301", "é")
        assert undated(written) == expected, name
        if "ids" in vector:
            assert ids == vector["ids"], name
        # The reference makes a control token of a marker that the user typed. OLMoE's ids are a stand-in's.
        elif family not in ("kimi_k3", "olmoe") and name != "marker_text_in_user":
            assert ids == makers_ids(family, written), name


@given(st.text(st.characters(codec="utf-8") | st.sampled_from("  \n\r\t'sAa1.潮")))
def test_kimis_text_is_cut_as_its_maker_cuts_it(text):
    assert folders.model("kimi_k2").vocabulary.encode(text) == makers_tokenizer("kimi_k2").encode_ordinary(
        text
    )


@pytest.mark.parametrize("vector", vectors("kimi_k3").values(), ids=lambda vector: vector["name"])
def test_k3_segments_are_the_makers(vector):
    model = folders.model("kimi_k3")
    renderer = model.chat.renderer
    conversation = renderer.conversation(request_of(vector), bool(vector["options"].get("continue")), [])
    # The image placeholder is flagged as a control, but is no token. The writer has one stand in for it.
    ids = dict(model.vocabulary.controls)
    ids["<|kimi_image_placeholder|>"] = ids["<|media_pad|>"]
    expected = [ids[text] if is_control else text for text, is_control in vector["segments"]]
    pieces = renderer.writer.write(conversation)
    assert [
        s for piece in pieces for s in (piece.segments() if isinstance(piece, Block) else [piece])
    ] == expected


def test_k3_ids_with_images_are_the_makers():
    """The reference has segments and no ids. Moonshot's encoder tokenizes each segment on its own."""
    vector, tokenizer = vectors("kimi_k3")["image_placeholder"], makers_tokenizer("kimi_k3")
    expected = []
    for text, is_control in vector["segments"]:
        is_token = is_control and "image" not in text
        expected += [tokenizer.encode_special(text)] if is_token else tokenizer.encode_ordinary(text)
    images = render(folders.model("kimi_k3"), vector).images
    assert images.spelled_ids() == expected
    placeholder = [27, 91, 74, 30223, 11947, 114136, 91, 29]
    assert [expected[span.start : span.stop] for span in images.spelled_spans()] == [placeholder] * 2


@pytest.mark.parametrize(
    ("family", "template", "bos"),
    [("llama3_1", "llama3_1", "<|begin_of_text|>"), ("gemma4", "gemma4_v10", "<bos>")],
)
def test_a_derived_format_writes_prompts_as_its_maker_does(tmp_path, family, template, bos):
    source = (folders.TEMPLATES / f"{template}.jinja").read_text()
    markers = re.findall(r"<\|[^<>\s]+>|<\w+\|>", source)
    model = prompts.tiny_model(tmp_path, source, markers, "derived", bos_token=bos)
    references = vectors(family)
    assert sum(bool(vector["tools"]) for vector in references.values()) >= 3
    for name, vector in references.items():
        written = model.vocabulary.decode(render(model, vector).packed.tolist())
        expected = (references["parallel_calls"] if name == "results_out_of_order" else vector)["prompt"]
        if name == "tool_call_with_content":
            # Llama's template drops this text, and Gemma's ends the turn with it. Ours precedes the call.
            own_turn = "<|eot_id|><|start_header_id|>assistant<|end_header_id|>\n\n"
            assert prompts.in_order(
                written, "Checking now.", '"Bergen"' if family == "llama3_1" else ">Bergen<"
            )
            written = written.replace(f"Checking now.{own_turn}", "").replace("Checking now.", "")
            expected = expected.removesuffix("Checking now.<turn|>\n")
        assert written == expected, name


WITHOUT_TOOLS = ("olmoe", "llama3_1")


@pytest.mark.parametrize(
    "vector", read_lines(PROMPTS / "refused.jsonl"), ids=lambda vector: f"{vector['family']}-{vector['name']}"
)
def test_what_a_maker_rejects_or_mangles_is_refused_or_kept_whole(vector):
    family = vector["family"]
    model = folders.model(family if family in folders.FORMATS else "template")
    if family in WITHOUT_TOOLS:
        with pytest.raises(Refusal, match="cannot express tools"):
            render(model, vector)
        return
    written = model.vocabulary.decode(render(model, vector).packed.tolist()).replace('\\"', '"')
    for message in vector["messages"]:
        assert (message["content"] or "") in written
        for call in message.get("tool_calls", ()):
            assert call["function"]["arguments"] in written


@needs_public
@pytest.mark.parametrize(("file", "count"), [("cases.jsonl", 44), ("cases.partial.jsonl", 8)])
def test_k3_counts_as_moonshot_does(file, count):
    renderer = folders.model("kimi_k3").chat.renderer
    cases = read_lines(PUBLIC / "kimi-verifier" / file)
    assert len(cases) == count
    for case in cases:
        prompt = renderer.render(decode_chat(case["request"]), continue_by_default=False, token_limit=1 << 20)
        assert len(prompt.packed.tolist()) - prompt.uncounted == case["expected_prompt_tokens"], case["id"]
