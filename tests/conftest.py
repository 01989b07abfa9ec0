import gc
import os
import re
from functools import cache, partial

import pytest
from hypothesis import settings
from xdist.scheduler import LoadFileScheduling

os.environ.update(
    HF_HUB_DISABLE_TELEMETRY="1",
    LANGSMITH_TRACING="false",
    OPENAI_AGENTS_DISABLE_TRACING="1",
    TOKENIZERS_PARALLELISM="false",
)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# Python looks for garbage after every 700 new objects. Imports and vocabularies make millions that all stay.
gc.set_threshold(100_000)

EVERY_VOCABULARY = (
    "tests/formats/",
    "tests/grammar/test_rejections.py",
    "tests/model/",
    "tests/parsers/",
    "tests/prompt/",
    "tests/replay/",
    "tests/runtime/test_client_cases.py",
    "tests/runtime/test_endings.py",
    "tests/runtime/test_final_check.py",
    "tests/runtime/test_late_keys.py",
    "tests/server/clients/test_coding_agents.py",
)
"""The tests that go through all the formats. They take over half of the quick suite's time."""


class ByVocabulary(LoadFileScheduling):
    """One worker takes most of `EVERY_VOCABULARY`, so that the other need not load every vocabulary too."""

    def _split_scope(self, nodeid):
        if not nodeid.startswith(EVERY_VOCABULARY):
            return super()._split_scope(nodeid)
        # Qwen3.5's tests are the costliest. Without them, the rest is less than one worker's share.
        return "Qwen3.5" if re.search("qwen3_[568]", nodeid) else "the other vocabularies"


def pytest_xdist_make_scheduler(config, log):
    return ByVocabulary(config, log) if config.getoption("dist") == "loadfile" else None


def pytest_collection_finish():
    """What has been imported lives for good, and would slow every later search for garbage."""
    gc.freeze()


def pytest_unconfigure():
    """Extension modules report what is still frozen at exit as leaked."""
    gc.unfreeze()


@pytest.fixture(scope="session", autouse=True)
def keep_every_tokenizer_info():
    """The product keeps xgrammar's index for eight vocabularies, and the tests take turns at more."""
    from turnrail.grammar import matcher

    unbounded = cache(matcher.tokenizer_info.__wrapped__)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("turnrail.runtime.compiler.tokenizer_info", unbounded)
        patch.setattr(matcher, "tokenizer_info", unbounded)
        yield


@pytest.fixture(scope="module", params=["thin", pytest.param("whole", marks=pytest.mark.slow)])
def vocabularies(request):
    """For a module in which ids do not matter. In the quick suite, `folders.model` gives thin vocabularies,
    whose masks cost far less. The slow suite repeats the module on whole ones."""
    from tests.support.thinning import thinned

    with pytest.MonkeyPatch.context() as patch:
        if request.param == "thin":
            patch.setattr("tests.support.folders.model", partial(thinned, markup=True))
        yield


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"
