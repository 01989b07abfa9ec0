"""The released vLLM and SGLang, running on the CPU as `run.sh` installed them."""

import os
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import httpx
import psutil
from prometheus_client.parser import text_string_to_metric_families

HERE = Path(__file__).parent
INSTALLED = HERE.parents[3] / ".cache" / "engines"
KEY = "engine-key"
_START_SECONDS = 540

# Each runs its own reasoning parser, which must not hold our grammar back.
K3_FLAGS = {
    "vllm": ["--reasoning-parser", "kimi_k3", "--tool-call-parser", "kimi_k3", "--enable-auto-tool-choice"],
    "sglang": ["--reasoning-parser", "kimi_k3", "--incremental-streaming-output", "--enable-metrics"],
}


class EngineProcess:
    def __init__(self, kind, folder, log, flags, **environment):
        if any(stats.isup for name, stats in psutil.net_if_stats().items() if name != "lo"):
            raise RuntimeError(f"Real engines may see no network but loopback: use {HERE / 'run.sh'}")
        self.kind, self._flags = kind, ["--api-key", KEY, *flags]
        self._folder, self._log, self._environment = folder, log, environment
        # Below the ephemeral ports, so that nothing takes it between a death and a restart.
        self._port = next(port for port in range(18400, 19000, 10) if _is_free(port) and _is_free(port + 1))
        self.url = f"http://127.0.0.1:{self._port}"
        self._process = None

    def start(self):
        """Return once it serves."""
        # The engines put Unix sockets here, whose paths must be short.
        self._scratch = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        script = HERE / f"{self.kind}-cpu" / "start.sh"
        with self._log.open("a") as log:
            self._process = subprocess.Popen(
                ["sh", script, INSTALLED / self.kind, self._folder, str(self._port), *self._flags],
                env=os.environ | self._environment | {"TMPDIR": self._scratch.name},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        deadline = time.monotonic() + _START_SECONDS
        while self._process.poll() is None and time.monotonic() < deadline:
            with suppress(httpx.TransportError):
                if self._get("/health" if self.kind == "vllm" else "/ready").is_success:
                    return
            time.sleep(0.5)
        self.kill()
        raise RuntimeError(f"{self.kind} did not start:\n{self._log.read_text(errors='replace')[-6000:]}")

    def kill(self):
        """End it and its workers without warning, as a failed machine would."""
        if self._process is None:
            return
        workers = []
        with suppress(psutil.NoSuchProcess):
            workers = psutil.Process(self._process.pid).children(recursive=True)
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        for worker in workers:  # vLLM's Rust frontend gives its engine a group of its own.
            with suppress(psutil.NoSuchProcess):
                worker.kill()
        self._process.wait()
        self._process = None
        self._scratch.cleanup()

    @property
    def active(self):
        """The requests that it is generating for, by its own count."""
        if self.kind == "sglang":
            return sum(load["num_running_reqs"] for load in self._get("/v1/loads").json()["loads"])
        return self._metric("vllm:num_requests_running")

    @property
    def generated(self):
        """The tokens that it has generated since it started, by its own count."""
        if self.kind == "sglang":
            return self._metric("sglang:realtime_tokens_total", mode="decode")
        return self._metric("vllm:generation_tokens_total")

    def _metric(self, name, **labels):
        families = text_string_to_metric_families(self._get("/metrics").text)
        return sum(
            sample.value
            for family in families
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        )

    def _get(self, path):
        return httpx.get(
            self.url + path, headers={"authorization": f"Bearer {KEY}"}, timeout=60, trust_env=False
        )


def _is_free(port):
    with suppress(OSError), socket.create_server(("127.0.0.1", port)):
        return True
    return False
