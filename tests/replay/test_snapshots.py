"""Outlines and transcripts, as text under tests/snapshots. Renew them with `pytest --snapshot-update`."""

from pathlib import Path

import pytest
from syrupy.extensions.single_file import SingleFileSnapshotExtension, WriteMode

from tests.support import folders
from tests.support.public import DATA, read_lines
from tests.support.requests import SYNTAXES, TIDE, VERDICT, chat, named, service_for
from turnrail.chat import ArgumentsDelta, CallEnd, CallStart, ReasoningDelta

ANSWER = {"response_format": VERDICT}
DEMANDS = {
    "no tools": {},
    "none": {"tools": [TIDE], "tool_choice": "none"},
    "auto": {"tools": [TIDE]},
    "required": {"tools": [TIDE], "tool_choice": "required"},
    "named": {"tools": [TIDE], "tool_choice": named("tide")},
    "answer": ANSWER,
    "answer or calls": {"tools": [TIDE], **ANSWER},
}


class TextFile(SingleFileSnapshotExtension):
    file_extension = "txt"
    _write_mode = WriteMode.TEXT

    @classmethod
    def dirname(cls, *, test_location):
        return str(Path(__file__).parents[1] / "snapshots" / test_location.basename)


@pytest.fixture
def snapshot(snapshot):
    return snapshot.use_extension(TextFile)


def prompts_by_mode(service):
    """A request for each mode that the format's prompts can end in."""
    continued = [{"role": "user", "content": "Ahoy"}, {"role": "assistant", "content": "{"}]
    switches = [True, False] if service.model.chat.syntax.format.think else [False]
    found = {}
    for fields in [*({"chat_template_kwargs": {"thinking": on}} for on in switches), {"messages": continued}]:
        found.setdefault(service.prepare(chat(**fields)).mode, fields)
    return found


@pytest.mark.parametrize("name", folders.FORMATS)
def test_outlines(name, snapshot):
    service, sections = service_for(name), []
    calls = service.model.chat.syntax.format.calls
    for mode, fields in prompts_by_mode(service).items():
        for label, demand in DEMANDS.items():
            cannot_call = not calls or ("messages" in fields and not calls.after_response)
            if "tools" in demand and cannot_call:
                continue
            outline = service.prepare(chat(max_tokens=1024, **fields, **demand)).blueprint.outline()
            turn = outline.split("\ncall:")[0].split("\nanswer:")[0]
            sections.append(f"# mode {mode}, {label}\n{turn}\n")
    assert "\n".join(sections) == snapshot


@pytest.mark.parametrize("name", SYNTAXES)
def test_call_bodies(name, snapshot):
    tools = {str(reply["tools"]): reply["tools"] for reply in read_lines(DATA / "replies" / "qwen3.jsonl")}
    distinct = {tool["function"]["name"]: tool for group in tools.values() for tool in group or []}
    outline = service_for(name).prepare(chat(tools=list(distinct.values()))).blueprint.outline()
    assert outline[outline.index("\ncall:") + 1 :] + "\n" == snapshot


@pytest.mark.parametrize("name", [name for name in SYNTAXES if name != "smollm2"])
def test_transcripts(name, snapshot):
    """Which token gives which event."""
    service = service_for(name)
    replies = {reply["name"]: reply for reply in read_lines(DATA / "replies" / f"{name}.jsonl")}
    reply = replies.get("content_then_call") or replies["one_call"]
    parser, vocabulary = service.prepare(chat(tools=reply["tools"])).parser(), service.model.vocabulary
    lines, unread = [], []
    for token in vocabulary.encode_markup(reply["reply"]):
        unread.append(token)
        if events := parser.feed([token]):
            lines.append(f"{vocabulary.decode(unread)!r} -> {', '.join(map(described, events))}")
            unread = []
    assert "\n".join([*lines, repr(vocabulary.decode(unread)), ""]) == snapshot


def described(event):
    match event:
        case CallStart():
            return f"call {event.name}"
        case CallEnd():
            return "end of call"
    kind = {ReasoningDelta: "reasoning", ArgumentsDelta: "arguments"}.get(type(event), "text")
    return f"{kind} {event.text!r}"
