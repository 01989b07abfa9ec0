import logging
import os
import subprocess
import sys

from tests.protocols.chat.bodies import CHAT, HELLO, TIDE
from tests.server.puppet import samples
from tests.support import serving
from turnrail.server.metrics import Metrics


def test_metrics_and_log_lines_agree_with_the_replies(caplog):
    caplog.set_level(logging.INFO, "turnrail.server")
    body = {"messages": HELLO, "tools": [TIDE], "tool_choice": "required", "seed": 1, "trace": True}
    with serving.client(serving.noise_service("smollm2")) as http:
        replies = [http.post(CHAT, json=body) for _ in range(2)]
        http.post(CHAT, json=body | {"tool_choice": {"type": "function", "function": {"name": "Oban"}}})
        http.get("/Oban")
        counts = samples(http.get("/metrics").text)
    usage = replies[0].json()["usage"]
    forced = sum(token["forced"] for token in replies[0].json()["choices"][0]["trace"])
    expected = {
        ("requests_total", CHAT, "200"): 2,
        ("requests_total", CHAT, "400"): 1,
        ("requests_total", "unknown", "404"): 1,
        ("refusals_total", "invalid_value"): 1,
        ("generations_total", "tool_calls"): 2,
        ("grammar_cache_total", "miss"): 1,
        ("grammar_cache_total", "hit"): 1,
        ("compile_seconds_count",): 1,
        ("time_to_first_token_seconds_count",): 2,
        ("tokens_per_second_count",): 2,
        ("prompt_tokens_total",): 2 * usage["prompt_tokens"],
        ("generated_tokens_total",): 2 * usage["completion_tokens"],
        ("forced_tokens_total",): 2 * forced,
        ("resamples_total",): 0,
        ("running_generations",): 0,
    }
    assert {key: counts[key] for key in expected} == expected

    lines = [record.message for record in caplog.records if record.name == "turnrail.server"]
    assert len(lines) == 4
    assert not any("Oban" in line for line in lines)
    facts = dict(fact.split("=") for fact in lines[0].split())
    assert (
        facts["id"] == replies[0].headers["x-request-id"] == replies[0].json()["id"].removeprefix("chatcmpl-")
    )
    assert (facts["status"], facts["generated"]) == ("200", str(usage["completion_tokens"]))


def test_metrics_add_up_over_worker_processes(tmp_path, monkeypatch):
    monkeypatch.setenv("PROMETHEUS_MULTIPROC_DIR", str(tmp_path))
    worker = (
        "from turnrail.server.metrics import Metrics;"
        "metrics = Metrics(); metrics.observe_compile(0.5); metrics.queued.inc()"
    )
    for _ in range(2):
        subprocess.run([sys.executable, "-c", worker], env=os.environ, check=True)
    counts = samples(Metrics().exposition().decode())
    assert (counts["grammar_cache_total", "miss"], counts["compile_seconds_sum",]) == (2, 1.0)
    assert counts["queued_generations",] == 2
