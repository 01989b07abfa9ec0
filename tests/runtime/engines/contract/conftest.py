"""One engine at a time, with a turnrail server in front of it for each format that its weights can speak."""

from contextlib import ExitStack
from dataclasses import dataclass

import psutil
import pytest
from openai import OpenAI

from tests.runtime.engines.contract.processes import KEY, EngineProcess
from tests.support import folders
from tests.support.serving import live
from turnrail.chat import Caps
from turnrail.model.loading import load_model
from turnrail.runtime.engines.embedded.engine import EmbeddedEngine
from turnrail.runtime.engines.remote.engine import RemoteEngine
from turnrail.runtime.service import Service

# These engines write a few tokens a second, and the model would use up any preamble that it is allowed.
CAPS = Caps(preamble_tokens=8, whitespace=2)
BACKENDS = {
    "embedded": None,
    "vllm-python": ("vllm", "0"),
    "vllm-rust": ("vllm", "1"),
    "sglang": ("sglang", "0"),
}


@dataclass
class Front:
    client: OpenAI
    service: Service
    url: str


@dataclass
class Backend:
    process: EngineProcess | None
    """None for the embedded engine."""
    fronts: dict[str, Front]


@pytest.fixture(scope="session", params=BACKENDS)
def backend(request, tmp_path_factory):
    models = {"smollm2": folders.model("smollm2"), "kimi_k3": load_model(folders.k3_on_smol(), "kimi_k3")}
    with ExitStack() as stack:
        process = None
        if BACKENDS[request.param]:
            if any(stats.isup for name, stats in psutil.net_if_stats().items() if name != "lo"):
                pytest.fail(
                    "Real engines may see no network but loopback: use tests/runtime/engines/contract/run.sh"
                )
            kind, rust = BACKENDS[request.param]
            log = tmp_path_factory.mktemp(request.param) / "engine.log"
            # The renamed tokens are spare in SmolLM2's own format, so one engine serves both models.
            process = EngineProcess(kind, folders.k3_on_smol(), log, VLLM_USE_RUST_FRONTEND=rust)
            stack.callback(process.kill)
            process.start()

        fronts = {}
        for name, model in models.items():
            engine = (
                RemoteEngine(process.kind, process.url, model, api_key=KEY)
                if process
                else EmbeddedEngine(model)
            )
            service = Service(model, engine, name="m", caps=CAPS)
            url = stack.enter_context(live(service))
            client = stack.enter_context(OpenAI(base_url=f"{url}/v1", api_key="none", max_retries=0))
            fronts[name] = Front(client, service, url)
        yield Backend(process, fronts)


@pytest.fixture(params=["smollm2", "kimi_k3"])
def front(request, backend):
    return backend.fronts[request.param]


@pytest.fixture
def smol(backend):
    return backend.fronts["smollm2"]


@pytest.fixture
def k3(backend):
    return backend.fronts["kimi_k3"]


@pytest.fixture
def process(backend):
    return backend.process or pytest.skip("the embedded engine has no process of its own")
