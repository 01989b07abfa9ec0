"""Prometheus metrics. With `PROMETHEUS_MULTIPROC_DIR` set, they add up over worker processes."""

import os

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

from turnrail.chat import Finished

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300)
_RATES = (1, 2.5, 5, 10, 25, 50, 100, 250, 500, 1000, 5000)


class Metrics:
    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        self.requests = self._counter("requests", "Requests answered", "route", "status")
        self.refusals = self._counter("refusals", "Requests refused before any generation", "cause")
        self.failures = self._counter("failures", "Requests that failed, in mid-stream too", "cause")
        self.request_seconds = self._histogram("request_seconds", "Time to a reply's last byte", "route")
        self.first_token_seconds = self._histogram(
            "time_to_first_token_seconds", "Time from a request's arrival to the engine's first tokens"
        )
        self.compile_seconds = self._histogram("compile_seconds", "Time to compile a new grammar")
        self.grammar_cache = self._counter("grammar_cache", "Look-ups of a compiled grammar", "result")
        self.queued = self._gauge("queued_generations", "Generations that wait for their first token")
        self.running = self._gauge("running_generations", "Generations that are writing")
        self._finished = self._counter("generations", "Generations that ran to their end", "finish_reason")
        self._prompt = self._counter("prompt_tokens", "Prompt tokens")
        self._cached = self._counter("cached_tokens", "Prompt tokens that the engine reused")
        self._generated = self._counter("generated_tokens", "Generated tokens")
        self._reasoning = self._counter("reasoning_tokens", "Generated tokens spent on reasoning")
        self._forced = self._counter("forced_tokens", "Generated tokens that the grammar forced")
        self._resamples = self._counter("resamples", "New attempts at a value that failed the final check")
        self._rate = self._histogram("tokens_per_second", "Speed of one generation", buckets=_RATES)

    def observe_compile(self, seconds: float | None) -> None:
        self.grammar_cache.labels("hit" if seconds is None else "miss").inc()
        if seconds is not None:
            self.compile_seconds.observe(seconds)

    def observe_finish(self, finished: Finished, seconds_writing: float) -> None:
        usage = finished.usage
        self._finished.labels(finished.reason).inc()
        self._prompt.inc(usage.prompt_tokens)
        self._cached.inc(usage.cached_tokens)
        self._generated.inc(usage.completion_tokens)
        self._reasoning.inc(usage.reasoning_tokens)
        self._forced.inc(finished.forced_tokens)
        self._resamples.inc(finished.resamples)
        if usage.completion_tokens > 1 and seconds_writing > 0:
            self._rate.observe((usage.completion_tokens - 1) / seconds_writing)

    def exposition(self) -> bytes:
        if "PROMETHEUS_MULTIPROC_DIR" not in os.environ:
            return generate_latest(self._registry)
        workers = CollectorRegistry()
        MultiProcessCollector(workers)  # type: ignore[no-untyped-call]
        return generate_latest(workers)

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(f"turnrail_{name}", meaning, labels, registry=self._registry)

    def _gauge(self, name: str, meaning: str) -> Gauge:
        return Gauge(f"turnrail_{name}", meaning, registry=self._registry, multiprocess_mode="livesum")

    def _histogram(
        self, name: str, meaning: str, *labels: str, buckets: tuple[float, ...] = _SECONDS
    ) -> Histogram:
        return Histogram(f"turnrail_{name}", meaning, labels, registry=self._registry, buckets=buckets)
