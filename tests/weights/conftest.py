"""A launched server with real weights. `make test-weights` runs these tests on a larger model than CI's."""

import httpx
import openai
import pytest

from tests.support.command import serving

GRANITE = "ibm-granite/granite-4.0-350m"


def pytest_addoption(parser):
    parser.addoption("--model", default=GRANITE, help="the model that tests/weights serves")
    parser.addoption(
        "--port", type=int, help="for tests/weights: use the server on this loopback port instead"
    )


@pytest.fixture(scope="session")
def url(pytestconfig):
    if port := pytestconfig.getoption("port"):
        yield f"http://127.0.0.1:{port}"
        return
    with serving("--model", pytestconfig.getoption("model")) as server:
        server.ready()
        yield server.url


@pytest.fixture(scope="session")
def http(url):
    with httpx.Client(base_url=url, trust_env=False, timeout=None) as http:
        yield http


@pytest.fixture(scope="session")
def client(url, http):
    return openai.OpenAI(base_url=f"{url}/v1", api_key="none", max_retries=0, timeout=None, http_client=http)
