"""One module for each family of models: how it writes a reply, how to write its prompt, how to detect it."""
