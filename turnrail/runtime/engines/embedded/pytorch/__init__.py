"""Networks that run safetensors weights in torch."""
