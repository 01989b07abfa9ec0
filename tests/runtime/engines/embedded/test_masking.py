import os
import sys
import threading

import pytest

from turnrail.runtime.engines.embedded import masking
from turnrail.runtime.engines.embedded.masking import Masking


@pytest.mark.skipif(sys.platform != "linux" or os.nice(0) > 9, reason="needs a lower priority for one thread")
def test_a_job_gives_way_for_a_few_calls_after_a_late_one(monkeypatch):
    release, ended, niceness = threading.Event(), threading.Event(), []
    calls = Masking(others_wait=lambda: True, wake=ended.set)
    calls.run(lambda: release.wait() and os.nice(0), niceness.append)
    release.set()
    assert ended.wait(60) and calls.collect()

    monkeypatch.setattr(masking, "WAIT_SECONDS", 60)
    for _ in range(masking.LOW_PRIORITY_CALLS + 1):
        calls.run(lambda: os.nice(0), niceness.append)
    assert [each - os.nice(0) for each in niceness] == [0, *[10] * masking.LOW_PRIORITY_CALLS, 0]
