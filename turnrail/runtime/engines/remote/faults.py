"""How a remote engine fails. Clients read these messages, so none holds the engine's address."""

import re

from turnrail.chat import ChatError, EngineFault, PromptTooLong, Refusal
from turnrail.runtime.engines.base import Job

_LIMIT = re.compile(r"maximum (?:model|context) length (?:of|is) (\d+)")
_QUOTED_CHARACTERS = 500
_PARAMS = {"logprobs": "top_logprobs", "logit_bias": "logit_bias"}


class Transient(EngineFault):
    """The same request may well succeed a moment later."""


class Unavailable(Transient):
    def __init__(self, reason: str) -> None:
        super().__init__(f"The engine is unavailable: {reason}", status=503, code="engine_unavailable")


class Busy(Transient):
    def __init__(self, reason: str) -> None:
        super().__init__(f"The engine is busy: {reason}", status=429, code="engine_busy")


class Disconnected(Transient):
    def __init__(self) -> None:
        super().__init__("The engine's reply broke off before its end", code="engine_disconnected")


class Stalled(EngineFault):
    def __init__(self, seconds: float) -> None:
        super().__init__(f"The engine sent nothing for {seconds:g} s", status=504, code="engine_timeout")


class Malformed(EngineFault):
    def __init__(self, what: str) -> None:
        super().__init__(f"The engine's reply makes no sense: {what}")


class Truncated(EngineFault):
    def __init__(self, read: int, job: Job) -> None:
        message = f"The engine read {read} prompt tokens where {len(job.prompt_ids)} were sent"
        if job.images:
            message += ", images included. Its image settings may differ from those in the model's files"
        super().__init__(message)


class StoppedEarly(EngineFault):
    def __init__(self, written: int, least: int) -> None:
        super().__init__(f"The engine stopped after {written} tokens, although it was told to write {least}")


class Aborted(EngineFault):
    def __init__(self, why: str) -> None:
        super().__init__(f"The engine ended the request: {why}", code="engine_aborted")


class Disobeyed(EngineFault):
    def __init__(self, how: str, token: int | None = None) -> None:
        super().__init__(f"The engine did not obey the grammar: {how}", code="engine_ignored_grammar")
        self.rejected_token = token


class Rejected(EngineFault):
    """An error in the engine's own words."""

    def __init__(self, engine_status: int, reason: str, engine_param: object = None) -> None:
        super().__init__(f"The engine failed with status {engine_status}: {reason}")
        self.engine_status = engine_status
        self.reason = reason
        self.engine_param = engine_param

    def as_answer_to(self, job: Job, model: str) -> ChatError:
        """A refusal if the job is at fault. An engine's 401 or 404 is nothing that our client can fix."""
        if self.engine_status not in (400, 413, 422):
            return self
        if found := _LIMIT.search(self.reason):
            prompt, limit = len(job.prompt_ids), int(found[1])
            return PromptTooLong(model, prompt, None if prompt > limit else job.max_tokens, limit)
        param = _PARAMS.get(str(self.engine_param))
        return Refusal(f"The engine refused the request: {self.reason}", param, code="engine_refused")


def reported(status: int, body: object) -> EngineFault:
    """The fault that an error body stands for, whether it came with that status or inside a 200."""
    if isinstance(body, dict):
        body = body.get("error") or body.get("detail") or body
    fields = body if isinstance(body, dict) else {}
    reason = " ".join(str(fields.get("message") or body).split())[:_QUOTED_CHARACTERS] or "no reason given"
    if status == 200:
        stated = fields.get("code") or fields.get("status_code")
        status = stated if isinstance(stated, int) else 500
    if status == 429:
        return Busy(reason)
    if status in (502, 503, 504):
        return Unavailable(reason)
    return Rejected(status, reason, fields.get("param"))
