import asyncio

import pytest

from tests.support.scripted import ScriptedEngine
from tests.support.serving import live, scripted_service


class Server:
    """K3 on a loopback port. Each test gives the engine its own scripts."""

    def __init__(self, service, url):
        self.service, self.url = service, url

    def play(self, *scripts, engine=ScriptedEngine):
        fresh = engine(self.service.model.vocabulary, *scripts)
        asyncio.run(fresh.start())
        self.service.engine = fresh


@pytest.fixture(scope="module")
def server():
    service = scripted_service("kimi_k3")
    with live(service) as url:
        yield Server(service, url)
