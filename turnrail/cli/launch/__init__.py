"""`turnrail launch`: a coding agent, set up for a running server."""
