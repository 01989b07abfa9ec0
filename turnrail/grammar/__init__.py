"""From a mode, a tool choice and schemas to one grammar for the whole generation."""
