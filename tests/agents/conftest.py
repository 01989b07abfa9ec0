import os
import socket

import pytest

from tests.agents.desk import desk_with_server


@pytest.fixture(autouse=True)
def no_way_out():
    """Left to their defaults, the agents call their makers."""
    if "INSTALLED_AGENTS" not in os.environ:
        pytest.skip("only `make test-agents` runs the real agents")
    assert [name for _, name in socket.if_nameindex()] == ["lo"]


@pytest.fixture
def context():
    return 32_768


@pytest.fixture
def sees():
    return False


@pytest.fixture
def desk(no_way_out, tmp_path, context, sees):
    with desk_with_server(tmp_path, context, sees) as desk:
        yield desk
