"""Request bodies in, JSON and server-sent events out. Nothing here knows of a web framework."""
