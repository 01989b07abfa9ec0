"""GGUF files as a source of everything but weights. llama.cpp reads them, so the two always agree."""
