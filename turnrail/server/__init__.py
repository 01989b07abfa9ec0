"""The HTTP face: each protocol decodes to one request and encodes one stream of events."""
