"""The items of a Responses conversation, fetched from the store where the body only refers to them."""

import json
from collections.abc import Iterator
from dataclasses import dataclass

from turnrail.chat import Refusal
from turnrail.protocols.body import Json
from turnrail.protocols.responses import models
from turnrail.protocols.responses.store import ResponseStore
from turnrail.protocols.validation import invalid, type_of, validate

_ADVICE = "This server keeps recent responses only. Send the whole conversation"


@dataclass(frozen=True, slots=True)
class Item:
    kind: str
    fields: Json
    path: str


def gather_items(body: models.ResponsesBody, store: ResponseStore, max_bytes: int) -> list[Item]:
    """The previous response's conversation, then the input with its references resolved."""
    items = []
    if body.previous_response_id is not None:
        earlier = store.conversation(body.previous_response_id)
        if earlier is None:
            message = f"Previous response with id '{body.previous_response_id[:128]}' not found. {_ADVICE}"
            raise Refusal(message, "previous_response_id", code="previous_response_not_found")
        items += [
            _item(fields, f"previous_response_id.{at}") for at, fields in enumerate(json.loads(earlier))
        ]
    stated = [{"role": "user", "content": body.input}] if isinstance(body.input, str) else body.input or []
    items += _resolved([_item(fields, f"input.{at}") for at, fields in enumerate(stated)], store, max_bytes)
    if not items:
        raise invalid("input", "at least one item is required", code="missing_required_parameter")
    return items


def _item(fields: Json, path: str) -> Item:
    implied = "item_reference" if "id" in fields and "role" not in fields else "message"
    return Item(type_of(fields, path, default=implied), fields, path)


def _resolved(items: list[Item], store: ResponseStore, max_bytes: int) -> Iterator[Item]:
    """The items, with the stored one in place of each reference."""
    references = [item for item in items if item.kind == "item_reference"]
    ids = {item.path: validate(models.ItemReference, item.fields, item.path).id for item in references}
    stored = store.outputs(list(ids.values())) if ids else {}
    for item in items:
        if (item_id := ids.get(item.path)) is None:
            yield item
            continue
        if item_id not in stored:
            message = f"Item with id '{item_id[:128]}' not found. {_ADVICE}"
            raise Refusal(message, f"{item.path}.id", code="item_not_found", status=404)
        # A few bytes of references could otherwise stand for gigabytes.
        max_bytes -= len(stored[item_id])
        if max_bytes < 0:
            raise invalid(item.path, "the referenced items are larger than a request may be")
        yield _item(json.loads(stored[item_id]), item.path)
