"""Calling a function in a process of its own.

llama.cpp meets some damage in a file with a failed assertion, which ends the process. So whatever reads a
file for the first time runs here, where that costs only a child.
"""

import os
import pickle
import re
import signal
import subprocess
import sys
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")

_ASSERTION = re.compile(r"\.(?:c|cpp|h):\d+: (.+)|what\(\): +(.+)")


class Crashed(Exception):
    """The process died. The message is its last words."""


def call_apart(function: Callable[..., T], *arguments: Any) -> T:
    """Returns or raises what the function does. It, its arguments and its outcome must pickle."""
    # Without the variable, a failed assertion starts a debugger.
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "GGML_NO_BACKTRACE": "1"}
    child = subprocess.run(
        [sys.executable, "-P", "-m", __name__],
        input=pickle.dumps((function, arguments)),
        capture_output=True,
        env=environment,
        check=False,
    )
    if child.returncode:
        raise Crashed(_last_words(child.stderr.decode(errors="replace"), child.returncode))
    outcome: T | Exception = pickle.loads(child.stdout)
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def _last_words(errors: str, status: int) -> str:
    if assertion := _ASSERTION.search(errors):
        return (assertion[1] or assertion[2]).strip()
    if status < 0:
        return signal.strsignal(-status) or f"signal {-status}"
    return errors.strip().rpartition("\n")[2] or f"status {status}"


def _serve_call() -> None:
    # Native code may print, and that must not end up in the answer.
    answer = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    try:
        function, arguments = pickle.load(sys.stdin.buffer)
        outcome = function(*arguments)
    except Exception as error:
        outcome = error
    with answer:
        pickle.dump(outcome, answer)


if __name__ == "__main__":
    _serve_call()
