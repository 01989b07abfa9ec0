"""The HTTP server: routes, access, the queue, streams and metrics."""
