"""From the data that a client sent to a picture that is known to be whole and within the limits."""
