"""Compiling structural tags for one vocabulary, so that no grammar can hurt the server."""

import math
import os
import subprocess
import sys
import threading
import time
from collections import OrderedDict
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from hashlib import blake2b

import orjson
import xgrammar
from cachetools import TTLCache

from turnrail.cancellation import Cancelled, checkpoint
from turnrail.chat import ChatError, Refusal
from turnrail.grammar.matcher import Constraint, tokenizer_info
from turnrail.runtime import trial
from turnrail.vocabulary import Vocabulary

_TOO_COSTLY = "The schemas take too much time or memory to compile: send fewer or simpler ones"
_MEASURE_EVERY_SECONDS = 1.0
_TRIAL_WAIT_SECONDS = 2.0
_WALL_FACTOR = 8
"""A trial may take this many times its processor time on the clock, before the machine counts as busy."""
_POLL_SECONDS = 0.1


@dataclass(frozen=True, slots=True)
class CompileLimits:
    seconds: float = 4.0
    """CPU time for one compile."""
    memory: int = 2 << 30
    """Address space for one compile."""
    trials: int = max(2, min(8, (os.cpu_count() or 1) // 2))
    """Risky compiles at one time. The threads that wait for them are lost to other requests."""
    cache_bytes: int = 512 << 20
    """Half for compiled grammars, and half for the masks that xgrammar shares between them."""


class Compiler:
    """Every method blocks, and may be called from any thread."""

    def __init__(
        self,
        vocabulary: Vocabulary,
        stop_ids: tuple[int, ...],
        *,
        shielded: bool,
        limits: CompileLimits = CompileLimits(),
    ) -> None:
        self._vocabulary_size = len(vocabulary)
        self._limits = limits
        self._compiler = xgrammar.GrammarCompiler(
            tokenizer_info(vocabulary, stop_ids, shielded=shielded),
            max_threads=1,
            cache_limit_bytes=limits.cache_bytes // 2,
            enable_dynamic_compilation=True,
        )
        self._lock = threading.Lock()
        self._cache = _Cache(limits.cache_bytes // 2)
        self._running: dict[str, Future[Constraint]] = {}
        self._too_costly: TTLCache[bytes, bool] = TTLCache(maxsize=1024, ttl=600)
        self._slots = threading.Semaphore(limits.trials)
        self._trials: set[subprocess.Popen[bytes]] = set()

    def cached(self, tag: str) -> Constraint | None:
        with self._lock:
            return self._cache.get(tag)

    def compile(self, tag: str, param: str) -> Constraint:
        """A refusal names `param`. Callers with the same tag share one compile."""
        checkpoint()
        mine: Future[Constraint] = Future()
        with self._lock:
            if constraint := self._cache.get(tag):
                return constraint
            shared = self._running.setdefault(tag, mine)
        if shared is mine:
            try:
                mine.set_result(self._compile(tag))
            except BaseException as error:
                mine.set_exception(error)
            with self._lock:
                del self._running[tag]
                if not mine.exception():
                    self._cache.add(mine.result())
        try:
            return shared.result()
        except Cancelled:
            # The caller that began this compile has left. One that is still wanted begins it again.
            return self.compile(tag, param)
        except Refusal as refusal:
            raise Refusal(refusal.message, param, code=refusal.code, status=refusal.status) from None

    def close(self) -> None:
        with self._lock:
            self._cache.clear()
            for process in self._trials:
                process.kill()
        self._compiler.clear_cache()

    def _compile(self, tag: str) -> Constraint:
        seconds = trial.worst_seconds(orjson.loads(tag)["format"]["grammar"])
        if seconds == math.inf:
            raise Refusal(_TOO_COSTLY)
        if seconds > trial.RISKY_SECONDS:
            self._pass_trial(tag.encode())
        try:
            return Constraint(tag, self._compiler.compile_structural_tag(tag), self._vocabulary_size)
        except RuntimeError as error:
            raise Refusal(f"The grammar does not compile: {str(error).strip()[-300:]}") from error

    def _pass_trial(self, tag: bytes) -> None:
        key = blake2b(tag).digest()
        with self._lock:
            if key in self._too_costly:
                raise Refusal(_TOO_COSTLY)
        if not self._slots.acquire(timeout=_TRIAL_WAIT_SECONDS):
            raise _busy()
        try:
            survived = self._survives(tag)
        finally:
            self._slots.release()
        if not survived:
            with self._lock:
                self._too_costly[key] = True
            raise Refusal(_TOO_COSTLY)

    def _survives(self, tag: bytes) -> bool:
        limits = self._limits
        # -P keeps this package's modules from shadowing the standard library's.
        arguments = [str(self._vocabulary_size), str(limits.seconds), str(limits.memory)]
        command = [sys.executable, "-P", trial.__file__, *arguments]
        pipe = subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe) as process:
            with self._lock:
                self._trials.add(process)
            try:
                output, errors = _await_trial(process, tag, max(limits.seconds * _WALL_FACTOR, 30))
            finally:
                with self._lock:
                    self._trials.remove(process)
        if not output.startswith(b"ready"):
            raise RuntimeError(f"the trial compiler did not start: {errors.decode(errors='replace')[-1000:]}")
        return output.split() == [b"ready", b"done"]


def _await_trial(process: "subprocess.Popen[bytes]", tag: bytes, seconds: float) -> tuple[bytes, bytes]:
    """Send the tag, and return the process's standard output and standard error."""
    with ThreadPoolExecutor(1, "trial") as thread:
        reply, deadline = thread.submit(process.communicate, tag), time.monotonic() + seconds
        try:
            while not wait([reply], _POLL_SECONDS).done:
                checkpoint()
                if time.monotonic() > deadline:
                    raise _busy()
            return reply.result()
        finally:
            process.kill()


def _busy() -> ChatError:
    return ChatError(
        "The server is busy compiling other large schemas: retry", status=503, code="server_busy"
    )


class _Cache:
    """The constraints last used. Each grows with use, so all are measured again now and then."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._constraints: OrderedDict[str, Constraint] = OrderedDict()
        self._bytes = 0
        self._measured = time.monotonic()

    def get(self, tag: str) -> Constraint | None:
        if time.monotonic() - self._measured >= _MEASURE_EVERY_SECONDS:
            self._trim()
        if constraint := self._constraints.get(tag):
            self._constraints.move_to_end(tag)
        return constraint

    def add(self, constraint: Constraint) -> None:
        self._constraints[constraint.tag] = constraint
        self._bytes += _bytes(constraint)
        if self._bytes > self._max_bytes:
            self._trim()

    def clear(self) -> None:
        self._constraints.clear()
        self._bytes = 0

    def _trim(self) -> None:
        sizes = {tag: _bytes(constraint) for tag, constraint in self._constraints.items()}
        self._bytes, self._measured = sum(sizes.values()), time.monotonic()
        for tag, size in sizes.items():
            if self._bytes <= self._max_bytes:
                break
            del self._constraints[tag]
            self._bytes -= size


def _bytes(constraint: Constraint) -> int:
    # xgrammar counts about half of what a grammar takes from the heap.
    return 2 * int(constraint.compiled.memory_size_bytes) + sys.getsizeof(constraint.tag)
