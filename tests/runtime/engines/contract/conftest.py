"""One engine at a time, with a turnrail server in front of it for each format that its weights can speak."""

from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import product

import pytest
from openai import OpenAI

from tests.runtime.engines.contract.processes import K3_FLAGS, KEY, EngineProcess
from tests.support import folders, ggufs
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
GGUFS = {
    **{
        f"{name}-{quant}": partial(ggufs.real, name, quant)
        for name, quant in product(ggufs.HUB_NAMES, ("Q8_0", "Q4_K_M"))
    },
    "random-hybrid": partial(ggufs.tiny, "hybrid"),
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
    trained: bool


def models_for(backend):
    if backend in GGUFS:
        file = GGUFS[backend]()
        return {"own": load_model(file), "kimi_k3": load_model(ggufs.with_k3_markers(file), "kimi_k3")}
    return {"own": folders.model("smollm2"), "kimi_k3": load_model(folders.k3_on_smol(), "kimi_k3")}


@pytest.fixture(
    scope="session",
    params=[
        *BACKENDS,
        *(pytest.param(name, marks=[pytest.mark.gguf, pytest.mark.xdist_group(name)]) for name in GGUFS),
    ],
)
def backend(request, tmp_path_factory):
    models = models_for(request.param)
    with ExitStack() as stack:
        process = None
        if BACKENDS.get(request.param):
            kind, rust = BACKENDS[request.param]
            log = tmp_path_factory.mktemp(request.param) / "engine.log"
            # The renamed tokens are spare in SmolLM2's own format, so one engine serves both models.
            process = EngineProcess(
                kind, folders.k3_on_smol(), log, K3_FLAGS[kind], VLLM_USE_RUST_FRONTEND=rust
            )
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
        yield Backend(process, fronts, trained=not request.param.startswith("random"))


@pytest.fixture(params=["own", "kimi_k3"])
def front(request, backend):
    return backend.fronts[request.param]


@pytest.fixture
def own(backend):
    """The front with the model's own format."""
    return backend.fronts["own"]


@pytest.fixture
def trained(backend, own):
    return own if backend.trained else pytest.skip("random weights have no right answer")


@pytest.fixture
def k3(backend):
    return backend.fronts["kimi_k3"]


@pytest.fixture
def process(backend):
    return backend.process or pytest.skip("the embedded engine has no process of its own")
