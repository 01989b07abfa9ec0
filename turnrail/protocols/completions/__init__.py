"""OpenAI's text completions, which have no history, no tools and no grammar."""
