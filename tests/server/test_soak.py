"""A crowd of clients leaves no objects behind. `python -m benchmarks.soak` watches resident memory too."""

import pytest

from tests.server.crowd import CLIENTS
from tests.server.soak import soak
from tests.support import serving

pytestmark = pytest.mark.slow

SPARE_OBJECTS = 80
"""The response store holds a few entries more or fewer, depending on the order in which replies ended."""

# Two pools keep as much as they ever needed at once, which depends on the machine's load: the threads, and
# the embedded engine's slots of keys and values. A client takes two threads at most.
MOST_NEW_THREADS = 2 * CLIENTS
MOST_NEW_SLOTS = 32
OBJECTS_PER_THREAD_OR_SLOT = 35
"""A thread is 23 objects in Python 3.11, and a slot of the 135M model 32."""


@pytest.mark.timeout(1800)
@pytest.mark.parametrize(
    ("make_service", "requests"),
    [(serving.noise_service, 1000), (serving.embedded_service, 100)],
    ids=["noise", "135M"],
)
def test_a_soak_leaves_nothing_behind(make_service, requests):
    result = soak(make_service, requests)

    assert result.outcomes["refused"] == result.outcomes["hung up"] == 2 * requests // 5
    assert result.outcomes["valid"] > requests
    assert {key[2] for key in result.metrics if key[0] == "requests_total"} == {"200", "400", "499"}
    assert result.metrics["running_generations",] == result.metrics["queued_generations",] == 0
    assert result.after.warnings == []
    grown = result.after.objects - result.before.objects
    assert grown["Thread"] <= MOST_NEW_THREADS
    assert grown["Slot"] <= MOST_NEW_SLOTS
    pooled = (grown["Thread"] + grown["Slot"]) * OBJECTS_PER_THREAD_OR_SLOT
    assert grown.total() - pooled < SPARE_OBJECTS, grown
