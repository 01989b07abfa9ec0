"""turnrail and `llama-server` from one build of llama.cpp, on the same file and threads."""

import os
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx

from tests.support import llama_build
from tests.support.command import serving

CLIENTS = 8
THREADS = os.cpu_count()


@dataclass
class Contender:
    http: httpx.Client
    process: subprocess.Popen

    def post(self, route, body):
        return self.http.post(route, json=body).raise_for_status().json()

    def chat(self, body):
        return self.post("/v1/chat/completions", body | {"temperature": 0})

    @property
    def peak_megabytes(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


class Turnrail(Contender):
    def read_prompt(self, body):
        """With no grammar, so nothing of the reply is compiled or learnt."""
        prompt = self.post("/v1/chat/completions/render", body)["token_ids"]
        self.post("/v1/completions", {"prompt": prompt, "max_tokens": 1})


class LlamaServer(Contender):
    def read_prompt(self, body):
        prompt = self.post("/apply-template", body)["prompt"]
        self.post("/completion", {"prompt": prompt, "n_predict": 1})


@contextmanager
def turnrail(file, threads=THREADS):
    with serving("--model", file, "--device", "cpu", env={"OMP_NUM_THREADS": str(threads)}) as server:
        server.ready()
        with server.client() as http:
            yield Turnrail(http, server.process)


@contextmanager
def llama_server(file, threads=THREADS):
    """With its defaults, but for a slot for each client. Like ours, the slots share one context's cache."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [llama_build.server(), "--model", file, "--threads", str(threads), "--offline"]
    command += ["--device", "none", "--parallel", str(CLIENTS), "--kv-unified"]
    command += ["--host", "127.0.0.1", "--port", str(port)]
    with (
        subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=600, trust_env=False) as http,
    ):
        try:
            while not _healthy(http):
                assert process.poll() is None, "llama-server did not start"
                time.sleep(0.2)
            yield LlamaServer(http, process)
        finally:
            process.terminate()


def _healthy(http):
    with suppress(httpx.TransportError):
        return http.get("/health").is_success
    return False
