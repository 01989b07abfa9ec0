"""OpenAI's text completions, which have no history and no tools."""
