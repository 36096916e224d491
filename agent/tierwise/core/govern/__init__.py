"""When to leave a plan for another. It does no I/O: timings in, decisions out."""
