"""A conversation to token ids, by the model's own template or a native writer. No I/O."""
