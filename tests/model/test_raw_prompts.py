"""Text that no template wrote, and tokens that the model lacks, against transformers and xgrammar."""

import asyncio
import json

import pytest
import xgrammar
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors
from transformers import AutoTokenizer

from tests.support import folders, serving
from turnrail.chat import TextRequest
from turnrail.model.loading import load_model
from turnrail.model.source import ModelUnusable
from turnrail.runtime.engines.noise import NoiseEngine
from turnrail.runtime.service import Service

BOS, EOS, IMAGE = 256, 257, 258
WIDTH = IMAGE
TEMPLATE = "{{ bos_token }}{% for m in messages %}{{ m.role + ': ' + m.content + eos_token }}{% endfor %}"
TEMPLATE += "{% if add_generation_prompt %}assistant: {% endif %}"


def template(single):
    return processors.TemplateProcessing(single=single, special_tokens=[("<s>", BOS), ("</s>", EOS)])


POST_PROCESSORS = {
    "none": None,
    "byte_level": processors.ByteLevel(),
    "bos": template("<s> $A"),
    "eos": template("$A </s>"),
    "several": template("</s> <s> $A </s>"),
    "sequence": processors.Sequence([processors.ByteLevel(), template("<s> $A")]),
    "bert": processors.BertProcessing(("</s>", EOS), ("<s>", BOS)),
    "roberta": processors.RobertaProcessing(("</s>", EOS), ("<s>", BOS)),
}


def write_model(path, post_processor=None, width=WIDTH, **settings):
    """A model of single bytes. Its tokenizer has a marker and a word beyond the logits."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({letter: n for n, letter in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.post_processor = post_processor
    tokenizer.add_special_tokens(["<s>", "</s>", "<image_soft_token>"])
    tokenizer.add_tokens(["neap"])
    tokenizer.save(str(path / "tokenizer.json"))
    named = {"tokenizer_class": "PreTrainedTokenizerFast", "bos_token": "<s>", "eos_token": "</s>"}
    (path / "tokenizer_config.json").write_text(json.dumps(named | {"chat_template": TEMPLATE} | settings))
    (path / "config.json").write_text(json.dumps({"vocab_size": width}))
    return load_model(path)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("model"), POST_PROCESSORS["bos"])


@pytest.fixture(scope="module")
def http(model):
    with serving.client(Service(model, NoiseEngine(model.vocabulary))) as http:
        yield http


def raw_ids(model, prompt):
    service = Service(model, NoiseEngine(model.vocabulary), context_length=100)
    return asyncio.run(service.admit(TextRequest(prompt))).job.prompt_ids


def render(http, text):
    return http.post(
        "/v1/chat/completions/render", json={"messages": [{"role": "user", "content": text}]}
    ).json()


@pytest.mark.parametrize("post_processor", POST_PROCESSORS)
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"add_bos_token": True, "add_eos_token": True},
        {"add_bos_token": False},
        {"tokenizer_class": "GPTNeoXTokenizerFast"},
    ],
    ids=str,
)
def test_a_raw_prompt_gets_the_tokens_that_transformers_adds(tmp_path, post_processor, settings):
    model = write_model(tmp_path, POST_PROCESSORS[post_processor], **settings)
    reference = AutoTokenizer.from_pretrained(tmp_path)
    for prompt in ("Hello", "<s>Hello</s>"):
        assert raw_ids(model, prompt) == reference.encode(prompt)


def test_only_a_text_prompt_gains_a_bos(model, http):
    reference = AutoTokenizer.from_pretrained(model.files)
    ids = reference.encode("Hello")
    for prompt in ("Hello", ["Hello"], ids):
        reply = http.post("/v1/completions", json={"prompt": prompt, "max_tokens": 1, "echo": True}).json()
        assert reply["usage"]["prompt_tokens"] == len(ids) == len("Hello") + 1
    chat = reference.apply_chat_template([{"role": "user", "content": "Hello"}], add_generation_prompt=True)
    assert render(http, "Hello")["token_ids"] == chat["input_ids"]


@pytest.mark.parametrize(
    ("body", "param"),
    [
        ({"prompt": "<image_soft_token>"}, "prompt"),
        ({"prompt": [IMAGE]}, "prompt"),
        ({"prompt": "Hello", "logit_bias": {IMAGE: 1}}, "logit_bias"),
    ],
)
def test_a_token_beyond_the_logits_is_refused(http, body, param):
    reply = http.post("/v1/completions", json=body)
    assert (reply.status_code, reply.json()["error"]["param"]) == (400, param)


def test_text_that_spells_a_token_beyond_the_logits_stays_text(model, http):
    ids = render(http, "<image_soft_token> neap")["token_ids"]
    assert model.vocabulary.decode(ids) == "<s>user: <image_soft_token> neap</s>assistant: "
    assert max(*ids, *raw_ids(model, "neap")) < WIDTH


def test_the_portable_grammar_compiles_as_an_engine_does_it(model, http):
    reference = AutoTokenizer.from_pretrained(model.files)
    compiler = xgrammar.GrammarCompiler(xgrammar.TokenizerInfo.from_huggingface(reference, vocab_size=WIDTH))
    matcher = xgrammar.GrammarMatcher(compiler.compile_structural_tag(render(http, "Hi")["structural_tag"]))
    assert all(map(matcher.accept_token, [*reference.encode("Hi", add_special_tokens=False), EOS]))
    assert matcher.is_terminated()


def test_kimis_reserved_tokens_end_with_the_logits(tmp_path):
    (tmp_path / "tiktoken.model").symlink_to(folders.folder("kimi_k3") / "tiktoken.model")
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "kimi_k3", "vocab_size": 163600}))
    vocabulary = load_model(tmp_path).vocabulary
    assert (len(vocabulary), max(vocabulary.control_ids)) == (163600, 163599)


def test_ordinary_tokens_beyond_the_logits_are_written_in_shorter_pieces(tmp_path):
    (tmp_path / "tokenizer.json").symlink_to(folders.folder("smollm2") / "tokenizer.json")
    (tmp_path / "config.json").write_text(json.dumps({"vocab_size": 49000}))
    text = folders.model("smollm2").vocabulary.decode(range(49000, 49152))
    vocabulary = load_model(tmp_path).vocabulary
    assert vocabulary.decode(vocabulary.encode(text)) == text


def test_a_tokenizer_whose_very_letters_pass_the_logits_is_refused(tmp_path):
    with pytest.raises(ModelUnusable, match="vocab_size of 200"):
        write_model(tmp_path, width=200)
