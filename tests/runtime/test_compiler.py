import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmarks.hard_schemas import CASES, ask, outcome
from benchmarks.workload import tools_and_calls
from tests.support.requests import chat, service_for
from tests.support.serving import live, noise_service
from turnrail.chat import ChatError, Refusal
from turnrail.runtime import trial
from turnrail.runtime.compiler import CompileLimits, Compiler
from turnrail.vocabulary import Vocabulary

SLOW = f'root ::= "{"x" * 20_000}a" | "{"x" * 20_000}b"'
GREEDY = "root ::= " + " ".join(f'("{number}" root){{0,127}}' for number in range(3000))
BAD_SHAPES = {
    "a long shared start": SLOW,
    "bars inside literals": SLOW.replace("xx", "x|"),
    "many counts": GREEDY,
    "many optional parts": "root ::= " + " ".join(f'("{number}")?' for number in range(20_000)),
    "a long cycle": "\n".join(f'r_{n} ::= "[" r_{(n + 1) % 20_000} | "x"' for n in range(20_000)),
    "a choice copied into a choice": "root ::= {}\ne_1 ::= {}".format(
        " | ".join(f'e_1 "{n}"' for n in range(500)), " | ".join(f'"{n:012}"' for n in range(500))
    ),
}


def tag(grammar):
    return json.dumps({"type": "structural_tag", "format": {"type": "grammar", "grammar": grammar}})


def compiler_with(**limits):
    tokens = [*(bytes([byte]) for byte in range(256)), b"<end>"]
    vocabulary = Vocabulary(tokens, {"<end>": 256}, lambda text: list(text.encode()))
    return Compiler(vocabulary, (256,), shielded=True, limits=CompileLimits(**limits))


@pytest.fixture
def trials(monkeypatch):
    """The processes that have been started."""
    started = []

    class Recorded(subprocess.Popen):
        def __init__(self, *arguments, **options):
            super().__init__(*arguments, **options)
            started.append(self)

    monkeypatch.setattr(subprocess, "Popen", Recorded)
    return started


def test_a_tag_is_compiled_once(trials):
    compiler, text = compiler_with(), tag('root ::= "a"')
    assert compiler.cached(text) is None
    assert compiler.compile(text, "tools") is compiler.cached(text) is compiler.compile(text, "tools")
    assert not trials


def test_a_wrong_grammar_is_refused():
    with pytest.raises(Refusal, match="missing") as refusal:
        compiler_with().compile(tag("root ::= missing"), "response_format")
    assert refusal.value.param == "response_format"


@pytest.mark.parametrize("shape", BAD_SHAPES)
def test_shapes_that_compile_slowly_are_risky(shape):
    assert trial.worst_seconds(BAD_SHAPES[shape]) > trial.RISKY_SECONDS


@pytest.mark.parametrize("portable", [False, True])
def test_two_hundred_ordinary_tools_are_not_risky(portable):
    request = chat(tools=tools_and_calls(200, seed=0)[0], max_tokens=16)
    blueprint = service_for("kimi_k3").prepare(request, portable=portable).blueprint
    assert trial.worst_seconds(blueprint.tag["format"]["grammar"]) < trial.RISKY_SECONDS


@pytest.mark.parametrize(
    ("grammar", "limits"), [(SLOW, {"seconds": 0.2}), (GREEDY, {"memory": 400 << 20})], ids=["time", "memory"]
)
def test_a_costly_grammar_is_refused_and_not_tried_again(trials, grammar, limits):
    compiler = compiler_with(**limits)
    for param in "tools", "response_format":
        with pytest.raises(Refusal, match="too much time or memory") as refusal:
            compiler.compile(tag(grammar), param)
        assert (refusal.value.status, refusal.value.param) == (400, param)
    assert [process.returncode is not None for process in trials] == [True]


def test_a_choice_too_wide_to_follow_is_refused_at_once(trials):
    with pytest.raises(Refusal, match="too much time"):
        compiler_with().compile(tag("root ::= " + " | ".join(f'"v{n}"' for n in range(20_000))), "tools")
    assert not trials


def test_callers_share_one_trial_of_a_risky_grammar_that_passes(trials, monkeypatch):
    monkeypatch.setattr(trial, "RISKY_SECONDS", 0)
    compiler, text = compiler_with(), tag('root ::= "é" Token(256)')
    with ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(compiler.compile, [text] * 4, ["tools"] * 4)
    assert all(other is first for other in others)
    assert first.matcher().accept_text("é")
    assert len(trials) == 1


def test_a_trial_blocks_no_ordinary_request_and_ends_on_close(monkeypatch):
    compiler, started = compiler_with(seconds=60, trials=1), threading.Event()

    class Endless(subprocess.Popen):
        def __init__(self, _, **options):
            script = "import signal; print('ready', flush=True); signal.pause()"
            super().__init__([sys.executable, "-c", script], **options)

        def communicate(self, *arguments):
            started.set()
            return super().communicate(*arguments)

    monkeypatch.setattr(subprocess, "Popen", Endless)
    monkeypatch.setattr("turnrail.runtime.compiler._TRIAL_WAIT_SECONDS", 0)
    with ThreadPoolExecutor(1) as pool:
        stuck = pool.submit(compiler.compile, tag(SLOW), "tools")
        assert started.wait(30)
        assert compiler.compile(tag('root ::= "a"'), "tools").matcher().accept_text("a")
        with pytest.raises(ChatError) as busy:
            compiler.compile(tag(GREEDY), "tools")
        assert busy.value.status == 503
        assert not stuck.done()
        compiler.close()
        assert stuck.exception(30)


def test_the_cache_drops_the_least_recently_used():
    compiler = compiler_with(cache_bytes=200_000)
    tags = [tag(f'root ::= "{number}"') for number in range(400)]
    for text in tags:
        compiler.compile(text, "tools")
        assert compiler.cached(tags[0])
    assert compiler.cached(tags[1]) is None
    assert compiler.cached(tags[-1])


def test_a_grammar_that_grows_past_the_bound_leaves_the_cache(monkeypatch):
    monkeypatch.setattr("turnrail.runtime.compiler._MEASURE_EVERY_SECONDS", 0)
    text = tag("root ::= " + "[a-z] " * 1000)
    fresh = compiler_with().compile(text, "tools").compiled.memory_size_bytes
    compiler = compiler_with(cache_bytes=6 * fresh)
    matcher = compiler.compile(text, "tools").matcher()
    assert compiler.cached(text)
    for _ in range(1000):
        matcher.bitmask()
        assert matcher.accept(ord("a"))
    assert compiler.cached(text) is None


@pytest.mark.slow
def test_hard_schemas_are_served_or_refused_while_others_are_answered():
    with live(noise_service()) as url:
        assert ask(url, {"type": "boolean"}).status_code == 200
        for name, (schema, statuses) in CASES.items():
            result = outcome(url, schema)
            assert result.status in statuses, name
            assert result.others, name
