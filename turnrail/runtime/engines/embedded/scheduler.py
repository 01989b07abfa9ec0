"""The step loop. Jobs join and leave between passes. One thread owns everything here but `submit`.

Say a pass reads a `chunk` of 48 tokens, and costs the same up to the next multiple of a `tile` of 6. Job A is
generating when job B arrives with a prompt of 67 tokens:

    pass 1    A: its last token                      B: 47 tokens
    pass 2    A: its last token and a draft of 3     B: the other 20, and the logits for its first choice
"""

import logging
import threading
from collections import deque
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from turnrail.chat import ChatError, EngineFault
from turnrail.runtime.engines.base import Job
from turnrail.runtime.engines.embedded.backend import Room
from turnrail.runtime.engines.embedded.draft_history import HistoryBySalt
from turnrail.runtime.engines.embedded.draft_length import PlannedPass
from turnrail.runtime.engines.embedded.generation import Generation
from turnrail.runtime.engines.embedded.job_images import JobImages
from turnrail.runtime.engines.embedded.masking import Masking
from turnrail.runtime.engines.embedded.network import Feed, Logits, Network
from turnrail.runtime.engines.embedded.outbox import Outbox
from turnrail.runtime.engines.embedded.slots import Slot, Slots, shared_length
from turnrail.vocabulary import Vocabulary

logger = logging.getLogger(__name__)

_WORTH_SHARING = 32
"""A shared prefix of so many tokens is worth waiting for while another job reads it, or a checkpoint."""
_CHECKPOINT_MARGIN = 16
"""A checkpoint stops so many tokens short of a prompt's end, which templates rewrite in the next turn."""


@dataclass(eq=False, slots=True)
class _Task:
    generation: Generation
    outbox: Outbox
    cache_salt: str | None
    images: JobImages | None
    cached_tokens: int | None = None
    checkpoints: list[int] = field(default_factory=list)
    """For a network that cannot rewind: the positions at which to keep a copy for later jobs."""
    stalled: bool = False
    """Set aside until its reader has caught up."""


class Scheduler:
    def __init__(
        self, network: Network[Any], room: Room, vocabulary: Vocabulary, *, max_batch: int, drafts: bool
    ) -> None:
        self._network = network
        self._vocabulary = vocabulary
        self._max_batch = max_batch
        self._histories = HistoryBySalt(vocabulary) if drafts and network.rewinds else None
        self.slots = Slots(network, room, max_batch)
        self.passes = 0
        self._arrivals: deque[tuple[Job, JobImages | None, Outbox]] = deque()
        self._tasks: list[_Task] = []
        """Oldest first, running or not."""
        self._running: dict[_Task, Slot] = {}
        self._unfinished: set[Outbox] = set()
        self._wake = threading.Event()
        self._stopping = False

    @property
    def active(self) -> int:
        return len(self._unfinished)

    def submit(self, job: Job, images: JobImages | None = None) -> Outbox:
        """Called on the event loop that will read the steps."""
        outbox = Outbox(self._wake)
        self._unfinished.add(outbox)
        self._arrivals.append((job, images, outbox))
        self._wake.set()
        return outbox

    def stop(self) -> None:
        self._stopping = True
        self._wake.set()

    def run(self) -> None:
        try:
            while not self._stopping:
                self._wake.clear()
                if not self._step() and not self._stopping:
                    self._wake.wait()
        finally:
            for task in self._tasks:
                task.generation.masking.cancel()
            while self._unfinished:
                self._unfinished.pop().put(EngineFault("The engine has stopped", status=503))

    def _step(self) -> bool:
        """Returns whether there was work."""
        self._receive()
        self._check_readers()
        self._collect_late_masks()
        if self._network.switches:
            self._restart_switched()
        self._make_room()
        self._admit()
        self._collect_images()
        if not self._able_to_read():
            return False
        feeds = self._plan()
        if self._network.batches and len(feeds) > 1:
            self._run_together(feeds)
        else:
            self._run_apart(feeds)
        return True

    def _receive(self) -> None:
        while self._arrivals:
            job, images, outbox = self._arrivals.popleft()
            history = self._histories[job.cache_salt] if self._histories and job.constraint else None
            masking = Masking(partial(self._others_wait, outbox), self._wake.set)
            try:
                generation = Generation(job, self._vocabulary, history, masking)
            except Exception as error:
                self._unfinished.discard(outbox)
                outbox.put(_fault(error))
                continue
            task = _Task(generation, outbox, job.cache_salt, images)
            self._tasks.append(task)
            if task.generation.done:
                self._report(task)

    def _others_wait(self, outbox: Outbox) -> bool:
        """Whether the step loop has anything to do but wait for this job's masks."""
        return self._stopping or outbox.abandoned or self.active > 1

    def _collect_late_masks(self) -> None:
        for task in list(self._tasks):
            with self._isolated(task):
                if task.generation.masking.collect() and task.generation.done:
                    self._report(task)

    def _collect_images(self) -> None:
        for task, slot in list(self._running.items()):
            if task.images:
                with self._isolated(task):
                    task.images.look_ahead(len(slot.tokens), self._wake.set)

    def _check_readers(self) -> None:
        for task in list(self._tasks):
            if task.outbox.abandoned:
                self._end(task)
            elif task.outbox.full:
                task.stalled = True
                self._vacate(task)
            elif task.outbox.empty:
                task.stalled = False

    def _restart_switched(self) -> None:
        """A sequence that has passed one of the network's switches reads all its tokens again."""
        for task, slot in self._unblocked().items():
            if slot.scope != self._scope(task):
                self._vacate(task)

    def _make_room(self) -> None:
        """When memory runs out the youngest job gives way, and reads its tokens again later."""
        for task in [task for task in self._tasks if task in self._running]:
            with self._isolated(task):
                needed, ceiling = self._needed(task), task.generation.ceiling
                while task in self._running and not self.slots.grow(self._running[task], needed, ceiling):
                    self._vacate(max(self._running, key=self._tasks.index))

    def _admit(self) -> None:
        for task in [task for task in self._tasks if task not in self._running and not task.stalled]:
            if len(self._running) >= self._max_batch:
                return
            generation = task.generation
            if generation.masking.late:
                continue
            reusable, scope = generation.keys[: generation.first_row], self._scope(task)
            with self._isolated(task):
                if self._being_read(reusable, scope):
                    continue
                slot = self.slots.claim(reusable, scope, self._needed(task), generation.ceiling)
                if slot is None:
                    return
                self._running[task] = slot
                if task.cached_tokens is None:
                    task.cached_tokens = min(len(slot.tokens), generation.prompt_length)
                if not self._network.rewinds:
                    # The next prompt may well differ where this one does, such as after the tools.
                    fork, end = self.slots.fork_point(reusable, scope), self._shareable_end(task)
                    worthwhile = len(slot.tokens) + _WORTH_SHARING <= fork < end
                    task.checkpoints = [fork, end] if worthwhile else [end]

    def _being_read(self, tokens: Sequence[int], scope: Hashable) -> bool:
        """Whether a running job will soon have read more of these tokens than any slot holds now."""
        soon = 0
        for task, slot in self._unblocked().items():
            if slot.scope == scope and len(slot.tokens) < (end := self._shareable_end(task)):
                shared = shared_length(task.generation.keys[:end], tokens)
                if self._network.rewinds or shared == end:
                    soon = max(soon, shared)
        return soon >= _WORTH_SHARING and soon > self.slots.nearest(tokens, scope)[1]

    def _plan(self) -> dict[_Task, Feed[Any]]:
        """Every job that has its mask advances. Prompts share one chunk, and drafts get the spare rows."""
        feeds: dict[_Task, Feed[Any]] = {}
        slots = self._able_to_read()
        unread = {task: len(task.generation.tokens) - len(slot.tokens) for task, slot in slots.items()}
        budget = self._network.chunk
        for task in sorted(unread, key=unread.__getitem__):
            share = max(self._network.tile, budget // (len(unread) - len(feeds)))
            feeds[task] = self._feed(task, min(unread[task], share))
            budget -= len(feeds[task].token_ids)

        rows = sum(len(feed.token_ids) for feed in feeds.values())
        # The rows that are left in the last tile, and those beyond it that the network allows.
        spare = -rows % self._network.tile + self._network.lookahead
        for task, feed in feeds.items():
            if spare and len(feed.token_ids) == unread[task]:
                with self._isolated(task):
                    # Past a switch, the logits of this pass would be wrong.
                    rooms = [length - len(task.generation.tokens) for length in self._switches_ahead(task)]
                    planned = PlannedPass(partial(self._network.cost, depth=feed.start), rows, len(feeds))
                    guessed = task.generation.draft(min([spare, *rooms]), planned.least_chance(spare))
                    draft = planned.worth_checking(guessed)
                    token_ids = [*feed.token_ids, *draft]
                    feeds[task] = replace(feed, token_ids=token_ids, rows=feed.rows + len(draft))
                    rows, spare = rows + len(draft), spare - len(draft)
        unblocked = self._unblocked()  # A draft may have failed, or be late.
        return {task: feed for task, feed in feeds.items() if task in unblocked}

    def _unblocked(self) -> dict[_Task, Slot]:
        """The running jobs that are not waiting for a late mask."""
        return {task: slot for task, slot in self._running.items() if not task.generation.masking.late}

    def _able_to_read(self) -> dict[_Task, Slot]:
        """Of those, the jobs that are not waiting for an image either."""
        return {
            task: slot
            for task, slot in self._unblocked().items()
            if not (task.images and task.images.waits_at(len(slot.tokens)))
        }

    def _feed(self, task: _Task, count: int) -> Feed[Any]:
        slot, generation = self._running[task], task.generation
        start = len(slot.tokens)
        checkpoints = [position for position in task.checkpoints if position > start]
        end = min([start + count, *checkpoints, *self._switches_ahead(task)])
        end, image = task.images.cut(start, end) if task.images else (end, None)
        shift = task.images.shift(start) if task.images else 0
        token_ids = generation.tokens[start:end].tolist()
        rows = max(0, end - max(start, generation.first_row))
        return Feed(slot.memory, start, token_ids, rows, generation.first_row + 1, image, shift)

    def _run_together(self, feeds: dict[_Task, Feed[Any]]) -> None:
        try:
            results = self._network.run(list(feeds.values()))
        except Exception as error:
            if not self._network.rewinds:
                # Nothing tells how far each memory got, so none can be tried again.
                for task in feeds:
                    self._fail(task, error)
                return
            logger.warning("a batched pass failed (%s), so each job runs alone", type(error).__name__)
        else:
            self.passes += 1
            for (task, feed), logits in zip(feeds.items(), results, strict=True):
                with self._isolated(task):
                    self._advance(task, feed, logits)
            return
        # This is outside the handler, whose traceback would keep the failed pass's tensors in memory.
        self._run_apart(feeds)

    def _run_apart(self, feeds: dict[_Task, Feed[Any]]) -> None:
        for task, feed in feeds.items():
            with self._isolated(task):
                [logits] = self._network.run([feed])
                self.passes += 1
                self._advance(task, feed, logits)

    def _advance(self, task: _Task, feed: Feed[Any], logits: Logits) -> None:
        kept = task.generation.absorb(feed.start, feed.token_ids, logits)
        slot = self._running[task]
        slot.tokens.extend(task.generation.keys[feed.start : feed.start + kept])
        if len(slot.tokens) in task.checkpoints:
            self.slots.checkpoint(slot)
        if feed.rows:
            self._report(task)

    def _report(self, task: _Task) -> None:
        if step := task.generation.report(task.cached_tokens or 0):
            if step.finish:
                self._end(task)
            task.outbox.put(step)

    def _scope(self, task: _Task) -> Hashable:
        """Jobs share what they have read only if their scopes are equal."""
        return task.cache_salt, self._switches_ahead(task)

    def _switches_ahead(self, task: _Task) -> tuple[int, ...]:
        return tuple(length for length in self._network.switches if length > task.generation.first_row)

    def _needed(self, task: _Task) -> int:
        drafted = self._network.tile + self._network.lookahead
        return min(task.generation.ceiling, len(task.generation.tokens) + drafted)

    def _shareable_end(self, task: _Task) -> int:
        end = task.generation.prompt_length - (0 if self._network.rewinds else _CHECKPOINT_MARGIN)
        return task.images.outside(end) if task.images else end

    def _vacate(self, task: _Task, *, keep: bool = True) -> None:
        if task.images:
            task.images.cancel()
        if slot := self._running.pop(task, None):
            self.slots.release(slot, keep=keep)

    def _end(self, task: _Task, *, keep: bool = True) -> None:
        task.generation.masking.cancel()
        self._vacate(task, keep=keep)
        self._tasks.remove(task)
        self._unfinished.discard(task.outbox)

    @contextmanager
    def _isolated(self, task: _Task) -> Iterator[None]:
        """A failure within ends this job alone, and its memory is not trusted again."""
        try:
            yield
        except Exception as error:
            self._fail(task, error)

    def _fail(self, task: _Task, error: Exception) -> None:
        self._end(task, keep=False)
        task.outbox.put(_fault(error))


def _fault(error: Exception) -> ChatError:
    if isinstance(error, ChatError):
        return error
    logger.error("a generation failed", exc_info=error)
    return EngineFault(f"The generation failed ({type(error).__name__}); see the server's log", status=500)
