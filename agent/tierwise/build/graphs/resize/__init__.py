"""Makes a graph that was exported at one size run at smaller ones."""
