"""Format descriptions, and the streaming parser that reads replies by them."""
