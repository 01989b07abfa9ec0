import pytest

from tests.support.agents import Rig, k3_turn
from tests.support.serving import client, scripted_service


@pytest.fixture(scope="module")
def app_rig():
    service = scripted_service("kimi_k3")
    with client(service) as http:
        yield Rig(service, http)


@pytest.fixture
def rig(app_rig):
    app_rig.play(k3_turn(text="Aye."))
    return app_rig
