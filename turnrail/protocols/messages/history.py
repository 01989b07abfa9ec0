"""Anthropic's turns and blocks, read into messages."""

import json
import re
from collections.abc import Iterator, Sequence

from turnrail.chat import Call, Image, Message, Refusal
from turnrail.protocols.body import Json
from turnrail.protocols.images import ImageBlock, read_image_block
from turnrail.protocols.messages import models
from turnrail.protocols.opaque_reasoning import unpack_reasoning
from turnrail.protocols.reader import BodyReader
from turnrail.protocols.transcript import Transcript
from turnrail.protocols.validation import invalid, type_of, unsupported

# Claude Code starts its system prompt with this. It changes with each request, which defeats prefix caches.
_BILLING_HEADER = re.compile(r"\Ax-anthropic-billing-header:.*\n*")
_HOSTED_BLOCK = re.compile(r"(server|mcp)_tool_use|\w+_tool_result|mcp_tool_listing")

Parts = list[str | Image]


def read_conversation(
    system: models.Content | None, turns: Sequence[models.PastMessage], reader: BodyReader
) -> tuple[Message, ...]:
    history = _History(reader)
    history.system(system or "", "system")
    last_user = max((index for index, turn in enumerate(turns) if turn.role == "user"), default=-1)
    for index, turn in enumerate(turns):
        path = f"messages.{index}.content"
        if turn.role == "user":
            history.user(turn.content, path)
        elif turn.role == "assistant":
            history.assistant(turn.content, path)
        elif turn.clear_at != "next_user_message" or index > last_user:
            history.system(turn.content, path)
    messages = history.transcript.finish()
    if not messages:
        raise invalid("messages", "every message is empty")
    return messages


class _History:
    def __init__(self, reader: BodyReader) -> None:
        self.transcript = Transcript()
        self._read, self._warn = reader.read, reader.warn
        self._references: list[str] = []
        """The tools that the blocks of the user's turn being read have referred to."""

    def system(self, content: models.Content, path: str) -> None:
        paragraphs = []
        for kind, block, where in _blocks(content, path):
            if kind != "text":
                raise _misplaced(kind, where)
            paragraphs.append(_BILLING_HEADER.sub("", self._read(models.TextBlock, block, where).text))
        if any(paragraphs):
            self.transcript.add(Message("system", ("\n\n".join(filter(None, paragraphs)),)))

    def user(self, content: models.Content, path: str) -> None:
        parts: Parts = []
        has_results = has_image = False
        self._references = []
        for kind, block, where in _blocks(content, path):
            if kind != "tool_result":
                parts += self._parts(kind, block, where)
                has_image = has_image or kind == "image"
                continue
            # Text waits, since formats want results right after their calls. Images keep their order.
            if has_image and parts:
                self.transcript.add(Message("user", tuple(parts), beside_results=True))
                parts = []
            self._tool_result(self._read(models.ToolResultBlock, block, where), where)
            has_results = True
        if parts or not has_results:
            self.transcript.add(Message("user", tuple(parts) or ("",), beside_results=has_results))
        if self._references:
            self.transcript.add(Message("system", references=tuple(self._references)))

    def assistant(self, content: models.Content, path: str) -> None:
        add = self.transcript.assistant
        add()  # An assistant message counts even if it has no blocks.
        for kind, block, where in _blocks(content, path):
            if kind in ("thinking", "redacted_thinking"):
                add(reasoning=self._reasoning(self._read(models.ThinkingBlock, block, where)))
            elif kind == "tool_use":
                use = self._read(models.ToolUseBlock, block, where)
                # Spaced, as a template writes an object: some show the model this very text.
                add(calls=[Call(use.id, use.name, json.dumps(use.input, ensure_ascii=False))])
            elif _HOSTED_BLOCK.fullmatch(kind):
                self._warn(f"Left out the {kind[:64]} blocks in the history")
            else:
                add(parts=self._parts(kind, block, where))

    def _reasoning(self, block: models.ThinkingBlock) -> str:
        reasoning = block.thinking or unpack_reasoning(block.signature or "")
        if reasoning is None:
            self._warn("Left out thinking that another server redacted")
        return reasoning or ""

    def _tool_result(self, result: models.ToolResultBlock, path: str) -> None:
        parts = self._content(result.content or "", f"{path}.tool_result.content")
        if result.is_error or result.status == "failed":
            # No chat format has a flag for this, so the model is told in words.
            parts.insert(0, "Error: ")
        self.transcript.add(Message("tool", tuple(parts) or ("",), call_id=result.tool_use_id))

    def _content(self, content: models.Content, path: str) -> Parts:
        return [
            part for kind, block, where in _blocks(content, path) for part in self._parts(kind, block, where)
        ]

    def _parts(self, kind: str, block: Json, path: str) -> Parts:
        match kind:
            case "text":
                text = self._read(models.TextBlock, block, path).text
                return [text] if text else []
            case "image":
                return [read_image_block(self._read(ImageBlock, block, path), path)]
            case "tool_reference":
                name = self._read(models.ToolReferenceBlock, block, path).tool_name
                self._references.append(name)
                return [f"The tool {name} is available.\n"]
            case "document":
                document = self._read(models.DocumentBlock, block, path)
                if document.source.type not in ("text", "content"):
                    raise unsupported(f"{path}.source", "only documents given as text can be read")
                body = document.source.data or document.source.content
                heading = (document.title, document.context)
                return self._source(heading, body, document.citations, f"{path}.source.content")
            case "search_result":
                found = self._read(models.SearchResultBlock, block, path)
                heading = (found.title, found.source)
                return self._source(heading, found.content, found.citations, f"{path}.content")
        raise _misplaced(kind, path)

    def _source(
        self, heading: Sequence[str | None], body: models.Content, citations: Json | None, path: str
    ) -> Parts:
        if citations and citations.get("enabled"):
            self._warn("citations are not produced")
        lines = [*filter(None, heading), *self._content(body, path)]
        return [*(f"{line}\n" if isinstance(line, str) else line for line in lines), "\n"]


def _blocks(content: models.Content, path: str) -> Iterator[tuple[str, Json, str]]:
    """Each block with its type and its path."""
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
    for index, block in enumerate(blocks):
        where = f"{path}.{index}"
        yield type_of(block, where), block, where


def _misplaced(kind: str, path: str) -> Refusal:
    return unsupported(f"{path}.type", f"a block of type {kind[:64]!r} is not supported here")
