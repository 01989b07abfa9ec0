"""One line of a batch's output: OpenAI's fields, and under `turnrail` what a later run needs to know."""

from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel

from turnrail.batch.ledger import ID_PREFIX, Task
from turnrail.chat import ChatError
from turnrail.protocols.body import Json, dumps
from turnrail.protocols.protocol import Envelope

VERSION = 1
LINE_START = f'{{"id":"{ID_PREFIX}'.encode()

Outcome = Literal["finished", "cut", "failed"]
"""A reply that is cut reached its token limit, so it need not be valid."""


@dataclass(frozen=True, slots=True)
class Result:
    task: Task
    outcome: Outcome
    request_id: str
    body: Json
    error: ChatError | None = None
    tokens: int = 0

    @classmethod
    def failure(cls, task: Task, error: ChatError, envelope: Envelope) -> "Result":
        return cls(task, "failed", task.id.removeprefix(ID_PREFIX), envelope(error), error)

    def written(self, model: str) -> bytes:
        """A failure stands both in `response`, where OpenAI has it, and in `error`, where vLLM does."""
        status, fault = 200, None
        if error := self.error:
            status, line = error.status, self.task.line.number
            fault = {"code": error.code, "message": error.message, "param": error.param, "line": line}
        return dumps(
            {
                "id": self.task.id,
                "custom_id": self.task.custom_id,
                "response": {"status_code": status, "request_id": self.request_id, "body": self.body},
                "error": fault,
                "turnrail": {"version": VERSION, "model": model, "outcome": self.outcome},
            }
        )


class Stamp(BaseModel):
    version: int
    model: str
    outcome: Outcome


class StoredResult(BaseModel):
    """As much of a written result as it takes to resume."""

    id: str
    turnrail: Stamp
