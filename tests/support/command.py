"""The `turnrail` command, in this process or as a server in another."""

import logging
import os
import re
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager

import httpx
from click.testing import CliRunner

from turnrail.cli import main

MODULE = (sys.executable, "-m", "turnrail")


def turnrail(*arguments, **options):
    """click's result, with `exit_code`, `stdout` and `stderr`. An exception that escapes fails the test."""
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False, **options)
    finally:
        logging.getLogger("turnrail").setLevel(logging.NOTSET)
        for number, handler in handlers.items():
            signal.signal(number, handler)


class Server:
    def __init__(self, process):
        self.process = process
        self.output = ""
        """Both streams so far."""
        self._ended = False
        self._news = threading.Condition()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    @property
    def url(self):
        return self.said(r"Listening on (\S+)\. ")[1]

    def said(self, pattern):
        """Wait for the output to match."""
        with self._news:
            self._news.wait_for(lambda: self._ended or re.search(pattern, self.output), timeout=300)
        found = re.search(pattern, self.output)
        assert found, f"{pattern!r} is not in:\n{self.output}"
        return found

    def ready(self):
        """Wait until it serves, and return the request that it offers for pasting."""
        return self.said(r"(?s)\ncurl .*\n}'\n")[0]

    def client(self, **options):
        return httpx.Client(base_url=self.url, timeout=300, trust_env=False, **options)

    def wait(self):
        """Its exit status, once it and its workers have closed their output."""
        self._reader.join(300)
        assert self._ended, self.output
        return self.process.wait()

    def _read(self):
        for line in self.process.stdout:
            with self._news:
                self.output += line
                self._news.notify_all()
        with self._news:
            self._ended = True
            self._news.notify_all()


@contextmanager
def serving(*arguments, command=MODULE, env=None, cwd=None):
    """`turnrail serve` on a free loopback port."""
    with subprocess.Popen(
        [*command, "serve", "--port", "0", *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        env=os.environ | (env or {}),
        cwd=cwd,
    ) as process:
        server = Server(process)
        try:
            yield server
        finally:
            process.terminate()
            try:
                server.wait()
            finally:
                process.kill()


def pasted(request, **env):
    """What the shell prints for a request that the server offered."""
    env = os.environ | {"NO_PROXY": "*", "no_proxy": "*"} | env
    return subprocess.run(["sh", "-c", request], env=env, capture_output=True, text=True, check=True).stdout
