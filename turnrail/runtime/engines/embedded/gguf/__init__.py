"""A network that runs GGUF weights in llama.cpp."""
