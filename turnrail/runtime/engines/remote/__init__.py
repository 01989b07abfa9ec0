"""vLLM and SGLang, driven over HTTP: token ids and a structural tag go in, token ids come back."""
