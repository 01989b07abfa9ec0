"""Lines for a batch's input."""

CHAT = "/v1/chat/completions"


def body(label="cv", **fields):
    """A request to which the only valid reply is `label`."""
    return {"messages": [{"role": "user", "content": "Which?"}], "guided_choice": [label], **fields}


def entry(custom_id, **fields):
    return {"custom_id": custom_id, "method": "POST", "url": CHAT, "body": body(f"of {custom_id}", **fields)}


def labels(*custom_ids):
    return {custom_id: f"of {custom_id}" for custom_id in custom_ids}
