"""Running a file of requests with no server. `job.py` ties the parts together."""
