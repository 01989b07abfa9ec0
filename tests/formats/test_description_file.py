import json
import pkgutil
from dataclasses import replace
from importlib import import_module

import pytest

from turnrail import codecs
from turnrail.formats import catalog
from turnrail.formats.description import Signs
from turnrail.formats.description_file import from_object, to_object, to_text
from turnrail.formats.stored import CODECS, BadField
from turnrail.grammar.codec import Codec

PATTERN = "reply.calls.arguments.loose_tail.pattern"
GONE = object()


def edited(field, value, format="qwen3_5"):
    stored = holder = to_object(catalog.WITH_TOOLS[format])
    *path, last = field.split(".")
    for step in path:
        holder = holder.setdefault(step, {})
    if value is GONE:
        del holder[last]
    else:
        holder[last] = value
    return stored


@pytest.mark.parametrize("name", catalog.WITH_TOOLS)
def test_a_known_format_comes_back_equal_but_for_its_detection(name):
    known = catalog.WITH_TOOLS[name]
    assert from_object(json.loads(to_text(known))) == replace(known, signs=Signs(), by_vocabulary=False)


def test_defaults_are_left_out_and_a_writer_in_code_is_named():
    glm = to_object(catalog.WITH_TOOLS["glm4_7"])
    assert list(glm) == ["version", "name", "reply", "reasoning"]
    assert glm["reply"]["calls"]["arguments"] == {
        "kind": "keyed",
        "head": "<arg_key>{key}</arg_key><arg_value>",
        "tail": "</arg_value>",
    }
    for name in ("kimi_k3", "kimi_k2", "gpt_oss", "smollm2"):
        assert to_object(catalog.WITH_TOOLS[name])["writer"] == name
    assert to_object(replace(catalog.WITH_TOOLS["gpt_oss"], name="mine"))["writer"] == "gpt_oss"


def test_every_codec_has_a_kind():
    for module in pkgutil.iter_modules(codecs.__path__):
        import_module(f"{codecs.__name__}.{module.name}")

    def leaves(base):
        for codec in base.__subclasses__():
            if codec.__module__.startswith(codecs.__name__) and not codec.__abstractmethods__:
                yield codec
            yield from leaves(codec)

    assert set(leaves(Codec)) == set(CODECS.values())


@pytest.mark.parametrize(
    ("field", "value", "why"),
    [
        ("version", GONE, 'starts with "version": 1'),
        ("version", True, 'starts with "version": 1'),
        ("version", 2, "upgrade turnrail"),
        ("name", "two\nlines", "letters, digits"),
        ("signs", {}, "no such field"),
        ("reply", GONE, "missing"),
        ("reply", None, "must be an object"),
        ("reply.stops", GONE, "missing"),
        ("reply.stops", "<|im_end|>", "valid array"),
        ("reply.think.may_stay_open", "yes", "valid boolean"),
        ("reply.calls.seperator", "", "the nearest is separator"),
        ("reply.calls.tail", None, "valid string"),
        ("reply.calls.tail", "\ud800", "surrogate"),
        ("reply.calls.tail", "x" * 257, "longer than 256"),
        ("reply.calls.heads", ["{name}" + "-{index}" * 20], "more than 4 holes"),
        ("reply.calls.heads", [f"{n}<{{name}}>" for n in range(17)], "more than 16 ways"),
        ("reply.controls", ["<think>"] * 33, "more than 32 entries"),
        ("reply.calls.arguments.kind", "yaml", "one of json, keyed"),
        ("reply.calls.arguments.kind", [], "one of json, keyed"),
        ("reply.calls.arguments.type_marks", [["text", "t"]], "'string'"),
        ("reply.calls.arguments.escapes", [["a", "aa"]] * 30, "times as long"),
        ("reply.calls.arguments.escapes", [["a", ""]], "times as long"),
        ("reply.end", "{key}", "{key} is a hole"),
        ("reasoning", GONE, "needs both"),
        ("reasoning.efforts", ["heroic"], "one of"),
        ("card_sampling.heat", 1, "no such field"),
        ("card_sampling.top_p", 7, "from 0.01 to 1"),
        ("card_sampling.top_k", float("nan"), "finite"),
        ("writer", "os.system", "an object, or one of"),
        ("writer.calls", False, "where the reply has calls"),
        ("writer.adapt", "print", "no such field"),
        ("writer.edits", [["a", "aa"]] * 30, "times as long"),
        ("writer.edits", [["", "a"]], "times as long"),
        (PATTERN, "<(a+)+b", "only characters"),
        (PATTERN, "<a*a*a*a*b", "only characters"),
        (PATTERN, "<a{1000000}", "only characters"),
        (PATTERN, "<[a", "only characters"),
        (PATTERN, r"<\1", "only characters"),
        (PATTERN, "<[z-a]", "not a regular expression"),
        (PATTERN, "<a{9,1}", "not a regular expression"),
        (PATTERN, "", "start with `<`"),
        (PATTERN, "<a|", "start with `<`"),
        (PATTERN, "<?", "start with `<`"),
        (PATTERN, "<" + "a?" * 40 + "a" * 40, "would be slow"),
        (PATTERN, "<" + ".{0,64}" * 4 + "b", "would be slow"),
    ],
    ids=lambda value: ascii(value)[:30] if value is not GONE else "gone",
)
def test_a_bad_field_is_named(field, value, why):
    with pytest.raises(BadField) as raised:
        from_object(edited(field, value))
    assert str(raised.value).startswith(field)
    assert why in str(raised.value)


def test_a_later_version_is_told_before_its_new_fields():
    with pytest.raises(BadField, match=r"version: it is 2.*upgrade"):
        from_object({"novelty": 1, "version": 2})


def test_deep_nesting_is_refused():
    with pytest.raises(BadField, match="nested too deeply"):
        from_object(edited("reply.stops", json.loads("[" * 400 + "]" * 400)))
