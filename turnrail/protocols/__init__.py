"""Request bodies in, JSON and server-sent events out. Nothing here knows of HTTP or of an engine.

Each protocol is a package with the same files. `models` holds the shapes of its body. `decode` turns a body
into a `DecodedRequest`, with `history` for the conversation and `tools` for the tools. `encode` writes the
reply and the errors.
"""
